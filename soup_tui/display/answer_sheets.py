"""Puts the answers that decisions hold as JSON into words."""

from collections.abc import Iterator, Sequence

from soup_tui.engine.core.answer_sheet import Answer, AnswerSheet, Value, read_sheet
from soup_tui.engine.core.decision import SHEET_VERBS, Decision, Verb


def _show_value(value: Value) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) or "none" if isinstance(value, tuple) else str(value)


def _describe(sheet: AnswerSheet) -> str:
    parts = [sheet.verdict, *(f"{answer.column} {_show_value(answer.value)}" for answer in sheet.answers)]
    credit = f" ({sheet.model}, {sheet.confidence or 0:.0%} sure)" if sheet.model else ""
    return " · ".join(filter(None, parts)) + credit


def in_words(decisions: Sequence[Decision]) -> Iterator[Decision]:
    """Yield the decisions with readable reasons. Each reviewer's answers are merged into their last."""
    answers: dict[str, dict[str, Answer]] = {}
    last_answer = {each.author: index for index, each in enumerate(decisions) if each.verb is Verb.ANSWER}
    for index, decision in enumerate(decisions):
        if decision.verb is Verb.ANSWER:
            own = answers.setdefault(decision.author, {})
            own.update((answer.column, answer) for answer in read_sheet(decision.reason).answers)
            if own and index == last_answer[decision.author]:
                yield decision._replace(reason=_describe(AnswerSheet(answers=tuple(own.values()))))
        elif decision.verb in SHEET_VERBS:
            yield decision._replace(reason=_describe(read_sheet(decision.reason)))
        elif decision.verb is not Verb.FINISH:
            yield decision

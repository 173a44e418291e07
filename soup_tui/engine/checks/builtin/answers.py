"""Rules for answers that are wrong: false arithmetic, and a final answer that its reference contradicts."""

from fractions import Fraction

from soup_tui.engine.checks.answer_agreement import Disagreement, disagreement
from soup_tui.engine.checks.arithmetic.mistakes import Mistake, mistakes_in
from soup_tui.engine.checks.check import Found, Need, Rule
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.thresholds import RuleContext
from soup_tui.engine.core.findings import Severity
from soup_tui.engine.formats.column_mapping import ignored_columns
from soup_tui.engine.formats.example import Role
from soup_tui.engine.formats.fields import plain_name
from soup_tui.engine.formats.reference_columns import reference_in

# These often hold a reference, but have other uses too, so that no format reads them as one.
_LIKELY_REFERENCES = frozenset({"correct", "correct_option", "answer_key", "target", "gold", "gt"})
_FLAGS = ("0", "1", "true", "false", "yes", "no")
_OPTION_COLUMNS = frozenset({"choices", "options", "endings"})
_MAX_EXPLAINED = 3
_SHOWN_DIGITS = 10


def _mistakes(sample: Sample) -> list[Mistake]:
    example = sample.example
    if example is None or not sample.replies:
        return []
    for text in sample.texts:
        if "=" in text or "＝" in text:
            break
    else:
        return []

    replies = set(sample.replies)
    mistakes = []
    prompt = ""
    for turn in example.turns + example.chosen:
        if turn.role is Role.USER:
            prompt = turn.text
        elif turn.role is Role.ASSISTANT and turn.text in replies:
            thinking, _, reply = turn.text.rpartition("</think>")
            mistakes += mistakes_in(turn.reasoning + thinking, prompt, is_reasoning=True)
            mistakes += mistakes_in(reply, prompt)
    return mistakes


def _find_wrong_arithmetic(sample: Sample, _: RuleContext) -> Found:
    return [mistake.equation for mistake in _mistakes(sample)]


def _explain_wrong_arithmetic(sample: Sample, _: RuleContext) -> str:
    sentences = dict.fromkeys(
        f"{mistake.expression} is {_shown(mistake.value)}." for mistake in _mistakes(sample)
    )
    return " ".join(list(sentences)[:_MAX_EXPLAINED])


def _shown(value: Fraction) -> str:
    if value.denominator == 1:
        return str(value)
    decimal = f"{float(value):.{_SHOWN_DIGITS}g}"
    return decimal if Fraction(decimal) == value else f"about {decimal}"


def _reference(sample: Sample) -> str | None:
    """The answer in a column that is not trained, unless the mapping ignores that column."""
    example = sample.example
    if example is None or not example.extra:
        return None
    if example.reference is None and _LIKELY_REFERENCES.isdisjoint(map(plain_name, example.extra)):
        return None
    ignored = ignored_columns(sample.row.reader.mapping)
    columns = {plain_name(name): value for name, value in example.extra.items()}
    columns = {name: value for name, value in columns.items() if name not in ignored}
    reference = reference_in(columns)
    if reference is None:
        likely = (
            str(value) for name, value in columns.items() if name in _LIKELY_REFERENCES and value is not None
        )
        # `correct: true` grades the reply, and is not its answer.
        reference = next((text for text in likely if text.lower() not in _FLAGS), None)
    counts_options = (
        reference is not None and reference.isdecimal() and not _OPTION_COLUMNS.isdisjoint(columns)
    )
    return None if counts_options else reference


def _disagreement(sample: Sample) -> Disagreement | None:
    reference = _reference(sample) if sample.reply else None
    if reference is None or sample.example is None:
        return None
    # In a longer conversation, nothing says which question the reference answers.
    questions = sum(turn.role is Role.USER for turn in sample.example.turns)
    if questions > 1 and len(sample.replies) > 1:
        return None
    return disagreement(sample.prompt, sample.reply, reference)


def _find_wrong_final_answer(sample: Sample, _: RuleContext) -> Found:
    found = _disagreement(sample)
    return [found.passage] if found else False


def _explain_wrong_final_answer(sample: Sample, _: RuleContext) -> str:
    found = _disagreement(sample)
    if found is None:
        return ""
    if found.is_stated:
        return f"The reply's answer is {found.given}, but the reference is {found.expected}."
    return f"The reply ends with {found.given}, and never reaches the reference's {found.expected}."


CHECKS = (
    Rule(
        "wrong_arithmetic",
        "a reply states an equation whose sides differ",
        find=_find_wrong_arithmetic,
        explain=_explain_wrong_arithmetic,
        severity=Severity.MAJOR,
        advice="correct the equation and the steps that use its result, or drop the row",
    ),
    Rule(
        "wrong_final_answer",
        "the reply's final answer disagrees with the row's reference answer",
        find=_find_wrong_final_answer,
        explain=_explain_wrong_final_answer,
        needs=Need(
            lambda sample: _reference(sample) is not None,
            "a reference answer. Name its column with `--map reference=COLUMN`",
        ),
        severity=Severity.MAJOR,
        drops=True,
        advice="correct the reply, or the reference if that is what is wrong",
    ),
)

"""The journal's columns: verdicts, tags, notes, a rubric's answers and a model's suggestion."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from soup_tui.engine.core.answer_sheet import QuestionType
from soup_tui.engine.core.decision import VERDICT_VERBS, Decision, State, Verb
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.core.records import Record
from soup_tui.engine.curation.dataset_journal import DatasetJournal
from soup_tui.engine.curation.standing_verdict import verdict_of
from soup_tui.engine.data.derived_columns import (
    LABELLED_BY,
    NOTES,
    SUGGESTED,
    SUGGESTION_CONFIDENCE,
    TAGS,
    VERDICT,
)
from soup_tui.engine.data.row import decode_or_none
from soup_tui.engine.data.row_review import ColumnValue, RowReview

if TYPE_CHECKING:
    import polars

    from soup_tui.engine.curation.export_redaction import Withholder


def tags_of(decisions: Iterable[Decision]) -> str | None:
    """Return a row's tags, joined by commas."""
    return ",".join(decision.reason for decision in decisions if decision.verb is Verb.TAG) or None


def notes_of(decisions: Iterable[Decision]) -> str | None:
    """Return a row's notes, one to a line."""
    return "\n".join(decision.reason for decision in decisions if decision.verb is Verb.NOTE) or None


_OF_DECISIONS: dict[str, tuple[tuple[Verb, ...], Callable[[list[Decision]], str | None]]] = {
    VERDICT: (VERDICT_VERBS, verdict_of),
    TAGS: ((Verb.TAG,), tags_of),
    NOTES: ((Verb.NOTE,), notes_of),
}


class ReviewColumns:
    """The journal's columns as they are now. Those of a suggestion are only ever given when named."""

    def __init__(self, journal: DatasetJournal) -> None:
        self._journal = journal

    @cached_property
    def _withholder(self) -> "Withholder":
        from soup_tui.engine.curation.export_redaction import Withholder

        return Withholder(self._journal, SILENT)

    def _without_redacted(self, position: int, value: ColumnValue) -> ColumnValue:
        """Remove the personal data that a reviewer's text has and its row lacks, as it may be redacted."""
        from soup_tui.engine.privacy.redaction import values_in, without

        if not isinstance(value, str):
            return value
        text = self._withholder.text(value)
        if found := values_in(text):
            self._journal.source.reach(position + 1)
            row = self._journal.edited(position, self._journal.source.raw_record(position))
            in_row = values_in(decode_or_none(row) or {})
            return str(without(text, {each: kind for each, kind in found.items() if each not in in_row}))
        return text

    def of_row(self, position: int, decisions: list[Decision]) -> Record:
        """Return what people have said about one row, besides their verdict: any answers, tags and notes."""
        answers = {name: values[position] for name, values in self._answers.items() if position in values}
        said = {
            "answers": {name: self._without_redacted(position, value) for name, value in answers.items()},
            TAGS: self._without_redacted(position, tags_of(decisions)),
            NOTES: self._without_redacted(position, notes_of(decisions)),
        }
        return {name: value for name, value in said.items() if value}

    @cached_property
    def _answers(self) -> dict[str, dict[int, ColumnValue]]:
        if not self._has(Verb.ANSWER) and not self._has(Verb.ACCEPT):
            return {}
        swapped = set(self._journal.positions_in(State.SWAPPED).tolist())
        columns: dict[tuple[str, QuestionType], dict[int, ColumnValue]] = {}
        for position, review in self._reviews.items():
            for key, value in review.columns(is_swapped=position in swapped).items():
                columns.setdefault(key, {})[position] = value
        # If the rubric has changed a question's type, the answers of each type get a column of their own.
        types = Counter(name for name, _ in columns)
        return {
            name if types[name] == 1 else f"{name}_{question_type.replace('-', '_')}": values
            for (name, question_type), values in columns.items()
        }

    @cached_property
    def _reviews(self) -> dict[int, RowReview]:
        return reviews_of(self._journal, Verb.ANSWER, *VERDICT_VERBS)

    @property
    def answer_names(self) -> list[str]:
        return sorted(self._answers)

    @property
    def names(self) -> list[str]:
        suggested = [SUGGESTED, SUGGESTION_CONFIDENCE] if self._has(Verb.SUGGEST) else []
        return [TAGS, VERDICT, NOTES, LABELLED_BY, *suggested, *self.answer_names]

    def _has(self, verb: Verb) -> bool:
        return bool(len(self._journal.row_states.with_verbs([verb])))

    def filled(self) -> list[str]:
        """Return the columns in which some row has a value that stands."""
        has_values = {
            VERDICT: len(self._journal.judged),
            LABELLED_BY: self._has(Verb.ACCEPT) and any(self._values(LABELLED_BY).values()),
            TAGS: self._has(Verb.TAG),
            NOTES: self._has(Verb.NOTE),
        }
        return [*self.answer_names, *(name for name, is_filled in has_values.items() if is_filled)]

    def load(self, name: str) -> "polars.Series":
        """Return a column by position, up to the last row that has a value."""
        values = self._values(name)
        if name not in (VERDICT, LABELLED_BY, SUGGESTED):
            values = {position: self._without_redacted(position, value) for position, value in values.items()}
        return _as_series(values)

    def _values(self, name: str) -> Mapping[int, ColumnValue]:
        if name in _OF_DECISIONS:
            verbs, value_of = _OF_DECISIONS[name]
            by_row = self._journal.decisions_by_row(*verbs)
            return {position: value_of(decisions) for position, decisions in by_row.items()}
        if name == LABELLED_BY:
            return {position: review.labelled_by for position, review in self._reviews.items()}
        if name in (SUGGESTED, SUGGESTION_CONFIDENCE):
            return {
                position: (sheet.verdict or None) if name == SUGGESTED else sheet.confidence
                for position, review in reviews_of(self._journal, Verb.SUGGEST).items()
                if (sheet := review.suggestion)
            }
        return self._answers[name]


def reviews_of(journal: DatasetJournal, *verbs: Verb) -> dict[int, RowReview]:
    """Return the review of each row that has a decision of these kinds, as far as those decisions tell."""
    by_row = journal.decisions_by_row(*verbs)
    if Verb.SUGGEST in verbs:
        # An edit ends a suggestion, and a large transform's edits are not among the ordinary decisions.
        for position in by_row.keys() & set(journal.positions_in(State.EDITED).tolist()):
            by_row[position] = [
                each for each in journal.decisions(position) if each.verb in (*verbs, Verb.EDIT)
            ]
    return {position: RowReview.of(decisions) for position, decisions in by_row.items()}


def _as_series(values: Mapping[int, ColumnValue]) -> "polars.Series":
    import polars

    present = {position: value for position, value in values.items() if value is not None}
    series = polars.Series(list(present.values()), dtype=None if present else polars.String)
    sources = polars.Series(dtype=polars.Int64).clear(max(present, default=-1) + 1)
    return series.gather(sources.scatter(list(present), range(len(present)))) if present else series

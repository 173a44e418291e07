"""Searches the rows of a dataset for personal data, with patterns and perhaps a model, and redacts them."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

from soup_tui.engine.core.findings import Tally
from soup_tui.engine.core.records import Record
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.formats.fields import plain_name
from soup_tui.engine.privacy.hits import Confidence, Hit, merged
from soup_tui.engine.privacy.redaction import Found, values_of_fields, without
from soup_tui.engine.privacy.search import Field, fields_of
from soup_tui.engine.privacy.spelling import PlainText
from soup_tui.engine.quality.pii_model import PiiModel


class PiiSpan(TypedDict):
    """Where a value is within a row. It never holds the value itself."""

    field: str
    kind: str
    start: int
    end: int


@dataclass
class SearchResult:
    """What a search found, by row number. The issues of `tally` are the rows that could not be searched."""

    spans: dict[int, list[PiiSpan]] = field(default_factory=dict)
    # What the model found, which is kept so that a redaction need not run it again.
    model_values: dict[int, dict[str, str]] = field(default_factory=dict)
    rows_with_only_look_alikes: int = 0
    tally: Tally = field(default_factory=Tally)

    def merge(self, other: "SearchResult") -> None:
        self.spans |= other.spans
        self.model_values |= other.model_values
        self.rows_with_only_look_alikes += other.rows_with_only_look_alikes
        self.tally.merge(other.tally)


def _in_other_cases(found: Found, fields: list[Field]) -> dict[str, str]:
    """The row's spellings of these values in another letter case, which a cased model often misses."""
    texts = "\n".join(each.text for each in fields)
    spellings = {}
    for value, kind in found.items():
        for spelling in re.findall(re.escape(value), texts, re.IGNORECASE):
            # A single word in lower case may be an ordinary one, as "will" is.
            if " " in spelling or not spelling.islower():
                spellings[spelling] = kind
    return spellings


@dataclass(frozen=True)
class PiiSearch:
    """What to look for, and where. Without `only_field`, every field is searched."""

    kinds: Collection[str]
    minimum: Confidence
    only_field: str | None
    # The numbers of the rows in which the user has dismissed each kind.
    dismissed: Mapping[str, Collection[int]]

    def in_batch(self, batch: Batch, model: PiiModel | None = None) -> SearchResult:
        result = SearchResult()
        fields_by_row = {}
        for row in batch:
            if row.record is None:
                issue = row.issues[0]
                result.tally.add(row.number, [issue._replace(reason=f"not searched, as {issue.reason}")])
            else:
                result.tally.add(row.number, [])
                fields_by_row[row.number] = list(self._fields(row))
        texts = (each.text for fields in fields_by_row.values() for each in fields)
        model_hits = model.hits(texts) if model else {}
        for number, fields in fields_by_row.items():
            self._search_row(number, fields, model_hits, result)
        return result

    def _search_row(
        self, number: int, fields: list[Field], model_hits: Mapping[str, list[Hit]], result: SearchResult
    ) -> None:
        kinds = self._kinds_in(number)
        has_candidates = False
        for each in fields:
            entities = model_hits.get(each.text, [])
            if not any(hit.kind in kinds for hit in (*each.hits(), *entities)):
                continue
            has_candidates = True
            entities = self._wanted(entities, kinds)
            for hit in merged([*self._wanted(each.hits(self.minimum), kinds), *entities]):
                span = PiiSpan(field=each.path, kind=hit.kind, start=hit.start, end=hit.end)
                result.spans.setdefault(number, []).append(span)
            for hit in entities:
                value = each.text[hit.start : hit.end]
                # Embedded JSON is redacted after it is decoded, where the value has no escapes.
                spellings = dict.fromkeys((value, PlainText(value).text), hit.kind)
                result.model_values.setdefault(number, {}).update(spellings)
        if found := result.model_values.get(number):
            result.model_values[number] = _in_other_cases(found, fields) | found
        if has_candidates and number not in result.spans:
            result.rows_with_only_look_alikes += 1

    def _kinds_in(self, number: int) -> list[str]:
        return [kind for kind in self.kinds if number not in self.dismissed[kind]]

    def _wanted(self, hits: list[Hit], kinds: Collection[str]) -> list[Hit]:
        return [hit for hit in hits if hit.kind in kinds and hit.confidence >= self.minimum]

    def values(self, model_values: Mapping[int, Found], row: Row) -> dict[str, str]:
        """The personal data in a row, as each piece of text with its kind."""
        kinds = self._kinds_in(row.number)
        from_model = {
            value: kind for value, kind in model_values.get(row.number, {}).items() if kind in kinds
        }
        return from_model | values_of_fields(self._fields(row), kinds, self.minimum)

    def marks(self, model_values: Mapping[int, Found], row: Row) -> list[str]:
        return list(self.values(model_values, row))

    def redact(self, model_values: Mapping[int, Found], row: Row) -> Record:
        """The record with placeholders. With a field, only that is changed."""
        return dict(self._without(row.record, self.values(model_values, row), ""))

    def _fields(self, row: Row) -> Iterator[Field]:
        return (each for each in fields_of(row.record) if self._is_searched(each.path))

    def _is_searched(self, path: str) -> bool:
        return not self.only_field or f"{plain_name(path)}.".startswith(f"{plain_name(self.only_field)}.")

    def _without(self, value: Any, values: Found, path: str) -> Any:
        if self._is_searched(path):
            return without(value, values)
        prefix = f"{path}." if path else ""
        if isinstance(value, dict):
            return {name: self._without(item, values, prefix + name) for name, item in value.items()}
        if isinstance(value, list):
            return [self._without(item, values, f"{prefix}{index}") for index, item in enumerate(value)]
        return value

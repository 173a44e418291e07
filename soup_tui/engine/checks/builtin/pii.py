"""A rule for each kind of personal data, whose fix is to redact it, and the checks that need a model."""

from collections.abc import Iterable
from functools import lru_cache, partial

from soup_tui.engine.checks.check import Check, Found, Repair, Rule, Stage
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.thresholds import RuleContext
from soup_tui.engine.core.findings import Severity
from soup_tui.engine.core.records import Record
from soup_tui.engine.privacy.hits import KINDS, MODEL_KINDS, Confidence, placeholder
from soup_tui.engine.privacy.redaction import redact
from soup_tui.engine.privacy.search import Field, fields_of


def _fields_to_search(sample: Sample) -> Iterable[Field]:
    """Every field of the row. For plain messages the example has them all, which saves decoding it."""
    example = sample.example
    if (
        example is None
        or example.tools
        or any(turn.extra or len(turn.parts) != 1 or turn.calls for turn in example.all_turns)
    ):
        return fields_of(sample.row.record)
    return [*(Field("", text) for text in sample.texts), *fields_of(example.extra)]


@lru_cache(maxsize=1)
def _values_by_kind(sample: Sample) -> dict[str, list[str]]:
    """The personal data in a row. It is cached so that the rules for all the kinds share one search."""
    values: dict[str, list[str]] = {}
    for field in _fields_to_search(sample):
        for hit in field.hits(Confidence.PERSONAL):
            values.setdefault(hit.kind, []).append(field.text[hit.start : hit.end])
    return values


def _find(kind: str, sample: Sample, _: RuleContext) -> Found:
    return _values_by_kind(sample).get(kind, ())


def _redact(kind: str, sample: Sample) -> Record | None:
    return redact(sample.row.record, (kind,), Confidence.PERSONAL)


_RULES = tuple(
    Rule(
        f"pii_{kind}",
        f"it contains {description}",
        find=partial(_find, kind),
        needs=None,
        severity=Severity.MAJOR,
        repair=Repair(f"write {placeholder(kind)} instead", partial(_redact, kind)),
        pii_kind=kind,
    )
    for kind, description in KINDS.items()
)
_MODEL_CHECKS = tuple(
    Check(
        f"pii_{kind}", f"it contains {description}", Stage.ENTITIES, severity=Severity.MINOR, in_health=False
    )
    for kind, description in MODEL_KINDS.items()
)
CHECKS = (*_RULES, *_MODEL_CHECKS)

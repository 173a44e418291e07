"""`data langdetect`: identifies each row's language, and finds the few that differ from the rest."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

from soup_tui.engine.checks.builtin import builtin_checks
from soup_tui.engine.checks.reporting import finding_for
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.text_regions import prose_of
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.language import UNKNOWN, language_of
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.quality.language_names import language_name
from soup_tui.engine.quality.measuring import (
    Measured,
    MeasureOptions,
    check_measure_options,
    measure_rows,
    write_with_fields,
)

# With this share of its rows in other languages, a dataset is multilingual and they are no mistake.
_MULTILINGUAL_FROM = 0.1
_TEXTS_PER_ROW = 4
_CHARACTERS_PER_TEXT = 600
_ROWS_TO_INFER_LANGUAGE = 200
_OTHER_LANGUAGES_NAMED = 6


@dataclass(frozen=True, kw_only=True)
class LangdetectResult(Result):
    languages: dict[str, int]
    output: str | None
    measured: Measured = field(repr=False)

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {"values": self.measured.to_json("language")}


def _text_to_identify(sample: Sample) -> str:
    """The opening prose of a row. A system prompt is left out, as it is often in another language."""
    texts = [sample.prompt, *sample.replies] if sample.replies else sample.texts
    # Code and links are removed, so more is read than is kept.
    return "\n".join(
        prose_of(text[: 4 * _CHARACTERS_PER_TEXT])[:_CHARACTERS_PER_TEXT] for text in texts[:_TEXTS_PER_ROW]
    )


def _languages(likely: str | None, samples: list[Sample]) -> list[str]:
    return [language_of(_text_to_identify(sample), likely) for sample in samples]


def _dominant_language(data: Dataset) -> str | None:
    """The language of nearly all of a sample of the rows, if there is one."""
    votes = Counter(_languages(None, list(map(Sample, data.evenly(_ROWS_TO_INFER_LANGUAGE)))))
    del votes[UNKNOWN]
    needed = (1 - _MULTILINGUAL_FROM) * votes.total()
    return next((code for code, rows in votes.items() if rows >= needed), None)


def _rows_are(rows: int) -> str:
    return count(rows, "row is", "rows are")


def _language_finding(measured: Measured, identified: Counter[str]) -> Finding:
    """The finding whose rows are those outside the main language. It is OK for a multilingual dataset."""
    check = builtin_checks()["language"]
    (main_code, main_rows), *others = identified.most_common()
    main = language_name(main_code)
    if not others:
        return Finding(check.name, Severity.OK, f"{_rows_are(main_rows)} in {main}")
    outliers = measured.rows_where((measured.values != main_code) & (measured.values != UNKNOWN))
    if len(others) == 1:
        other_languages = language_name(others[0][0])
    else:
        named = (f"{rows:,} in {language_name(code)}" for code, rows in others[:_OTHER_LANGUAGES_NAMED])
        other_languages = f"{len(others):,} other languages ({', '.join(named)})"
    if len(outliers) >= _MULTILINGUAL_FROM * identified.total():
        message = f"{_rows_are(main_rows)} in {main}, and {len(outliers):,} in {other_languages}"
        return Finding(check.name, Severity.OK, message, outliers)
    message = f"{_rows_are(len(outliers))} in {other_languages}, and the rest are in {main}"
    return replace(finding_for(check, outliers, f"not in {main}"), message=message)


@Operation
def langdetect(data: Dataset, options: MeasureOptions, progress: Progress) -> LangdetectResult:
    """The output has each row's ISO 639 code as _language."""
    check_measure_options(data, options)
    identify = partial(_languages, None if options.field else _dominant_language(data))
    measured = measure_rows(data, identify, options.field, "identifying languages", progress, cost=10)
    counts = Counter(measured.values.tolist())
    identified = Counter({code: rows for code, rows in counts.items() if code != UNKNOWN})
    findings = [_language_finding(measured, identified)] if identified else []
    summary = f"Found {count(len(identified), 'language')} in {count(counts.total(), 'row')}"
    if counts[UNKNOWN]:
        summary += f"; {_rows_are(counts[UNKNOWN])} too short to tell"
    written = write_with_fields(data, options, {"_language": measured.value_of}, progress)
    return LangdetectResult(
        rows=counts.total(),
        summary=f"{summary}.{written.summary}",
        findings=[*findings, *written.findings],
        passed=written.passed,
        languages=dict(counts.most_common()),
        output=written.output,
        measured=measured,
    )

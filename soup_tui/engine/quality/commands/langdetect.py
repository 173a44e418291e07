"""`data langdetect`: identifies each row's language, and finds the few that differ from the rest."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

from soup_tui.engine.checks.builtin import builtin_checks
from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.checks.language_names import language_name
from soup_tui.engine.checks.reporting import finding_for
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.text_regions import own_words, prose_of, running_text
from soup_tui.engine.checks.translation import allows_other_language
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.language import UNKNOWN, language_of
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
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
# Lorem ipsum is identified as Latin, and zxx is the code for no natural language.
_FILLER_LANGUAGES = ("la", "zxx")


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


def _is_foreign(sample: Sample, main_code: str) -> bool:
    """Whether the row's own sentences are in another language, which its prompt did not ask for.

    The identifier is easily misled by code, names, quotations and filler text, so those are left out.
    """
    if sample.prompt and allows_other_language(sample):
        return False
    in_prompt = _sentence_language(sample.prompt, main_code)
    in_reply = _sentence_language(sample.body, main_code)
    if in_prompt not in (main_code, UNKNOWN):
        return in_reply != main_code
    return in_reply not in (main_code, UNKNOWN) and not _quotes_words(sample.prompt)


def _sentence_language(text: str, main_code: str) -> str:
    """The language of a text's sentences, or unknown if it is mostly names, code or filler."""
    words = running_text(text[: 4 * _CHARACTERS_PER_TEXT]).split()
    common_words = [word for word in words if word[0].isalpha() and not word[0].isupper()]
    if 2 * len(common_words) < len(words):
        return UNKNOWN
    code = language_of(" ".join(common_words), main_code)
    return UNKNOWN if code in _FILLER_LANGUAGES else code


def _quotes_words(prompt: str) -> bool:
    """Whether a prompt gives words to work on, whose language the reply may follow."""
    return own_words(prompt) != prose_of(prompt)


def _rows_are(rows: int) -> str:
    return count(rows, "row is", "rows are")


def _in_languages(rows_by_code: Counter[str]) -> str:
    if len(rows_by_code) == 1:
        return language_name(next(iter(rows_by_code)))
    commonest = rows_by_code.most_common(_OTHER_LANGUAGES_NAMED)
    named = (f"{rows:,} in {language_name(code)}" for code, rows in commonest)
    return f"{len(rows_by_code):,} other languages ({', '.join(named)})"


def _language_finding(data: Dataset, measured: Measured, identified: Counter[str]) -> Finding:
    """The finding whose rows are those outside the main language. It is OK for a multilingual dataset."""
    check = builtin_checks()["language"]
    [(main_code, main_rows)] = identified.most_common(1)
    main = language_name(main_code)
    is_other = (measured.values != main_code) & (measured.values != UNKNOWN)
    codes = dict(zip(measured.rows_where(is_other), measured.values[is_other].tolist(), strict=True))
    if len(codes) >= _MULTILINGUAL_FROM * identified.total():
        others = _in_languages(Counter(codes.values()))
        message = f"{_rows_are(main_rows)} in {main}, and {len(codes):,} in {others}"
        return Finding(check.name, Severity.OK, message, list(codes))
    foreign = [number for number in codes if _is_foreign(Sample(data.row(number)), main_code)]
    if not foreign:
        return Finding(check.name, Severity.OK, f"{_rows_are(main_rows)} in {main}")
    others = _in_languages(Counter(codes[number] for number in foreign))
    message = f"{_rows_are(len(foreign))} in {others}, and the rest are in {main}"
    return replace(finding_for(check, foreign, f"not in {main}"), message=message)


@Operation
def langdetect(data: Dataset, options: MeasureOptions, progress: Progress) -> LangdetectResult:
    """Each row's ISO 639 code is saved as the column language, and the output has it as _language."""
    check_measure_options(data, options)
    identify = partial(_languages, None if options.field else _dominant_language(data))
    measured = measure_rows(data, identify, options.field, "identifying languages", progress, cost=10)
    measured.save(data, "language")
    counts = Counter(measured.values.tolist())
    identified = Counter({code: rows for code, rows in counts.items() if code != UNKNOWN})
    findings = [_language_finding(data, measured, identified)] if identified else []
    summary = f"Found {count(len(identified), 'language')} in {count(counts.total(), 'row')}"
    if counts[UNKNOWN]:
        summary += f"; {_rows_are(counts[UNKNOWN])} too short to tell"
    written = write_with_fields(data, options, {"_language": measured.value_of}, progress)
    return LangdetectResult(
        rows=counts.total(),
        summary=f"{summary}.{written.summary}",
        findings=[*Dismissals(data).filter(findings), *written.findings],
        passed=written.passed,
        languages=dict(counts.most_common()),
        output=written.output,
        measured=measured,
    )

"""Health as one HTML file, with nothing to fetch and nothing to run. Personal data in it is redacted."""

import math
from collections import Counter
from collections.abc import Iterable
from importlib.resources import files
from typing import NamedTuple

import jinja2

from soup_tui.engine.core.dismissed_flags import DismissedFlags
from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.lengths import percentiles
from soup_tui.engine.core.result import show_rows
from soup_tui.engine.core.text import revealed, safe
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.reading_notes import curated_view_note
from soup_tui.engine.privacy.redaction import redacted
from soup_tui.engine.privacy.scrubbing import public_name
from soup_tui.engine.quality.health import Health, dismissed_findings

_ROW_NUMBERS_PER_FINDING = 20
_LENGTH_BINS = 16
_MAX_LANGUAGES = 8


class _Section(NamedTuple):
    """One finding, as the template shows it."""

    finding: Finding
    message: str
    advice: str
    row_numbers: str


def html_report(
    data: Dataset,
    health: Health,
    summary: str,
    rows_with_findings: int,
    model: str | None,
    dismissed: DismissedFlags,
) -> str:
    """The report on a dataset's health, whose findings have their evidence."""
    profile = health.profile
    p95_words = percentiles(profile.reply_words).get("p95", 1)
    words_per_bin = max(math.ceil(p95_words / (_LENGTH_BINS - 1)), 1)
    environment = jinja2.Environment(
        autoescape=True, finalize=lambda value: safe(value) if type(value) is str else value, trim_blocks=True
    )
    environment.filters["revealed"] = revealed
    template = environment.from_string(files(__package__).joinpath("report.html.jinja").read_text("utf-8"))
    return template.render(
        name=data.name,
        summary=f"{summary} {dismissed.note()}" if dismissed else summary,
        model=model and public_name(model),
        note=curated_view_note(data),
        figures={
            "rows": f"{health.rows:,}",
            "format": data.format.name if data.format else "unknown",
            "rows with no findings": f"{1 - rows_with_findings / max(health.rows, 1):.1%}",
            "distinct word pairs in prompts": f"{profile.distinct_2:.0%}",
            "variation of reply length": f"{profile.length_cv:.2f}",
        },
        histograms={
            "Words in the replies": _histogram(
                profile.reply_words.items(), words_per_bin, _LENGTH_BINS, open_ended=True
            ),
            "Educational value, by a heuristic of length and varied words": _histogram(
                profile.educational.items(), 0.1, 10, open_ended=False
            ),
        },
        finding_bars=[
            (finding.check, len(finding.rows), finding.severity.name)
            for finding in health.findings
            if finding.severity and finding.rows
        ],
        language_bars=[(code, rows, "") for code, rows in health.languages.items()][:_MAX_LANGUAGES],
        sections=[_section(finding) for finding in health.findings if finding.severity or finding.rows],
        remarks=[
            _section(finding) for finding in health.findings if not finding.severity and not finding.rows
        ],
        dismissed=[_section(finding) for finding in dismissed_findings(dismissed)],
    )


def _section(finding: Finding) -> _Section:
    return _Section(
        finding,
        redacted(finding.message),
        redacted(finding.advice),
        show_rows(finding.rows, _ROW_NUMBERS_PER_FINDING),
    )


def _histogram(
    rows_by_value: Iterable[tuple[float, int]], width: float, bins: int, *, open_ended: bool
) -> list[tuple[str, int]]:
    """Each bin's lower edge as a label, and its number of rows."""
    binned: Counter[int] = Counter()
    for value, rows in rows_by_value:
        # The small addition keeps a value on an edge, such as 0.3, out of the bin below.
        binned[min(int(value / width + 1e-9), bins - 1)] += rows
    labels = [f"{round(index * width, 2):,g}" for index in range(bins)]
    if open_ended:
        labels[-1] += "+"
    return [(label, binned[index]) for index, label in enumerate(labels)]

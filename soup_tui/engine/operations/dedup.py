from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.output import WriteOptions, check_target, in_order, write
from soup_tui.engine.duplicates.comparison import SPARED, Match, compare, propose_drops
from soup_tui.engine.duplicates.matcher import Matcher
from soup_tui.engine.duplicates.signatures import measure_rarity, sign
from soup_tui.engine.findings import Finding, Severity
from soup_tui.engine.operation import Operation
from soup_tui.engine.options import option
from soup_tui.engine.result import Result
from soup_tui.engine.text import count
from soup_tui.engine.work.progress import Progress

_RARITY_SAMPLE = 2000


@dataclass(frozen=True, kw_only=True)
class Similarity:
    threshold: float = option("The similarity that prompt and reply must each reach.", 0.8, least=0.5, most=1)


@dataclass(frozen=True, kw_only=True)
class DedupOptions(WriteOptions, Similarity):
    show: int = option("Show this many of the weakest matches as word diffs.", 0, least=0)
    output: Path | None = option("Write the rows that are kept to this file.", None, short="-o")
    apply: bool = option("Drop the duplicates in the journal, as one undo step.", False)


@dataclass(frozen=True, kw_only=True)
class DedupResult(Result):
    kept: int
    dropped: int
    threshold: float
    output: str | None
    matches: list[Match] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"matches": [match._asdict() for match in self.matches]}


def _find(data: Dataset, threshold: float, progress: Progress) -> list[Match]:
    data.load(progress)
    spared, matcher, matches = set(data.tagged(SPARED)), Matcher(threshold), []
    signing = partial(sign, measure_rarity(data.spread(_RARITY_SAMPLE)))
    for signatures in data.map(signing, "dedup", progress):
        found = []
        for signature in signatures:
            if signature.row not in spared and (match := matcher.match(signature)):
                found.append(match)
            else:
                matcher.keep(signature)
        progress.partial(found)
        matches += found
    return matches


def _findings(matches: list[Match]) -> list[Finding]:
    kinds = (
        ("exact_duplicates", "the same words as an earlier row", [match for match in matches if match.exact]),
        (
            "near_duplicates",
            "nearly the same as an earlier row",
            [match for match in matches if not match.exact],
        ),
    )
    return [
        Finding(
            check,
            Severity.MINOR,
            f"{count(len(found), 'row')}: {reason}",
            [m.row for m in found],
            propose_drops(found),
        )
        for check, reason, found in kinds
        if found
    ]


@Operation
def dedup(data: Dataset, options: DedupOptions, progress: Progress) -> DedupResult:
    """Find rows whose prompt and reply both match an earlier row.

    Nothing changes unless --output or --apply is given.
    """
    data.require_format()
    if options.output:
        check_target(data, options.output, options)
    matches = _find(data, options.threshold, progress)
    rows, findings, proposal = len(data), _findings(matches), propose_drops(matches)
    kept, passed = rows - len(matches), True
    summary = f"Found {count(len(matches), 'duplicate')} in {count(rows, 'row')}."
    if options.output:
        written = write(
            data, {options.output: in_order(data, progress, {match.row for match in matches})}, options
        )
        findings, kept, passed = [*findings, *written.findings], written.written, written.passed
        summary += f" {written.summary}"
    if options.apply and matches:
        data.apply(proposal, progress)
        summary += " They are dropped in the journal."
    weakest = sorted(matches, key=lambda match: (match.similarity, match.exact))[: options.show]
    return DedupResult(
        rows=rows,
        summary=summary,
        findings=findings,
        exhibits=[compare(data, match) for match in weakest],
        proposal=proposal,
        passed=passed,
        kept=kept,
        dropped=len(matches),
        threshold=options.threshold,
        output=str(options.output) if options.output else None,
        matches=matches,
    )

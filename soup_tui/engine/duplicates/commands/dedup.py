"""The dedup command, which finds and removes exact, near and semantic duplicates."""

import heapq
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.command.traits import YamlOptions
from soup_tui.engine.core.decision import Proposal
from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.options import option, values_of
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.data_loss import require_whole_reference
from soup_tui.engine.data.dataset import Dataset, open_dataset
from soup_tui.engine.data.removal import RemovalOptions, check_removal, remove
from soup_tui.engine.duplicates.comparison import SPARED, Comparison, Match
from soup_tui.engine.duplicates.conflicts import Conflict, find_conflicts
from soup_tui.engine.duplicates.findings import conflict_finding, match_finding
from soup_tui.engine.duplicates.rule import THRESHOLD
from soup_tui.engine.duplicates.scan import Duplicates, find_duplicates, from_matches
from soup_tui.engine.duplicates.signatures import Signer
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.inference.embeddings.embedder import EmbedOptions

# The keys of praisonai-train's configs, and the options that they stand for.
_YAML_KEYS = {
    "inputs": "input",
    "near_dup_method": "method",
    "near_dup_jaccard": "threshold",
    "near_dup_window": "window",
    "ngram_n": "ngram",
    "minhash_perm": "permutations",
    "minhash_seed": "seed",
}
# The options that apply to only one method.
_METHOD_OF_OPTION = {
    "window": "sliding",
    "permutations": "minhash",
    "seed": "minhash",
    "embed_model": "semantic",
    "device": "semantic",
}


@dataclass(frozen=True, kw_only=True)
class _MatchingOptions:
    threshold: float | None = option(
        "The similarity that both prompt and reply must reach: 0.8, or 0.9 for semantic dedup.",
        None,
        minimum=0.5,
        maximum=1,
    )
    field: str | None = option("Compare only this field.", None)
    exact_only: bool = option("Find only exact duplicates: rows with the same words.", False)
    against: tuple[str, ...] = option(
        "Also find rows that match a row of these files, such as a test set.", (), role="input"
    )
    semantic: bool = option("Compare rows by the cosine similarity of their embeddings.", False)
    show: int = option("Show this many of the weakest matches as word diffs.", 0, minimum=0)
    report: Path | None = option("Write which row matched which to this JSONL file.", None, role="output")


@dataclass(frozen=True, kw_only=True)
class DedupOptions(EmbedOptions, RemovalOptions, _MatchingOptions, YamlOptions):
    method: Literal["exact", "sliding", "minhash"] = option(
        "exact compares with all kept rows, sliding with a window of them, and minhash uses LSH.", "exact"
    )
    window: int = option("The number of kept rows in the sliding window; 0 is all.", 3000)
    ngram: int = option("The number of words in a shingle.", 3, minimum=1, maximum=8)
    permutations: int = option("The number of MinHash permutations.", 128, minimum=8, maximum=4096)
    seed: int = option("The seed of the MinHash permutations.", 1, minimum=0)

    def __post_init__(self) -> None:
        method = "semantic" if self.semantic else self.method
        values = values_of(self)
        for name, needed in _METHOD_OF_OPTION.items():
            is_default = values[name] == getattr(type(self), name)
            if not is_default and method != needed:
                switch = (
                    option_name("semantic", True) if needed == "semantic" else option_name("method", needed)
                )
                raise InputError(f"{option_name(name)} has no effect without {switch}.")
        if self.semantic and (self.exact_only or self.method != "exact" or self.ngram != type(self).ngram):
            raise InputError(
                f"{option_name('semantic')} cannot be combined with {option_name('exact_only')}, "
                f"{option_name('method')} or {option_name('ngram')}."
            )

    @staticmethod
    def from_yaml(document: Mapping[str, Any]) -> dict[str, Any]:
        """Translates the keys of a praisonai-train config into options.

        Such configs list the keys of both of its methods, and only those of the chosen method apply.
        """
        values = {_YAML_KEYS.get(key, key): value for key, value in document.items() if key != "near_dup"}
        if document.get("near_dup") is False:
            values["exact_only"] = True
        has_minhash_keys = "permutations" in values or "seed" in values
        method = values.setdefault("method", "minhash" if has_minhash_keys else "exact")
        return {
            name: value
            for name, value in values.items()
            if _METHOD_OF_OPTION.get(name, method) in (method, "semantic")
        }


@dataclass(frozen=True, kw_only=True)
class DedupResult(Result):
    kept: int
    dropped: int
    threshold: float
    output: str | None
    matches: list[Match] = field(repr=False)
    # The rows that semantic dedup flagged as similar, and kept.
    doubts: list[Match] = field(repr=False)

    def to_json(self) -> Record:
        lists = {"matches": self.matches, "doubts": self.doubts}
        return super().to_json() | {
            name: [match._asdict() for match in matches] for name, matches in lists.items()
        }


def _find_by_minhash(
    data: Dataset, against: Dataset | None, options: DedupOptions, threshold: float, progress: Progress
) -> list[Match]:
    from soup_tui.engine.duplicates.incremental import DedupIndex

    index = DedupIndex(threshold, ngram=options.ngram, permutations=options.permutations, seed=options.seed)
    signer = Signer(options.field)
    if against is not None:
        # Negated numbers tell the rows of the reference dataset from those of the dataset itself.
        for rows in against.map(signer.texts_in, "reading the other dataset", progress):
            for row in rows:
                index.match(row._replace(number=-row.number), is_protected=True)
    protected = set(data.tagged(SPARED))
    matches = []
    for rows in data.map(signer.texts_in, "dedup", progress):
        for row in rows:
            match = index.match(row, is_protected=row.number in protected)
            if match:
                matches.append(match._replace(keeper=abs(match.keeper), against=match.keeper < 0))
    return matches


def _find(
    data: Dataset, against: Dataset | None, options: DedupOptions, progress: Progress
) -> tuple[Duplicates, list[Match]]:
    """Runs the chosen method. Returns the duplicates, and the rows that are only flagged as similar."""
    threshold = options.threshold or THRESHOLD
    # The other methods still need the scan, for exact duplicates and conflicts.
    scans_exact_only = options.exact_only or options.semantic or options.method == "minhash"
    signer = Signer(options.field, None if scans_exact_only else options.ngram)
    window = max(options.window, 0) if options.method == "sliding" else 0
    scanned = find_duplicates(data, signer, [threshold], against, window, progress)
    if options.semantic:
        from soup_tui.engine.duplicates.semantic import DROP_THRESHOLD, SemanticDedup
        from soup_tui.engine.inference.embeddings.embedder import Embedder

        min_cosine = options.threshold or DROP_THRESHOLD
        with Embedder(options) as embedder:
            search = SemanticDedup(data, against, signer, embedder, min_cosine)
            result = search.run(scanned.matches(threshold), progress)
        return from_matches(min_cosine, result.duplicates, scanned.possible_conflicts), result.flagged
    if options.method == "minhash" and not options.exact_only:
        matches = _find_by_minhash(data, against, options, threshold, progress)
        return from_matches(threshold, matches, scanned.possible_conflicts), []
    return scanned, []


def _findings(matches: list[Match], flagged: list[Match], conflicts: list[Conflict]) -> list[Finding]:
    own = [match for match in matches if not match.against]
    findings = [
        match_finding("leaks", [match for match in matches if match.against], "a match in the other dataset"),
        match_finding("exact_duplicates", [match for match in own if match.exact]),
        match_finding("near_duplicates", [match for match in own if not match.exact]),
        match_finding("similar", flagged, "close in meaning to an earlier row, and kept for review"),
        conflict_finding(conflicts),
    ]
    return [finding for finding in findings if finding.rows]


def _check_comparable(data: Dataset, field_name: str | None) -> None:
    if field_name is None:
        data.require_format()
    elif all(lookup(row.record, field_name) is None for row in data.rows()):
        raise InputError(
            f"No row of {data.name} has the field {field_name}{suggestion(field_name, data.columns)}"
        )


def _keeper_dataset(match: Match, data: Dataset, against: Dataset | None) -> Dataset:
    return against if match.against and against is not None else data


def _write_report(
    path: Path, data: Dataset, against: Dataset | None, matches: list[Match], flagged: list[Match]
) -> None:
    with staged(path) as file:
        for group, is_dropped in ((matches, True), (flagged, False)):
            for match in group:
                entry = match._asdict() | {"dropped": is_dropped}
                keeper_index = _keeper_dataset(match, data, against).index
                locations = {
                    "row_at": data.index.place(data.index.position(match.row)),
                    "keeper_at": keeper_index.place(keeper_index.position(match.keeper)),
                }
                entry |= {name: location for name, location in locations.items() if location}
                file.write(json.dumps(entry).encode() + b"\n")


def _weakest(matches: list[Match], limit: int, data: Dataset, against: Dataset | None) -> list[Comparison]:
    weakest = heapq.nsmallest(limit, matches, key=lambda match: (match.similarity, match.exact))
    return [
        Comparison(match, data.row(match.row), _keeper_dataset(match, data, against).row(match.keeper))
        for match in weakest
    ]


@Operation
def dedup(data: Dataset, options: DedupOptions, progress: Progress) -> DedupResult:
    """Nothing changes unless --output or --apply is given."""
    against = open_dataset(list(options.against)) if options.against else None
    _check_comparable(data, options.field)
    if against is not None:
        _check_comparable(against, options.field)
    check_removal(data, options)
    if against is not None and not options.allow_loss:
        require_whole_reference(against, progress)

    duplicates, flagged = _find(data, against, options, progress)
    [threshold] = duplicates.thresholds
    dismissals = Dismissals(data)
    matches = [
        match for match in duplicates.matches(threshold) if not dismissals.covers(match.check, match.row)
    ]
    flagged = [match for match in flagged if not dismissals.covers("similar", match.row)]
    rows = len(data)
    conflicts = find_conflicts(data, duplicates.possible_conflicts, progress)
    conflicts = [conflict for conflict in conflicts if not dismissals.covers("conflict", conflict.row)]
    findings = _findings(matches, flagged, conflicts)
    changes = sorted(change for finding in findings if finding.fix for change in finding.fix.changes)
    proposal = Proposal(f"drop {count(len(matches), 'duplicate')}", changes)
    weakest = _weakest(matches + flagged, options.show, data, against)
    if options.report:
        _write_report(options.report, data, against, matches, flagged)
    removed = remove(data, proposal, options, progress)
    return DedupResult(
        rows=rows,
        summary=f"Found {count(len(matches), 'duplicate')} in {count(rows, 'row')}.{removed.summary}",
        findings=[*findings, *removed.findings],
        exhibits=weakest,
        proposal=proposal,
        passed=removed.passed,
        kept=removed.written if removed.output else rows - len(matches),
        dropped=len(matches),
        threshold=threshold,
        output=removed.output,
        matches=matches,
        doubts=flagged,
    )

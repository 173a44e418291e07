"""Turns judged best-of-n candidates into SFT rows and preference pairs."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from soup_tui.engine.core.files import file_sha256
from soup_tui.engine.core.record_spool import RecordSpool
from soup_tui.engine.core.records import Record
from soup_tui.engine.data.output import WriteOptions, Written
from soup_tui.engine.formats.example import Turn
from soup_tui.engine.synthesis.candidates import columns_of, context_of, reply_of
from soup_tui.engine.synthesis.manifest import write_with_manifest
from soup_tui.engine.synthesis.provenance_fields import BEST_OF_N
from soup_tui.engine.synthesis.reply_rows import RowBuilder, pair_texts
from soup_tui.engine.synthesis.teacher import reply_content


def with_scores(group: Record, scores: list[float], provenance: Record) -> Record:
    """A group of candidates with its scores, its winner, and where the scores came from."""
    outcome = {
        "n": len(scores),
        "winner_idx": scores.index(max(scores)),
        "scores": scores,
        "source_line": group["source_line"],
        "sampler": group["sampler"],
    }
    return group | {BEST_OF_N: outcome | provenance}


def write_winners(
    groups: RecordSpool,
    options: WriteOptions,
    *,
    sft_output: Path,
    pairs_output: Path | None,
    manifest: Path,
    metadata: Record,
) -> Written:
    """Write the winners and, if wanted, the pairs.

    Pairs from an earlier run would be stale, and are removed.
    """
    builder = RowBuilder()
    outputs: dict[str, tuple[Path, Iterable[Record]]] = {
        "sft": (sft_output, (winner_row(group, builder) for group in groups))
    }
    obsolete = []
    if pairs_output:
        outputs["dpo"] = (pairs_output, _pairs(groups, builder))
    else:
        obsolete = _earlier_pairs(manifest)
    metadata = metadata | {"dpo_requested": bool(pairs_output)}
    written = write_with_manifest(outputs, manifest, lambda: metadata, options, obsolete)
    return replace(written, findings=[*written.findings, *builder.findings()])


def _winner(group: Record) -> Turn:
    return reply_of(group, group[BEST_OF_N]["winner_idx"])


def winner_row(group: Record, builder: RowBuilder) -> Record:
    """The SFT row of a group that has scores."""
    # Replies inside the prompt were not judged, so they are not trained on.
    row = builder.sft_row(
        group["source_line"], context_of(group), (_winner(group),), columns_of(group), train_history=False
    )
    return row | {BEST_OF_N: group[BEST_OF_N]}


def _best_and_worst(groups: Iterable[Record]) -> Iterator[tuple[Record, tuple[Turn, Turn]]]:
    """Each group with its best and its worst reply, unless they are the same."""
    for group in groups:
        scores = group[BEST_OF_N]["scores"]
        chosen = _winner(group)
        rejected = reply_of(group, scores.index(min(scores)))
        if reply_content(chosen) != reply_content(rejected):
            yield group, (chosen, rejected)


def _pairs(groups: RecordSpool, builder: RowBuilder) -> Iterator[Record]:
    # Arrow cannot read a column that has both strings and lists, so one form serves the whole file.
    as_text = all(pair_texts(context_of(group), replies) for group, replies in _best_and_worst(groups))
    for group, replies in _best_and_worst(groups):
        pair = builder.pair_row(
            group["source_line"], context_of(group), replies, columns_of(group), as_text=as_text
        )
        yield pair | {BEST_OF_N: group[BEST_OF_N]}


def _earlier_pairs(manifest: Path) -> list[Path]:
    """The pairs file that an existing manifest lists, if it is beside the manifest and unchanged."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        entry = json.loads(manifest.read_bytes())["dpo"]
        path = manifest.with_name(entry["file"])
        if file_sha256(path) == entry["sha256"]:
            return [path]
    return []

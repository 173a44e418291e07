"""`data select` against polars and numpy scripts, and its coverage against other ways to pick."""

import sys
from pathlib import Path

import numpy as np

from benchmarks.measure import SOUP, arguments, compare, corpus, peak_megabytes, scratch, seconds
from soup_tui import engine
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.core.vectors import normalised
from soup_tui.engine.inference.embeddings.embedder import EmbedOptions
from soup_tui.engine.selection.subsets.coverage import rank_by_coverage
from soup_tui.engine.selection.subsets.embedding import embed_texts
from soup_tui.engine.selection.subsets.likeness import rank_by_likeness

POLARS = """
import polars as pl
rank = pl.col("output").str.len_chars().rank("ordinal", descending=True).over("source")
pl.scan_ndjson("data.jsonl").filter(rank <= 500).sink_ndjson("theirs.jsonl")
"""
DIMENSIONS = 384
TARGETS = 100


def by_column(text, copies):
    Path("data.jsonl").write_bytes(text * copies)
    rows = text.count(b"\n") * copies
    command = [*SOUP, "data", "select", "data.jsonl", "--n", "9500", "--by", "length(output)"]
    command += ["--group-by", "source", "--quota", "equal", "-o", "ours.jsonl", "--force"]
    script = [sys.executable, "-c", POLARS]
    compare(f"by a column, with quotas, of {rows:,} rows", seconds(command, 1), "polars", seconds(script, 1))
    print(f"peak memory: {peak_megabytes(command):.0f} MB; polars {peak_megabytes(script):.0f} MB")


def round_robin_in_numpy(vectors, targets, wanted):
    preferences = np.argsort(-(targets @ vectors.astype(np.float32).T), axis=1, kind="stable")
    return list(dict.fromkeys(preferences[:, :wanted].T.flatten().tolist()))[:wanted]


def on_made_up_vectors(rows, wanted):
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((500, DIMENSIONS), np.float32)
    blocks = (centres[rng.integers(500, size=1000)] for _ in range(rows // 1000))
    noisy = (block + rng.standard_normal(block.shape, np.float32) for block in blocks)
    vectors = np.concatenate([normalised(block).astype(np.float16) for block in noisy])
    members = np.arange(len(vectors))
    targets = normalised(centres[:TARGETS])
    ours = seconds(lambda: rank_by_likeness(vectors, members, wanted, targets, SILENT), 1)
    theirs = seconds(lambda: round_robin_in_numpy(vectors, targets, wanted), 1)
    compare(f"{wanted:,} of {len(vectors):,} vectors, like {TARGETS} targets", ours, "numpy", theirs)
    print(f"by coverage: {seconds(lambda: rank_by_coverage(vectors, members, wanted, 0, SILENT), 1):.1f} s")


def farthest_points(vectors, wanted):
    chosen = [0]
    covered = vectors @ vectors[0]
    while len(chosen) < wanted:
        chosen.append(int(covered.argmin()))
        covered = np.maximum(covered, vectors @ vectors[chosen[-1]])
    return chosen


def coverage_quality(text, embed_model, wanted):
    Path("sample.jsonl").write_bytes(b"".join(text.splitlines(keepends=True)[::11]))
    data = engine.open("sample.jsonl")
    members = np.arange(len(data))
    stored, _ = embed_texts(data, members, None, EmbedOptions(embed_model=embed_model), SILENT)
    vectors = stored.astype(np.float32)
    picks = {
        "coverage": rank_by_coverage(stored, members, wanted, 0, SILENT)[:wanted],
        "random": np.random.default_rng(0).permutation(members)[:wanted],
        "farthest point": farthest_points(vectors, wanted),
    }
    for name, chosen in picks.items():
        mean = (vectors @ vectors[chosen].T).max(1).mean()
        print(f"{name}, {wanted} of {len(data):,} rows: mean cosine to the nearest pick {mean:.3f}")


if __name__ == "__main__":
    given = arguments(__doc__, copies=15, vectors=200_000, embedder=EmbedOptions.embed_model)
    with scratch():
        by_column(corpus(given.shared), given.copies)
        on_made_up_vectors(given.vectors, given.vectors // 100)
        coverage_quality(corpus(given.shared), given.embedder, 200)

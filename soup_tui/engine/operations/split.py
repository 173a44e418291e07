from dataclasses import dataclass, replace
from functools import partial
from hashlib import blake2b
from pathlib import Path

import numpy as np

from soup_tui.engine.clusters.lexical import LexicalClusters
from soup_tui.engine.curation.identity import digest
from soup_tui.engine.data import containers
from soup_tui.engine.data.census import Measure, take_census
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.mapping import lookup
from soup_tui.engine.data.output import WriteOptions, Written, at_positions, beside, check_target, write
from soup_tui.engine.data.records import encode
from soup_tui.engine.data.row import Row
from soup_tui.engine.duplicates.rule import content_key
from soup_tui.engine.errors import InputError, suggestion
from soup_tui.engine.operation import Operation
from soup_tui.engine.options import option
from soup_tui.engine.text import count
from soup_tui.engine.work.progress import Progress


@dataclass(frozen=True, kw_only=True)
class _Splitting:
    val: float = option("The percentage of rows for validation.", 0, least=0)
    test: float = option("The percentage of rows for testing.", 0, least=0)
    absolute: bool = option("val and test are numbers of rows.", False)
    seed: int = option("The same seed gives the same split.", 0, least=0)
    stratify: str | None = option("Give every split the same shares of this field's values.", None)
    stratify_semantic: bool = option("Give every split the same shares of TF-IDF clusters.", False)
    num_clusters: int | None = option("How many such clusters; by default, 5.", None, least=2, most=256)
    output: Path | None = option(
        "A folder for the files, or a name such as out.parquet to add _train to.", None, short="-o"
    )

    def __post_init__(self) -> None:
        if not self.val and not self.test:
            raise InputError("Give the size of a split with val or test.")
        if self.stratify and self.stratify_semantic:
            raise InputError("Stratify by a field or by clusters, not both.")
        if self.num_clusters and not self.stratify_semantic:
            raise InputError("num_clusters needs stratify_semantic.")


@dataclass(frozen=True, kw_only=True)
class SplitOptions(WriteOptions, _Splitting):
    pass


def _hash(content: bytes) -> int:
    return int.from_bytes(blake2b(content, digest_size=8).digest(), signed=True)


def _contents(rows: list[Row]) -> list[int]:
    return [digest(row.raw) if row.example is None else content_key(row.example) for row in rows]


def _values(field: str, rows: list[Row]) -> list[int]:
    return [_hash(encode(lookup(row.record, field))) for row in rows]


def _assign(contents: np.ndarray, strata: np.ndarray, sizes: list[int], seed: int) -> np.ndarray:
    """Each row's split: 0 for train, or one more than its place in `sizes`. Copies go together."""
    random = np.random.default_rng(seed)
    _, first, group_of, weights = np.unique(
        contents, return_index=True, return_inverse=True, return_counts=True
    )
    order = random.permutation(len(first))
    order = order[np.argsort(strata[first[order]], kind="stable")]
    # Each stratum is stretched over the same scale, so that any span of the scale has its share of each.
    _, starts, stratum_of = np.unique(strata[first[order]], return_index=True, return_inverse=True)
    before = np.cumsum(weights[order]) - weights[order]
    totals = np.add.reduceat(weights[order], starts)[stratum_of]
    jitter = np.where(totals == weights[order], random.random(len(order)), 0.5)
    scale = (before - before[starts][stratum_of] + weights[order] * jitter) / totals
    waiting, splits = order[np.lexsort((random.random(len(order)), scale))], np.zeros(len(first), np.int8)
    for split, room in enumerate(sizes, 1):
        # A group too large for what is left is passed over.
        while len(fitting := waiting[(weights[waiting] <= room) & (splits[waiting] == 0)]):
            taken = fitting[np.cumsum(weights[fitting]) <= room]
            splits[taken], room = split, room - int(weights[taken].sum())
    return splits[group_of]


def _paths(data: Dataset, output: Path | None, names: list[str]) -> list[Path]:
    if output is None or not containers.for_name(output.name):
        return [
            beside(data, f"_{name}") if output is None else output / beside(data, f"_{name}").name
            for name in names
        ]
    stem, _, suffixes = output.name.partition(".")
    return [output.with_name(f"{stem}_{name}.{suffixes}") for name in names]


@Operation
def split(data: Dataset, options: SplitOptions, progress: Progress) -> Written:
    """Write train, val and test files. Copies of a row always go to the same one."""
    asked = {name: size for name, size in (("val", options.val), ("test", options.test)) if size}
    paths = _paths(data, options.output, ["train", *asked])
    for path in paths:
        check_target(data, path, options)
    measures: list[Measure] = [_contents]
    if options.stratify:
        measures.append(partial(_values, options.stratify))
    elif options.stratify_semantic:
        measures.append(LexicalClusters.fit(data, options.num_clusters or 5, options.seed).assign)
    (positions, contents, *strata), broken = take_census(data, measures, progress)
    if options.stratify and (strata[0] == _hash(b"null")).all():
        raise InputError(
            f"No row has the field {options.stratify}{suggestion(options.stratify, data.columns)}"
        )
    sizes = [
        max(round(size if options.absolute else size * len(positions) / 100), 1) for size in asked.values()
    ]
    if sum(sizes) >= len(positions):
        raise InputError(
            f"Holding out {sum(sizes):,} of {count(len(positions), 'row')} would leave none to train on."
        )
    splits = _assign(contents, strata[0] if strata else np.zeros_like(contents), sizes, options.seed)
    if len(np.unique(splits)) < len(paths):
        raise InputError(
            "There are too few distinct rows for these splits, as copies of a row stay together."
        )
    outputs = {
        path: at_positions(data, positions[splits == place], progress) for place, path in enumerate(paths)
    }
    written = write(data, outputs, options)
    return replace(written, rows=len(data), findings=[*broken, *written.findings])

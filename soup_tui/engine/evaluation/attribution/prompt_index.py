"""A search, by the meaning of their prompts, over the cases that a run trained on."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.files import scratch_file
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.vectors import Vectors, normalised
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.duplicates.row_vectors import RowVectors
from soup_tui.engine.formats.example import Role
from soup_tui.engine.inference.embeddings.embedder import EmbedOptions
from soup_tui.engine.metrics.case import Case
from soup_tui.engine.metrics.case_building import cases_if_any

_CASES_PER_CHUNK = 256
_VECTORS_PER_BLOCK = 4096
_QUERIES_PER_BLOCK = 1024
_PLACE_FIELDS = 3
# The end of a longer prompt is what a reply answers.
_MAX_CHARACTERS = 2000


class Nearest(NamedTuple):
    """For each query, the indexes of the nearest cases and their cosines, nearest first."""

    indexes: NDArray[np.int64]
    cosines: Vectors


def prompt_text(case: Case) -> str:
    """What a case asks, without its system prompt. A plain text asks nothing, and stands for itself."""
    asked = [turn.text for turn in case.prompt if turn.role in (Role.USER, Role.TOOL)]
    turns = [*case.prompt, case.reference] if case.reference else case.prompt
    return ("\n".join(asked) or "\n".join(turn.text for turn in turns))[-_MAX_CHARACTERS:]


class PromptIndex:
    """The vectors are in a scratch file, and only each case's place is in memory.

    Their mean is taken out, so that an instruction which all the prompts share does not make them alike.
    """

    def __init__(
        self, datasets: Mapping[int, Dataset], options: EmbedOptions, *, last_reply_only: bool
    ) -> None:
        self._datasets = datasets
        self._last_reply_only = last_reply_only
        self._resources = ExitStack()
        self._encoder = self._resources.enter_context(RowVectors(max(datasets.values(), key=len), options))
        self._file = self._resources.enter_context(scratch_file())
        # For each case: its dataset, its row's position there, and which of that row's cases it is.
        self._places = array("q")
        self._vectors: NDArray[np.float16] = np.empty((0, 0), np.float16)
        self._mean: Vectors = np.empty(0, np.float32)
        self.rows = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def __len__(self) -> int:
        return len(self._vectors)

    def build(self, is_wanted: Callable[[int, int], bool], progress: Progress) -> None:
        """Embed the rows for which `is_wanted(dataset, number)` holds."""
        texts = self._texts(is_wanted, progress)
        total = np.zeros(1)
        while chunk := list(islice(texts, _CASES_PER_CHUNK)):
            vectors = self._encoder.embed([[text] for text in chunk])
            self._file.write(vectors.astype(np.float16).tobytes())
            total = total + vectors.sum(axis=0)
        if cases := len(self._places) // _PLACE_FIELDS:
            self._file.flush()
            self._mean = (total / cases).astype(np.float32)
            self._vectors = np.memmap(self._file, np.float16, "r", shape=(cases, len(self._mean)))

    def _texts(self, is_wanted: Callable[[int, int], bool], progress: Progress) -> Iterator[str]:
        total = sum(map(len, self._datasets.values()))
        rows = ((dataset, row) for dataset, data in self._datasets.items() for row in data.rows())
        for done, (dataset, row) in enumerate(rows):
            if done % _CASES_PER_CHUNK == 0:
                progress.update("embedding the training rows", done, total)
            cases = self._cases_of(row) if is_wanted(dataset, row.number) else []
            self.rows += bool(cases)
            for ordinal, case in enumerate(cases):
                self._places.extend((dataset, row.position, ordinal))
                yield prompt_text(case)

    def _cases_of(self, row: Row) -> list[Case]:
        return cases_if_any(row.number, row, last_reply_only=self._last_reply_only)

    def _place(self, index: int) -> Sequence[int]:
        return self._places[_PLACE_FIELDS * index : _PLACE_FIELDS * (index + 1)]

    def case(self, index: int) -> Case:
        """A case, whose `row` is its row's number in the run's dataset."""
        dataset, position, ordinal = self._place(index)
        return self._cases_of(self._datasets[dataset].row_at(position))[ordinal]

    def row_of(self, index: int) -> tuple[int, int]:
        """The dataset and the number of a case's row."""
        dataset, position, _ = self._place(index)
        return dataset, self._datasets[dataset].index.number(position)

    def embed(self, cases: Sequence[Case]) -> Vectors:
        return normalised(self._encoder.embed([[prompt_text(case)] for case in cases]) - self._mean)

    def vectors(self, indexes: Sequence[int] | slice) -> Vectors:
        return normalised(self._vectors[indexes].astype(np.float32) - self._mean)

    def nearest(self, queries: Vectors, wanted: int, progress: Progress) -> Nearest:
        """An exact search, which compares a block of queries with a block of vectors at a time."""
        found = []
        for start in range(0, len(queries), _QUERIES_PER_BLOCK):
            progress.update("searching the training rows", start, len(queries))
            found.append(self._search(queries[start : start + _QUERIES_PER_BLOCK], wanted))
        return Nearest(
            np.vstack([each.indexes for each in found]), np.vstack([each.cosines for each in found])
        )

    def _search(self, queries: Vectors, wanted: int) -> Nearest:
        indexes = np.empty((len(queries), 0), np.int64)
        cosines = np.empty((len(queries), 0), np.float32)
        for start in range(0, len(self), _VECTORS_PER_BLOCK):
            block = queries @ self.vectors(slice(start, start + _VECTORS_PER_BLOCK)).T
            in_block = np.broadcast_to(start + np.arange(block.shape[1]), block.shape)
            indexes = np.hstack([indexes, in_block])
            cosines = np.hstack([cosines, block])
            if cosines.shape[1] > wanted:
                kept = np.argpartition(-cosines, wanted - 1, axis=1)[:, :wanted]
                indexes = np.take_along_axis(indexes, kept, axis=1)
                cosines = np.take_along_axis(cosines, kept, axis=1)
        order = np.lexsort((indexes, -cosines), axis=1)
        return Nearest(np.take_along_axis(indexes, order, axis=1), np.take_along_axis(cosines, order, axis=1))

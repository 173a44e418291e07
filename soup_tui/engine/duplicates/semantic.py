"""Semantic dedup: compares the sides of rows by the cosine similarity of their embeddings."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.vectors import Vectors, normalised
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.duplicates.comparison import SPARED, Match
from soup_tui.engine.duplicates.differences import key_facts
from soup_tui.engine.duplicates.nearest_neighbours import COSINE_TOLERANCE, MAX_NEIGHBOURS, NearestNeighbours
from soup_tui.engine.duplicates.signatures import RowTexts, Signer
from soup_tui.engine.inference.embeddings.embedder import Embedder

# The default cosine similarity at which a row is dropped, and the one at which it is flagged for review.
DROP_THRESHOLD = 0.9
FLAG_THRESHOLD = 0.8
_ROWS_AT_ONCE = 256


def _similarity(sides: list[Vectors], other_sides: list[Vectors]) -> float:
    """Returns the cosine of the passage, in either row, that is least like any passage of the other.

    Two long texts therefore do not match just because they start in the same way.
    """
    matrices = [side @ other.T for side, other in zip(sides, other_sides, strict=True)]
    return min(1.0, *(float(cosines.max(axis).min()) for cosines in matrices for axis in (0, 1)))


@dataclass
class SemanticMatches:
    """The result of semantic dedup."""

    duplicates: list[Match] = field(default_factory=list)
    # Rows that are similar but kept: they are under the threshold, or differ in a key fact.
    flagged: list[Match] = field(default_factory=list)


def text_chunks(data: Dataset, signer: Signer, progress: Progress) -> Iterator[list[RowTexts]]:
    """Yields the texts of all readable rows, in chunks of a size that suits embedding."""
    data.load(progress)
    for batch in data.batches(progress):
        rows = iter(signer.texts_in(batch))
        while chunk := list(islice(rows, _ROWS_AT_ONCE)):
            progress.update("embedding", data.index.position(chunk[0].number), len(data.index))
            yield chunk


def all_sides(data: Dataset, signer: Signer, progress: Progress) -> Iterator[str]:
    return (side for chunk in text_chunks(data, signer, progress) for row in chunk for side in row.sides)


class SemanticDedup:
    """One pass of semantic dedup. Inside it, the rows of the reference dataset have negated numbers."""

    def __init__(
        self, data: Dataset, against: Dataset | None, signer: Signer, embedder: Embedder, threshold: float
    ) -> None:
        self._data = data
        self._against = against
        self._signer = signer
        self._embedder = embedder
        self._drop_threshold = threshold
        self._flag_threshold = min(threshold, FLAG_THRESHOLD)
        # The kept rows, with one index for each number of sides.
        self._kept: defaultdict[int, NearestNeighbours] = defaultdict(NearestNeighbours)
        self._protected = set(data.tagged(SPARED))

    def run(self, exact_matches: list[Match], progress: Progress) -> SemanticMatches:
        """Finds the semantic duplicates and merges them with `exact_matches`, which need no comparing."""
        result = SemanticMatches()
        if self._against is not None:
            self._embedder.work_ahead(all_sides(self._against, self._signer, progress))
        self._embedder.work_ahead(all_sides(self._data, self._signer, progress))
        if self._against is not None:
            for chunk in text_chunks(self._against, self._signer, progress):
                self._add_chunk([row._replace(number=-row.number) for row in chunk], result)
        copies = {match.row for match in exact_matches}
        for chunk in text_chunks(self._data, self._signer, progress):
            self._add_chunk([row for row in chunk if row.number not in copies], result)

        dropped = {match.row: match for match in result.duplicates}
        for match in exact_matches:
            if match.keeper in dropped and not match.against:
                # The original is itself a duplicate, so its copy matches the same keeper.
                result.duplicates.append(dropped[match.keeper]._replace(row=match.row))
            else:
                result.duplicates.append(match)
        result.duplicates.sort()
        return result

    def _add_chunk(self, chunk: list[RowTexts], result: SemanticMatches) -> None:
        for side_count in {len(row.sides) for row in chunk}:
            self._add_rows([row for row in chunk if len(row.sides) == side_count], side_count, result)

    def _add_rows(self, rows: list[RowTexts], side_count: int, result: SemanticMatches) -> None:
        """Compares rows with the kept rows and with one another, and indexes those that are kept."""
        passages = self._embedder.passages([text for row in rows for text in row.sides])
        # The cosine of two such vectors is the mean over their sides, so it misses no pair of rows whose
        # sides all reach the threshold.
        side_vectors = np.array([normalised(side.mean(0)) for side in passages])
        vectors = normalised(side_vectors.reshape(len(rows), -1))
        neighbours = self._kept[side_count].search(vectors, self._flag_threshold)
        cosines = vectors @ vectors.T
        kept: list[int] = []
        for index, row in enumerate(rows):
            if row.number < 0 or row.number in self._protected:
                kept.append(index)
                continue
            close = [
                other for other in kept if cosines[index, other] >= self._flag_threshold - COSINE_TOLERANCE
            ]
            close.sort(key=lambda other: -cosines[index, other])
            candidates = [self._read_texts(number) for number in neighbours[index]]
            candidates += [rows[other] for other in close[:MAX_NEIGHBOURS]]
            sides = passages[index * side_count : (index + 1) * side_count]
            match, is_duplicate = self._best_match(row, sides, candidates)
            if match and is_duplicate:
                result.duplicates.append(match)
                continue
            if match:
                result.flagged.append(match)
            kept.append(index)
        self._kept[side_count].add([rows[index].number for index in kept], vectors[kept])

    def _read_texts(self, number: int) -> RowTexts:
        data = self._against if number < 0 and self._against is not None else self._data
        texts = self._signer.texts_of(data.row_at(data.index.position(abs(number))))
        assert texts
        return texts._replace(number=number)

    def _best_match(
        self, row: RowTexts, sides: list[Vectors], candidates: list[RowTexts]
    ) -> tuple[Match | None, bool]:
        """Returns the row's best match, if any is worth flagging, and whether it is a duplicate."""
        ranked = []
        for other in candidates:
            if other.context != row.context:
                continue
            similarity = _similarity(sides, self._embedder.passages(other.sides))
            if similarity < self._flag_threshold:
                continue
            is_duplicate = similarity >= self._drop_threshold and key_facts(row) == key_facts(other)
            match = Match(row.number, abs(other.number), similarity, exact=False, against=other.number < 0)
            # A duplicate wins over a flagged row, then the more similar row, and then the earlier one.
            ranked.append(((is_duplicate, similarity, -match.keeper, match.against), match))
        if not ranked:
            return None, False
        (is_duplicate, *_), match = max(ranked)
        return match, is_duplicate

"""Clusters by TF-IDF, which needs no model.

They are found on a sample, and then every row joins the nearest.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.clusters.kmeans import Vectors, find_centres, nearest, normalised
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.duplicates.rule import UNSPACED
from soup_tui.engine.query.search import texts_of

_TERM = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\W\d_{UNSPACED}]{{2,}}")
_SAMPLE_ROWS = 8000
_MOST_CHARACTERS = 4000
_DIMENSIONS = 512


def terms_of(row: Row) -> list[str]:
    if row.example:
        text = " ".join(
            turn.text[:_MOST_CHARACTERS] for turn in row.example.all_turns if turn.role != "system"
        )
    else:
        text = " ".join(texts_of(row))
    return _TERM.findall(text[: 2 * _MOST_CHARACTERS].lower())


@dataclass(frozen=True)
class LexicalClusters:
    """`weights` holds each term's column and its signed IDF, so that terms which share a column
    cancel out.
    """

    weights: dict[str, tuple[int, float]]
    centres: Vectors

    @classmethod
    def fit(cls, data: Dataset, clusters: int, seed: int) -> "LexicalClusters":
        data.load()
        sample = [terms_of(row) for row in data.spread(_SAMPLE_ROWS)]
        holders = Counter(term for terms in sample for term in set(terms))
        hashed = {term: crc32(term.encode(errors="replace")) for term, rows in holders.items() if rows > 1}
        weights = {
            term: (code % _DIMENSIONS, float(np.log(len(sample) / holders[term])) * (1 if code >> 31 else -1))
            for term, code in hashed.items()
        }
        return cls(weights, find_centres(_vectors(weights, sample), clusters, seed))

    def assign(self, rows: Iterable[Row]) -> NDArray[np.intp]:
        return nearest(_vectors(self.weights, list(map(terms_of, rows))), self.centres)


def _vectors(weights: dict[str, tuple[int, float]], documents: list[list[str]]) -> Vectors:
    vectors = np.zeros((len(documents), _DIMENSIONS), np.float32)
    for vector, terms in zip(vectors, documents, strict=True):
        if known := [weights[term] for term in dict.fromkeys(terms) if term in weights]:
            columns, values = zip(*known, strict=True)
            vector += np.bincount(columns, values, _DIMENSIONS)
    return normalised(vectors)

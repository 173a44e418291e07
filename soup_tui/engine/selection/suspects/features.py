"""Texts as vectors: of their words, of their meaning, and as a language model reads them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from os.path import commonprefix

import numpy as np
from scipy.sparse import csr_array, diags_array

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.vectors import Vectors, normalised
from soup_tui.engine.core.words import UNSPACED
from soup_tui.engine.inference.cached_outputs import CachedOutputs
from soup_tui.engine.inference.embeddings.embedder import Embedder
from soup_tui.engine.inference.embeddings.middle_states import mean_hidden_states
from soup_tui.engine.selection.suspects.items import without_middle

# A character or two of a script that has no spaces, a number or a word. Numbers tell one sum from another.
_TERM = re.compile(rf"(?=([{UNSPACED}]{{2}}))|([{UNSPACED}]|\d+|[^\W\d_{UNSPACED}]+)")
# Words that agree in this many letters count as one, which stands in for stemming in any language.
_STEM_LETTERS = 5
_WORD_OR_MARK = re.compile(r"\w+|[^\w\s]")
_EMBEDDED_CHARACTERS = 1000
_TEXTS_PER_CALL = 256
# A line belongs to a template if at least this share of the texts have it, and this many.
_TEMPLATE_SHARE = 0.05
_MIN_TEMPLATE_TEXTS = 8


@dataclass(frozen=True)
class Encoders:
    """The models that read the texts. Without one, its vectors are all zero, and so say nothing."""

    embedder: Embedder | None
    language_model: CachedOutputs | None
    progress: Progress

    def meanings(self, rows: Sequence[Sequence[str]]) -> Vectors:
        """A unit vector for each row, which is given as its texts."""
        if not self.embedder:
            return np.zeros((len(rows), 1), np.float32)
        bounded = [[without_middle(text, _EMBEDDED_CHARACTERS) for text in row] for row in rows]
        vectors = []
        for start in range(0, len(rows), _TEXTS_PER_CALL):
            self.progress.update("embedding", start, len(rows))
            vectors.append(self.embedder.rows(bounded[start : start + _TEXTS_PER_CALL]))
        return np.concatenate(vectors)

    def hidden_states(self, texts: Sequence[str]) -> Vectors:
        """A unit vector for each text. A few dimensions vary far more than the rest, so each is scaled."""
        if not self.language_model:
            return np.zeros((len(texts), 1), np.float32)
        states = np.array(self.language_model.get(mean_hidden_states, texts, self.progress))
        return centred(states / np.maximum(states.std(axis=0), 1e-6))


def centred(vectors: Vectors) -> Vectors:
    """Unit vectors without what all of them have in common, such as the dataset's subject or language."""
    return normalised(vectors - vectors.mean(axis=0))


def word_vectors(texts: Sequence[str]) -> csr_array:
    """Unit TF-IDF vectors, which are close for texts that share rare words."""
    counts = _occurrences(texts, _stems)
    idf = 1 + np.log((1 + len(texts)) / (1 + counts.sum(axis=0)))
    return _unit_rows(counts.multiply(idf))


def wording_vectors(texts: Sequence[str]) -> csr_array:
    """Unit vectors in which common phrases count in full, so that texts of one template are close."""
    return _unit_rows(_occurrences(texts, _phrases))


def without_template(texts: Sequence[str]) -> list[str]:
    """The texts without the instructions that they share, which would drown what they are about."""
    texts_with_line = Counter(line for text in set(texts) for line in set(text.splitlines()))
    limit = max(_TEMPLATE_SHARE * len(texts), _MIN_TEMPLATE_TEXTS)
    own = ["\n".join(line for line in text.splitlines() if texts_with_line[line] < limit) for text in texts]
    start = len(commonprefix(own))
    end = len(commonprefix([text[start:][::-1] for text in own]))
    return [part[start : len(part) - end].strip() or text for part, text in zip(own, texts, strict=True)]


def _stems(text: str) -> Iterable[str]:
    return [(pair or word)[:_STEM_LETTERS] for pair, word in _TERM.findall(text.lower())]


def _phrases(text: str) -> Iterable[str]:
    words = _WORD_OR_MARK.findall(without_middle(text, _EMBEDDED_CHARACTERS).lower())
    return [*words, *map(" ".join, pairwise(words))]


def _occurrences(texts: Sequence[str], terms_of: Callable[[str], Iterable[str]]) -> csr_array:
    """A matrix with a 1 where a text has a term."""
    vocabulary: dict[str, int] = {}
    columns: list[int] = []
    row_ends = [0]
    for text in texts:
        columns += [vocabulary.setdefault(term, len(vocabulary)) for term in dict.fromkeys(terms_of(text))]
        row_ends.append(len(columns))
    shape = (len(texts), max(len(vocabulary), 1))
    return csr_array((np.ones(len(columns), np.float32), columns, row_ends), shape)


def _unit_rows(matrix: csr_array) -> csr_array:
    norms = np.sqrt(matrix.multiply(matrix).sum(axis=1))
    return csr_array(diags_array(1 / np.maximum(norms, 1e-12)) @ matrix, dtype=np.float32)

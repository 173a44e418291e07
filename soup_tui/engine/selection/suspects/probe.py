"""A linear probe: ridge regression on what the texts are like, which predicts each row from all the others.

Ridge regression gives the leave-one-out predictions in closed form, so nothing is fitted once for each fold.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from soup_tui.engine.core.vectors import Vectors
from soup_tui.engine.selection.suspects.evidence import Floats
from soup_tui.engine.selection.suspects.features import Encoders, centred, without_template, word_vectors

_RIDGE_PENALTY = 3.0
# The weight of each single measure of a reply, beside vectors of unit length.
_MEASURE_WEIGHT = 0.5

Features = tuple[Vectors, csr_array]


def text_features(texts: Sequence[str], encoders: Encoders, prompts: Sequence[str] = ()) -> Features:
    """The dense and the sparse features of texts. Replies also get their length and their relevance."""
    own_texts = without_template(texts)
    meanings = centred(encoders.meanings([[text] for text in own_texts]))
    dense = [meanings, encoders.hidden_states(own_texts)]
    words = word_vectors([*texts, *prompts])
    text_words = words[: len(texts)]
    if prompts:
        prompt_meanings = centred(encoders.meanings([[prompt] for prompt in without_template(prompts)]))
        measures = np.column_stack(
            [
                np.log1p([len(text) for text in texts]),
                (meanings * prompt_meanings).sum(axis=1),
                np.sqrt(text_words.multiply(words[len(texts) :]).sum(axis=1)),
            ]
        )
        standardised = (measures - measures.mean(axis=0)) / np.maximum(measures.std(axis=0), 1e-4)
        dense.append(_MEASURE_WEIGHT * standardised.astype(np.float32))
    return np.hstack(dense), text_words


def similarities(features: Features) -> Floats:
    """The dot product of every two rows."""
    dense, sparse = features
    return np.asarray(dense @ dense.T + (sparse @ sparse.T).toarray(), np.float64)


class LeaveOneOut:
    """Predicts each row's targets from those of the other rows, given how similar every two rows are."""

    def __init__(self, similarity: Floats) -> None:
        self._inverse = np.linalg.inv(similarity + _RIDGE_PENALTY * np.eye(len(similarity)))

    def predict(self, targets: Floats) -> Floats:
        """`targets` has a row for each row of the dataset."""
        residuals: Floats = self._inverse @ targets / np.diag(self._inverse)[:, None]
        return targets - residuals

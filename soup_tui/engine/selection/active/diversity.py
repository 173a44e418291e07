"""Spreads the first rows of an order over clusters, so that they are not all of one sort."""

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.vectors import Vectors
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.duplicates.row_vectors import RowVectors
from soup_tui.engine.duplicates.signatures import Signer
from soup_tui.engine.inference.embeddings.embedder import EmbedOptions
from soup_tui.engine.selection.active.ranking import ReviewOrder
from soup_tui.engine.selection.kmeans import assign_clusters, fit_centroids, rank_in_cluster
from soup_tui.engine.selection.topics import default_cluster_count

# A diverse sample is drawn from the top of the order, this many times the budget.
_POOL_FACTOR = 10
_MIN_CLUSTERS = 8
_EMBEDDING_BATCH_SIZE = 256


def across_clusters(vectors: Vectors, clusters: int) -> NDArray[np.intp]:
    """Return the indexes of the first row of each cluster, then of the second, and so on."""
    labels = assign_clusters(vectors, fit_centroids(vectors, clusters, seed=0))
    return np.argsort(rank_in_cluster(labels), kind="stable")


def diversify(
    data: Dataset, order: ReviewOrder, budget: int, options: EmbedOptions, progress: Progress
) -> ReviewOrder:
    """Move a diverse sample of the top rows to the front. Both it and the rest keep their order."""
    sides = []
    for position in order.positions[: budget * _POOL_FACTOR].tolist():
        texts = Signer().texts_of(data.row_at(position))
        sides.append(texts.sides if texts else ("",))
    vectors = []
    with RowVectors(data, options) as encoder:
        for start in range(0, len(sides), _EMBEDDING_BATCH_SIZE):
            progress.update("embedding", start, len(sides))
            vectors.append(encoder.embed(sides[start : start + _EMBEDDING_BATCH_SIZE]))
    clusters = min(budget, max(default_cluster_count(len(sides)), _MIN_CLUSTERS))
    is_passed_over = np.ones(len(order.positions), np.bool_)
    is_passed_over[across_clusters(np.concatenate(vectors), clusters)[:budget]] = False
    return order.take(np.argsort(is_passed_over, kind="stable"))

"""Spherical k-means, which clusters unit vectors by cosine similarity."""

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.vectors import Vectors, normalised

_MAX_ITERATIONS = 50
_VECTORS_AT_ONCE = 8192
# Greedy k-means++ draws this many candidates for each centroid, and takes the best.
_SEEDING_CANDIDATES = 4
# A vector this close to a centroid is the same vector, so it cannot start a cluster.
_MIN_DISTANCE = 1e-6


def assign_clusters(vectors: Vectors, centroids: Vectors) -> NDArray[np.intp]:
    """Returns the index of the nearest centroid for each vector."""
    labels = [np.empty(0, np.intp)]
    for start in range(0, len(vectors), _VECTORS_AT_ONCE):
        labels.append((vectors[start : start + _VECTORS_AT_ONCE] @ centroids.T).argmax(1))
    return np.concatenate(labels)


def fit_centroids(vectors: Vectors, clusters: int, seed: int) -> Vectors:
    """Runs k-means. It returns fewer than `clusters` centroids if there are fewer distinct vectors."""
    centroids = _initial_centroids(vectors, clusters, seed)
    previous_labels = None
    for _ in range(_MAX_ITERATIONS):
        labels = assign_clusters(vectors, centroids)
        if previous_labels is not None and (labels == previous_labels).all():
            break
        membership = (np.arange(len(centroids))[:, None] == labels).astype(np.float32)
        sums = membership @ vectors
        # An empty cluster keeps its centroid.
        centroids = np.where(sums.any(1, keepdims=True), normalised(sums), centroids)
        previous_labels = labels
    return centroids


def _initial_centroids(vectors: Vectors, clusters: int, seed: int) -> Vectors:
    """Picks the starting centroids by greedy k-means++."""
    rng = np.random.default_rng(seed)
    chosen = [int(rng.integers(len(vectors)))]
    distances = np.maximum(1 - vectors @ vectors[chosen[0]], 0).astype(np.float64)
    while len(chosen) < clusters and distances.max() > _MIN_DISTANCE:
        candidates = rng.choice(len(vectors), _SEEDING_CANDIDATES, p=distances / distances.sum())
        new_distances = np.minimum(distances, np.maximum(1 - vectors[candidates] @ vectors.T, 0))
        best = int(new_distances.sum(1).argmin())
        chosen.append(int(candidates[best]))
        distances = new_distances[best]
    return vectors[chosen]


def rank_in_cluster(labels: NDArray[np.integer]) -> NDArray[np.int64]:
    """Counts, for each item, the earlier items of its cluster. Sorting by this takes clusters in turn."""
    return running_totals(labels, np.ones(len(labels), np.int64)) - 1


def running_totals(labels: NDArray[np.integer], amounts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns, for each item, its amount plus those of the earlier items with its label."""
    order = np.argsort(labels, kind="stable")
    sums = np.concatenate([[0], np.cumsum(amounts[order])])
    totals = np.empty(len(labels), np.int64)
    totals[order] = sums[1:] - sums[np.searchsorted(labels[order], labels[order])]
    return totals

"""Embedding vectors, one in each row of an array."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
# The vectors of a whole dataset, which stay in a file.
StoredVectors = NDArray[np.float16]


_MIN_NORM = 1e-12


def normalised(vectors: NDArray[np.floating]) -> Vectors:
    """Scale each vector to unit length. A zero vector stays zero."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(norms, _MIN_NORM), np.float32)


def write_vectors(file: BinaryIO, vectors: Vectors) -> None:
    """Append vectors to a file that `map_vectors` opens."""
    file.write(vectors.astype(np.float16).tobytes())


def map_vectors(file: Path | BinaryIO, rows: int) -> StoredVectors:
    """Memory-map a file that holds this many vectors."""
    return np.asarray(np.memmap(file, np.float16, "r")).reshape(rows, -1)

"""Turns rows into vectors, with an embedding model or with TF-IDF."""

from collections.abc import Container, Iterator, Sequence
from typing import Self

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.vectors import Vectors
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.duplicates.semantic import text_chunks
from soup_tui.engine.duplicates.signatures import RowTexts, Signer
from soup_tui.engine.inference.embeddings.embedder import Embedder, EmbedOptions
from soup_tui.engine.inference.embeddings.tfidf import TermWeights

# The value of embed_model that selects TF-IDF, which needs no model.
BY_WORDS = "tfidf"


class RowVectors:
    """Computes one unit vector for each row of a dataset. Use it in a `with` block, to release the model."""

    def __init__(self, data: Dataset, options: EmbedOptions) -> None:
        data.require_format()
        self._data = data
        self._encoder = TermWeights.fit(data) if options.embed_model == BY_WORDS else Embedder(options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if isinstance(self._encoder, Embedder):
            self._encoder.__exit__()

    def embed(self, rows: Sequence[Sequence[str]]) -> Vectors:
        """Returns a vector for each row, which is given as the texts of its sides."""
        if isinstance(self._encoder, Embedder):
            return self._encoder.rows(rows)
        return self._encoder.vectors([" ".join(sides) for sides in rows])

    def embed_dataset(
        self, progress: Progress, numbers: Container[int] | None = None
    ) -> Iterator[tuple[list[RowTexts], Vectors]]:
        """Yields every readable row, or those with these numbers, with its vector, a chunk at a time."""

        def chunks() -> Iterator[list[RowTexts]]:
            for chunk in text_chunks(self._data, Signer(), progress):
                if wanted := [row for row in chunk if numbers is None or row.number in numbers]:
                    yield wanted

        if isinstance(self._encoder, Embedder):
            self._encoder.work_ahead(side for chunk in chunks() for row in chunk for side in row.sides)
        for chunk in chunks():
            yield chunk, self.embed([row.sides for row in chunk])

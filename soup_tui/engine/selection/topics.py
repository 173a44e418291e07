"""Topics are k-means clusters of rows. This picks their example rows, and maps them in 2D."""

import math
from collections.abc import Sequence
from os.path import commonprefix
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.text import clip
from soup_tui.engine.core.vectors import Vectors
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Role
from soup_tui.engine.inference.embeddings.tfidf import row_text
from soup_tui.engine.masking.tokenizer import without_surrogates

# A topic with less than this fraction of the rows is flagged as thin.
THIN_FRACTION = 0.02
_MAX_POINTS = 1500
_TERMS_IN_LABEL = 3
_MIN_ROWS_TO_CLUSTER = 4
_MAX_DEFAULT_CLUSTERS = 25
# Examples are taken at these quantiles of the distance to the centroid: typical rows, but not all alike.
_EXAMPLE_QUANTILES = (0, 0.1, 0.2, 0.3, 0.45, 0.6)
MAX_EXAMPLES = len(_EXAMPLE_QUANTILES)
_MAX_EXAMPLE_CHARACTERS = 240
# An opening of this length that examples share is a template, and is cut off.
_MIN_TEMPLATE_CHARACTERS = 40
_MAX_READ_CHARACTERS = 4000
_OPENING_CHARACTERS = 40


class ExampleRow(NamedTuple):
    """A typical row of a topic: its number, and the start of its prompt."""

    row: int
    text: str


class Topic(NamedTuple):
    """A cluster of rows, with the key phrases that set it apart."""

    number: int
    terms: list[str]
    rows: list[int]
    fraction: float
    # The map coordinates of a sample of its rows, from 0 to 1 on each axis.
    points: list[tuple[float, float]]
    examples: list[ExampleRow]
    # What an LLM has called it.
    name: str | None = None

    @property
    def label(self) -> str:
        """Its name, or else its first phrases. Rows of code or numbers may have none."""
        if self.name or self.terms:
            return self.name or ", ".join(self.terms[:_TERMS_IN_LABEL])
        if self.examples and self.examples[0].text:
            return f"like “{clip(self.examples[0].text, _OPENING_CHARACTERS)}”"
        return "(no words)"

    @property
    def is_thin(self) -> bool:
        return self.fraction < THIN_FRACTION


class TopicMap(NamedTuple):
    """All the topics of a dataset, which the front ends draw as a map."""

    topics: list[Topic]
    # How many example rows to show under each.
    examples: int


def default_cluster_count(rows: int) -> int:
    """Chooses k by the rule of thumb sqrt(rows / 2), within limits."""
    if rows < _MIN_ROWS_TO_CLUSTER:
        return 1
    return min(max(round(math.sqrt(rows / 2)), 2), _MAX_DEFAULT_CLUSTERS)


def as_example(row: Row) -> ExampleRow:
    """A row's first prompt on one line, or whatever text it has if it has no prompt."""
    turns = row.example.all_turns if row.example else ()
    prompts = (turn.text for turn in turns if turn.role is Role.USER)
    text = next(prompts, "") or row_text(row)
    return ExampleRow(row.number, " ".join(without_surrogates(text[:_MAX_READ_CHARACTERS]).split()))


def typical_rows(rows: Sequence[ExampleRow], similarities: NDArray[np.float32]) -> list[ExampleRow]:
    """Picks examples among a cluster's rows, given their similarity to its centroid."""
    numbers_by_text: dict[str, int] = {}
    for index in np.argsort(-similarities, kind="stable").tolist():
        numbers_by_text.setdefault(rows[index].text, rows[index].row)
    distinct = list(numbers_by_text)
    places = [max(int(quantile * len(distinct)), place) for place, quantile in enumerate(_EXAMPLE_QUANTILES)]
    texts = [distinct[place] for place in places if place < len(distinct)]

    examples = []
    for text in texts:
        shared_starts = (commonprefix([text, other]) for other in texts if other != text)
        template = max(shared_starts, key=len, default="").rpartition(" ")[0]
        shown = "…" + text.removeprefix(template) if len(template) >= _MIN_TEMPLATE_CHARACTERS else text
        examples.append(ExampleRow(numbers_by_text[text], clip(shown, _MAX_EXAMPLE_CHARACTERS)))
    return examples


def project_to_2d(
    vectors: Vectors, labels: NDArray[np.intp], centroids: Vectors
) -> dict[int, list[tuple[float, float]]]:
    """Returns map points for a sample of each cluster, on the centroids' first two principal components."""
    stride = math.ceil(len(vectors) / _MAX_POINTS)
    vectors = vectors[::stride]
    labels = labels[::stride]
    # Two centroids do not span a plane, so then the components come from the rows themselves.
    fitted = centroids[labels] if len(centroids) > 2 else vectors
    components = np.linalg.svd(fitted - fitted.mean(0), full_matrices=False).Vh[:2]
    points = np.pad(vectors @ components.T, ((0, 0), (0, 2 - len(components))))
    points = (points - points.min(0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    return {
        cluster: list(map(tuple, points[labels == cluster].round(3).tolist()))
        for cluster in range(len(centroids))
    }

"""The topics command, which clusters the rows and labels each cluster."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import given_among, narrowed, option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.text import count
from soup_tui.engine.core.vectors import Vectors
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.data.columns import save_column
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.duplicates.row_vectors import RowVectors
from soup_tui.engine.duplicates.signatures import RowTexts, Signer
from soup_tui.engine.inference.embeddings.embedder import EmbedOptions
from soup_tui.engine.inference.embeddings.tfidf import SAMPLE_ROWS
from soup_tui.engine.inference.model_options import ProviderOptions, RequestLimits
from soup_tui.engine.selection.kmeans import assign_clusters, fit_centroids
from soup_tui.engine.selection.labels.key_phrases import key_phrases
from soup_tui.engine.selection.topics import (
    MAX_EXAMPLES,
    THIN_FRACTION,
    Topic,
    TopicMap,
    as_example,
    default_cluster_count,
    project_to_2d,
    typical_rows,
)

_ROWS_AT_ONCE = 256

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".arrow")


@dataclass(frozen=True, kw_only=True)
class _OwnOptions(EmbedOptions):
    """As a separate base class, these are listed before the options of the LLM."""

    clusters: int | Literal["auto"] = option(
        "The number of topics to find.", "auto", short="-k", minimum=1, maximum=200
    )
    seed: int = option("The same seed gives the same topics.", 0, minimum=0)
    examples: int = option(
        "How many example rows to show for each topic.", 2, minimum=0, maximum=MAX_EXAMPLES
    )
    output: Path | None = option("Also write the report to this JSON file.", None, short="-o", role="output")
    force: bool = option("Replace that file if it exists.", False, short="-f", purpose="overwrite")


@dataclass(frozen=True, kw_only=True)
class TopicsOptions(RequestLimits, ProviderOptions, _OwnOptions):
    device: str = option(
        "The device for the embedding model and a local LLM, such as cpu or cuda. "
        "auto uses a GPU if there is one.",
        "auto",
    )

    def __post_init__(self) -> None:
        for name in (*given_among(self, ProviderOptions), *given_among(self, RequestLimits)):
            if name != "device" and not self.has_llm:
                raise InputError(
                    f"{option_name(name)} is for the LLM that names the topics, which needs "
                    f"{option_name('provider')}. The embedding model is {option_name('embed_model')}."
                )

    @property
    def has_llm(self) -> bool:
        return bool(self.provider or self.base_url)


@dataclass(frozen=True, kw_only=True)
class TopicsResult(Result):
    embed_model: str = field(repr=False)
    topics: list[Topic] = field(repr=False)

    def to_json(self) -> Record:
        topics = [
            {
                "topic": topic.number,
                "label": topic.label,
                "name": topic.name,
                "terms": topic.terms,
                "examples": [example._asdict() for example in topic.examples],
                "size": len(topic.rows),
                "fraction": topic.fraction,
                "rows": topic.rows,
            }
            for topic in self.topics
        ]
        return super().to_json() | {
            "n_rows": self.rows,
            "n_clusters": len(topics),
            "warnings": [finding.message for finding in self.findings],
            "topics": topics,
        }


def _sample_rows(data: Dataset) -> list[RowTexts]:
    texts = (Signer().texts_of(row) for row in data.spread(SAMPLE_ROWS) if not row.dropped)
    sample = list(filter(None, texts))
    if not sample:
        raise InputError(
            f"{data.name} has no rows that can be read. Run {command_name('data validate')} to see why."
        )
    return sample


def _embed_sample(encoder: RowVectors, sample: list[RowTexts], progress: Progress) -> Vectors:
    blocks = []
    for start in range(0, len(sample), _ROWS_AT_ONCE):
        progress.update("embedding", start, len(sample))
        blocks.append(encoder.embed([row.sides for row in sample[start : start + _ROWS_AT_ONCE]]))
    return np.concatenate(blocks)


def find_topics(data: Dataset, options: TopicsOptions, progress: Progress) -> list[Topic]:
    """Fits k-means on a sample and assigns every row. Returns the topics, largest first."""
    data.load(progress)
    sample = _sample_rows(data)
    with RowVectors(data, options) as encoder:
        sample_vectors = _embed_sample(encoder, sample, progress)
        clusters = default_cluster_count(len(data)) if options.clusters == "auto" else options.clusters
        centroids = fit_centroids(sample_vectors, clusters, options.seed)
        members: list[list[int]] = [[] for _ in centroids]
        for chunk, vectors in encoder.embed_dataset(progress):
            for row, cluster in zip(chunk, assign_clusters(vectors, centroids).tolist(), strict=True):
                members[cluster].append(row.number)

    sample_labels = assign_clusters(sample_vectors, centroids)
    sides = []
    examples = []
    for cluster, centroid in enumerate(centroids):
        indexes = np.flatnonzero(sample_labels == cluster)
        rows = [sample[index] for index in indexes.tolist()]
        sides.append([row.sides for row in rows])
        openings = [as_example(data.row_at(data.index.position(row.number))) for row in rows]
        examples.append(typical_rows(openings, sample_vectors[indexes] @ centroid))
    terms = key_phrases(sides)
    points = project_to_2d(sample_vectors, sample_labels, centroids)
    total = sum(map(len, members))
    largest_first = sorted(range(len(centroids)), key=lambda cluster: -len(members[cluster]))
    return [
        Topic(
            number=number,
            terms=terms[cluster],
            rows=members[cluster],
            fraction=len(members[cluster]) / total,
            points=points[cluster],
            examples=examples[cluster],
        )
        for number, cluster in enumerate(largest_first, 1)
        if members[cluster]
    ]


def _thin_topic_finding(topic: Topic) -> Finding:
    message = f"topic {topic.number} ({topic.label}) has under {THIN_FRACTION:.0%} of the rows"
    return Finding("thin_topic", Severity.MINOR, message, topic.rows)


def _save_columns(data: Dataset, found: list[Topic]) -> None:
    positions = [data.index.position(row) for topic in found for row in topic.rows]
    save_column(data, "topic_label", positions, [topic.label for topic in found for _ in topic.rows])
    save_column(data, "topic", positions, [topic.number for topic in found for _ in topic.rows])


@Operation
def topics(data: Dataset, options: TopicsOptions, progress: Progress) -> TopicsResult:
    """Filters and `data select` can then use the columns `topic` and `topic_label`. The embedding model
    `tfidf` needs no download. With --provider, an LLM is sent each topic's key phrases and example rows, and
    names it.
    """
    if options.output and options.output.suffix.lower() in _TABLE_SUFFIXES:
        raise InputError(f"The report is JSON, so it cannot be written to {options.output.name}.")
    client = None
    if options.has_llm:
        from soup_tui.engine.inference.client import Client

        client = Client(narrowed(options, ProviderOptions), options)
        client.check_key()
    found = find_topics(data, options, progress)
    _save_columns(data, found)
    failures: list[Finding] = []
    if client:
        from soup_tui.engine.selection.labels.naming import name_topics

        found, failures = name_topics(found, client, options, progress)
        _save_columns(data, found)
    rows = sum(len(topic.rows) for topic in found)
    result = TopicsResult(
        rows=rows,
        summary=f"{count(len(found), 'topic')} in {count(rows, 'row')}.",
        findings=[*(_thin_topic_finding(topic) for topic in found if topic.is_thin), *failures],
        exhibits=[TopicMap(found, options.examples)],
        embed_model=options.embed_model,
        topics=found,
    )
    if options.output:
        with staged(options.output) as file:
            file.write(json.dumps(result.to_json()).encode())
    return result

"""Entities from a token classifier, in texts of any length. For a ModelProcess."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.inference.classifier import run_windows, split_into_windows
from soup_tui.engine.inference.loading import ModelKind, cached_model, load_model_config

# A word is labelled as a whole, whatever pieces the tokenizer cuts it into. Chinese, Japanese and Thai have
# no spaces, so there each character is a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963])+")
# What may stand between two words of one entity: "J. Tarn", "O'Hara", "Saint-Malo".
_JOINER = re.compile(r"\.? ?|[-'’·@_/+]")


class Entity(NamedTuple):
    """A span of a text, and the index of the group of labels that it belongs to."""

    group: int
    start: int
    end: int


def token_labels(name: str) -> list[str]:
    """A token classifier's labels. Any other model is refused before its weights are downloaded."""
    config = load_model_config(name, ModelKind.TOKEN_CLASSIFIER)
    architectures = config.architectures or []
    if architectures and not any(each.endswith("ForTokenClassification") for each in architectures):
        raise InputError(
            f"{name} is not a token classifier: it is a {architectures[0]}. "
            "Name a model that was trained to label words, such as dslim/bert-base-NER."
        )
    return [config.id2label[index] for index in range(config.num_labels)]


def find_entities(
    name: str, texts: list[str], groups: list[list[int]], threshold: float
) -> list[list[Entity]]:
    """Each text's entities: the runs of words whose labels in one group reach this probability together."""
    model = cached_model(ModelKind.TOKEN_CLASSIFIER, name)
    windows = split_into_windows(name, model, texts)
    membership = np.zeros((model.config.num_labels, len(groups)), np.float32)
    for group, labels in enumerate(groups):
        membership[labels, group] = 1
    readings = [_Reading(len(text)) for text in texts]
    for indices, logits in run_windows(name, model, windows["input_ids"]):
        probabilities = logits.softmax(dim=-1).numpy() @ membership
        for index, window_probabilities in zip(indices, probabilities, strict=True):
            text_index = windows["overflow_to_sample_mapping"][index]
            readings[text_index].add(windows["offset_mapping"][index], window_probabilities)
    return [list(reading.entities(text, threshold)) for reading, text in zip(readings, texts, strict=True)]


class _Reading:
    """The likeliest group of each character of a text, gathered from its overlapping windows."""

    def __init__(self, length: int) -> None:
        self._groups = np.zeros(length, np.int8)
        self._probabilities = np.zeros(length, np.float32)
        # A token is taken from the window in which it is farthest from an edge, and so has most context.
        self._margins = np.full(length, -1, np.int16)

    def add(self, offsets: list[tuple[int, int]], probabilities: NDArray[np.float32]) -> None:
        groups = probabilities.argmax(axis=1)
        for index, (start, end) in enumerate(offsets):
            margin = min(index, len(offsets) - 1 - index)
            if start < end and margin > self._margins[start]:
                self._margins[start:end] = margin
                self._groups[start:end] = groups[index]
                self._probabilities[start:end] = probabilities[index, groups[index]]

    def entities(self, text: str, threshold: float) -> Iterator[Entity]:
        entity: Entity | None = None
        for word in _WORD.finditer(text):
            start, end = word.span()
            # Such models are trained on the first piece of each word.
            if self._probabilities[start] < threshold:
                continue
            group = int(self._groups[start])
            if entity and entity.group == group and _JOINER.fullmatch(text, entity.end, start):
                entity = entity._replace(end=end)
                continue
            if entity:
                yield entity
            entity = Entity(group, start, end)
        if entity:
            yield entity

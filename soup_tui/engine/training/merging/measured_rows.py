"""Picks the few rows on which a merged model's loss is measured, and divides them into batches."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch

from soup_tui.engine.inference.prefix_tree import TokenSequence, trained_positions
from soup_tui.engine.training.batching import Item, token_count
from soup_tui.engine.training.rows.samples import Samples
from soup_tui.engine.training.tasks.token_task import TokenTask

_TOKENS_TO_MEASURE = 4096


class _BatchLimits(NamedTuple):
    """The most tokens, with padding, and the most logits in one forward pass."""

    tokens: int
    logits: int


# A CPU spends its time computing, so a small first batch that settles the matter saves most of it. A GPU
# spends it waiting for the weights, which every batch reads again.
_CPU_LIMITS = _BatchLimits(tokens=512, logits=1 << 25)
_GPU_LIMITS = _BatchLimits(tokens=8192, logits=1 << 29)


def batches_to_measure(
    task: TokenTask, samples: Samples, vocabulary: int, device: torch.device
) -> list[list[Item]]:
    limits = _CPU_LIMITS if device.type == "cpu" else _GPU_LIMITS
    max_trained_tokens = limits.logits // vocabulary if task.generates_text else None
    batches: list[list[Item]] = []
    # Sorted, so that there is little padding.
    for item in sorted(_first_items(task, samples, max_trained_tokens), key=lambda item: max(item.lengths)):
        if batches and _fits([*batches[-1], item], limits.tokens, max_trained_tokens):
            batches[-1].append(item)
        else:
            batches.append([item])
    return batches


def _first_items(task: TokenTask, samples: Samples, max_trained_tokens: int | None) -> list[Item]:
    items: list[Item] = []
    for index in range(len(samples)):
        for whole in task.items(samples, index):
            item = _shortened(whole, max_trained_tokens) if max_trained_tokens else whole
            if items and token_count([*items, item]) > _TOKENS_TO_MEASURE:
                return items
            items.append(item)
    return items


def _shortened(item: Item, max_trained_tokens: int) -> Item:
    """The item with its replies cut short, if their logits would take as much memory as a model."""
    limit = max_trained_tokens // len(item.sequences)
    sequences = []
    for sequence in item.sequences:
        trained = trained_positions(sequence.labels)
        end = trained[limit] if len(trained) > limit else None
        sequences.append(TokenSequence(sequence.input_ids[:end], sequence.labels[:end]))
    lengths = tuple(len(sequence.input_ids) for sequence in sequences)
    return replace(item, sequences=tuple(sequences), lengths=lengths)


def _fits(items: Sequence[Item], max_tokens: int, max_trained_tokens: int | None) -> bool:
    sequences = [sequence for item in items for sequence in item.sequences]
    padded_tokens = len(sequences) * max(len(sequence.input_ids) for sequence in sequences)
    trained_tokens = sum(len(trained_positions(sequence.labels)) for sequence in sequences)
    return padded_tokens <= max_tokens and trained_tokens <= (max_trained_tokens or trained_tokens)

"""Continuous batching: finished sequences leave the batch at once, and waiting ones join it in groups."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from soup_tui.engine.inference.attention_routing import AttendingMask, attending_with
from soup_tui.engine.inference.decoding.attention import attend_to_cache, hidden_keys
from soup_tui.engine.inference.decoding.groups import Group, max_cached_tokens, plan_groups
from soup_tui.engine.inference.decoding.kv_cache import KeysValues
from soup_tui.engine.inference.decoding.limits import Limits
from soup_tui.engine.inference.decoding.prefill import prefill
from soup_tui.engine.inference.decoding.sequence import DecodingSequence, add_next_tokens

# Each layer attends once for each group in the batch.
_MAX_GROUPS = 12


def decode_continuously(
    model: PreTrainedModel, sequences: list[DecodingSequence], limits: Limits, bytes_per_token: int
) -> None:
    """Run the model until every sequence is finished. `bytes_per_token` is the size of its KV cache."""
    token_budget = limits.cache_bytes // bytes_per_token
    batch: list[Group] = []
    for group in plan_groups(sequences, limits, token_budget):
        while batch and not _fits([*batch, group], limits, token_budget):
            batch = _step(model, batch)
        prefill(model, group, limits.prefill_tokens)
        if group.sequences:
            batch.append(group)
    while batch:
        batch = _step(model, batch)


def next_token_logits(model: PreTrainedModel, tokens: Tensor, positions: Tensor) -> Tensor:
    """Run one token of each sequence through the model, side by side as in a prefix tree."""
    input_ids = tokens[None]
    attention_mask = torch.ones_like(input_ids)
    output = model(
        input_ids=input_ids, position_ids=positions[None], attention_mask=attention_mask, use_cache=False
    )
    return output.logits[0]


def _fits(batch: list[Group], limits: Limits, token_budget: int) -> bool:
    return (
        len(batch) <= _MAX_GROUPS
        and sum(len(group.sequences) for group in batch) <= limits.sequences
        and max_cached_tokens(batch) <= token_budget
    )


def _step(model: PreTrainedModel, batch: list[Group]) -> list[Group]:
    """Add a token to every sequence, and return the groups that are not finished."""
    sequences = [sequence for group in batch for sequence in group.sequences]
    tokens = torch.tensor([sequence.generated[-1] for sequence in sequences], device=model.device)
    positions = torch.tensor([sequence.length - 1 for sequence in sequences], device=model.device)
    for group in batch:
        group.cache.add_column()
    layers = count()
    with attending_with(lambda _, options: _StepMask(batch, positions, layers, options)):
        logits = next_token_logits(model, tokens, positions)
    add_next_tokens(sequences, logits)
    for group in batch:
        group.drop_finished()
    return [group for group in batch if group.sequences]


class _StepMask(AttendingMask):
    """The masks of one step share `layers`, which numbers the layers in the order in which they attend."""

    def __init__(
        self, batch: list[Group], positions: Tensor, layers: Iterator[int], options: dict[str, Any]
    ) -> None:
        self._batch = batch
        self._layers = layers
        self._sizes = [len(group.sequences) for group in batch]
        self._hidden = [
            hidden_keys(own_positions, group.prefix.length, group.cache.width, options)
            for group, own_positions in zip(batch, positions.split(self._sizes), strict=True)
        ]

    def attend(
        self, module: torch.nn.Module, query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]
    ) -> Tensor:
        layer = next(self._layers)
        queries, keys, values = (each[0].transpose(0, 1).split(self._sizes) for each in (query, key, value))
        outputs = []
        for index, group in enumerate(self._batch):
            rows = group.cache.write_column(layer, KeysValues(keys[index], values[index]))
            prefix = group.prefix.layers[layer]
            outputs.append(attend_to_cache(queries[index], prefix, rows, self._hidden[index], options))
        return torch.cat(outputs).to(value.dtype)[None]

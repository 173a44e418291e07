"""Computes a group's prompts as prefix trees, which fills its cache and gives each sequence a first token.

The continuations to score are further branches of those trees, so their prompts are computed only once.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from soup_tui.engine.inference.attention_routing import attending_with
from soup_tui.engine.inference.decoding.groups import Group
from soup_tui.engine.inference.decoding.kv_cache import KeysValues, cache_dtype
from soup_tui.engine.inference.decoding.sequence import DecodingSequence, add_next_tokens
from soup_tui.engine.inference.log_probs import token_log_probs
from soup_tui.engine.inference.prefix_tree import PrefixTree, Tokens, build_tree
from soup_tui.engine.inference.sequence_scorer import logits_at
from soup_tui.engine.inference.tree_attention import TreeMask
from soup_tui.engine.inference.tree_support import tree_inputs


def prefill(model: PreTrainedModel, group: Group, tokens_per_pass: int) -> None:
    for rows in _passes(group, tokens_per_pass):
        _prefill_rows(model, group, rows)
    group.drop_finished()


def _passes(group: Group, token_budget: int) -> Iterator[slice]:
    """The rows of each forward pass. A sequence that exceeds the budget has a pass of its own."""
    start = 0
    tokens = 0
    for row, sequence in enumerate(group.sequences):
        own_tokens = sequence.length - group.prefix.length + sum(map(len, sequence.unscored_continuations))
        if tokens and tokens + own_tokens > token_budget:
            yield slice(start, row)
            start = row
            tokens = 0
        tokens += own_tokens
    yield slice(start, len(group.sequences))


def _prefill_rows(model: PreTrainedModel, group: Group, rows: slice) -> None:
    sequences = group.sequences[rows]
    prompts = [sequence.tokens() for sequence in sequences]
    continuations = [(each, tokens) for each in sequences for tokens in each.unscored_continuations]
    continued = [np.array(each.request.prompt_ids + tokens[:-1]) for each, tokens in continuations]
    cached = group.prefix.length if group.prefix.layers else 0
    tree = build_tree(prompts + continued).after_prefix(cached)
    prompt_paths = tree.paths[: len(prompts)]

    # Each token is predicted at the position before it: first the next tokens, then the continuations.
    predictors = [path[-1:] for path in prompt_paths]
    for path, (_, tokens) in zip(tree.paths[len(prompts) :], continuations, strict=True):
        predictors.append(path[len(path) - len(tokens) :])
    positions = torch.from_numpy(np.concatenate(predictors) - cached).to(model.device)
    distinct, logit_rows = positions.unique(return_inverse=True)

    writer = _CacheWriter(group, rows, prompt_paths, model.device)
    with attending_with(partial(_PrefillMask, writer, tree)):
        logits = logits_at(model, tree_inputs(tree, model.device), distinct)
    _score_continuations(sequences, logits, logit_rows[len(prompts) :])
    add_next_tokens(sequences, logits[logit_rows[: len(prompts)]])


def _score_continuations(sequences: list[DecodingSequence], logits: Tensor, logit_rows: Tensor) -> None:
    unscored = [sequence for sequence in sequences if sequence.unscored_continuations]
    if not unscored:
        return
    targets = [token for sequence in unscored for tokens in sequence.continuations for token in tokens]
    log_probs = iter(token_log_probs(logits, logit_rows, logit_rows.new_tensor(targets)).tolist())
    for sequence in unscored:
        sequence.continuation_log_probs = tuple(
            [next(log_probs) for _ in tokens] for tokens in sequence.continuations
        )


class _CacheWriter:
    """Stores the keys and values of one forward pass, layer after layer."""

    def __init__(self, group: Group, rows: slice, paths: list[Tokens], device: torch.device) -> None:
        self._group = group
        self._rows = rows
        self._layer = 0
        # Padding is never attended to, so it may be a copy of any token.
        own_paths = [path[group.prefix.length :] for path in paths]
        padded = np.stack([np.pad(path, (group.cache.width - len(path), 0)) for path in own_paths])
        self._row_paths = torch.from_numpy(padded).to(device)

    def store(self, computed: KeysValues) -> KeysValues:
        """Take the states that the next layer has computed, and return those of the whole tree."""
        prefix = self._group.prefix
        if self._layer < len(prefix.layers):
            pairs = zip(prefix.layers[self._layer], computed, strict=True)
            whole = KeysValues(*(torch.cat([shared.to(own.dtype), own], dim=1) for shared, own in pairs))
        else:
            whole = computed
            shared = (states[:, : prefix.length].to(cache_dtype(states), copy=True) for states in whole)
            prefix.layers.append(KeysValues(*shared))
        rows = KeysValues(*(states[:, self._row_paths].transpose(0, 1) for states in whole))
        self._group.cache.write_rows(self._layer, self._rows, rows)
        self._layer += 1
        return whole


class _PrefillMask(TreeMask):
    def __init__(
        self, writer: _CacheWriter, tree: PrefixTree, implementation: str, options: dict[str, Any]
    ) -> None:
        super().__init__(tree, implementation, options)
        self._writer = writer

    def attend(
        self, module: torch.nn.Module, query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]
    ) -> Tensor:
        keys, values = self._writer.store(KeysValues(key[0], value[0]))
        return super().attend(module, query, keys[None], values[None], options)

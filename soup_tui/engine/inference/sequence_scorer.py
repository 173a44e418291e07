"""The one forward pass over labelled sequences, for training, validation and `data loss` alike."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from soup_tui.engine.inference.attention_routing import route_attention
from soup_tui.engine.inference.log_probs import token_log_probs
from soup_tui.engine.inference.prefix_tree import (
    PrefixTree,
    Tokens,
    TokenSequence,
    build_tree,
    trained_positions,
)
from soup_tui.engine.inference.tree_attention import attending_over
from soup_tui.engine.inference.tree_support import prepare_for_trees, tree_inputs


class TokenScores(NamedTuple):
    """The log-probability of each trained token, sequence after sequence, and how many each sequence has."""

    log_probs: Tensor
    counts: list[int]

    def sums(self) -> Tensor:
        """The log-probability of each sequence."""
        return torch.stack([part.sum() for part in self.log_probs.split(self.counts)])


class SequenceScorer:
    """Runs a model on a batch: as a prefix tree if the model handles that exactly, and otherwise padded."""

    def __init__(
        self,
        model: PreTrainedModel,
        device: torch.device,
        *,
        shares_prefixes: bool = True,
        is_padding_free: bool | None = None,
    ) -> None:
        """`is_padding_free` skips the trial, where another copy of the model has had it."""
        self.model = model
        self.device = device
        if is_padding_free is None:
            is_padding_free = prepare_for_trees(model, device)
        self.is_padding_free = is_padding_free and route_attention(model)
        self.shares_prefixes = shares_prefixes and self.is_padding_free

    def token_scores(self, sequences: Sequence[TokenSequence]) -> TokenScores:
        batch = self._lay_out(sequences)
        trained = [trained_positions(sequence.labels) for sequence in sequences]
        # Each token is predicted at the position before it.
        predictors = np.concatenate([path[own - 1] for path, own in zip(batch.paths, trained, strict=True)])
        targets = np.concatenate([each.labels[own] for each, own in zip(sequences, trained, strict=True)])
        distinct, positions = np.unique(predictors, return_inverse=True)
        with attending_over(batch.tree):
            logits = logits_at(self.model, batch.inputs, self._tensor(distinct))
        log_probs = token_log_probs(logits, self._tensor(positions), self._tensor(targets))
        return TokenScores(log_probs, [len(own) for own in trained])

    def rewards(self, sequences: Sequence[TokenSequence]) -> Tensor:
        """A reward model's score for each sequence, pooled as transformers pools it when it is served."""
        batch = self._lay_out(sequences)
        if not self.is_padding_free:
            lengths = self._tensor(np.array([len(path) for path in batch.paths]))
            columns = torch.arange(batch.inputs["input_ids"].shape[1], device=self.device)
            attention_mask = (columns < lengths[:, None]).long()
            return self.model(**batch.inputs, attention_mask=attention_mask).logits[:, 0].float()

        scores: list[Tensor] = []
        with self.model.score.register_forward_hook(lambda _head, _inputs, output: scores.append(output)):
            pooled = self._forward(batch)
        pooled_at = [
            path[np.flatnonzero(sequence.input_ids != self._pad_token_id)[-1]]
            for path, sequence in zip(batch.paths, sequences, strict=True)
        ]
        # FSDP starts its backward pass from the model's own output, so that has to be in the graph.
        return scores[0].flatten()[self._tensor(np.array(pooled_at))].float() + 0 * pooled.sum()

    def last_hidden_states(self, sequences: Sequence[TokenSequence]) -> list[Tensor]:
        """For each sequence, the final layer's output at each of its tokens. No logits are computed."""
        batch = self._lay_out(sequences)
        with attending_over(batch.tree):
            output = self.model.get_decoder()(**batch.inputs, use_cache=False)
        states = output.last_hidden_state.flatten(0, 1)
        return [states[self._tensor(path)] for path in batch.paths]

    def middle_states(self, sequences: Sequence[TokenSequence]) -> list[Tensor]:
        """Each sequence's hidden states after half of the layers. The other layers are not run."""
        batch = self._lay_out(sequences)
        modules = self.model.get_decoder().modules()
        layers = next(module for module in modules if isinstance(module, torch.nn.ModuleList))
        states: list[Tensor] = []

        def stop(_layer: torch.nn.Module, _inputs: object, output: Tensor | tuple[Tensor, ...]) -> None:
            states.append(output[0] if isinstance(output, tuple) else output)
            raise _LayerReachedError

        with layers[(len(layers) - 1) // 2].register_forward_hook(stop), suppress(_LayerReachedError):
            self._forward(batch)
        by_token = states[0].reshape(batch.inputs["input_ids"].numel(), -1)
        return [by_token[self._tensor(path)] for path in batch.paths]

    @property
    def _pad_token_id(self) -> int:
        return getattr(self.model.config.get_text_config(), "pad_token_id", None) or 0

    def _lay_out(self, sequences: Sequence[TokenSequence]) -> "_Batch":
        token_lists = [sequence.input_ids for sequence in sequences]
        if self.is_padding_free:
            tree = build_tree(token_lists, shares_prefixes=self.shares_prefixes)
            return _Batch(tree_inputs(tree, self.device), tree.paths, tree)
        # A causal model never looks at what is padded on the right, so it needs no attention mask.
        width = max(map(len, token_lists))
        padded = np.full((len(token_lists), width), max(self._pad_token_id, 0))
        for row, tokens in zip(padded, token_lists, strict=True):
            row[: len(tokens)] = tokens
        paths = [row * width + np.arange(len(tokens)) for row, tokens in enumerate(token_lists)]
        return _Batch({"input_ids": self._tensor(padded)}, paths, None)

    def _forward(self, batch: "_Batch") -> Tensor:
        with attending_over(batch.tree):
            return self.model(**batch.inputs, use_cache=False).logits

    def _tensor(self, values: Tokens) -> Tensor:
        return torch.from_numpy(values).to(self.device, non_blocking=True)


class _LayerReachedError(Exception):
    """Ends a forward pass whose later layers are not needed."""


class _Batch(NamedTuple):
    """A model's inputs. `paths` say where each sequence's tokens are, once the inputs are flattened."""

    inputs: dict[str, Tensor]
    paths: list[Tokens]
    tree: PrefixTree | None


def logits_at(model: PreTrainedModel, inputs: dict[str, Tensor], positions: Tensor) -> Tensor:
    """The logits of these positions alone. The model still applies its own scale or soft cap to them."""
    was_narrowed = False

    def narrow(_head: torch.nn.Module, states: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        nonlocal was_narrowed
        was_narrowed = True
        return (states[0].flatten(0, 1).index_select(0, positions)[None], *states[1:])

    with model.get_output_embeddings().register_forward_pre_hook(narrow):
        logits = model(**inputs, use_cache=False).logits.flatten(0, 1)
    return logits if was_narrowed else logits[positions]

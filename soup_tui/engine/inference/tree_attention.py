"""Attention over a prefix tree: each branch attends to its own prefix and to itself, and to nothing else.

No mask over the whole batch is built. Where a model would build one, it gets a `TreeMask`, which it hands on
to its attention layers.
"""

from contextlib import AbstractContextManager
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionMaskInterface

from soup_tui.engine.inference.attention_routing import (
    AttendingMask,
    attending_with,
    compute_dtype,
    original_attention,
)
from soup_tui.engine.inference.prefix_tree import Branch, PrefixTree

_FLASH_DTYPES = (torch.bfloat16, torch.float16)
_FLASH_MAX_HEAD_SIZE = 256
_FLASH_MIN_CAPABILITY = (8, 0)


def attending_over(tree: PrefixTree | None) -> AbstractContextManager[None]:
    """For the forward pass of a model whose input is this tree or, with None, an ordinary batch."""
    return attending_with(None if tree is None else partial(TreeMask, tree))


class TreeMask(AttendingMask):
    """A tree, with the rule by which one kind of layer attends within a sequence."""

    def __init__(self, tree: PrefixTree, implementation: str, options: dict[str, Any]) -> None:
        self.branches = tree.branches
        self.longest = max(branch.sequence_length for branch in tree.branches)
        self._tree = tree
        self._implementation = implementation
        self._options = options
        self._dense_masks: dict[Branch, Tensor] = {}

    def attend(
        self, module: torch.nn.Module, query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]
    ) -> Tensor:
        return _attend_over_tree(self._implementation, module, query, key, value, self, options)

    @cached_property
    def window(self) -> int | None:
        """How many tokens each one attends to, if those are simply the latest. Otherwise None."""
        if self._options.get("use_vmap"):  # The model has laid a rule of its own over the causal one.
            return None
        size = self._options.get("local_size")
        if size is None or size >= self.longest:
            return self.longest
        # Chunked attention has a local size too, but there the first token of a chunk sees no other.
        batch, head, query, key = torch.tensor([0, 0, size, 1], device=self._options["device"])
        return size if self._options["mask_function"](batch, head, query, key) else None

    def is_causal(self, branch: Branch) -> bool:
        return self.window is not None and self.window >= branch.sequence_length

    def gather_paths(self, states: Tensor, dim: int) -> Tensor:
        """The keys or values that the branches attend to, end to end."""
        if len(self._tree.branch_paths) == len(self._tree.input_ids):
            return states
        return states.index_select(dim, self._branch_paths)

    @cached_property
    def _branch_paths(self) -> Tensor:
        return torch.from_numpy(self._tree.branch_paths).to(self._options["device"], non_blocking=True)

    @cached_property
    def offsets(self) -> Tensor:
        """Where each branch's queries start, and in a second row, where its keys do."""
        queries = [0, *accumulate(branch.length for branch in self.branches)]
        keys = [0, *accumulate(branch.sequence_length for branch in self.branches)]
        return torch.tensor([queries, keys], dtype=torch.int32).to(self._options["device"], non_blocking=True)

    def dense(self, branch: Branch) -> Tensor:
        """The rows of the model's own mask for one sequence, from where its branch starts."""
        if branch not in self._dense_masks:
            extent = {
                "q_length": branch.length,
                "q_offset": branch.shared,
                "kv_length": branch.sequence_length,
                "attention_mask": None,
                "allow_is_causal_skip": False,
            }
            make_mask = AttentionMaskInterface()[self._implementation]
            self._dense_masks[branch] = make_mask(**self._options | extent)
        return self._dense_masks[branch]


def _attend_over_tree(
    implementation: str,
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: TreeMask,
    options: dict[str, Any],
) -> Tensor:
    attention = original_attention(implementation, module)
    is_sdpa = implementation == "sdpa"
    if is_sdpa and mask.window and _suits_flash_attention(query, value):
        return _flash_attention(query, key, value, mask, options)

    key_lengths = [branch.sequence_length for branch in mask.branches]
    queries = query.split([branch.length for branch in mask.branches], dim=2)
    keys = mask.gather_paths(key, 2).split(key_lengths, dim=2)
    values = mask.gather_paths(value, 2).split(key_lengths, dim=2)
    outputs = []
    for branch, own_query, own_key, own_value in zip(mask.branches, queries, keys, values, strict=True):
        if is_sdpa and mask.is_causal(branch) and branch.shared < branch.length:
            # The causal kernel skips half of the scores, which more than pays for some idle queries.
            padded = torch.nn.functional.pad(own_query, (0, 0, branch.shared, 0))
            output = attention(module, padded, own_key, own_value, None, **options)[0][:, branch.shared :]
        else:
            output = attention(module, own_query, own_key, own_value, mask.dense(branch), **options)[0]
        outputs.append(output)
    return torch.cat(outputs, dim=1)


def _suits_flash_attention(query: Tensor, value: Tensor) -> bool:
    head_size = query.shape[-1]
    return bool(
        query.is_cuda
        and compute_dtype(query) in _FLASH_DTYPES
        and head_size == value.shape[-1]
        and head_size <= _FLASH_MAX_HEAD_SIZE
        and head_size % 8 == 0
        and torch.backends.cuda.is_flash_attention_available()
        and torch.cuda.get_device_capability(query.device) >= _FLASH_MIN_CAPABILITY
    )


def _flash_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: TreeMask, options: dict[str, Any]
) -> Tensor:
    """All branches in one call of the variable-length kernel, which aligns a branch with its last keys.

    This is the operator behind torch.nn.attention.varlen, which does not pass on dropout.
    """
    dtype = compute_dtype(query)
    query, key, value = (states[0].transpose(0, 1).to(dtype) for states in (query, key, value))
    is_windowed = mask.window is not None and mask.window < mask.longest
    output = torch.ops.aten._flash_attention_forward(
        query,
        mask.gather_paths(key, 0),
        mask.gather_paths(value, 0),
        cum_seq_q=mask.offsets[0],
        cum_seq_k=mask.offsets[1],
        max_q=max(branch.length for branch in mask.branches),
        max_k=mask.longest,
        dropout_p=options.get("dropout", 0.0),
        is_causal=True,
        return_debug_mask=False,
        scale=options.get("scaling"),
        window_size_left=mask.window - 1 if mask.window and is_windowed else None,
        window_size_right=0 if is_windowed else None,
    )[0]
    return output.unsqueeze(0)

"""The attention of one new token for each sequence of a group, over the group's KV cache.

The cache is read where it lies. All sequences attend to their shared prefix in one matrix product, and query
heads that share a key head read it once.
"""

from typing import Any

import torch
from torch import Tensor

from soup_tui.engine.inference.decoding.kv_cache import KeysValues


def hidden_keys(positions: Tensor, prefix_length: int, width: int, mask_options: dict[str, Any]) -> Tensor:
    """For the token at each position, which keys of the prefix and then of its row it does not attend to.

    Those are padding, and what the model's own rule leaves out, such as tokens before a sliding window.
    """
    queries = positions[:, None]
    in_prefix = torch.arange(prefix_length, device=positions.device).expand(len(positions), -1)
    in_row = queries + torch.arange(1 - width, 1, device=positions.device)
    is_padding = torch.nn.functional.pad(in_row < prefix_length, (prefix_length, 0))
    keys = torch.cat([in_prefix, in_row.clamp(min=0)], dim=1)
    batch = head = positions.new_zeros(1, 1)
    return is_padding | ~mask_options["mask_function"](batch, head, queries, keys)


def attend_to_cache(
    query: Tensor, prefix: KeysValues, rows: KeysValues, hidden: Tensor, options: dict[str, Any]
) -> Tensor:
    """The query and the result are (sequences, heads, head size). `options` are the layer's own."""
    sequences, heads, head_size = query.shape
    key_heads, prefix_length, _ = prefix.keys.shape
    query = query.to(rows.keys.dtype).reshape(sequences, key_heads, heads // key_heads, head_size)
    with torch.autocast(query.device.type, enabled=False):
        prefix_scores = _multiply_shared(query, prefix.keys.mT)
        scores = torch.cat([prefix_scores, _multiply_rows(query, rows.keys.mT)], dim=-1)
        weights = _attention_weights(scores, hidden, head_size, options).to(query.dtype)
        output = _multiply_rows(weights[..., prefix_length:], rows.values)
        output += _multiply_shared(weights[..., :prefix_length], prefix.values)
    return output.flatten(1, 2)


def _attention_weights(scores: Tensor, hidden: Tensor, head_size: int, options: dict[str, Any]) -> Tensor:
    scores *= options.get("scaling") or head_size**-0.5
    soft_cap = options.get("softcap")
    if soft_cap:
        scores = torch.tanh(scores / soft_cap) * soft_cap
    scores.masked_fill_(hidden[:, None, None], -torch.inf)
    sinks = options.get("s_aux")
    if sinks is None:
        return scores.softmax(dim=-1)
    # A sink is one more score for each head, which takes weight and has no value.
    sink_scores = sinks.view(*scores.shape[1:3], 1).expand(len(scores), -1, -1, -1)
    return torch.cat([scores, sink_scores], dim=-1).softmax(dim=-1)[..., :-1]


def _multiply_rows(left: Tensor, right: Tensor) -> Tensor:
    """(sequences, key heads, m, k) by (sequences, key heads, k, n)."""
    return _multiply(left.flatten(0, 1), right.flatten(0, 1)).unflatten(0, left.shape[:2])


def _multiply_shared(left: Tensor, right: Tensor) -> Tensor:
    """(sequences, key heads, m, k) by (key heads, k, n), without a copy of that for each sequence."""
    product = _multiply(left.transpose(0, 1).flatten(1, 2), right)
    return product.unflatten(1, (left.shape[0], left.shape[2])).transpose(0, 1)


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    """A batched product in fp32. Half precision would round large scores, such as Qwen's, too coarsely."""
    if left.dtype == torch.float32 or not right.numel():
        return torch.bmm(left, right).float()
    return torch.bmm(left, right, out_dtype=torch.float32)

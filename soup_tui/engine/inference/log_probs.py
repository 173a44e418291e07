"""The log-probabilities of chosen tokens, with no more memory than the logits themselves take."""

from typing import Any

import torch
from torch import Tensor

# Logits are upcast to fp32 this many at a time. On a CPU, a chunk then stays in the cache.
_CHUNK_VALUES = {"cpu": 1 << 20, "cuda": 1 << 26}


def token_log_probs(logits: Tensor, positions: Tensor, targets: Tensor) -> Tensor:
    """The log-probability of each target under the logits at its position. Positions may repeat.

    The backward pass overwrites `logits` with their gradient.
    """
    return _TokenLogProbs.apply(logits, positions, targets)


def _chunk_rows(logits: Tensor) -> int:
    values = _CHUNK_VALUES.get(logits.device.type, _CHUNK_VALUES["cuda"])
    return max(values // int(logits.shape[1]), 1)


class _TokenLogProbs(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, logits: Tensor, positions: Tensor, targets: Tensor) -> Tensor:
        normalizers = torch.cat([chunk.float().logsumexp(1) for chunk in logits.split(_chunk_rows(logits))])
        log_probs = logits[positions, targets].float() - normalizers[positions]
        context.save_for_backward(logits, positions, targets, log_probs)
        return log_probs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        logits, positions, targets, log_probs = context.saved_tensors
        logits = logits.detach()
        weights = gradient.new_zeros(len(logits)).index_add_(0, positions, gradient)
        rows = _chunk_rows(logits)
        for chunk, chunk_weights in zip(logits.split(rows), weights.split(rows), strict=True):
            torch.mul(chunk.softmax(1, dtype=torch.float32), -chunk_weights[:, None], out=chunk)
        # A target's entry is the difference of two close numbers, so it is worked out in fp32. Sequences that
        # share a prefix may name one entry several times.
        entries, repeats = (positions * logits.shape[1] + targets).unique(return_inverse=True)
        own_weights = gradient.new_zeros(len(entries)).index_add_(0, repeats, gradient)
        target_gradients = own_weights[repeats] - weights[positions] * log_probs.exp()
        logits[positions, targets] = target_gradients.to(logits.dtype)
        return logits, None, None

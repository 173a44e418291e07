"""How much is decoded at once on a device."""

from dataclasses import dataclass, replace

import torch

from soup_tui.engine.runtime.resources import available_memory

# Beyond this many, a step takes longer in proportion.
_MAX_SEQUENCES = 256
# The rest is for activations and logits, and for rows of the cache that have not been given back yet.
_CACHE_SHARE_OF_MEMORY = 0.4


@dataclass(frozen=True)
class Limits:
    sequences: int
    cache_bytes: int
    # The tokens in one forward pass over prompts. On a CPU, a small pass stays in the processor's cache.
    prefill_tokens: int
    # The padding that takes as long to attend to as one more call of attention takes to start.
    padding_tokens: int

    def halved(self) -> "Limits":
        return replace(
            self,
            sequences=self.sequences // 2,
            cache_bytes=self.cache_bytes // 2,
            prefill_tokens=self.prefill_tokens // 2,
        )


def limits_for(device: torch.device) -> Limits:
    cache_bytes = int(_free_memory(device) * _CACHE_SHARE_OF_MEMORY)
    if device.type == "cpu":
        return Limits(_MAX_SEQUENCES, cache_bytes, prefill_tokens=1024, padding_tokens=2048)
    return Limits(_MAX_SEQUENCES, cache_bytes, prefill_tokens=8192, padding_tokens=32768)


def _free_memory(device: torch.device) -> int:
    if device.type != "cuda":
        return available_memory()
    unused_by_torch = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(torch.cuda.mem_get_info(device)[0] + unused_by_torch)

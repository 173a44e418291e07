"""Writes tensors as safetensors shards. Unlike `save_file`, it holds only a block of rows at a time."""

import json
from pathlib import Path

import torch

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.training.merging.tensors import Tensors, TensorSpec, row_blocks
from soup_tui.engine.training.merging.weight_files import (
    HEADER_LENGTH_BYTES,
    INDEX_SUFFIX,
    SAFETENSORS_DTYPES,
    SAFETENSORS_FILE,
)

MAX_SHARD_BYTES = 5_000_000_000
_DTYPE_NAMES = {dtype: name for name, dtype in SAFETENSORS_DTYPES.items()}
_ALIGNMENT = 8

Shard = dict[str, TensorSpec]


def write_shards(tensors: Tensors, folder: Path, progress: Progress) -> list[Path]:
    """Write one file or, for a large model, several with an index. Return their paths."""
    shards = _divide(tensors.specs)
    total_bytes = sum(spec.bytes for spec in tensors.specs.values())
    written_bytes = 0
    for file_name, shard in shards.items():
        header, offsets = _header(shard)
        with (folder / file_name).open("wb") as file:
            file.write(header)
            for name, spec in shard.items():
                file.seek(len(header) + offsets[name])
                for rows in row_blocks(spec.shape):
                    progress.update("merging", written_bytes, total_bytes)
                    block = tensors.read(name, rows).contiguous()
                    written_bytes += file.write(block.view(-1).view(torch.uint8).numpy())
    paths = [folder / file_name for file_name in shards]
    if len(shards) == 1:
        return paths
    weight_map = {name: file_name for file_name, shard in shards.items() for name in shard}
    index = folder / (SAFETENSORS_FILE + INDEX_SUFFIX)
    index.write_text(
        json.dumps({"metadata": {"total_size": total_bytes}, "weight_map": weight_map}, indent=2)
    )
    return [*paths, index]


def _divide(specs: dict[str, TensorSpec]) -> dict[str, Shard]:
    """The tensors of each file. They go in the order of their names, which keeps a layer's together."""
    shards: list[Shard] = [{}]
    shard_bytes = 0
    for name, spec in sorted(specs.items()):
        if shards[-1] and shard_bytes + spec.bytes > MAX_SHARD_BYTES:
            shards.append({})
            shard_bytes = 0
        shards[-1][name] = spec
        shard_bytes += spec.bytes
    if len(shards) == 1:
        return {SAFETENSORS_FILE: shards[0]}
    return {
        f"model-{number:05}-of-{len(shards):05}.safetensors": shard for number, shard in enumerate(shards, 1)
    }


def _header(shard: Shard) -> tuple[bytes, dict[str, int]]:
    """A file's header, and how far after it each tensor starts."""
    entries: dict[str, object] = {"__metadata__": {"format": "pt"}}
    offsets = {}
    offset = 0
    # With the widest types first, every tensor is aligned.
    for name, spec in sorted(shard.items(), key=lambda item: -item[1].dtype.itemsize):
        offsets[name] = offset
        entries[name] = {
            "dtype": _DTYPE_NAMES[spec.dtype],
            "shape": spec.shape,
            "data_offsets": [offset, offset + spec.bytes],
        }
        offset += spec.bytes
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _ALIGNMENT)
    return len(text).to_bytes(HEADER_LENGTH_BYTES, "little") + text, offsets

"""Reads and edits the files of a transformers folder, so that the converters understand it."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from soup_tui.engine.core.records import Record

_HEADER_SIZE_BYTES = 8
_SAFETENSORS_METADATA = "__metadata__"


def weight_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.safetensors"))


def weight_type(folder: Path) -> str:
    """The type that most of the weights have, such as BF16. safetensors names these as GGUF does."""
    sizes: Counter[str] = Counter()
    for path in weight_files(folder):
        for tensor in _read_header(path)[0].values():
            start, end = tensor["data_offsets"]
            sizes[tensor["dtype"]] += end - start
    return max(sizes, key=sizes.__getitem__)


def rename_tensors(folder: Path, new_name: Callable[[str], str | None]) -> None:
    """Shorten the names of tensors in place. One whose new name is None is no longer listed."""
    for path in weight_files(folder):
        tensors, size = _read_header(path)
        renamed = {name: tensor for old, tensor in tensors.items() if (name := new_name(old))}
        header = json.dumps(renamed, separators=(",", ":")).encode()
        assert len(header) <= size
        with path.open("r+b") as file:
            file.seek(_HEADER_SIZE_BYTES)
            file.write(header.ljust(size))


def _read_header(path: Path) -> tuple[Record, int]:
    with path.open("rb") as file:
        size = int.from_bytes(file.read(_HEADER_SIZE_BYTES), "little")
        tensors = dict(json.loads(file.read(size)))
    tensors.pop(_SAFETENSORS_METADATA, None)
    return tensors, size


def with_legacy_rope(config: Record) -> Record:
    """The config with its `rope_parameters` also under the keys that came before transformers 5.

    Ollama and older checkouts of llama.cpp read only those, and silently take defaults without them.
    """
    config = dict(config)
    if isinstance(config.get("text_config"), dict):
        config["text_config"] = with_legacy_rope(config["text_config"])
    by_layer_type = config.get("rope_parameters") or {}
    rope = dict(by_layer_type.get("full_attention") or by_layer_type)
    if local_theta := (by_layer_type.get("sliding_attention") or {}).get("rope_theta"):
        config["rope_local_base_freq"] = local_theta
    for key in ("rope_theta", "partial_rotary_factor"):
        if key in rope:
            config[key] = rope[key]
    if rope.get("rope_type", "default") != "default":
        config["rope_scaling"] = rope | {"type": rope["rope_type"]}
    return config

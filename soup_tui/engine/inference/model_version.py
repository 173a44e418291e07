"""Tells one version of a model's weights from another, without loading them."""

from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from soup_tui.engine.core.files import file_sha256
from soup_tui.engine.masking.tokenizer import model_location

_MODEL_FILES = (
    "*.safetensors",
    "*model*.bin",
    "config.json",
    "adapter_config.json",
    "generation_config.json",
)
# A larger file is known by its size and time, as reading all of it would take longer than scoring.
_MAX_HASHED_BYTES = 1 << 28
_SAMPLED_BLOCKS = 64
_BLOCK_BYTES = 4096


def model_version(model: str) -> object:
    """A value that changes with any change to a model: its files, or its commit on the Hub."""
    folder = Path(model_location(model))
    if folder.is_dir():
        files = sorted(path for pattern in _MODEL_FILES for path in folder.glob(pattern))
        return [(path.name, _file_version(path)) for path in files]
    snapshot = _hub_snapshot(model)
    return model, snapshot and snapshot.name


def weights_sample(model: str) -> str:
    """A hash of blocks from all over the weights, the same for any copy, or "" if they are not here."""
    found = local_folder(model)
    files = sorted(found.glob("*.safetensors")) if found else []
    digest = blake2b(digest_size=12)
    for path in files:
        size = path.stat().st_size
        with path.open("rb") as file:
            for offset in range(0, size, max(size // _SAMPLED_BLOCKS, _BLOCK_BYTES)):
                file.seek(offset)
                digest.update(file.read(_BLOCK_BYTES))
    return digest.hexdigest() if files else ""


def differs_from_sample(model: str, earlier_sample: str) -> bool:
    """Whether a model's weights are known to have changed since `weights_sample` was taken."""
    sample = weights_sample(model)
    return bool(earlier_sample and sample and sample != earlier_sample)


def local_folder(model: str) -> Path | None:
    """A model's folder, or that of its download, or None if it is not on this machine."""
    folder = Path(model_location(model))
    return folder if folder.is_dir() else _hub_snapshot(model)


def _hub_snapshot(model: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    # A folder that has gone is no valid name on the Hub.
    with suppress(ValueError):
        config = try_to_load_from_cache(model, "config.json")
        return Path(config).parent if isinstance(config, str) else None
    return None


def _file_version(path: Path) -> object:
    status = path.stat()
    return file_sha256(path) if status.st_size <= _MAX_HASHED_BYTES else (status.st_size, status.st_mtime_ns)

"""Reads the tensors in a checkpoint's files, under their stored names.

safetensors' own readers either map a file, whose pages then count as the process's memory, or read all of a
tensor to give some of its rows. So its simple format is read here.
"""

import json
import math
import pickle
import zipfile
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor
from transformers.modeling_utils import str_to_torch_dtype

from soup_tui.engine.core.errors import InputError, first_line
from soup_tui.engine.inference.model_files import find_model_file
from soup_tui.engine.training.merging.tensors import ALL_ROWS, Tensors, TensorSpec, take_rows

SAFETENSORS_FILE = "model.safetensors"
INDEX_SUFFIX = ".index.json"
HEADER_LENGTH_BYTES = 8
SAFETENSORS_DTYPES: dict[str, torch.dtype] = str_to_torch_dtype | {"F8_E8M0": torch.float8_e8m0fnu}
_PYTORCH_FILE = "pytorch_model.bin"
_READING_ERRORS = (OSError, ValueError, KeyError, TypeError, RuntimeError, EOFError, pickle.UnpicklingError)


def _weight_paths(model: str) -> list[Path]:
    """The files that transformers would load."""
    for name in (SAFETENSORS_FILE, _PYTORCH_FILE):
        if single := find_model_file(model, name):
            return [single]
        if index := find_model_file(model, name + INDEX_SUFFIX):
            shard_names = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
            return [_shard_path(model, shard_name) for shard_name in shard_names]
    raise InputError(f"{model} has no weights in safetensors or PyTorch format. Restore its files.")


def _shard_path(model: str, name: str) -> Path:
    path = find_model_file(model, name)
    if path is None:
        raise InputError(f"{model} lacks {name}, which its index lists. Restore that file.")
    return path


class _SafetensorsFile(Tensors):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offsets: dict[str, int] = {}
        self.specs = {}
        file_size = path.stat().st_size
        with path.open("rb") as file:
            header_length = int.from_bytes(file.read(HEADER_LENGTH_BYTES), "little")
            if header_length > file_size:
                raise ValueError(f"{path.name} is not a safetensors file")
            header = json.loads(file.read(header_length))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            self.specs[name] = TensorSpec(tuple(entry["shape"]), SAFETENSORS_DTYPES[entry["dtype"]])
            self._offsets[name] = HEADER_LENGTH_BYTES + header_length + entry["data_offsets"][0]
            if self._offsets[name] + self.specs[name].bytes > file_size:
                raise ValueError(f"{path.name} is cut short")

    def read(self, name: str, rows: slice = ALL_ROWS) -> Tensor:
        shape, dtype = self.specs[name]
        offset = self._offsets[name]
        if rows != ALL_ROWS:
            start, stop, _ = rows.indices(shape[0])
            offset += start * math.prod(shape[1:]) * dtype.itemsize
            shape = (max(stop - start, 0), *shape[1:])
        tensor = torch.empty(shape, dtype=dtype)
        with self._path.open("rb") as file:
            file.seek(offset)
            file.readinto(tensor.view(-1).view(torch.uint8).numpy())
        return tensor


class _PytorchFile(Tensors):
    """A pickled state dict. It is mapped afresh for each read, so that the pages are given back."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.can_be_mapped = zipfile.is_zipfile(path)
        self.specs = {name: TensorSpec(tuple(each.shape), each.dtype) for name, each in self._load().items()}

    def _load(self) -> dict[str, Tensor]:
        if not self.can_be_mapped:
            return _load_whole_file(self._path, self._path.stat().st_mtime_ns)
        return dict(torch.load(self._path, "cpu", weights_only=True, mmap=True))

    def read(self, name: str, rows: slice = ALL_ROWS) -> Tensor:
        return take_rows(self._load()[name], rows).detach()


@lru_cache(maxsize=1)
def _load_whole_file(path: Path, _version: int) -> dict[str, Tensor]:
    return dict(torch.load(path, "cpu", weights_only=True))


class WeightFiles(Tensors):
    """All the weight files of a folder or a Hub model. `is_streamed` is false if each must be read whole."""

    def __init__(self, model: str) -> None:
        try:
            files = [
                _SafetensorsFile(path) if path.suffix == ".safetensors" else _PytorchFile(path)
                for path in _weight_paths(model)
            ]
        except _READING_ERRORS as error:
            cause = first_line(error).rstrip(".")
            raise InputError(f"The weights of {model} cannot be read: {cause}. Restore its files.") from error
        self._file_of = {name: file for file in files for name in file.specs}
        self.specs = {name: file.specs[name] for name, file in self._file_of.items()}
        self.is_streamed = all(file.can_be_mapped for file in files if isinstance(file, _PytorchFile))

    def read(self, name: str, rows: slice = ALL_ROWS) -> Tensor:
        return self._file_of[name].read(name, rows)

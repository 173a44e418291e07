"""Reads the header of a GGUF file: its metadata, and where its tensors are.

gguf.GGUFReader makes NumPy views for every token, which takes 30 seconds and 1.4 GB for Gemma's vocabulary.
"""

import math
import struct
from typing import BinaryIO, NamedTuple

from gguf import GGML_QUANT_SIZES, GGUF_DEFAULT_ALIGNMENT, GGMLQuantizationType, GGUFValue, GGUFValueType

Metadata = dict[str, GGUFValue]

# The magic number, and version 3 in little-endian order.
_START = b"GGUF\x03\0\0\0"
_STRUCT_CODES = {
    GGUFValueType.UINT8: "B",
    GGUFValueType.INT8: "b",
    GGUFValueType.UINT16: "H",
    GGUFValueType.INT16: "h",
    GGUFValueType.UINT32: "I",
    GGUFValueType.INT32: "i",
    GGUFValueType.UINT64: "Q",
    GGUFValueType.INT64: "q",
    GGUFValueType.FLOAT32: "f",
    GGUFValueType.FLOAT64: "d",
    GGUFValueType.BOOL: "?",
}


class Tensor(NamedTuple):
    """Where a tensor is in its file. `shape` is in NumPy's order, which is the reverse of GGUF's."""

    name: str
    shape: tuple[int, ...]
    type: GGMLQuantizationType
    offset: int

    @property
    def size(self) -> int:
        block_weights, block_bytes = GGML_QUANT_SIZES[self.type]
        return math.prod(self.shape) // block_weights * block_bytes


def read_header(file: BinaryIO) -> tuple[Metadata, list[Tensor]]:
    """Raises ValueError, KeyError or struct.error if the file is not GGUF, or has a type that is too new."""
    if file.read(len(_START)) != _START:
        raise ValueError("it is not GGUF of version 3")
    tensor_count, key_count = _numbers(file, "Q", 2)
    metadata = {_string(file): _value(file) for _ in range(key_count)}
    tensors = [_tensor(file) for _ in range(tensor_count)]
    alignment = (
        metadata["general.alignment"].value if "general.alignment" in metadata else GGUF_DEFAULT_ALIGNMENT
    )
    data_start = math.ceil(file.tell() / alignment) * alignment
    return metadata, [tensor._replace(offset=data_start + tensor.offset) for tensor in tensors]


def _value(file: BinaryIO) -> GGUFValue:
    value_type = GGUFValueType(_integer(file, "I"))
    if value_type != GGUFValueType.ARRAY:
        return GGUFValue(_items(file, value_type, 1)[0], value_type)
    item_type = GGUFValueType(_integer(file, "I"))
    return GGUFValue(_items(file, item_type, _integer(file, "Q")), value_type, item_type)


def _items(file: BinaryIO, item_type: GGUFValueType, count: int) -> list[str] | list[int]:
    if item_type == GGUFValueType.STRING:
        return [_string(file) for _ in range(count)]
    return _numbers(file, _STRUCT_CODES[item_type], count)


def _tensor(file: BinaryIO) -> Tensor:
    name = _string(file)
    dimensions = _numbers(file, "Q", _integer(file, "I"))
    tensor_type = GGMLQuantizationType(_integer(file, "I"))
    return Tensor(name, tuple(reversed(dimensions)), tensor_type, _integer(file, "Q"))


def _string(file: BinaryIO) -> str:
    return file.read(_integer(file, "Q")).decode()


def _integer(file: BinaryIO, code: str) -> int:
    return _numbers(file, code, 1)[0]


def _numbers(file: BinaryIO, code: str, count: int) -> list[int]:
    layout = f"<{count}{code}"
    return list(struct.unpack(layout, file.read(struct.calcsize(layout))))

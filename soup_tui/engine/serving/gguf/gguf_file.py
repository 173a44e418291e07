"""Reads a GGUF file's metadata, and copies the file with other metadata without loading its tensors."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from gguf import GGUFValue, GGUFValueType, GGUFWriter

from soup_tui.engine.core.errors import SoupError, first_line
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.serving.gguf.header import Metadata, Tensor, read_header

Scalar = bool | int | float | str

ARCHITECTURE = "general.architecture"
_CHUNK_BYTES = 16 << 20
_VALUE_TYPES = {
    bool: GGUFValueType.BOOL,
    int: GGUFValueType.UINT32,
    float: GGUFValueType.FLOAT32,
    str: GGUFValueType.STRING,
}


def gguf_value(value: Scalar | Sequence[Scalar]) -> GGUFValue:
    """The value in the type that GGUF's keys usually have: an integer is unsigned, except in an array."""
    return GGUFValue(value, _VALUE_TYPES.get(type(value), GGUFValueType.ARRAY))


@dataclass(frozen=True)
class GgufFile:
    path: Path
    metadata: Metadata
    tensors: list[Tensor]

    @classmethod
    def read(cls, path: Path) -> "GgufFile":
        try:
            with path.open("rb") as file:
                metadata, tensors = read_header(file)
        except (ValueError, KeyError, struct.error) as error:
            raise SoupError(
                f"The converter wrote a file that cannot be read: {first_line(error)}."
            ) from error
        # The writer refuses an empty array.
        return cls(path, {key: each for key, each in metadata.items() if each.value != []}, tensors)

    @property
    def architecture(self) -> str:
        return str(self.metadata[ARCHITECTURE].value)

    @property
    def embedding_shape(self) -> tuple[int, ...]:
        """The number of tokens, and the model's width."""
        return next(tensor.shape for tensor in self.tensors if tensor.name == "token_embd.weight")

    def copy(self, target: Path, metadata: Metadata, progress: Progress) -> None:
        """Write these tensors with that metadata."""
        writer = new_writer(target, metadata)
        for tensor in self.tensors:
            # Given a raw type, the writer takes the shape as it is for any dtype but bytes.
            writer.add_tensor_info(tensor.name, tensor.shape, np.dtype("f4"), tensor.size, tensor.type)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        writer.close()
        total = sum(tensor.size for tensor in self.tensors)
        with self.path.open("rb") as source, target.open("ab") as output:
            writer.write_padding(output, output.tell())
            for tensor in self.tensors:
                progress.update("Writing the GGUF file", output.tell(), total)
                _copy_tensor(tensor, source, output)
                writer.write_padding(output, tensor.size)


def new_writer(path: Path, metadata: Metadata) -> GGUFWriter:
    writer = GGUFWriter(path, metadata[ARCHITECTURE].value)
    for key, value in metadata.items():
        if key != ARCHITECTURE:
            writer.add_key_value(key, value.value, value.type, value.sub_type)
    return writer


def _copy_tensor(tensor: Tensor, source: BinaryIO, output: BinaryIO) -> None:
    source.seek(tensor.offset)
    for start in range(0, tensor.size, _CHUNK_BYTES):
        output.write(source.read(min(_CHUNK_BYTES, tensor.size - start)))

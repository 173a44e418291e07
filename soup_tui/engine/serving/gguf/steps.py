"""The steps of one conversion: convert, correct the metadata, check the tokenizer, and quantize."""

import shutil
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from soup_tui.engine.core.errors import CancelledError, SoupError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.serving.gguf import llama_cpp
from soup_tui.engine.serving.gguf.converters import Converted, convert_with_llama_cpp, convert_with_ollama
from soup_tui.engine.serving.gguf.errors import CannotConvertError
from soup_tui.engine.serving.gguf.file_types import (
    FLOAT_TYPES,
    SCRIPT_TYPES,
    block_size_notes,
    precision_notes,
)
from soup_tui.engine.serving.gguf.header import Metadata
from soup_tui.engine.serving.gguf.metadata import corrected_metadata, stop_token_findings
from soup_tui.engine.serving.gguf.model_folder import weight_type
from soup_tui.engine.serving.gguf.pre_tokenizers import as_in_llama_cpp, is_known
from soup_tui.engine.serving.gguf.private_ollama import OLLAMA_TYPES, PrivateOllama, private_ollama
from soup_tui.engine.serving.gguf.programs import Programs
from soup_tui.engine.serving.gguf.report import GgufReport
from soup_tui.engine.serving.gguf.run_tokenizer import RunTokenizer
from soup_tui.engine.serving.gguf.token_check import token_findings, write_tokenizer_model
from soup_tui.engine.serving.gguf.vocabulary import BYTE_LEVEL, MODEL, PRE_TOKENIZER


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """`work` is an empty folder. `cleanup` stops Ollama, if a step has started it."""

    programs: Programs
    quant: str | None
    tokenizer: RunTokenizer
    work: Path
    cleanup: ExitStack
    progress: Progress

    def run(self, model_folder: Path, target: Path, name: str) -> GgufReport:
        merged_type = weight_type(model_folder)
        converted = self._convert(model_folder, merged_type)
        metadata = corrected_metadata(converted.file, self.tokenizer, name)
        findings = [
            *self._check_tokenizer(metadata, converted),
            *stop_token_findings(self.tokenizer.prompt_format),
        ]

        finished = self.work / "corrected.gguf"
        converted.file.copy(finished, metadata, self.progress)
        converted.file.path.unlink()
        file_type = self.quant or converted.file_type
        if file_type != converted.file_type:
            finished = self._quantize(finished, file_type, is_portable=converted.is_portable)
        # Ollama sets the permissions of its own files. One that we create has those that the umask gives.
        target.touch()
        shutil.copymode(target, finished)
        shutil.move(finished, target)

        notes = (
            *converted.notes,
            *precision_notes(merged_type, converted.file_type, file_type, self.quant),
            *block_size_notes(file_type, converted.file.embedding_shape[1]),
        )
        return GgufReport(
            converter=converted.converter,
            file_type=file_type,
            notes=notes,
            findings=(*findings, *converted.findings),
        )

    @cached_property
    def _ollama(self) -> PrivateOllama:
        assert self.programs.ollama
        return self.cleanup.enter_context(
            private_ollama(self.programs.ollama, self.work / "ollama", self.progress)
        )

    def _convert(self, folder: Path, merged_type: str) -> Converted:
        target = self.work / "converted.gguf"
        if not self.programs.script:
            return convert_with_ollama(self._ollama, folder, target)
        try:
            file_type = self._script_type(merged_type)
            return convert_with_llama_cpp(self.programs.script, folder, target, file_type, self.progress)
        except CannotConvertError as failure:
            if not self.programs.ollama:
                raise
            try:
                converted = convert_with_ollama(self._ollama, folder, target)
            except CannotConvertError:
                raise failure from None
            return replace(
                converted, notes=(f"Ollama converted the model, because {failure}", *converted.notes)
            )

    def _script_type(self, merged_type: str) -> str:
        """The type that was asked for or, if a quantizer will follow, that of the weights."""
        own_types = FLOAT_TYPES if self.programs.llama_quantize else SCRIPT_TYPES
        if self.quant and self.quant in own_types:
            return self.quant
        return merged_type if merged_type in FLOAT_TYPES else "BF16"

    def _check_tokenizer(self, metadata: Metadata, converted: Converted) -> list[Finding]:
        if not converted.is_portable and not is_known(metadata[PRE_TOKENIZER].value):
            return [_unchecked(Severity.MINOR, "It is written for Ollama's own engine.")]
        try:
            return self._compare_tokens(metadata)
        except CancelledError:
            raise
        except SoupError as error:
            # The program may only be older than the converter, so the file is still worth having.
            return [_unchecked(Severity.MAJOR, str(error))]

    def _compare_tokens(self, metadata: Metadata) -> list[Finding]:
        model = self.work / "tokenizer.gguf"
        write_tokenizer_model(metadata, model)
        if self.programs.llama_tokenize:
            tokenize = partial(
                llama_cpp.tokenize, self.programs.llama_tokenize, model, progress=self.progress
            )
            return token_findings(self.tokenizer, tokenize, "llama.cpp")
        if self.programs.ollama:
            return token_findings(self.tokenizer, partial(self._ollama.tokenize, model), "Ollama")
        if metadata[MODEL].value == BYTE_LEVEL and PRE_TOKENIZER in metadata:
            imitation = as_in_llama_cpp(self.tokenizer.backend, metadata[PRE_TOKENIZER].value)
            if imitation:
                return token_findings(self.tokenizer, imitation, "llama.cpp")
        return [_unchecked(Severity.MINOR, "Neither llama-tokenize nor Ollama was found.")]

    def _quantize(self, source: Path, file_type: str, *, is_portable: bool) -> Path:
        target = self.work / "quantized.gguf"
        prefers_ollama = not is_portable and file_type in OLLAMA_TYPES
        if self.programs.llama_quantize and not prefers_ollama:
            llama_cpp.quantize(self.programs.llama_quantize, source, target, file_type, self.progress)
        else:
            self._ollama.quantize(source, target, file_type)
        return target


def _unchecked(severity: Severity, reason: str) -> Finding:
    message = f"The file's tokenizer was not checked. {reason}"
    return Finding("gguf_tokenizer", severity, message, advice="Serve the file, and verify it.")

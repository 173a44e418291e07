"""Writes a GGUF file that tokenizes, prompts and stops as the run's model does."""

from dataclasses import dataclass
from pathlib import Path

from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.serving.prompt_format import PromptFormat


class NoConverterError(Exception):
    """Neither llama.cpp's converter nor Ollama was found."""


@dataclass(frozen=True, kw_only=True)
class GgufReport:
    """`file_type` is that of the weights, such as F16 or Q4_K_M."""

    converter: str
    file_type: str
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class GgufConverter:
    """The programs that will convert and quantize."""

    quant: str | None

    @classmethod
    def find(cls, llama_cpp: Path | None, quant: str | None) -> "GgufConverter":
        """Called before any merging.

        Raises NoConverterError, or InputError for a type that it cannot write.
        """
        raise NoConverterError

    def convert(
        self, model_folder: Path, target: Path, prompt_format: PromptFormat, name: str, progress: Progress
    ) -> GgufReport:
        """`model_folder` is a complete merged export, and is scratch. Work files go beside it."""
        raise NotImplementedError

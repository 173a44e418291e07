"""Writes a GGUF file that tokenizes, prompts and stops as the run's model does."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from soup_tui.engine.core.errors import require_extra
from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.serving.gguf.errors import NoConverterError, how_to_get_llama_cpp
from soup_tui.engine.serving.gguf.file_types import checked_file_type
from soup_tui.engine.serving.gguf.programs import Programs, find_programs
from soup_tui.engine.serving.gguf.report import GgufReport
from soup_tui.engine.serving.prompt_format import PromptFormat

__all__ = ["GgufConverter", "GgufReport", "NoConverterError", "ollama_import_findings"]


@dataclass(frozen=True)
class GgufConverter:
    """The programs that will convert and quantize. `quant` is a file type in capitals, such as Q4_K_M."""

    quant: str | None
    programs: Programs

    @classmethod
    def find(cls, llama_cpp: Path | None, quant: str | None) -> "GgufConverter":
        """Called before any merging.

        Raises NoConverterError, or InputError for a type that it cannot write.
        """
        programs = find_programs(llama_cpp)
        if not programs.script and not programs.ollama:
            raise NoConverterError(
                "Writing GGUF needs llama.cpp's converter or Ollama, and neither was found. "
                f"Either {how_to_get_llama_cpp()}, or install Ollama from https://ollama.com/download."
            )
        require_extra("train", "Writing GGUF", "gguf")
        return cls(None if quant is None else checked_file_type(quant, programs), programs)

    def convert(
        self, model_folder: Path, target: Path, prompt_format: PromptFormat, name: str, progress: Progress
    ) -> GgufReport:
        """`model_folder` is a complete merged export, and is scratch. Work files go beside it."""
        from soup_tui.engine.serving.gguf.run_tokenizer import RunTokenizer
        from soup_tui.engine.serving.gguf.steps import Conversion

        model_folder = model_folder.absolute()
        with TemporaryDirectory(prefix="gguf-", dir=model_folder.parent) as work, ExitStack() as cleanup:
            conversion = Conversion(
                programs=self.programs,
                quant=self.quant,
                tokenizer=RunTokenizer(prompt_format),
                work=Path(work),
                cleanup=cleanup,
                progress=progress,
            )
            return conversion.run(model_folder, target, name)


def ollama_import_findings(model_folder: Path, prompt_format: PromptFormat) -> list[Finding]:
    """Edit a merged export that `ollama create` will convert, and report what it will still get wrong."""
    require_extra("train", "Exporting for Ollama", "gguf")
    from soup_tui.engine.serving.gguf.ollama_import import prepare_ollama_import

    return prepare_ollama_import(model_folder, prompt_format)

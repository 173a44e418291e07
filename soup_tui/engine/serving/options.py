"""The options of `export`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import option
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.publishing.hub import PushOptions
from soup_tui.engine.training.merging.report import WeightType

# The options that only some formats have.
_FORMATS_OF_OPTION = {
    "quant": ("gguf", "ollama"),
    "llama_cpp": ("gguf", "ollama"),
    "merge": ("vllm",),
    "allow_loss": ("ollama",),
}


@dataclass(frozen=True, kw_only=True)
class _OwnOptions:
    """As a separate base class, these are listed before the options for the Hub."""

    run: str = option("The run: its name, its folder or one of its checkpoints.", positional=True)
    format: Literal["merged", "gguf", "ollama", "vllm"] = option(
        "A transformers folder, a GGUF file for llama.cpp, a Modelfile with weights, or a folder for vLLM.",
        "merged",
    )
    output: Path | None = option(
        "The folder to write; by default, NAME-FORMAT.", None, short="-o", role="folder"
    )
    name: str | None = option("The model's name in files and servers; by default, the run's.", None)
    quant: str | None = option(
        "Quantize a GGUF file to this type, such as q8_0 or q4_k_m.", None, aliases=("--quantization",)
    )
    dtype: WeightType | None = option(
        "The type of the merged weights; by default the base's, or fp32 if that loses part of the gain.", None
    )
    merge: bool | None = option(
        "For vLLM, merge the adapter; by default, "
        "only if vLLM cannot apply it or the base is a local folder.",
        None,
    )
    system_prompt: bool = option(
        "Make the system prompt that all training rows share the model's default.", True
    )
    allow_private: bool = option(
        "Export the system prompt, template variables and tools even if they hold personal data or a secret.",
        False,
    )
    allow_loss: bool = option("Export for Ollama even if it would change some of the trained prompts.", False)
    llama_cpp: Path | None = option(
        "A checkout of llama.cpp, whose converter is used instead of Ollama's.", None, role="input"
    )
    force: bool = option(
        "Write to a folder that is not empty, and replace an earlier export there.",
        False,
        short="-f",
        purpose="overwrite",
    )


@dataclass(frozen=True, kw_only=True)
class ExportModelOptions(PushOptions, _OwnOptions):
    def __post_init__(self) -> None:
        self.require_push_for_its_options()
        for name, formats in _FORMATS_OF_OPTION.items():
            # The class holds each option's default.
            if getattr(self, name) != getattr(_OwnOptions, name) and self.format not in formats:
                raise InputError(
                    f"{option_name(name)} is for {option_name('format')} {' or '.join(formats)}. Choose "
                    "that, or remove it."
                )
        if self.dtype and self.merge is False:
            raise InputError(
                f"{option_name('dtype')} is for merged weights. Remove it, or {option_name('merge', False)}."
            )
        if self.output and self.output.suffix.lower() == ".gguf":
            raise InputError(
                f"{option_name('output')} names a folder, which gets the file and its model card. "
                "Leave out .gguf."
            )

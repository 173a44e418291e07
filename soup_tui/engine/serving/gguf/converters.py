"""The two converters. Each edits the scratch folder as it needs, and writes a first GGUF file."""

from dataclasses import dataclass, replace
from pathlib import Path

from gguf import LlamaFileType

from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.serving.gguf import llama_cpp, ollama_models
from soup_tui.engine.serving.gguf.gguf_file import GgufFile
from soup_tui.engine.serving.gguf.metadata import FILE_TYPE
from soup_tui.engine.serving.gguf.model_folder import (
    CONFIG,
    TOKENIZER_CONFIG,
    add_sentencepiece_model,
    read_json,
    weight_files,
    with_legacy_rope,
    write_json,
)
from soup_tui.engine.serving.gguf.private_ollama import PrivateOllama
from soup_tui.engine.serving.gguf.run_tokenizer import RunTokenizer

_LANGUAGE_MODEL_NOTE = "The GGUF file has only the language model, so it takes no images or audio."


@dataclass(frozen=True, kw_only=True)
class Converted:
    """A converter's output. `is_portable` is false if llama.cpp may not load it."""

    converter: str
    file: GgufFile
    is_portable: bool = True
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def file_type(self) -> str:
        return LlamaFileType(self.file.metadata[FILE_TYPE].value).name.partition("_")[2]


def convert_with_llama_cpp(
    script: Path, folder: Path, target: Path, file_type: str, tokenizer: RunTokenizer, progress: Progress
) -> Converted:
    notes = _multimodal_notes(folder)
    write_json(folder / CONFIG, with_legacy_rope(read_json(folder / CONFIG)))
    # A checkout's own environment may have transformers 4, which fails on how version 5 writes these.
    tokenizer_config = read_json(folder / TOKENIZER_CONFIG) | {"tokenizer_class": "PreTrainedTokenizerFast"}
    tokenizer_config.pop("extra_special_tokens", None)
    write_json(folder / TOKENIZER_CONFIG, tokenizer_config)
    if tokenizer.is_sentencepiece:
        add_sentencepiece_model(folder, tokenizer.prompt_format.settings.model)
    llama_cpp.convert(script, folder, target, file_type, progress)
    return Converted(converter="llama.cpp", file=GgufFile.read(target), notes=notes)


def convert_with_ollama(ollama: PrivateOllama, folder: Path, target: Path) -> Converted:
    notes = _multimodal_notes(folder)
    config = ollama_models.prepare_for_ollama(folder)
    is_portable = ollama_models.is_portable(config)
    # Not tokenizer.model, as tokenizer.json has all that the run trained with.
    ollama.convert([*weight_files(folder), *sorted(folder.glob("*.json"))], target)
    file = GgufFile.read(target)
    return Converted(
        converter="Ollama",
        file=replace(file, metadata=file.metadata | ollama_models.omitted_metadata(file, config)),
        is_portable=is_portable,
        notes=notes if is_portable else (),
        findings=tuple(ollama_models.portability_findings(config)),
    )


def _multimodal_notes(folder: Path) -> tuple[str, ...]:
    config = read_json(folder / CONFIG)
    return (_LANGUAGE_MODEL_NOTE,) if config.get("vision_config") or config.get("audio_config") else ()

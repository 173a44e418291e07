"""The two converters. Each edits the scratch folder as it needs, and writes a first GGUF file."""

from dataclasses import dataclass, replace
from pathlib import Path

from gguf import LlamaFileType

from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.model_files import MODEL_CONFIG
from soup_tui.engine.serving.gguf import llama_cpp, ollama_models
from soup_tui.engine.serving.gguf.gguf_file import GgufFile
from soup_tui.engine.serving.gguf.metadata import FILE_TYPE
from soup_tui.engine.serving.gguf.model_folder import weight_files, with_legacy_rope
from soup_tui.engine.serving.gguf.private_ollama import PrivateOllama
from soup_tui.engine.serving.transformers_folder import edited_json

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
    script: Path, folder: Path, target: Path, file_type: str, progress: Progress
) -> Converted:
    with edited_json(folder / MODEL_CONFIG) as config:
        config |= with_legacy_rope(config)
    llama_cpp.convert(script, folder, target, file_type, progress)
    return Converted(converter="llama.cpp", file=GgufFile.read(target), notes=_multimodal_notes(config))


def convert_with_ollama(ollama: PrivateOllama, folder: Path, target: Path) -> Converted:
    with edited_json(folder / MODEL_CONFIG) as stored:
        notes = _multimodal_notes(stored)
        config = ollama_models.reduce_to_language_model(folder, with_legacy_rope(stored))
        stored.clear()
        stored |= ollama_models.config_for_conversion(config)
    is_portable = ollama_models.is_portable(config)
    # Not tokenizer.model, as tokenizer.json has all that the run trained with.
    ollama.convert([*weight_files(folder), *sorted(folder.glob("*.json"))], target)
    file = GgufFile.read(target)
    metadata = file.metadata | ollama_models.omitted_metadata(file, config)
    # Ollama gives a Phi-3 without RoPE scaling two empty tensors, which llama.cpp refuses.
    tensors = [tensor for tensor in file.tensors if tensor.size]
    return Converted(
        converter="Ollama",
        file=replace(file, metadata=metadata, tensors=tensors),
        is_portable=is_portable,
        notes=notes if is_portable else (),
        findings=tuple(ollama_models.architecture_findings(config)),
    )


def _multimodal_notes(config: Record) -> tuple[str, ...]:
    return (_LANGUAGE_MODEL_NOTE,) if config.get("vision_config") or config.get("audio_config") else ()

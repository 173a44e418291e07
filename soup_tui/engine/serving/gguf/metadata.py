"""The metadata with which a server prompts, samples and stops as the run did."""

import re

from gguf import GGUFValue, GGUFValueType

from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.records import Record
from soup_tui.engine.serving.gguf.gguf_file import ARCHITECTURE, GgufFile, gguf_value
from soup_tui.engine.serving.gguf.header import Metadata
from soup_tui.engine.serving.gguf.run_tokenizer import RunTokenizer
from soup_tui.engine.serving.gguf.vocabulary import vocabulary_metadata
from soup_tui.engine.serving.prompt_format import PromptFormat

NAME = "general.name"
FILE_TYPE = "general.file_type"
CHAT_TEMPLATE = "tokenizer.chat_template"

# The converters guess the other general keys from a folder's name and its model card.
_KEPT_GENERAL_KEYS = (ARCHITECTURE, FILE_TYPE, "general.type", "general.quantization_version")
_STOP_KEYS = ("eos_token_id", "eot_token_id", "eom_token_id")
# Ollama gives Gemma these ids whatever its vocabulary.
_ASSUMED_KEYS = ("prefix_token_id", "suffix_token_id", "middle_token_id")
_SAMPLING_KEYS = {
    "temperature": "temp",
    "top_p": "top_p",
    "min_p": "min_p",
    "repetition_penalty": "penalty_repeat",
}
_PHI3 = re.compile("(phi)-?(3)", re.IGNORECASE)
_PHI3_TOKENS = ("</s>", "<unk>", "<s>", "<|endoftext|>")


def corrected_metadata(converted: GgufFile, tokenizer: RunTokenizer, name: str) -> Metadata:
    """All the metadata of the file to export."""
    prompt_format = tokenizer.prompt_format
    metadata = {
        key: value
        for key, value in converted.metadata.items()
        if key in _KEPT_GENERAL_KEYS or not key.startswith(("general.", "tokenizer."))
    }
    metadata[NAME] = gguf_value(_safe_name(name, tokenizer))
    metadata |= _sampling(prompt_format.generation_config)
    vocabulary_size = converted.embedding_shape[0]
    metadata |= vocabulary_metadata(tokenizer, converted.metadata, vocabulary_size)
    for key in (*_STOP_KEYS, *_ASSUMED_KEYS):
        metadata.pop(f"tokenizer.ggml.{key}", None)
    return metadata | _special_tokens(tokenizer) | _chat_templates(prompt_format)


def stop_token_findings(prompt_format: PromptFormat) -> list[Finding]:
    left_out = _stop_ids(prompt_format)[len(_STOP_KEYS) :]
    if not left_out:
        return []
    tokens = ", ".join(prompt_format.masker.tokenizer.convert_ids_to_tokens(left_out))
    message = (
        f"llama.cpp reads {len(_STOP_KEYS)} stop tokens from a GGUF file, so it may not stop at {tokens}."
    )
    return [
        Finding("gguf_stop_tokens", Severity.MINOR, message, advice="Send them as `stop` in each request.")
    ]


def _stop_ids(prompt_format: PromptFormat) -> list[int]:
    """The first becomes the file's EOS, which a server also gives to the chat template as `eos_token`."""
    stop_ids = list(prompt_format.stop_ids)
    eos_id = prompt_format.masker.tokenizer.eos_token_id
    if eos_id is not None and "eos_token" in str(prompt_format.chat_template):
        stop_ids.insert(0, eos_id)
    return list(dict.fromkeys(stop_ids))


def _special_tokens(tokenizer: RunTokenizer) -> Metadata:
    loaded = tokenizer.prompt_format.masker.tokenizer
    stop_ids = _stop_ids(tokenizer.prompt_format)
    values = dict(zip(_STOP_KEYS, stop_ids, strict=False)) | {
        # Only Ollama's own engine reads this one.
        "eos_token_ids": stop_ids or None,
        # Without one, llama.cpp takes token 11.
        "bos_token_id": loaded.eos_token_id if loaded.bos_token_id is None else loaded.bos_token_id,
        "unknown_token_id": loaded.unk_token_id,
        "padding_token_id": loaded.pad_token_id,
        "add_bos_token": tokenizer.adds_bos,
        "add_eos_token": False,
    }
    return {f"tokenizer.ggml.{key}": gguf_value(value) for key, value in values.items() if value is not None}


def _chat_templates(prompt_format: PromptFormat) -> Metadata:
    templates = prompt_format.chat_template or {}
    if isinstance(templates, str):
        templates = {"default": templates}
    metadata = {}
    for name, source in templates.items():
        # A server always has a BOS to give to the template, where training had none.
        if prompt_format.masker.tokenizer.bos_token is None and "bos_token" in source:
            source = "{% set bos_token = '' %}" + source
        metadata[CHAT_TEMPLATE if name == "default" else f"{CHAT_TEMPLATE}.{name}"] = gguf_value(source)
    if other_names := [name for name in templates if name != "default"]:
        metadata["tokenizer.chat_templates"] = gguf_value(other_names)
    return metadata


def _sampling(generation_config: Record) -> Metadata:
    settings = dict(generation_config)
    if settings.get("do_sample") is False:
        settings["temperature"] = 0
    metadata = {
        f"general.sampling.{key}": gguf_value(float(settings[name]))
        for name, key in _SAMPLING_KEYS.items()
        if settings.get(name) is not None
    }
    if settings.get("top_k") is not None:
        metadata["general.sampling.top_k"] = GGUFValue(int(settings["top_k"]), GGUFValueType.INT32)
    return metadata


def _safe_name(name: str, tokenizer: RunTokenizer) -> str:
    """llama.cpp drops white space after special tokens, as Phi-3 does, if a file's name mentions Phi-3."""
    added = tokenizer.backend.get_added_tokens_decoder().values()
    has_tokens = all(tokenizer.backend.token_to_id(token) is not None for token in _PHI3_TOKENS)
    if has_tokens and any(token.rstrip for token in added):
        return name if _PHI3.search(name) else f"{name} (Phi-3)"
    return _PHI3.sub(r"\1 \2", name)

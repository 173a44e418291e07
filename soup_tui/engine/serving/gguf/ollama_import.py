"""Readies a transformers folder for `ollama create`, whose conversion nothing will correct afterwards."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.model_files import MODEL_CONFIG
from soup_tui.engine.serving.gguf.errors import how_to_get_llama_cpp
from soup_tui.engine.serving.gguf.model_folder import with_legacy_rope
from soup_tui.engine.serving.gguf.ollama_models import (
    head_size,
    is_portable,
    lost_in_conversion,
    scaling_type,
    with_ollama_class,
)
from soup_tui.engine.serving.gguf.pre_tokenizers import DEFAULT, as_in_llama_cpp
from soup_tui.engine.serving.gguf.run_tokenizer import RunTokenizer
from soup_tui.engine.serving.gguf.token_check import token_findings
from soup_tui.engine.serving.prompt_format import PromptFormat
from soup_tui.engine.serving.transformers_folder import TOKENIZER_CONFIG, edited_json

# Ollama names a pre-tokenizer by the SHA-256 of its regular expressions. These are the first digits.
_PRE_TOKENIZERS = {
    "d98f9631": "llama-bpe",
    "03df5c58": "deepseek-llm",
    "21cde974": "deepseek-coder",
    "1ff7f410": "qwen2",
    "00431aed": "qwen35",
}
# What Ollama 0.24 converts besides the portable classes. It runs most of these in an engine of its own.
_OTHER_MODEL_TYPES = (
    *("cohere", "deepseek_v3", "gemma3", "gemma3n", "gemma4", "gemma4_text", "glm4_moe_lite", "gpt_oss"),
    *("lfm2", "lfm2_moe", "lfm2_vl", "llama4", "ministral3", "mistral3", "mixtral", "mllama", "nemotron_h"),
    *("olmo3", "qwen2_5_vl", "qwen3_5", "qwen3_5_moe", "qwen3_next", "qwen3_vl", "qwen3_vl_moe"),
)
_ADVICE = "Export again with Ollama on the PATH, so that the converted file can be corrected."


def prepare_ollama_import(model_folder: Path, prompt_format: PromptFormat) -> list[Finding]:
    """Add what Ollama's converter reads to a merged export, and report what it will still get wrong."""
    tokenizer = RunTokenizer(prompt_format)
    with edited_json(model_folder / MODEL_CONFIG) as config:
        config |= with_ollama_class(with_legacy_rope(config))
    with edited_json(model_folder / TOKENIZER_CONFIG) as tokenizer_config:
        tokenizer_config |= {"add_bos_token": tokenizer.adds_bos, "add_eos_token": False}
    if not is_portable(config) and config.get("model_type") not in _OTHER_MODEL_TYPES:
        message = (
            f"Ollama 0.24 cannot convert a {config.get('model_type')} model, so `ollama create` may fail."
        )
        return [_finding(message, f"To export a GGUF file for it, {how_to_get_llama_cpp()}.")]
    findings = _architecture_findings(config) if is_portable(config) else []
    if tokenizer.is_sentencepiece:
        _write_added_tokens(model_folder, tokenizer)
        findings += _sentencepiece_findings(model_folder, tokenizer, config)
    elif is_portable(config):
        findings += _pre_tokenizer_findings(model_folder, tokenizer)
    return findings


def _architecture_findings(config: Record) -> list[Finding]:
    lost = lost_in_conversion(config)
    # It writes them as empty tensors, with which the model does not load.
    if config["model_type"] == "phi3" and not scaling_type(config):
        lost.append("RoPE factors")
    rotated = head_size(config) * config.get("partial_rotary_factor", 1)
    is_gemma = config["model_type"].startswith("gemma")
    if not is_gemma and rotated != config["hidden_size"] // config["num_attention_heads"]:
        lost.append("RoPE dimensions")
    return [_finding(f"Ollama's converter gets this model's {part} wrong.") for part in lost]


def _write_added_tokens(folder: Path, tokenizer: RunTokenizer) -> None:
    """Ollama reads a SentencePiece model's added tokens from two files that transformers no longer writes."""
    added = tokenizer.definition["added_tokens"]
    pieces = len(tokenizer.definition["model"]["vocab"])
    with edited_json(folder / "added_tokens.json") as new_tokens:
        new_tokens |= {token["content"]: token["id"] for token in added if token["id"] >= pieces}
    with edited_json(folder / "special_tokens_map.json") as special_tokens:
        # Ollama crashes on plain strings here.
        special_tokens["additional_special_tokens"] = [
            {"content": token["content"]} for token in added if token["special"]
        ]


def _sentencepiece_findings(folder: Path, tokenizer: RunTokenizer, config: Record) -> list[Finding]:
    if config["model_type"].startswith("gemma4"):  # Its converter reads tokenizer.json.
        return []
    if not (folder / "tokenizer.model").exists():
        return [
            _finding("The base model has no tokenizer.model, without which Ollama misreads its vocabulary.")
        ]
    # Ollama runs Gemma 3 in its own engine, which adds no space.
    if not tokenizer.adds_space_prefix and not config["model_type"].startswith("gemma3"):
        return [
            _finding("Ollama will put a space after each special token of a prompt, and training did not.")
        ]
    return []


def _pre_tokenizer_findings(folder: Path, tokenizer: RunTokenizer) -> list[Finding]:
    pre_tokenizer = json.loads((folder / "tokenizer.json").read_bytes())["pre_tokenizer"] or {}
    splits = [step for step in pre_tokenizer.get("pretokenizers", ()) if step["type"] == "Split"]
    digest = hashlib.sha256("".join(step["pattern"].get("Regex", "") for step in splits).encode()).hexdigest()
    tokenize = as_in_llama_cpp(tokenizer.backend, _PRE_TOKENIZERS.get(digest[:8], DEFAULT))
    findings = token_findings(tokenizer, tokenize, "Ollama") if tokenize else []
    return [replace(finding, advice=_ADVICE) for finding in findings]


def _finding(message: str, advice: str = _ADVICE) -> Finding:
    return Finding("ollama_import", Severity.MAJOR, message, advice=advice)

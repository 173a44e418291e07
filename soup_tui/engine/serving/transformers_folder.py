"""Writes the files of a transformers folder other than its weights: tokenizer, template and stop tokens."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.model_files import MODEL_CONFIG, PROCESSOR_FILES, copy_model_files
from soup_tui.engine.masking.template import as_message
from soup_tui.engine.masking.tokenizer import load_tokenizer
from soup_tui.engine.serving.prompt_format import GENERATION_CONFIG, PromptFormat

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

TOKENIZER_CONFIG = "tokenizer_config.json"
# The converters to GGUF read a SentencePiece vocabulary from this file, which transformers no longer saves.
_SENTENCEPIECE_FILE = "tokenizer.model"
# These say how and from where the tokenizer was loaded.
_LOADING_KEYS = ("is_local", "local_files_only", "name_or_path", "cache_dir", "mistral_format")
_CASES_TO_CHECK = 8


def write_tokenizer_and_configs(
    prompt_format: PromptFormat, weights: Path, folder: Path, *, generates_text: bool = True
) -> None:
    """`weights` is the run's folder or checkpoint. Any config.json must be in `folder` already."""
    tokenizer = load_tokenizer(str(weights))
    tokenizer.chat_template = prompt_format.chat_template
    tokenizer.save_pretrained(folder)
    with edited_json(folder / TOKENIZER_CONFIG) as config:
        _make_portable(config, tokenizer)
    copy_model_files(prompt_format.settings.model, [_SENTENCEPIECE_FILE, *PROCESSOR_FILES], folder)
    if generates_text:
        with edited_json(folder / GENERATION_CONFIG) as config:
            config |= prompt_format.generation_config
        if (folder / MODEL_CONFIG).exists():
            with edited_json(folder / MODEL_CONFIG) as config:
                _set_stop_tokens(config, prompt_format.stop_ids)
    _require_same_prompts(prompt_format, folder)


@contextmanager
def edited_json(path: Path) -> Iterator[Record]:
    """The object in a file, which need not exist. It is written back when the block ends."""
    content = json.loads(path.read_bytes()) if path.exists() else {}
    yield content
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8")


def _make_portable(config: Record, tokenizer: "PreTrainedTokenizerFast") -> None:
    """Use the keys that transformers 4 has too, as many servers and converters still read only those."""
    for key in list(config):
        if key in _LOADING_KEYS or key.endswith("_file"):
            del config[key]
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    if config.get("tokenizer_class") == "TokenizersBackend":
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
    config["added_tokens_decoder"] = {
        str(token_id): token.__getstate__() for token_id, token in tokenizer.added_tokens_decoder.items()
    }


def _set_stop_tokens(config: Record, stop_ids: tuple[int, ...]) -> None:
    """Some servers take the stop tokens from config.json. A multimodal model has them in two places."""
    for section in (config, config.get("text_config")):
        if section is not None:
            section["eos_token_id"] = list(stop_ids) if len(stop_ids) > 1 else stop_ids[0]


def _require_same_prompts(prompt_format: PromptFormat, folder: Path) -> None:
    """Load the written tokenizer as a server would, and compare its prompts with the run's."""
    if not prompt_format.is_chat:
        return
    exported = load_tokenizer(str(folder))
    for case in prompt_format.cases[:_CASES_TO_CHECK]:
        messages = list(map(as_message, case.prompt))
        example = case.example
        if not messages or (prompt_format.system_prompt is not None and messages[0]["role"] != "system"):
            continue
        try:
            text = prompt_format.render(messages, example.tools, example.template_kwargs)
        except RowError:
            continue
        keywords = {"tools": list(example.tools) or None} | example.template_kwargs
        served = exported.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=False, **keywords
        )
        if served != prompt_format.masker.tokenizer.encode(text, add_special_tokens=False):
            raise SoupError(
                "The exported tokenizer and chat template give other tokens than the run's, so nothing was "
                "written. Check that the base model's tokenizer has not changed since the run."
            )

"""Writes the files of a transformers folder other than its weights: tokenizer, template and stop tokens."""

import copy
import json
from pathlib import Path

from soup_tui.engine.core.records import Record
from soup_tui.engine.masking.tokenizer import load_tokenizer
from soup_tui.engine.serving.prompt_format import GENERATION_CONFIG, PromptFormat

MODEL_CONFIG = "config.json"


def write_tokenizer_and_configs(prompt_format: PromptFormat, weights: Path, folder: Path) -> None:
    """`weights` is the run's folder or checkpoint. Any config.json must be in `folder` already."""
    tokenizer = copy.deepcopy(load_tokenizer(str(weights)))
    tokenizer.chat_template = prompt_format.chat_template
    tokenizer.save_pretrained(folder)
    _write_json(folder / GENERATION_CONFIG, prompt_format.generation_config)


def _write_json(path: Path, content: Record) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8")

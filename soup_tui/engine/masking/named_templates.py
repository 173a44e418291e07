"""Resolves the chat_template option, which may be Jinja source, a file, a template's name or a model."""

import os
import re
from importlib.util import find_spec
from pathlib import Path

from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.masking.instruction_templates import ALPACA
from soup_tui.engine.masking.tokenizer import load_tokenizer

_BUILT_IN = {
    "alpaca": ALPACA.chat_template(),
    "chatml": (
        "{% for message in messages %}"
        "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
        "{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    ),
    # For a base model: it needs no token but the model's own BOS and EOS.
    "plain": (
        "{{ bos_token if bos_token and bos_token != eos_token else '' }}{% for message in messages %}"
        "### {{ message.role | capitalize }}\n{{ message.content }}"
        "{{ eos_token if message.role == 'assistant' else '' }}\n\n{% endfor %}"
        "{% if add_generation_prompt %}### Assistant\n{% endif %}"
    ),
}


def _trl_templates() -> dict[str, Path]:
    """The template files that TRL ships, by name. TRL is located without being imported."""
    spec = find_spec("trl")
    if not spec or not spec.origin:
        return {}
    return {path.stem: path for path in Path(spec.origin).parent.glob("chat_templates/*.jinja")}


def template_names() -> list[str]:
    """The names that the chat_template option accepts."""
    return [*_BUILT_IN, *_trl_templates()]


def file_version(setting: str | None) -> int | None:
    """The modification time of the template file that the setting names, or None if it names no file."""
    if not setting:
        return None
    try:
        return Path(setting).expanduser().stat().st_mtime_ns
    except (OSError, ValueError, RuntimeError):
        return None


def read_template(setting: str) -> str:
    """The Jinja source that a chat_template setting stands for."""
    if "{{" in setting or "{%" in setting:
        return setting

    path = Path(os.path.expanduser(setting))  # noqa: PTH111 - Path.expanduser raises on an unknown user
    if path.is_file():
        return _read_file(path, setting)

    name = re.sub(r"[-.]", "_", setting.lower())
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    trl_templates = _trl_templates()
    if trl_file := trl_templates.get(name) or trl_templates.get(f"{name}_distill"):
        return _read_file(trl_file, setting)

    may_be_model = "/" in setting.strip("./") or path.is_dir()
    if not may_be_model or path.suffix in (".jinja", ".j2"):
        raise InputError(
            f"The chat template {setting} is neither a file nor a known name such as "
            f"chatml or plain{suggestion(name, template_names())}"
        )
    tokenizer = load_tokenizer(setting)
    if not tokenizer.chat_template:
        raise InputError(f"{setting} has no chat template to borrow. Name an instruct model instead.")
    return str(tokenizer.get_chat_template())


def _read_file(path: Path, setting: str) -> str:
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError):
        raise InputError(
            f"The chat template {setting} cannot be read. Check that it is a UTF-8 text file."
        ) from None

"""Loads a tokenizer in the same way for previews, training and inference."""

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from soup_tui.engine.core.errors import InputError, first_line

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

CHAT_TEMPLATE_FILE = "chat_template.jinja"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")

# The package that transformers asks for, and those that can convert the vocabulary. It asks for tiktoken
# whenever it cannot read a tokenizer.model, though most such files are SentencePiece's.
_CONVERTERS = {
    "mistral-common": "mistral-common",
    "tiktoken": "sentencepiece protobuf tiktoken",
    "sentencepiece": "sentencepiece protobuf",
}


def model_location(model: str) -> str:
    """The name to give to `from_pretrained`: a Hub name unchanged, or a folder with its ~ expanded."""
    return os.path.expanduser(model)  # noqa: PTH111 - a Path would raise on an unknown user


def without_surrogates(text: str) -> str:
    """Replace unpaired surrogates with "?". JSON allows them, and tokenizers raise on them."""
    return text.encode(errors="replace").decode()


def load_tokenizer(model: str) -> "PreTrainedTokenizerFast":
    """Load the tokenizer of a Hub model or a folder. Code that comes with the model is never run."""
    # AutoTokenizer can override parts of tokenizer.json, so reading that file directly gives other ids.
    from transformers import AutoTokenizer

    folder = Path(model_location(model))
    is_folder = folder.is_dir()
    if not is_folder and not _HUB_NAME.fullmatch(model):
        raise InputError(
            f"The model {model} is neither a folder nor a Hub name. "
            "Check the path, or give a name in the form owner/model."
        )
    location = str(folder) if is_folder else model
    try:
        # With mistral-common installed, transformers would prefer its tokenizer, which gives no offsets.
        tokenizer = AutoTokenizer.from_pretrained(location, trust_remote_code=False, mistral_format=False)
    except Exception as error:  # The loaders raise anything from OSError to a bare Exception.
        raise InputError(_explain_failure(model, error, is_folder=is_folder)) from error
    # Given only a model's config, transformers builds a tokenizer that has nothing but special tokens.
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder):
        raise InputError(f"The model {model} has no tokenizer files. Save its tokenizer beside its config.")
    # A model with only Mistral's tekken.json has its BOS and EOS tokens, but no file that names them.
    if not tokenizer.special_tokens_map and {"<s>", "</s>"} <= tokenizer.get_added_vocab().keys():
        tokenizer.add_special_tokens({"bos_token": "<s>", "eos_token": "</s>"})
        tokenizer.add_bos_token = True
    if not tokenizer.chat_template:
        tokenizer.chat_template = _processor_template(location)
    return tokenizer


def _processor_template(location: str) -> str | None:
    """The template in chat_template.json, where multimodal models keep it and only a processor reads it."""
    from transformers.utils import cached_file

    try:
        path = cached_file(location, "chat_template.json")
    except OSError:
        return None
    try:
        template = json.loads(Path(path or "").read_bytes())["chat_template"]
    except (OSError, ValueError, KeyError, TypeError):
        template = None
    if not isinstance(template, str):
        raise InputError(
            f"The chat_template.json of {location} holds no chat_template. Fix it, or remove it."
        )
    return template


def _explain_failure(model: str, error: Exception, *, is_folder: bool) -> str:
    # transformers raises the same exception types for all of these, so only its text tells them apart.
    if "custom code" in str(error):
        return (
            f"The model {model} needs to run code of its own (trust_remote_code), which is not allowed. "
            "Choose a model that transformers supports natively."
        )
    for mention, packages in _CONVERTERS.items():
        if mention in str(error).lower() and "install" in str(error):
            return (
                f"The model {model} has no tokenizer.json, and its vocabulary cannot be converted to one. "
                f"Run `pip install {packages}`, and try again."
            )
    if is_folder:
        return (
            f"The folder {model} holds no tokenizer that can be loaded. "
            "Give the folder that has tokenizer.json or tokenizer_config.json."
        )
    if "gated" in first_line(error):
        return f"The model {model} is gated. Request access on the Hub, then run `hf auth login`."
    return (
        f"The model {model} was not found in a local folder or on the Hub. "
        "Check its name and your network connection."
    )

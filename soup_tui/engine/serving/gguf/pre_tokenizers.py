"""Finds the name of a byte-level tokenizer's pre-tokenizer, which is all that GGUF stores of it.

llama.cpp has the regular expressions of each name built in. They are matched by how they split text, as one
rule can be spelled in many ways.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

from tokenizers import Regex, Tokenizer, pre_tokenizers

# Each pre-tokenizer below splits this differently. Normalizing it to NFC changes nothing.
PROBE_TEXT = (
    "It's 1234567 or 3.14159, and they'RE 20% off: $45,678.90 (x+y=z; a<=b)!\n\n"
    "def getHTTPResponse(user_id):\r\n\treturn  42 //\n/ok\n    \n   7 items,  8 more\n"
    "Café naïve Привет 你好世界123 こんにちは नमस्ते दुनिया 🙂🙂 `code` #tag a/b...\n end"
)
# What llama.cpp and Ollama use for a pre-tokenizer that they cannot name.
DEFAULT = "default"

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LLAMA3 = rf"{_CONTRACTIONS}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{_SYMBOLS}[\r\n]*|{_SPACES}"
_QWEN2 = rf"{_CONTRACTIONS}|{_LEAD}\p{{L}}+|\p{{N}}|{_SYMBOLS}[\r\n]*|{_SPACES}"
_QWEN35 = rf"{_CONTRACTIONS}|{_LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{_SPACES}"
_TEKKEN = rf"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*|\p{{N}}|{_SYMBOLS}[\r\n/]*|{_SPACES}"
_GPT4O = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTIONS}?|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTIONS}?"
    rf"|\p{{N}}{{1,3}}|{_SYMBOLS}[\r\n/]*|{_SPACES}"
)
_DEEPSEEK3 = (
    r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|" + _SPACES
)


class _Rule(NamedTuple):
    """The patterns split in turn. With `ignore_merges`, a piece that is in the vocabulary is one token."""

    patterns: tuple[str, ...]
    ignore_merges: bool = False


_RULES = {
    "gpt-2": _Rule((_GPT2,)),
    "smollm": _Rule((r"\p{N}", _GPT2)),
    "llama-bpe": _Rule((_LLAMA3,), ignore_merges=True),
    "dbrx": _Rule((_LLAMA3,)),
    "qwen2": _Rule((_QWEN2,)),
    "qwen35": _Rule((_QWEN35,)),
    "tekken": _Rule((_TEKKEN,), ignore_merges=True),
    "gpt-4o": _Rule((_GPT4O,)),
    "deepseek-v3": _Rule((r"\p{N}{1,3}", "[一-龥぀-ゟ゠-ヿ]+", _DEEPSEEK3)),
    "falcon": _Rule((r"[\p{P}\$\+<=>\^~\|`]+", _GPT2, "[0-9][0-9][0-9]")),
    DEFAULT: _Rule((r"[\p{P}\$\+<=>\^~\|]+", _GPT2, r"\p{N}+", "[0-9][0-9][0-9]")),
}


def is_known(name: str) -> bool:
    return name in _RULES


def pre_tokenizer_name(tokenizer: Tokenizer, converters_choice: str = DEFAULT) -> str:
    """The name that splits text as `tokenizer` does or, if none is known to, the converter's choice."""
    if not is_known(converters_choice) or not tokenizer.pre_tokenizer:
        return converters_choice
    pieces = _pieces(tokenizer.pre_tokenizer)
    matching = [name for name in _RULES if _pieces(_pre_tokenizer(name)) == pieces]
    ignore_merges = getattr(tokenizer.model, "ignore_merges", False)
    exact = [name for name in matching if _RULES[name].ignore_merges == ignore_merges]
    return next(iter(exact or matching), converters_choice)


def as_in_llama_cpp(tokenizer: Tokenizer, name: str) -> Callable[[str], list[int]] | None:
    """A function that tokenizes as llama.cpp does under this name. None if the name's rule is not known."""
    if not is_known(name):
        return None
    definition = json.loads(tokenizer.to_str())
    definition["normalizer"] = None
    definition["model"]["ignore_merges"] = _RULES[name].ignore_merges
    for token in definition["added_tokens"]:
        token |= {"lstrip": False, "rstrip": False, "single_word": False}
    copy = Tokenizer.from_str(json.dumps(definition))
    copy.pre_tokenizer = _pre_tokenizer(name)
    return lambda text: list(copy.encode(text, add_special_tokens=False).ids)


def _pre_tokenizer(name: str) -> pre_tokenizers.PreTokenizer:
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in _RULES[name].patterns]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([*splits, to_bytes])


def _pieces(pre_tokenizer: pre_tokenizers.PreTokenizer) -> list[str]:
    return [piece for piece, _ in pre_tokenizer.pre_tokenize_str(PROBE_TEXT)]

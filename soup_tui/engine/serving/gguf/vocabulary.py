"""The GGUF keys of a run's vocabulary.

The converters read a SentencePiece vocabulary from the base model's tokenizer.model, which lacks any tokens
that were added, and Ollama's mistakes one for byte-level if that file is missing.
"""

import re

from gguf import TokenType

from soup_tui.engine.serving.gguf.gguf_file import gguf_value
from soup_tui.engine.serving.gguf.header import Metadata
from soup_tui.engine.serving.gguf.pre_tokenizers import DEFAULT, pre_tokenizer_name
from soup_tui.engine.serving.gguf.run_tokenizer import WORD_START, RunTokenizer

MODEL = "tokenizer.ggml.model"
PRE_TOKENIZER = "tokenizer.ggml.pre"
TOKENS = "tokenizer.ggml.tokens"
TOKEN_TYPES = "tokenizer.ggml.token_type"
MERGES = "tokenizer.ggml.merges"
BYTE_LEVEL = "gpt2"
SENTENCEPIECE = "llama"

_BYTE_TOKEN = re.compile(r"<0x[0-9A-F]{2}>")


def vocabulary_metadata(tokenizer: RunTokenizer, converted: Metadata, size: int) -> Metadata:
    """The converter's `tokenizer.ggml.*` keys, corrected. `size` is the number of embeddings."""
    keys = {key: value for key, value in converted.items() if key.startswith("tokenizer.ggml.")}
    converters_choice = keys[PRE_TOKENIZER].value if PRE_TOKENIZER in keys else DEFAULT
    # A converter that names a pre-tokenizer for SentencePiece has a scheme of its own, as for Gemma 4.
    is_plain_sentencepiece = tokenizer.is_sentencepiece and converters_choice == DEFAULT
    is_usual_kind = keys[MODEL].value in (BYTE_LEVEL, SENTENCEPIECE)
    if not is_usual_kind or not (is_plain_sentencepiece or tokenizer.is_byte_level):
        return keys
    tokens = [tokenizer.backend.id_to_token(token_id) or f"[PAD{token_id}]" for token_id in range(size)]
    types = _token_types(tokenizer, tokens, converted)
    merges = tokenizer.definition["model"]["merges"]
    if tokenizer.is_byte_level:
        corrected = {
            MODEL: gguf_value(BYTE_LEVEL),
            PRE_TOKENIZER: gguf_value(pre_tokenizer_name(tokenizer.backend, converters_choice)),
        }
        if merges:
            corrected[MERGES] = gguf_value([" ".join(pair) for pair in merges])
    else:
        keys.pop(MERGES, None)
        corrected = {
            MODEL: gguf_value(SENTENCEPIECE),
            PRE_TOKENIZER: gguf_value(DEFAULT),
            "tokenizer.ggml.scores": gguf_value(_scores(tokens, merges)),
            "tokenizer.ggml.add_space_prefix": gguf_value(tokenizer.adds_space_prefix),
        }
        # A user-defined token is looked for in the text before its spaces are replaced.
        tokens = [
            token.replace(WORD_START, " ") if kind == TokenType.USER_DEFINED else token
            for token, kind in zip(tokens, types, strict=True)
        ]
    keys.pop("tokenizer.ggml.scores", None)
    return keys | corrected | {TOKENS: gguf_value(tokens), TOKEN_TYPES: gguf_value(list(map(int, types)))}


def _token_types(tokenizer: RunTokenizer, tokens: list[str], converted: Metadata) -> list[TokenType]:
    added = tokenizer.backend.get_added_tokens_decoder()
    unknown = tokenizer.definition["model"].get("unk_token")
    has_byte_tokens = tokenizer.is_sentencepiece
    # A converter may know better which special tokens a server has to show, such as those around tool calls.
    converted_types = converted[TOKEN_TYPES].value if converted[MODEL].value == BYTE_LEVEL else []
    shown = {index for index, kind in enumerate(converted_types) if kind == TokenType.USER_DEFINED}

    def type_of(token_id: int, token: str) -> TokenType:
        if tokenizer.backend.id_to_token(token_id) is None:
            return TokenType.UNUSED
        if has_byte_tokens and token == unknown:
            return TokenType.UNKNOWN
        if has_byte_tokens and _BYTE_TOKEN.fullmatch(token):
            return TokenType.BYTE
        if token_id not in added:
            return TokenType.NORMAL
        if added[token_id].special and token_id not in shown:
            return TokenType.CONTROL
        return TokenType.USER_DEFINED

    return [type_of(token_id, token) for token_id, token in enumerate(tokens)]


def _scores(tokens: list[str], merges: list[list[str]]) -> list[float]:
    """SentencePiece merges first the pair whose result has the highest score, and BPE the earliest pair."""
    ranks: dict[str, int] = {}
    for left, right in merges:
        ranks.setdefault(left + right, len(ranks))
    return [-float(ranks.get(token, len(ranks))) for token in tokens]

"""A run's tokenizer, as the comparison with a server uses it."""

from collections.abc import Sequence
from itertools import dropwhile

from soup_tui.engine.masking.tokenizer import without_surrogates
from soup_tui.engine.serving.prompt_format import PromptFormat

# What a decoder writes for bytes that are not a whole character.
UNREADABLE = "\ufffd"


class Vocabulary:
    def __init__(self, prompt_format: PromptFormat) -> None:
        self.masker = prompt_format.masker
        self._tokenizer = self.masker.tokenizer
        self.size = len(self._tokenizer)
        self.bos_id: int | None = self._tokenizer.bos_token_id
        self.stop_ids = prompt_format.stop_ids
        added = self._tokenizer.added_tokens_decoder.values()
        self._special_tokens = [token.content for token in added if token.special]

    def encode(self, text: str) -> list[int]:
        return self.encode_with_offsets(text)[0]

    def encode_with_offsets(self, text: str) -> tuple[list[int], list[int]]:
        """The tokens of exactly this text, and the character at which each starts."""
        encoded = self._tokenizer(
            without_surrogates(text), add_special_tokens=False, return_offsets_mapping=True
        )
        return list(encoded["input_ids"]), [start for start, _ in encoded["offset_mapping"]]

    def decode(self, token_ids: Sequence[int]) -> str:
        known = [token for token in token_ids if 0 <= token < self.size]
        return str(self.masker.backend.decode(known, skip_special_tokens=False))

    def piece(self, token_id: int) -> str:
        """One token's text, with the leading space that SentencePiece drops at the start of a text."""
        anchor = self.encode("a")
        return self.decode([*anchor, token_id]).removeprefix(self.decode(anchor))

    def visible(self, text: str) -> str:
        """The part of a text that every server shows: no special tokens, and no broken characters."""
        for token in self._special_tokens:
            text = text.replace(token, "")
        return text.replace(UNREADABLE, "")

    def without_bos(self, token_ids: Sequence[int]) -> list[int]:
        return list(dropwhile(lambda token: token == self.bos_id, token_ids))

"""Turns the character ranges to train into token labels, and checks BOS and end-of-turn tokens."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, cast

import tokenizers
from tokenizers import Tokenizer, decoders

from soup_tui.engine.core.findings import Issue
from soup_tui.engine.formats.example import Example, Tokens
from soup_tui.engine.masking.accounting import Ranges
from soup_tui.engine.masking.chat_renderer import TrainingText
from soup_tui.engine.masking.encoded import IGNORED, Encoded, EncodedRow
from soup_tui.engine.masking.separate_encoding import JoinedEncoding, encode_separately
from soup_tui.engine.masking.settings import MaskOptions

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

Encoding = tokenizers.Encoding | JoinedEncoding

_NO_STOP = Issue(
    "eos_in_labels", "a reply has no end-of-turn token, so the model is not taught to stop", blocking=False
)
_DOUBLE_BOS = Issue("bos_duplication", "the text begins with two BOS tokens", blocking=False)
_BOUNDARY = Issue("prompt_boundary", "one token spans the prompt and the completion", blocking=False)
_UNKNOWN_TOKEN = Issue("unknown_token", "a token id is beyond this model's vocabulary")
_NO_LABELS = Issue("no_labels", "it has no labels; turn train_on_responses_only off to train every token")
_SHIFTED_LABELS = Issue(
    "shifted_labels", "a label is neither -100 nor its own token; the trainer shifts them"
)
# Reasoning and tool calls are often written inline, between tags that some tokenizers call special.
_INLINE_TAGS = {"<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"}


class Labeler:
    """Labels the tokens of one tokenizer."""

    def __init__(self, tokenizer: "PreTrainedTokenizerFast", options: MaskOptions) -> None:
        self._tokenizer = tokenizer
        self._options = options
        self._bos_id: int = tokenizer.bos_token_id
        self._eos_id: int | None = tokenizer.eos_token_id

        # A copy, as the caller's tokenizer may truncate, pad, or trim spaces from offsets.
        self.backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self.backend.no_truncation()
        self.backend.no_padding()
        self.adds_bos = self.backend.encode("a").ids[:1] == [self._bos_id]
        self.backend.post_processor = None

        added = self.backend.get_added_tokens_decoder()
        self.added_tokens: dict[int, str] = {token_id: token.content for token_id, token in added.items()}
        # Any added token may end a turn, apart from white space and inline tags.
        self.stop_ids = {
            token_id
            for token_id, text in self.added_tokens.items()
            if text.strip() and text not in _INLINE_TAGS
        }
        self.special_stop_tokens: list[str] = [
            token.content for token_id, token in added.items() if token.special and token_id in self.stop_ids
        ]

    def tokenize(self, sources: list[TrainingText]) -> list[Encoding]:
        """The tokens of each text, with none added."""
        if not self._options.tokenize_separately:
            return list(self.backend.encode_batch([each.text for each in sources], add_special_tokens=False))
        return [
            self.tokenize_in_pieces(each.text, [start for start, _ in each.replies or each.trained])
            for each in sources
        ]

    def tokenize_in_pieces(self, text: str, cuts: list[int]) -> JoinedEncoding:
        return encode_separately(self.backend, text, cuts, self._tokenizer.bos_token or "")

    def label(self, source: TrainingText, encoding: Encoding, issues: list[Issue]) -> Encoded:
        """Label the tokens of a text. Whatever is wrong with them is appended to `issues`."""
        ids = encoding.ids
        ranges = _token_ranges(encoding, source.trained)
        replies = ranges if source.replies == source.trained else _token_ranges(encoding, source.replies)
        if _NO_STOP not in issues and self._lacks_stop_token(source.text, encoding, ids, replies):
            issues.append(_NO_STOP)
        if source.masked:
            ranges = _without(ranges, _masked_tokens(source, encoding))

        prefix: list[int] = []
        suffix: list[int] = []
        if not source.templated:
            if _starts_inside_a_token(encoding, ranges, source.trained):
                issues.append(_BOUNDARY)
            if self.adds_bos and ids[:1] != [self._bos_id]:
                prefix = [self._bos_id]
            is_end_trained = bool(source.trained) and source.trained[-1][1] == len(source.text)
            if is_end_trained and self._eos_id is not None and ids[-1:] != [self._eos_id]:
                suffix = [self._eos_id]
            ids = prefix + ids + suffix
            ranges = [(start + len(prefix), end + len(prefix)) for start, end in ranges]
            if suffix:
                ranges.append((len(ids) - 1, len(ids)))
        if ids[:2] == [self._bos_id, self._bos_id]:
            issues.append(_DOUBLE_BOS)

        token_texts = partial(_token_texts, source.text, encoding, prefix, suffix, self.added_tokens)
        return Encoded.truncated(
            source.text, ids, _merge(ranges), self._options, issues, token_texts, self.added_tokens
        )

    def _lacks_stop_token(self, text: str, encoding: Encoding, ids: list[int], replies: Ranges) -> bool:
        """Whether any of these token ranges ends without an end-of-turn token."""
        for start, end in _merge(replies):
            # A template's generation markers may include the line break after the end-of-turn token.
            last = end - 1
            while last > start and not text[slice(*_offsets_in(encoding)(last))].strip():
                last -= 1
            if ids[last] not in self.stop_ids:
                return True
        return False

    def label_pretokenized(self, example: Example, tokens: Tokens, issues: list[Issue]) -> EncodedRow:
        """Check a row that already has input_ids, and keep its own labels without its padding."""
        ids = tokens.input_ids
        labels = tokens.labels or tokens.input_ids
        attention_mask = example.extra.get("attention_mask")
        if isinstance(attention_mask, list):
            ids = [token for token, attended in zip(ids, attention_mask, strict=True) if attended]
            labels = [label for label, attended in zip(labels, attention_mask, strict=True) if attended]

        if max(ids, default=0) >= len(self._tokenizer):
            return EncodedRow([], [*issues, _UNKNOWN_TOKEN])
        if tokens.labels is None and not self._options.trains_everything:
            issues.append(_NO_LABELS)
        if any(label not in (IGNORED, token) for token, label in zip(ids, labels, strict=True)):
            issues.append(_SHIFTED_LABELS)
        ranges = _merge([(index, index + 1) for index, label in enumerate(labels) if label != IGNORED])
        if ranges:
            start, end = ranges[-1]
            # A line break may follow the end-of-turn token.
            if self.stop_ids.isdisjoint(ids[start:end][-2:]):
                issues.append(_NO_STOP)

        def token_texts() -> list[str]:
            stream = decoders.DecodeStream(skip_special_tokens=False)
            return [stream.step(self.backend, token) or "" for token in ids]

        encoded = Encoded.truncated("", ids, ranges, self._options, issues, token_texts, self.added_tokens)
        return EncodedRow.from_sequences([encoded])


def _offsets_in(encoding: Encoding) -> Callable[[int], tuple[int, int]]:
    """The function from a token's index to its characters. Only an added BOS or EOS would have none."""
    return cast(Callable[[int], tuple[int, int]], encoding.token_to_chars)


def _token_ranges(encoding: Encoding, character_ranges: Ranges) -> Ranges:
    """The tokens that overlap each range.

    One that straddles an edge holds part of the reply, so it counts.
    """
    # Few offsets are needed, so they are fetched one at a time rather than all converted to a list.
    offsets_of = _offsets_in(encoding)
    indices = range(len(encoding))
    return [
        (
            bisect_right(indices, start, key=lambda index: offsets_of(index)[1]),
            bisect_left(indices, end, key=lambda index: offsets_of(index)[0]),
        )
        for start, end in character_ranges
    ]


def _masked_tokens(source: TrainingText, encoding: Encoding) -> set[int]:
    """The tokens that hold masked text.

    One that only begins or ends with masked white space does not count.
    """
    offsets_of = _offsets_in(encoding)
    tokens = set()
    for (first, last), (start, end) in zip(
        _token_ranges(encoding, source.masked), source.masked, strict=True
    ):
        for token in range(first, last):
            token_start, token_end = offsets_of(token)
            is_inside = start <= token_start and token_end <= end
            if is_inside or source.text[max(start, token_start) : min(end, token_end)].strip():
                tokens.add(token)
    return tokens


def _without(ranges: Ranges, tokens: set[int]) -> Ranges:
    kept = (token for start, end in ranges for token in range(start, end) if token not in tokens)
    return _merge([(token, token + 1) for token in kept])


def _starts_inside_a_token(encoding: Encoding, token_ranges: Ranges, character_ranges: Ranges) -> bool:
    """Whether the first token of any range also holds characters from before that range."""
    return any(
        first_token < len(encoding) and _offsets_in(encoding)(first_token)[0] < start
        for (first_token, _), (start, _) in zip(token_ranges, character_ranges, strict=True)
    )


def _token_texts(
    text: str, encoding: Encoding, prefix: list[int], suffix: list[int], added_tokens: dict[int, str]
) -> list[str]:
    """Each token's part of the text. A character that takes several tokens belongs to the first."""
    ends = [0, *accumulate((end for _, end in encoding.offsets), max)]
    return [
        *(added_tokens.get(token, "") for token in prefix),
        *(text[start:end] for start, end in pairwise(ends)),
        *(added_tokens.get(token, "") for token in suffix),
    ]


def _merge(ranges: Ranges) -> Ranges:
    """Join sorted ranges that touch or overlap, and drop empty ones."""
    merged: Ranges = []
    for start, end in ranges:
        if merged and start <= merged[-1][1]:
            start = merged.pop()[0]
        if end > start:
            merged.append((start, end))
    return merged

"""The one function from an Example to labels. Preview, doctor and trainer all call it."""

import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from soup_tui.engine.data.example import Example, Kind, Turns
from soup_tui.engine.data.reader import Reader
from soup_tui.engine.data.row import Row
from soup_tui.engine.data.usability import issues_of
from soup_tui.engine.errors import InputError
from soup_tui.engine.findings import Issue, RowError
from soup_tui.engine.masking.encoded import IGNORED, Encoded, EncodedRow
from soup_tui.engine.masking.replies import ReplyFinder
from soup_tui.engine.masking.settings import MaskOptions
from soup_tui.engine.masking.template import Template, as_message, read_template
from soup_tui.engine.masking.tokenizer import load_tokenizer
from soup_tui.engine.options import build

_NO_STOP = Issue(
    "eos_in_labels", "a reply has no end-of-turn token, so the model is not taught to stop", False
)
_DOUBLE_BOS = Issue("bos_duplication", "the text begins with two BOS tokens", False)


class _Draft(NamedTuple):
    """Text and the character spans to train. Text without a template still needs its BOS and EOS."""

    text: str
    spans: list[tuple[int, int]]
    templated: bool


@dataclass
class _Drafts:
    sides: list[_Draft] = field(default_factory=list)
    issues: list[Issue] = field(default_factory=list)


class Masker:
    """Token ids and labels, as a model's tokenizer and chat template give them.

    `model` is a Hub name, a folder or a tokenizer. Keywords: train_on_responses_only and mask_history.
    """

    def __init__(
        self, model: Any, chat_template: str | None = None, max_length: int | None = None, **options: Any
    ) -> None:
        self.options = build(
            MaskOptions, {"chat_template": chat_template, "max_length": max_length, **options}
        )
        self.tokenizer = load_tokenizer(os.fspath(model)) if isinstance(model, str | os.PathLike) else model
        self.name = self.tokenizer.name_or_path or "The tokenizer"
        if not hasattr(self.tokenizer, "backend_tokenizer"):
            raise InputError(f"{self.name} has no fast tokenizer, which is needed to tell where tokens lie.")
        self.template = self.options.chat_template and read_template(self.options.chat_template)
        self._finders: dict[bool, ReplyFinder] = {}

        # A copy, as the caller's tokenizer may truncate, pad, or trim spaces from offsets.
        self._backend = Tokenizer.from_str(self.tokenizer.backend_tokenizer.to_str())
        self._backend.no_truncation()
        self._backend.no_padding()
        bos = self.tokenizer.bos_token_id
        self._opening: list[int] = [bos] if self._backend.encode("a").ids[:1] == [bos] else []
        self._backend.post_processor = None
        added = self._backend.get_added_tokens_decoder()
        self.added_tokens: dict[int, str] = {key: token.content for key, token in added.items()}
        # Reasoning is often written inline, between tags that some tokenizers call special.
        controls = {token.content for token in added.values() if token.special} - {"<think>", "</think>"}
        special = sorted(controls, key=len, reverse=True)
        self._special = re.compile("|".join(map(re.escape, special)) or "(?!)")

    def encode(self, row: Mapping[str, Any] | Example, side: str = "chosen") -> Encoded:
        """One record's tokens. For a pair, `side` is chosen or rejected."""
        if side not in ("chosen", "rejected"):
            raise InputError(f"side must be chosen or rejected, not {side!r}.")
        example = row if isinstance(row, Example) else Reader().read(dict(row))
        [encoded] = self._tokenize([self._draft(example, issues_of(example))])
        if not encoded.sides:
            raise RowError(*encoded.issues[-1][:2])
        return encoded.sides[-1 if side == "rejected" else 0]

    def encode_rows(self, rows: Iterable[Row]) -> list[EncodedRow]:
        """Never raises for one row's sake: a row that cannot be rendered has issues and no sides."""
        return self._tokenize([self._draft(row.example, row.issues) for row in rows])

    def finder(self, *, tools: bool = False) -> ReplyFinder:
        if tools not in self._finders:
            if not self.template and not self.tokenizer.chat_template:
                raise InputError(
                    f"{self.name} has no chat template; use its instruct model, "
                    "or give a Jinja file as chat_template."
                )
            source = self.template or self.tokenizer.get_chat_template(tools=[] if tools else None)
            self._finders[tools] = ReplyFinder(Template(source, self.tokenizer.special_tokens_map))
        return self._finders[tools]

    def _draft(self, example: Example | None, issues: list[Issue]) -> _Drafts:
        drafts = _Drafts(issues=list(issues))
        if example is None or any(issue.check == "invalid_text" for issue in issues):
            return drafts
        if spelt := next(filter(None, (self._special.search(turn.text) for turn in example.all_turns)), None):
            drafts.issues.append(
                Issue("control_tokens", f"the text spells the special token {spelt[0]}", False)
            )
        try:
            if example.media:
                raise RowError("media", "the row has an image, audio or video part, and only text is trained")
            if example.kind in (Kind.TEXT, Kind.COMPLETION):
                text = "".join(turn.text for turn in example.turns)
                drafts.sides = [_Draft(text, [(len(text) - len(example.turns[-1].text), len(text))], False)]
            elif example.kind is Kind.PREFERENCE:
                prompt = tuple(turn.untrained() for turn in example.turns)
                sides = prompt + example.chosen, prompt + example.rejected
                drafts.sides = [self._render(example, turns, drafts.issues) for turns in sides]
            else:
                drafts.sides = [self._render(example, example.turns, drafts.issues)]
        except RowError as error:
            drafts.issues.append(error.issue)
        return drafts

    def _render(self, example: Example, turns: Turns, issues: list[Issue]) -> _Draft:
        tools = list(example.tools) or None
        text, replies, losses = self.finder(tools=bool(tools)).render(list(map(as_message, turns)), tools)
        issues += losses
        if any(issue.blocking for issue in losses):
            return _Draft(text, [], True)
        if not self.options.train_on_responses_only and example.kind is Kind.CHAT:
            return _Draft(text, [(0, len(text))], True)
        replies = [reply for reply in replies if turns[reply.message].train is not False]
        if self.options.mask_history:
            replies = [reply for reply in replies if reply.message == replies[-1].message]
        return _Draft(text, [(reply.start, reply.end) for reply in replies], True)

    def _tokenize(self, rows: Sequence[_Drafts]) -> list[EncodedRow]:
        texts = [side.text for row in rows for side in row.sides]
        encodings = iter(self._backend.encode_batch(texts, add_special_tokens=False))
        return [
            EncodedRow.of([self._label(side, next(encodings), row.issues) for side in row.sides], row.issues)
            for row in rows
        ]

    def _label(self, draft: _Draft, encoding: Any, row_issues: list[Issue]) -> Encoded:
        ids, offsets, text, issues = encoding.ids, encoding.offsets, draft.text, list(row_issues)
        # A token that straddles the edge of a span is trained: it holds some of the reply.
        ranges = [
            (bisect_right(offsets, start, key=itemgetter(1)), bisect_left(offsets, end, key=itemgetter(0)))
            for start, end in draft.spans
        ]
        if not draft.templated:
            [(first, _)], [(boundary, _)] = ranges, draft.spans
            if first < len(ids) and offsets[first][0] < boundary:
                issues.append(
                    Issue("prompt_boundary", "one token spans the prompt and the completion", False)
                )
            opening = self._opening if ids[:1] != self._opening else []
            eos = self.tokenizer.eos_token_id
            closing = [] if eos is None or ids[-1:] == [eos] else [eos]
            ids = opening + ids + closing
            offsets = [(0, 0)] * len(opening) + offsets + [(len(text), len(text))] * len(closing)
            ranges = [(len(opening) + (first if self.options.train_on_responses_only else 0), len(ids))]
        if any(not self._stops(ids[start:end]) for start, end in _joined(ranges)):
            issues.append(_NO_STOP)
        if ids[:2] == [self.tokenizer.bos_token_id] * 2:
            issues.append(_DOUBLE_BOS)
        labels = [IGNORED] * len(ids)
        for start, end in ranges:
            labels[start:end] = ids[start:end]
        return Encoded.cut(text, ids, labels, offsets, self.options.max_length, issues, self.added_tokens)

    def _stops(self, ids: list[int]) -> bool:
        # A template's own markers may take in the line break after the end token.
        return any(each in self.added_tokens for each in ids[-3:])


def _joined(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in ranges:
        if joined and start <= joined[-1][1]:
            start = joined.pop()[0]
        joined.append((start, end))
    return joined

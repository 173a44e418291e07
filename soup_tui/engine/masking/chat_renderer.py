"""Renders one conversation, and applies the loss flags and mask options to the replies that are found."""

import re
from collections.abc import Collection
from itertools import groupby
from typing import NamedTuple

from soup_tui.engine.core.findings import Issue
from soup_tui.engine.formats.example import Role, Text, Turn, Turns
from soup_tui.engine.masking.accounting import LOST_REASONING, Ranges
from soup_tui.engine.masking.reasoning import ReasoningStyle
from soup_tui.engine.masking.reply_bounds import cannot_locate
from soup_tui.engine.masking.reply_finder import Rendered, ReplyFinder
from soup_tui.engine.masking.sentinels import Span
from soup_tui.engine.masking.settings import MaskOptions
from soup_tui.engine.masking.template import Attachments, Message, Template, as_message

_EMPTY_THINK = Issue("empty_think", "an empty think block is trained before a reply", blocking=False)
# How many characters at the end of a reply are searched for its stop token.
_STOP_SEARCH_LENGTH = 100


class TrainingText(NamedTuple):
    """The text of one training sequence, and the character ranges of it to train."""

    text: str
    trained: Ranges
    # Text that did not go through a chat template still needs its BOS and EOS.
    templated: bool
    # The ranges that should end with an end-of-turn token.
    replies: Ranges
    # No token that holds any of this text is trained, even within `trained`.
    masked: Ranges


class ChatRenderer:
    """Builds the training text of conversations, for one template and one set of its variables."""

    def __init__(
        self, template: Template, options: MaskOptions, stop_tokens: re.Pattern[str], eos_token: str
    ) -> None:
        self.template = template
        self.finder = ReplyFinder(template)
        self._reasoning = ReasoningStyle(template)
        self._options = options
        self._eos_token = eos_token
        self._leading_stop = re.compile(rf"\s*(?:{stop_tokens.pattern})")
        self._trailing_stop = re.compile(rf"(?:{stop_tokens.pattern})\s*\Z")

    def one_sequence(
        self, turns: Turns, attachments: Attachments, issues: list[Issue], *, may_train_prompts: bool
    ) -> TrainingText:
        """The whole conversation as one sequence. Whatever is wrong with it is appended to `issues`."""
        trained = self._trained_turns(turns, may_train_prompts=may_train_prompts)
        messages = self._messages(turns, trained, issues)
        rendered = self.finder.render(messages, attachments, text_ends=_needs_text_ends(turns, trained))
        return self._training_text(turns, rendered, trained, issues)

    def sequence_per_reply(
        self, turns: Turns, attachments: Attachments, issues: list[Issue]
    ) -> list[TrainingText]:
        """Sequences in which each reply is trained once, as it is rendered when it is the last message.

        A reply needs no sequence of its own if a later one begins with exactly the same text.
        """
        trained = self._trained_turns(turns, may_train_prompts=True)
        messages = self._messages(turns, trained, issues)
        text_ends = _needs_text_ends(turns, trained)
        sequences: list[tuple[Rendered, set[int]]] = []
        for index in sorted(trained, reverse=True):
            if turns[index].role is Role.ASSISTANT or not sequences:
                alone = self.finder.render(messages[: index + 1], attachments, text_ends=text_ends)
                if not sequences or not _begins_alike(sequences[-1][0], alone, index):
                    sequences.append((alone, set()))
            sequences[-1][1].add(index)
        if not sequences:
            return [self.one_sequence(turns, attachments, issues, may_train_prompts=True)]
        return [self._training_text(turns, *sequence, issues) for sequence in reversed(sequences)]

    def _trained_turns(self, turns: Turns, *, may_train_prompts: bool) -> list[int]:
        """The indices of the turns to train, by their roles and flags and the options."""
        flags_decide = may_train_prompts and self._options.train_on_messages_with_train_field
        trained = [
            index
            for index, turn in enumerate(turns)
            if (turn.is_trained_reply if turn.role is Role.ASSISTANT else flags_decide and turn.train)
        ]
        return trained[-1:] if self._options.mask_history else trained

    def _messages(self, turns: Turns, trained: Collection[int], issues: list[Issue]) -> list[Message]:
        messages = list(map(as_message, turns))
        for index, turn in enumerate(turns):
            if turn.role is Role.ASSISTANT:
                reported = issues if index in trained else []
                messages[index] = self._reasoning.adapt(
                    messages[index], self._options.reasoning_format, reported
                )
        return messages

    def _training_text(
        self, turns: Turns, rendered: Rendered, trained: Collection[int], issues: list[Issue]
    ) -> TrainingText:
        text = rendered.text
        for message, issue in rendered.omissions:
            # Without its reasoning, an untrained reply is just what the model will see at inference.
            if issue is not LOST_REASONING or message in trained:
                issues.append(issue)

        # Text that is trained without the rest of its turn, and so without an end-of-turn token.
        excerpts = [
            (_offset_of(turns[index].text, rendered, index), rendered.text_ends[index])
            for index in trained
            if turns[index].role is not Role.ASSISTANT and index in rendered.text_ends
        ]
        masked = [adjacent for adjacent in rendered.adjacent if adjacent not in excerpts]
        replies: Ranges = []
        for index, group in groupby(rendered.spans, lambda span: span.message):
            if index not in trained:
                continue
            spans = list(group)
            if turns[index].train is False:
                ranges = _flagged_ranges(turns[index], spans[0], rendered, flag=True)
                if ranges and _ends_in_trained_text(turns[index]):
                    # Without its end-of-turn token, the text would not teach the model to stop.
                    replies.append((ranges.pop()[0], spans[-1].end))
                excerpts += ranges
            else:
                masked += self._masked_within(turns[index], spans[0], rendered, issues)
                replies += [(span.start, span.end) for span in spans]
        if self._options.train_on_eot:
            text, replies = self._include_stop_tokens(text, replies)
        return TrainingText(text, sorted(replies + excerpts), templated=True, replies=replies, masked=masked)

    def _masked_within(self, turn: Turn, span: Span, rendered: Rendered, issues: list[Issue]) -> Ranges:
        """The parts of a reply that are flagged as not to be trained, and an empty think block if wanted."""
        masked = _flagged_ranges(turn, span, rendered, flag=False) if _has_flagged_part(turn) else []
        empty_block = self._reasoning.empty_block.match(rendered.text, span.start, span.end)
        if empty_block and not (masked and masked[0][0] == span.start):
            if self._options.mask_empty_think or _starts_with_masked_text(turn):
                masked.append(empty_block.span())
            else:
                issues.append(_EMPTY_THINK)
        return masked

    def _include_stop_tokens(self, text: str, replies: Ranges) -> tuple[str, Ranges]:
        """Extend each reply over the stop token after it. If the last reply has none, append EOS."""
        extended = []
        for start, end in replies:
            if not self._trailing_stop.search(text, max(start, end - _STOP_SEARCH_LENGTH), end):
                if stop_token := self._leading_stop.match(text, end):
                    end = stop_token.end()
                elif (start, end) == replies[-1] and not text[end:].strip():
                    text = text[:end] + self._eos_token
                    end = len(text)
            extended.append((start, end))
        return text, extended


def _has_flagged_part(turn: Turn) -> bool:
    return any(type(part) is Text and part.train is not None for part in turn.parts)


def _texts(turn: Turn) -> list[Text]:
    return [part for part in turn.parts if isinstance(part, Text) and part.text]


def _starts_with_masked_text(turn: Turn) -> bool:
    return any(part.train is False for part in _texts(turn)[:1])


def _ends_in_trained_text(turn: Turn) -> bool:
    return not turn.calls and any(part.train for part in _texts(turn)[-1:])


def _needs_text_ends(turns: Turns, trained: Collection[int]) -> bool:
    return any(
        turns[index].role is not Role.ASSISTANT or _has_flagged_part(turns[index]) for index in trained
    )


def _begins_alike(longer: Rendered, alone: Rendered, reply: int) -> bool:
    """Whether a longer conversation shows a reply and its context as one that ends there does."""
    spans = [span for span in alone.spans if span.message == reply]
    same_spans = spans == [span for span in longer.spans if span.message == reply]
    return bool(spans) and same_spans and longer.text.startswith(alone.text[: spans[-1].end])


def _flagged_ranges(turn: Turn, span: Span, rendered: Rendered, *, flag: bool) -> Ranges:
    """Where the text parts with this loss flag are. They are measured from the end of the turn's text."""
    if span.message not in rendered.text_ends:
        if turn.text.strip() and turn.text.strip() in rendered.text[span.start : span.end]:
            raise cannot_locate("the template does not show the end of a message that has a loss flag")
        return []
    ranges = []
    content = turn.text
    start = 0
    for part in turn.parts:
        if not isinstance(part, Text):
            continue
        end = start + len(part.text)
        if part.train is flag and part.text:
            # A prefill takes with it whatever the template writes before the text.
            opens_reply = not content[:start].strip() and not turn.reasoning and not turn.calls
            range_start = span.start if opens_reply else _offset_of(content[start:], rendered, span.message)
            ranges.append((range_start, _offset_of(content[end:], rendered, span.message)))
        start = end
    return ranges


def _offset_of(tail: str, rendered: Rendered, message: int) -> int:
    """Where the last part of a message's text starts. The template may have trimmed it."""
    end = rendered.text_ends[message]
    for candidate in (tail.rstrip(), tail.strip()):
        if rendered.text.endswith(candidate, 0, end):
            return end - len(candidate)
    raise cannot_locate("the template rewrites a message that has a loss flag")

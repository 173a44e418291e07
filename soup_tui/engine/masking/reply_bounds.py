"""Finds where an assistant reply starts and ends, in a template that has no generation markers.

A reply starts where the template's generation prompt would hand over to the model, and ends where the
template would stop if that reply were the last message. Both are found by rendering only the few messages
around the reply, and aligning that with the whole text at the sentinels they share.
"""

import re
from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.masking.sentinels import (
    Sentinel,
    SentinelKind,
    Span,
    extract_sentinels,
    insert_sentinels,
)
from soup_tui.engine.masking.template import Attachments, Message, Template

# Text that looks like a control token, such as <|im_end|> or [/INST].
_CONTROL_PATTERN = r"<[^<>\s]+>|\[/?[A-Z_]+\]"
CONTROL_TOKEN = re.compile(_CONTROL_PATTERN)
_NEXT_CONTROL_TOKEN = re.compile(rf"\s*(?:{_CONTROL_PATTERN})")
# Texts are compared in these units, so that <think> and <tool_call> have no common prefix.
_UNIT = re.compile(_CONTROL_PATTERN + r"|\w+|.", re.DOTALL)
# How many more characters are compared than are expected, so that the last unit is not cut in two.
_UNIT_MARGIN = 64
_MAX_CACHED = 4096


class _Suffix(NamedTuple):
    """What a template writes after the last sentinel of a shortened conversation.

    The first three fields identify that sentinel, so that it can be found in the whole conversation.
    """

    messages_back: int
    kind: str
    occurrence: int
    text: str


class _Ending(NamedTuple):
    """How a template ends turns and conversations."""

    # What it writes after the last turn's end-of-turn token.
    epilogue: str
    # Whether turns have no end token, so that the next role's marker is what stops the model.
    stops_on_next_role: bool


class MarkedConversation(NamedTuple):
    """Messages with sentinels inserted, their rendered text, and where each one's sentinels were found."""

    messages: list[Message]
    attachments: Attachments
    text: str
    sentinels: list[list[Sentinel]]

    def role(self, index: int) -> str:
        return str(self.messages[index]["role"])

    @property
    def replies(self) -> list[int]:
        """The indices of the assistant messages of which the template shows anything."""
        return [
            index for index, found in enumerate(self.sentinels) if found and self.role(index) == "assistant"
        ]

    def window(self, last: int) -> list[int]:
        """The indices of the shortest conversation that ends at `last`.

        That is the system prompt, the last user message, and everything from the latest reply after it.
        """
        if last < 0:
            return []
        question = last
        while question > 0 and self.role(question) != "user":
            question -= 1
        replies = (index for index in range(last - 1, question, -1) if self.role(index) == "assistant")
        indices = {question, *range(next(replies, question), last + 1)}
        if self.role(0) == "system":
            indices.add(0)
        return sorted(indices)

    def suffix_key(self, window: list[int], add_generation_prompt: bool) -> Hashable:
        """A key that plain-text windows with the same suffix share, or None for any other window."""
        messages = [self.messages[index] for index in window]
        if any(len(message) > 2 for message in messages):
            return None
        # A system prompt may switch the template's mode.
        system_prompt = messages[0]["content"] if self.role(window[0]) == "system" else ""
        last_content = messages[-1]["content"]
        trailing_space = last_content[len(last_content.rstrip()) :]
        roles = tuple(message["role"] for message in messages)
        return add_generation_prompt, roles, system_prompt, tuple(map(bool, self.attachments)), trailing_space

    def offset_of(self, suffix: _Suffix, last: int) -> int:
        """Where, in the whole text, the suffix of the window that ends at `last` would start."""
        candidates = self.sentinels[last - suffix.messages_back]
        offsets = [sentinel.offset for sentinel in candidates if sentinel.kind == suffix.kind]
        if suffix.occurrence >= len(offsets):
            raise cannot_locate("the template shows a message only when it is the last")
        return offsets[suffix.occurrence]


class ReplyBounds:
    """Locates the replies of conversations that one template has rendered."""

    def __init__(self, template: Template) -> None:
        self.template = template
        self._suffixes: dict[Hashable, _Suffix] = {}

    def spans(self, conversation: MarkedConversation) -> list[Span]:
        """The span of each reply that the template shows, in order."""
        spans: list[Span] = []
        for reply in conversation.replies:
            previous = spans[-1] if spans and spans[-1].message == reply - 1 else None
            start = self._reply_start(conversation, reply, previous)
            spans.append(Span(reply, start, self._reply_end(conversation, reply)))
        return spans

    def _reply_start(self, conversation: MarkedConversation, reply: int, previous: Span | None) -> int:
        """The offset at which this reply's generation prompt ends. `previous` is a reply right before it."""
        text = conversation.text
        first_sentinel = conversation.sentinels[reply][0]
        latest_start = first_sentinel.offset
        if previous and not self._has_header(text[previous.end : latest_start]):
            # The template runs consecutive replies together.
            return previous.end
        has_prompt = any(
            conversation.sentinels[index]
            for index in conversation.window(reply - 1)
            if conversation.role(index) != "system"
        )
        if not has_prompt:
            # With nothing to answer there is no generation prompt, and the reply starts at its own text.
            if first_sentinel.kind != SentinelKind.TEXT_START:
                raise cannot_locate("the conversation opens with reasoning or a tool call")
            return latest_start

        prompt = self._suffix(conversation, reply - 1, add_generation_prompt=True)
        offset = conversation.offset_of(prompt, reply - 1)
        matched = _common_prefix(prompt.text, text[offset:latest_start])
        start = offset + matched
        if matched == len(prompt.text):
            return self._after_any_header(text, start, latest_start)

        without_prompt = self._suffix(conversation, reply - 1, add_generation_prompt=False)
        header_start = _common_prefix(without_prompt.text, prompt.text)
        if prompt.text[header_start:matched].strip() or not prompt.text[matched:].strip():
            return start

        header = prompt.text[header_start:].lstrip()
        if matched >= len(without_prompt.text) and not self._has_header(header):
            # After a tool result the generation prompt may only open the reasoning, of which there is none.
            return self._after_any_header(text, start, latest_start)

        # The message before is closed differently when it is not the last, so look for the header itself.
        first_unit = _UNIT.match(header)
        header_offset = text.rfind(first_unit[0], offset, latest_start) if first_unit else -1
        if header_offset < 0:
            raise cannot_locate("a reply does not follow the template's generation prompt")
        return header_offset + _common_prefix(header, text[header_offset:latest_start])

    def _reply_end(self, conversation: MarkedConversation, reply: int) -> int:
        """The offset just after this reply's end-of-turn token."""
        suffix = self._suffix(conversation, reply, add_generation_prompt=False)
        ending = self._ending
        expected = suffix.text.removesuffix(ending.epilogue).rstrip()
        offset = conversation.offset_of(suffix, reply)
        matched = _common_prefix(expected, conversation.text[offset : offset + len(expected) + _UNIT_MARGIN])
        if matched == len(expected) and not ending.stops_on_next_role:
            return offset + matched
        if reply + 1 in conversation.replies and not ending.stops_on_next_role:
            # The template leaves the turn open for the next reply, or closes it with another token.
            next_start = conversation.sentinels[reply + 1][0].offset
            stop_token = _NEXT_CONTROL_TOKEN.match(conversation.text, offset + matched, next_start)
            is_closed = stop_token and self._has_header(conversation.text[stop_token.end() : next_start])
            return stop_token.end() if stop_token and is_closed else offset + matched
        if CONTROL_TOKEN.sub("", expected[matched:]).strip():
            raise cannot_locate("a reply is rendered differently when it is not the last")
        # The stop token is the next role's marker, or differs from the one that ends a conversation.
        stop_token = _NEXT_CONTROL_TOKEN.match(conversation.text, offset + matched)
        return stop_token.end() if stop_token else offset + matched

    def _suffix(self, conversation: MarkedConversation, last: int, *, add_generation_prompt: bool) -> _Suffix:
        """What the template would write after message `last` if the conversation ended there."""
        window = conversation.window(last)
        key = conversation.suffix_key(window, add_generation_prompt)
        if key in self._suffixes:
            return self._suffixes[key]

        messages = [conversation.messages[index] for index in window]
        text, by_number = extract_sentinels(
            self.template.render(
                messages, conversation.attachments, add_generation_prompt=add_generation_prompt
            )
        )
        if not by_number:
            raise cannot_locate("the template shows none of the messages around a reply")
        # A tool result may repeat the name of its call, so the anchor is the latest message's last sentinel.
        number = max(by_number)
        anchor = by_number[number][-1]
        suffix = _Suffix(
            messages_back=last - (number - 1),
            kind=anchor.kind,
            occurrence=sum(sentinel.kind == anchor.kind for sentinel in by_number[number]) - 1,
            text=text[anchor.offset :],
        )
        if key is not None and suffix.messages_back == 0 and suffix.kind == SentinelKind.TEXT_END:
            if len(self._suffixes) >= _MAX_CACHED:
                self._suffixes.clear()
            self._suffixes[key] = suffix
        return suffix

    def _after_any_header(self, text: str, start: int, latest_start: int) -> int:
        """After a tool result, a template may write the header that its generation prompt leaves out."""
        if text.startswith(self._assistant_header, start, latest_start):
            return start + len(self._assistant_header)
        return start

    def _has_header(self, text: str) -> bool:
        """Whether the text holds the start of the header that opens an assistant turn."""
        # A template that always opens another turn has its header in its epilogue.
        first_unit = _UNIT.match((self._assistant_header or self._ending.epilogue).lstrip())
        return bool(first_unit and first_unit[0] in text)

    @cached_property
    def _assistant_header(self) -> str:
        """What the generation prompt adds after a user message."""
        question = [{"role": "user", "content": "probe"}]
        without_prompt = self.template.render(question)
        with_prompt = self.template.render(question, add_generation_prompt=True)
        return with_prompt[_common_prefix(without_prompt, with_prompt) :]

    @cached_property
    def _ending(self) -> _Ending:
        """How the template ends turns, found by comparing what follows each reply of a two-reply probe."""
        roles = ("user", "assistant", "user", "assistant")
        first_reply, last_reply = 2, 4
        probe = [
            insert_sentinels({"role": role, "content": "probe"}, number)
            for number, role in enumerate(roles, 1)
        ]
        text, by_number = extract_sentinels(self.template.render(probe))
        if first_reply not in by_number or last_reply not in by_number:
            return _Ending("", stops_on_next_role=False)

        after_first = text[by_number[first_reply][-1].offset :]
        after_last = text[by_number[last_reply][-1].offset :]
        turn_end = after_last[: _common_prefix(after_last, after_first)]
        stop_token = CONTROL_TOKEN.search(turn_end)
        if not stop_token:
            return _Ending("", stops_on_next_role=not CONTROL_TOKEN.search(after_last))
        # Words after the turn's end mean that the template always opens another turn. The two replies then
        # share the start of its header too, which is not part of a reply.
        rest = after_last[len(turn_end) :].strip()
        epilogue_start = stop_token.end() if CONTROL_TOKEN.sub("", rest).strip() else len(turn_end)
        # Where the role is a token too, the header's start is known by also opening the whole conversation.
        *closing, last_shared = CONTROL_TOKEN.finditer(turn_end)
        before_first_message = text[: by_number[min(by_number)][0].offset]
        preceding, found, _ = before_first_message.partition(last_shared[0])
        if rest and closing and found and not CONTROL_TOKEN.sub("", preceding).strip():
            epilogue_start = closing[-1].end()
        return _Ending(after_last[epilogue_start:], stops_on_next_role=False)


def cannot_locate(cause: str) -> RowError:
    return RowError("template_render", f"the replies cannot be located with certainty, as {cause}")


def _common_prefix(first: str, second: str) -> int:
    """The length of the prefix that two texts share, in whole words and control tokens."""
    length = 0
    for one, other in zip(_UNIT.finditer(first), _UNIT.finditer(second), strict=False):
        if one[0] != other[0]:
            break
        length = one.end()
    return length

"""Splits generated text into its reasoning, its tool calls and the text that is left."""

import re
from collections.abc import Sequence

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.example import ToolCall
from soup_tui.engine.formats.tool_definitions import tool_name
from soup_tui.engine.inference.reply_reading.markup import CallMarkup, ReasoningMarkup, ReplyMarkup
from soup_tui.engine.inference.reply_reading.patterns import is_in_code

# A model that loops may repeat an opener thousands of times, and each attempt searches the rest of the text.
_MAX_FALSE_STARTS = 50


class SplitReply:
    """The parts of a text, read from left to right, so that markup inside a part belongs to that part."""

    def __init__(self, text: str, markup: ReplyMarkup, tools: Sequence[Record] = ()) -> None:
        self.reasoning: list[str] = []
        self.calls: list[ToolCall] = []
        # What lies before, between and after those.
        self.rest: list[str] = []

        self._text = text
        self._markup = markup
        self._tools = tools
        self._rest_start = 0
        self._split()

    def _split(self) -> None:
        kinds: list[ReasoningMarkup | CallMarkup] = [*self._markup.reasoning, *self._markup.calls]
        openers = {index: kind.opener.search(self._text) for index, kind in enumerate(kinds)}
        false_starts = 0
        while false_starts < _MAX_FALSE_STARTS:
            found = [(opener.start(), index, opener) for index, opener in openers.items() if opener]
            if not found:
                break
            start, index, opener = min(found)
            kind = kinds[index]
            if start >= self._rest_start and not self._take(kind, opener):
                false_starts += 1
            openers[index] = kind.opener.search(self._text, max(opener.end(), self._rest_start))
        self.rest.append(self._text[self._rest_start :])

    def _take(self, kind: ReasoningMarkup | CallMarkup, opener: re.Match[str]) -> bool:
        """Take the part that an opener begins, and return whether it began one."""
        if isinstance(kind, CallMarkup):
            end = self._take_calls(kind, opener)
        else:
            end = self._take_reasoning(kind, opener)
        if end is None:
            return False
        self.rest.append(self._text[self._rest_start : opener.start()])
        self._rest_start = end
        return True

    def _take_calls(self, kind: CallMarkup, opener: re.Match[str]) -> int | None:
        found = kind.read(self._text, opener.end(), self._tools)
        if found is None:
            return None
        if is_in_code(self._text, self._rest_start, opener.start()):
            offered = set(map(tool_name, self._tools))
            if not all(call.name in offered for call in found.calls):
                return None
        self.calls += found.calls
        return found.end

    def _take_reasoning(self, kind: ReasoningMarkup, opener: re.Match[str]) -> int | None:
        if is_in_code(self._text, self._rest_start, opener.start()):
            return None
        closer = self._text.find(kind.closer, opener.end())
        if closer >= 0:
            self.reasoning.append(self._text[opener.end() : closer])
            return closer + len(kind.closer)
        # After some of the answer, an opener that is never closed is more likely a stray tag.
        if without_frames(self._text[self._rest_start : opener.start()], self._markup):
            return None
        self.reasoning.append(self._text[opener.end() :])
        return len(self._text)


def without_frames(piece: str, markup: ReplyMarkup) -> str:
    """A piece of text without its framing markup. Text that was framed apart stays on separate lines."""
    frames = "|".join(sorted(markup.frames, key=len, reverse=True))
    texts = re.split(frames, piece) if frames else [piece]
    return "\n".join(text.strip() for text in texts if text.strip())

"""Learns how a template lists tools and writes calls, and writes the loops that do the same in Go."""

import json
import re
from collections.abc import Sequence
from itertools import product

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.reply_reading.json_calls import JsonCallReader
from soup_tui.engine.inference.reply_reading.learning import markup_of
from soup_tui.engine.serving.ollama.decision_tree import as_actions
from soup_tui.engine.serving.ollama.filters import JSON_INDENTS, write_json
from soup_tui.engine.serving.ollama.go.syntax import Actions, fail, loop, quoted, when
from soup_tui.engine.serving.ollama.key_order import KeyOrder
from soup_tui.engine.serving.ollama.request import ChatRequest
from soup_tui.engine.serving.ollama.sentinels import (
    TOOL,
    Slot,
    sentinel_call,
    sentinel_tool,
    split_at_sentinels,
)
from soup_tui.engine.serving.ollama.tool_json import arguments_json, tool_json
from soup_tui.engine.serving.ollama.trained_prompts import TrainedPrompts

_QUESTION: Record = {"role": "user", "content": "Hello."}
_TOOL_LIST = Slot(('template "tools" $.Tools',))


class ToolMarkup:
    """`definitions` are the named templates that its slots call."""

    def __init__(self, prompts: TrainedPrompts, order: KeyOrder) -> None:
        self._prompts = prompts
        self._order = order
        self._listed_tool = ""
        self.definitions: dict[str, Actions] = {}
        self._learn_tool_list(prompts.format.tools)
        self._call_separator = self._learn_call_separator()

    @property
    def has_parallel_calls(self) -> bool:
        return self._call_separator is not None

    @property
    def call_tag(self) -> str | None:
        """The text by which Ollama knows a call in a reply, or None if it cannot read such calls."""
        if self._prompts.writes_tool_tags:
            return "<tool_call>"
        markup = markup_of(self._prompts.template)
        if markup.has_bare_calls:
            return "{"
        readable = [each for each in markup.calls if isinstance(each.reader, JsonCallReader) and each.tags]
        return readable[0].tags[0] if readable else None

    def pieces(self, rendered: str) -> list[str | Slot]:
        """A rendered probe as text and slots, with one slot for the tools and one for a reply's calls."""
        pieces: list[str | Slot] = []
        for index, part in enumerate(rendered.split(self._listed_tool) if self._listed_tool else [rendered]):
            if index:
                pieces.append(_TOOL_LIST)
            pieces += split_at_sentinels(part)
        for number in {piece.message for piece in pieces if _is_of_call(piece) and isinstance(piece, Slot)}:
            places = [index for index, piece in enumerate(pieces) if _is_of_call(piece, number)]
            distinct = len({pieces[index] for index in places})
            one_call = pieces[places[0] : places[distinct - 1] + 1]
            pieces[places[0] : places[-1] + 1] = [Slot(tuple(self._call_loop(one_call)), number)]
        return pieces

    def _call_loop(self, call: list[str | Slot]) -> Actions:
        if self._call_separator is None:
            separator = fail("This model takes one tool call in a message")
        else:
            separator = [quoted(self._call_separator)]
        written = as_actions([piece.actions if isinstance(piece, Slot) else piece for piece in call])
        body = [*when("$callIndex", separator), *arguments_json(self._order), *written]
        return loop("$callIndex, $call := $message.ToolCalls", body)

    def _learn_tool_list(self, shared_tools: Sequence[Record]) -> None:
        tools = [TOOL, sentinel_tool("QqOtherTool")]
        rendered = self._prompts.render(ChatRequest([_QUESTION], tools, {})) or ""
        for is_wrapped, indent in product((True, False), JSON_INDENTS):
            first, second = (
                json.dumps(each if is_wrapped else each["function"], indent=indent) for each in tools
            )
            if listed := re.search(f"{re.escape(first)}(.*?){re.escape(second)}", rendered, re.DOTALL):
                body = [
                    *when("$toolIndex", [quoted(listed[1])]),
                    *tool_json(self._order, shared_tools, is_wrapped=is_wrapped),
                    *write_json("$json", indent),
                ]
                self.definitions = {"tools": loop("$toolIndex, $tool := $", body)}
                self._listed_tool = first
                return

    def _learn_call_separator(self) -> str | None:
        calls = [sentinel_call(1), sentinel_call(2)]
        results = [{"role": "tool", "content": "Done.", "tool_call_id": "resultId0"}] * 2
        messages: list[Record] = [
            _QUESTION,
            {"role": "assistant", "content": "", "tool_calls": calls},
            *results,
        ]
        pieces = list(split_at_sentinels(self._prompts.render(ChatRequest(messages, [TOOL], {})) or ""))
        second = next((index for index, piece in enumerate(pieces) if _is_of_call(piece, 2)), None)
        return None if second is None else str(pieces[second - 1])


def _is_of_call(piece: str | Slot, message: int | None = None) -> bool:
    return isinstance(piece, Slot) and piece.is_of_call and message in (None, piece.message)

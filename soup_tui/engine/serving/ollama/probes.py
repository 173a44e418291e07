"""Makes up conversations: some to learn a template from, and others to check what was learned."""

from collections.abc import Collection, Iterator
from enum import StrEnum
from random import Random
from typing import Protocol

from soup_tui.engine.core.records import Record
from soup_tui.engine.masking.sentinels import END_THINK, THINK
from soup_tui.engine.masking.template import Message
from soup_tui.engine.serving.ollama.key_order import KeyOrder
from soup_tui.engine.serving.ollama.request import THINKING_SWITCH, ChatRequest


class Feature(StrEnum):
    """What a request may have besides alternating user and assistant messages."""

    SYSTEM = "a system prompt"
    REASONING = "reasoning"
    TOOL_RESULTS = "tool results"
    TOOLS = "tools"
    GREETING = "an assistant message before the first user message"
    LATER_SYSTEM = "a system message after the first message"
    SYSTEM_ALONE = "a system prompt alone"
    UNANSWERED_CALLS = "tool calls that no result follows"
    UNANSWERED_RESULTS = "a tool result that no assistant message follows"
    UNCALLED_RESULTS = "a tool result that no call precedes"


COMMON_FEATURES = (Feature.SYSTEM, Feature.REASONING, Feature.TOOL_RESULTS, Feature.TOOLS)


class Filler(Protocol):
    """Supplies what a made-up conversation says. `number` is the position of a message."""

    def system_prompt(self) -> str: ...
    def text(self, field: str, number: int) -> str: ...
    def think_block(self, number: int) -> str: ...
    def tools(self) -> list[Record]: ...
    def calls(self, number: int) -> list[Record]: ...
    def result_fields(self, call: Record, number: int) -> Record: ...


def tool_call(name: str, arguments: Record, call_id: str) -> Record:
    return {"type": "function", "function": {"name": name, "arguments": arguments}, "id": call_id}


class Conversations:
    """Random requests that have only these features. They are the same in every run of the program."""

    def __init__(self, features: Collection[Feature], filler: Filler, seed: int) -> None:
        self._features = features
        self._filler = filler
        self._random = Random(seed)

    def take(self, number: int) -> Iterator[ChatRequest]:
        for _ in range(number):
            tools = self._filler.tools() if self._has(Feature.TOOLS, 0.6) else []
            variables = {THINKING_SWITCH: False} if self._has(Feature.REASONING, 0.4) else {}
            yield ChatRequest(self._messages(), tools, variables)

    def _has(self, feature: Feature, chance: float) -> bool:
        return feature in self._features and self._random.random() < chance

    def _messages(self) -> list[Message]:
        messages: list[Message] = []
        if self._has(Feature.SYSTEM, 0.5):
            messages.append({"role": "system", "content": self._filler.system_prompt()})
            if self._has(Feature.SYSTEM_ALONE, 0.25):
                return messages
        if self._has(Feature.GREETING, 0.25):
            self._add_reply(messages)
        for later_exchanges in reversed(range(self._random.randint(1, 3))):
            self._add(messages, "user")
            self._maybe_add_system(messages)
            for _ in range(2):
                if self._has(Feature.TOOL_RESULTS, 0.35):
                    self._add_tool_use(messages)
            if later_exchanges:
                self._end_exchange(messages)
        return messages

    def _end_exchange(self, messages: list[Message]) -> None:
        if Feature.TOOLS in self._features and self._has(Feature.UNANSWERED_CALLS, 0.2):
            self._add_calls(messages)
        elif messages[-1]["role"] != "tool" or not self._has(Feature.UNANSWERED_RESULTS, 0.4):
            self._add_reply(messages)
        self._maybe_add_system(messages)

    def _maybe_add_system(self, messages: list[Message]) -> None:
        if self._has(Feature.LATER_SYSTEM, 0.2):
            self._add(messages, "system")

    def _add(self, messages: list[Message], role: str, **fields: object) -> None:
        messages.append({"role": role, "content": self._filler.text("content", len(messages))} | fields)

    def _add_reply(self, messages: list[Message], **fields: object) -> None:
        number = len(messages)
        self._add(messages, "assistant", **fields)
        if self._has(Feature.REASONING, 0.35):
            messages[-1]["reasoning_content"] = self._filler.text("thinking", number)
        elif self._has(Feature.REASONING, 0.4) and messages[-1]["content"]:
            messages[-1]["content"] = self._filler.think_block(number) + messages[-1]["content"]

    def _add_calls(self, messages: list[Message]) -> list[Record]:
        calls = self._filler.calls(len(messages))
        no_text = {"content": ""} if self._random.random() < 0.5 else {}
        self._add_reply(messages, tool_calls=calls, **no_text)
        return calls

    def _add_tool_use(self, messages: list[Message]) -> None:
        is_uncalled = self._has(Feature.UNCALLED_RESULTS, 0.3)
        if Feature.TOOLS in self._features and not is_uncalled:
            calls = self._add_calls(messages)
        else:
            calls = self._filler.calls(len(messages))
            if not is_uncalled or self._random.random() < 0.5:
                # A reply may have its calls as text.
                self._add_reply(messages)
        for call in calls:
            self._add(messages, "tool", **self._filler.result_fields(call, len(messages)))


class AwkwardFiller:
    """Text and JSON of the kinds that a template may trim, escape or mistake for its own."""

    _EDGES = ("", "", " ", "\n", "\n\n", " \n", "\t", "\u00a0", "\u3000\r\n")
    _TEXTS = ("Hello.", 'Say "a\\b" <i>&</i> {{ .System }}', "é 你好 🙂\u2028", "a: [1,2]\n\n  b\\u003c")

    def __init__(self, order: KeyOrder, system_prompt: str | None, *, has_parallel_calls: bool) -> None:
        self._order = order
        self._system_prompt = system_prompt
        self._most_calls = 3 if has_parallel_calls else 1
        self._random = Random(0)

    def system_prompt(self) -> str:
        return self._random.choice([self._system_prompt, None]) or self.text("system", 0)

    def text(self, field: str, number: int) -> str:
        left, right = self._random.choices(self._EDGES, k=2)
        return f"{left}{self._random.choice(self._TEXTS)} {field} {number}{right}"

    def think_block(self, number: int) -> str:
        return f"{THINK}\nLet me see, {number}.\n{END_THINK}\n\nSo: "

    def tools(self) -> list[Record]:
        arranged = self._order.arranged
        properties = {
            "city": arranged(type="string", description="Such as <Zürich>, or: a & b", enum=["x", "y"]),
            "days": arranged(type="array", items={"type": "number"}),
        }
        schemas = [
            arranged(type="object", properties=properties, required=["city"]),
            arranged(type="object", properties={}),
        ]
        functions = [
            arranged(name=f"probe_{index}", description="Looks it up.", parameters=schema)
            for index, schema in enumerate(schemas[: self._random.randint(1, 2)])
        ]
        return [arranged(type="function", function=function) for function in functions]

    def calls(self, number: int) -> list[Record]:
        choices: list[Record] = [
            {},
            {"city": self.text("city", number), "days": [1, -2.5, None, {"a": True}]},
        ]
        return [
            tool_call("probe_0", self._random.choice(choices), f"call{number:04}{index}")
            for index in range(self._random.randint(1, self._most_calls))
        ]

    def result_fields(self, call: Record, number: int) -> Record:
        return {"name": call["function"]["name"], "tool_call_id": call["id"]}

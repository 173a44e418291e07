"""The prompts that a Go template has to reproduce: those of the run's Jinja template."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, zip_longest

from msgspec.structs import replace

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.formats.dialects.hermes_writing import with_tool_tags
from soup_tui.engine.formats.example import Example, Kind, Part, Reasoning, Role, Text, ToolCall, Turn
from soup_tui.engine.masking.reasoning import ReasoningStyle
from soup_tui.engine.masking.template import Message, Template, as_message
from soup_tui.engine.serving.gguf.run_tokenizer import RunTokenizer
from soup_tui.engine.serving.ollama.request import THINKING_SWITCH, ChatRequest
from soup_tui.engine.serving.prompt_format import PromptFormat

_reasoning_style = lru_cache(maxsize=4)(ReasoningStyle)


class TrainedPrompts:
    """`template` is the one for requests that have tools, where a model has two.

    Rows with Hermes tags were trained as text if the template writes no calls. With `writes_tool_tags`, a
    request's tools and calls become that text. Without it, a client has to send the text itself.
    """

    def __init__(self, prompt_format: PromptFormat, *, writes_tool_tags: bool = True) -> None:
        self.format = prompt_format
        self.template: Template = prompt_format.masker.renderer(True, prompt_format.variables).template
        has_tags = any(map(self._was_tagged_text, (case.example for case in prompt_format.cases)))
        self.writes_tool_tags = writes_tool_tags and has_tags
        self.shows_tools = self.writes_tool_tags or self.template.uses("tools")
        self.shows_calls = self.writes_tool_tags or self.template.uses("tool_calls")
        adds_bos = RunTokenizer(prompt_format).adds_bos
        self._bos: str = prompt_format.masker.tokenizer.bos_token if adds_bos else ""

    def render(self, request: ChatRequest) -> str | None:
        """The prompt without any BOS that Ollama adds by itself, or None if the template refuses."""
        if self.writes_tool_tags:
            request = _as_tagged_text(request)
        messages = list(map(self._as_in_training, request.messages))
        try:
            prompt = self.format.render(messages, request.tools, request.variables)
        except RowError:
            return None
        return prompt.removeprefix(self._bos)

    def _was_tagged_text(self, example: Example) -> bool:
        return example.had_tool_tags and not self.template.uses("tool_calls")

    def _as_in_training(self, message: Message) -> Message:
        if message["role"] != "assistant":
            return message
        return _reasoning_style(self.template).adapt(message, self.format.settings.reasoning_format, [])

    def requests(self) -> list[ChatRequest]:
        """Requests for the run's own cases. Each sequence of roles occurs once before any occurs again."""
        by_shape: dict[str, list[ChatRequest]] = defaultdict(list)
        for request in self._requests():
            fields = [(message["role"], *message) for message in request.messages]
            by_shape[repr((fields, bool(request.tools), list(request.variables)))].append(request)
        in_turn = chain.from_iterable(zip_longest(*(by_shape[key] for key in sorted(by_shape, key=len))))
        return list(filter(None, in_turn))

    def _requests(self) -> Iterator[ChatRequest]:
        for case in self.format.cases:
            example = replace(case.example, turns=case.prompt)
            is_raw = example.kind is Kind.COMPLETION and not self.format.settings.completions_as_chat
            if is_raw or example.joined or not case.prompt:
                continue
            if self._was_tagged_text(example) and not self.writes_tool_tags:
                example = with_tool_tags(example)
            variables = dict(example.template_kwargs)
            if example.documents:
                variables["documents"] = example.documents
            if THINKING_SWITCH in self.format.variables:
                variables.setdefault(THINKING_SWITCH, self.format.variables[THINKING_SWITCH])
            tools = example.tools if self.shows_tools else ()
            yield ChatRequest(list(map(as_message, example.turns)), tools, variables)


def _as_tagged_text(request: ChatRequest) -> ChatRequest:
    example = Example(
        kind=Kind.CHAT, turns=tuple(map(_as_turn, request.messages)), tools=tuple(request.tools)
    )
    return ChatRequest(list(map(as_message, with_tool_tags(example).turns)), (), request.variables)


def _as_turn(message: Message) -> Turn:
    parts: list[Part] = []
    if "reasoning_content" in message:
        parts.append(Reasoning(message["reasoning_content"]))
    if message["content"]:
        parts.append(Text(message["content"]))
    parts += [ToolCall(**call["function"]) for call in message.get("tool_calls", ())]
    return Turn(Role(message["role"]), tuple(parts))

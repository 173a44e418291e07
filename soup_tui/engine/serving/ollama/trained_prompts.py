"""The prompts that a Go template has to reproduce: those of the run's Jinja template."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, zip_longest

from msgspec.structs import replace

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.formats.dialects.hermes_writing import with_tool_tags
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.masking.reasoning import ReasoningStyle
from soup_tui.engine.masking.template import Message, Template, as_message
from soup_tui.engine.serving.gguf.run_tokenizer import RunTokenizer
from soup_tui.engine.serving.ollama.request import THINKING_SWITCH, ChatRequest
from soup_tui.engine.serving.prompt_format import PromptFormat

_reasoning_style = lru_cache(maxsize=4)(ReasoningStyle)


class TrainedPrompts:
    """`template` is the one for requests that have tools, where a model has two."""

    def __init__(self, prompt_format: PromptFormat) -> None:
        self.format = prompt_format
        self.template: Template = prompt_format.masker.renderer(True, prompt_format.variables).template
        adds_bos = RunTokenizer(prompt_format).adds_bos
        self._bos: str = prompt_format.masker.tokenizer.bos_token if adds_bos else ""

    def render(self, request: ChatRequest) -> str | None:
        """The prompt without any BOS that Ollama adds by itself, or None if the template refuses."""
        messages = list(map(self._as_in_training, request.messages))
        try:
            prompt = self.format.render(messages, request.tools, request.variables)
        except RowError:
            return None
        return prompt.removeprefix(self._bos)

    def _as_in_training(self, message: Message) -> Message:
        if message["role"] != "assistant":
            return message
        return _reasoning_style(self.template).adapt(message, self.format.settings.reasoning_format, [])

    def requests(self) -> list[ChatRequest]:
        """Requests for the run's own cases. Each sequence of roles occurs once before any occurs again."""
        by_roles: dict[str, list[ChatRequest]] = {}
        for request in self._requests():
            roles = [(message["role"], *message) for message in request.messages]
            by_roles.setdefault(repr((roles, bool(request.tools), list(request.variables))), []).append(
                request
            )
        in_turn = chain.from_iterable(zip_longest(*(by_roles[key] for key in sorted(by_roles, key=len))))
        return list(filter(None, in_turn))

    def _requests(self) -> Iterator[ChatRequest]:
        for case in self.format.cases:
            example = replace(case.example, turns=case.prompt)
            is_raw = example.kind is Kind.COMPLETION and not self.format.settings.completions_as_chat
            if is_raw or example.joined or not case.prompt:
                continue
            if example.had_tool_tags and not self.template.uses("tool_calls"):
                example = with_tool_tags(example)
            variables = dict(example.template_kwargs)
            if example.documents:
                variables["documents"] = example.documents
            if THINKING_SWITCH in self.format.variables:
                variables.setdefault(THINKING_SWITCH, self.format.variables[THINKING_SWITCH])
            tools = example.tools if self.template.uses("tools") else ()
            yield ChatRequest(list(map(as_message, example.turns)), tools, variables)

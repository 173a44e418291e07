"""Renders made-up replies with a chat template, in words that can be found again in its output."""

from collections.abc import Sequence

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.example import Role, ToolCall, text_turn
from soup_tui.engine.formats.markup.families import FAMILIES
from soup_tui.engine.formats.tool_definitions import function_tool
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.inference.reply_reading.patterns import PROBE_ID, PROBE_NAME, shared_start
from soup_tui.engine.masking.reply_finder import ReplyFinder
from soup_tui.engine.masking.template import Attachments, Template, as_message

ANSWER = "QqAnswer"
REASONING = "QqReasoning"
# In alphabetical order, as some templates sort the arguments.
KEYS = ("QqKeyA", "QqKeyB")
_QUESTION = "QqQuestion"
_PROPERTIES = {key: {"type": "string", "description": "A value."} for key in KEYS}
_TOOL = function_tool(
    {
        "name": PROBE_NAME,
        "description": "A tool.",
        "parameters": {"type": "object", "properties": _PROPERTIES},
    }
)


class Prober:
    """Shows what one template makes of a reply. A reply that the template refuses is empty."""

    def __init__(self, template: Template) -> None:
        self._template = template
        self.generation_prompt = self._after_question([], add_generation_prompt=True)
        # Some templates end every conversation with the header of a next reply, after the stop token.
        ending = self._after_question([])
        header = next(filter(None, (family.header.search(ending) for family in FAMILIES)), None)
        self._trailing_header = ending[header.start() :] if header else ""

    def whole_turn(self, text: str = "", reasoning: str = "", calls: Sequence[Record] = ()) -> str:
        """All that follows the question. `calls` are the arguments of each call."""
        # Mistral's templates want ids of nine characters, and some others want them to differ.
        ids = [f"{PROBE_ID[:-1]}{number}" for number in range(len(calls))]
        tool_calls = tuple(
            ToolCall(PROBE_NAME, arguments, call_id) for arguments, call_id in zip(calls, ids, strict=True)
        )
        reply = ModelReply(raw="", text=text, reasoning=reasoning, calls=tool_calls)
        rendered = self._after_question([as_message(reply.as_turn())])
        for call_id in ids:
            rendered = rendered.replace(call_id, PROBE_ID)
        return rendered.removesuffix(self._trailing_header)

    def reply_start(self, whole_turn: str) -> int:
        """Where the model's own part of a turn starts, which is where it leaves the generation prompt."""
        return shared_start(whole_turn, self.generation_prompt)

    def trained_header(self) -> str:
        """The end of the generation prompt, if the template's markers have the model write that itself."""
        messages = [
            as_message(text_turn(Role.USER, _QUESTION)),
            as_message(text_turn(Role.ASSISTANT, ANSWER)),
        ]
        try:
            rendered = ReplyFinder(self._template).render(messages)
        except RowError:
            return ""
        if not rendered.spans:
            return ""
        before, _, turn = rendered.text.rpartition(_QUESTION)
        return rendered.text[rendered.spans[0].start : len(before + _QUESTION) + self.reply_start(turn)]

    def _after_question(self, replies: list[Record], *, add_generation_prompt: bool = False) -> str:
        messages = [as_message(text_turn(Role.USER, _QUESTION)), *replies]
        try:
            text = self._template.render(
                messages, Attachments([_TOOL]), add_generation_prompt=add_generation_prompt
            )
        except RowError:
            return ""
        return text.rpartition(_QUESTION)[2]

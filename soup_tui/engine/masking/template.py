"""Renders a chat template, in the same Jinja sandbox that transformers uses."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from jinja2 import TemplateSyntaxError
from transformers.utils.chat_template_utils import render_jinja_template

from soup_tui.engine.core.errors import InputError, first_line
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import clip
from soup_tui.engine.formats.example import Text, Turn

Message = Record


class Attachments(NamedTuple):
    """What a template is given besides the messages."""

    tools: Sequence[Record] = ()
    documents: Sequence[Record] = ()


NO_ATTACHMENTS = Attachments()


def split_variables(variables: Record) -> tuple[Record, Attachments]:
    """Take `tools` and `documents` out of a template's variables. A document may be plain text."""
    others = dict(variables)
    tools = others.pop("tools", None) or []
    documents = others.pop("documents", None) or []
    if not isinstance(tools, list | tuple) or not all(isinstance(tool, dict) for tool in tools):
        raise RowError("wrong_type", "tools in chat_template_kwargs is not a list of objects")
    if not isinstance(documents, list | tuple) or not all(isinstance(each, dict | str) for each in documents):
        raise RowError("wrong_type", "documents in chat_template_kwargs is not a list of texts or objects")
    records = [{"text": document} if isinstance(document, str) else document for document in documents]
    return others, Attachments(tools, records)


def as_message(turn: Turn) -> Message:
    """Convert a turn to the message dictionary that chat templates expect."""
    if len(turn.parts) == 1 and not turn.extra:
        part = turn.parts[0]
        if type(part) is Text and part.input_at is None:
            return {"role": str(turn.role), "content": part.text}

    message: Message = {key: value for key, value in turn.extra.items() if value is not None}
    message["role"] = turn.role.value
    message["content"] = turn.text
    first_part = turn.parts[0] if turn.parts else None
    if isinstance(first_part, Text) and first_part.input_at is not None:
        message["input_at"] = first_part.input_at
    if reasoning := turn.reasoning:
        message["reasoning_content"] = reasoning
    tool_calls = []
    for call in turn.calls:
        tool_call: Record = {"type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        if call.id is not None:
            tool_call["id"] = call.id
        tool_calls.append(tool_call)
    if tool_calls:
        message["tool_calls"] = tool_calls
    return message


@lru_cache(maxsize=16)
def _words_in(source: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", source))


class Template:
    """A chat template's Jinja source, with values for variables such as eos_token and enable_thinking."""

    def __init__(self, source: str, variables: Mapping[str, object]) -> None:
        self.source = source
        # Every variable is copied for every render, so only those that the template names are passed.
        self.variables = {name: value for name, value in variables.items() if self.uses(name)}

    def uses(self, name: str) -> bool:
        """Whether the template may read a variable. If its source never names one, it cannot."""
        return name in _words_in(self.source)

    def render(
        self,
        messages: list[Message],
        attachments: Attachments = NO_ATTACHMENTS,
        *,
        add_generation_prompt: bool = False,
    ) -> str:
        """Render a conversation as text. Raises RowError if the template fails on these messages."""
        try:
            (text,), _ = render_jinja_template(
                [messages],
                tools=list(attachments.tools) or None,
                documents=list(attachments.documents) or None,
                chat_template=self.source,
                add_generation_prompt=add_generation_prompt,
                **self.variables,
            )
        except TemplateSyntaxError as error:
            raise InputError(
                f"The chat template is not valid Jinja. Fix line {error.lineno}: {error.message}"
            ) from None
        except Exception as error:  # A template is a program, and can fail in any way.
            reason = f"the template refuses the row ({clip(first_line(error), 120)})"
            raise RowError("template_render", reason) from error
        return str(text)

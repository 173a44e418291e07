"""A list of messages with role and content, as OpenAI and TRL have it."""

from soup_tui.engine.data.example import Example, Kind
from soup_tui.engine.data.fields import Fields
from soup_tui.engine.data.formats import Format
from soup_tui.engine.data.messages import read_prompt, read_reply, read_tools, read_turns, with_context


def fits(fields: Fields) -> object:
    return fields.find("messages") or (isinstance(fields.peek("prompt"), list) and fields.find("completion"))


def read(fields: Fields) -> Example:
    if fields.find("messages") or not fits(fields):
        return read_conversation(fields, "messages")
    # TRL's conversational prompt and completion: replies inside the prompt are context, and are not trained.
    prompt = tuple(turn.untrained() for turn in with_context(fields, read_prompt(fields)))
    turns = prompt + read_reply(fields, "completion")
    return Example(Kind.CHAT, turns, tools=read_tools(fields), extra=fields.rest())


def read_conversation(fields: Fields, *names: str) -> Example:
    turns = with_context(fields, read_turns(fields.need(*names), names[0]))
    return Example(Kind.CHAT, turns, tools=read_tools(fields), extra=fields.rest())


FORMAT = Format("chatml", Kind.CHAT, 60, fits, read, aliases=("openai", "tool-calling"))

"""Turns a logged call into dataset rows: its conversation, with Soup's flat fields beside it."""

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.api.fields import LogFields
from soup_tui.engine.formats.api.requests import read_logged_tools, read_request
from soup_tui.engine.formats.api.responses import LoggedReply, read_replies
from soup_tui.engine.formats.example import Example, Kind, Role, Text, Turns
from soup_tui.engine.formats.flat_copies import flat_copies
from soup_tui.engine.formats.message_writing import as_chatml
from soup_tui.engine.formats.usability import is_empty, issues_of
from soup_tui.engine.storage.embedded_lists import parse_if_json
from soup_tui.engine.traces.events import NO_PROMPT, NO_REPLY, Call, timestamp

_CUT_OFF = "the reply was cut off"
_WITHHELD = "the provider withheld the reply"
_BAD_FINISH_REASONS = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "error"), _CUT_OFF),
    **dict.fromkeys(("content_filter", "safety", "recitation", "prohibited_content", "refusal"), _WITHHELD),
}


def _skip_reason(
    prompt: Turns, tools: tuple[Record, ...], reply: LoggedReply, finish_reason: object
) -> str | None:
    """Return why this reply cannot be trained on, or None if it can."""
    if reason := _BAD_FINISH_REASONS.get(str(reply.finish_reason or finish_reason).lower()):
        return reason
    issues = issues_of(Example(Kind.CHAT, (*(turn.untrained() for turn in prompt), reply.turn), tools=tools))
    if reply.turn.role is not Role.ASSISTANT or any(issue.check == "empty_reply" for issue in issues):
        return NO_REPLY
    return issues[0].reason if issues else None


def rows_of(call: Call, source: str) -> list[Record]:
    """Return one row for each usable choice of a call. Raises RowError if there is none."""
    prompt, request_tools = read_request(call.input, call.system)
    replies = read_replies(call.output, is_model_call=call.is_model_call)
    if all(isinstance(part, Text) and not part.text.strip() for turn in prompt for part in turn.parts):
        raise RowError("no_prompt", NO_PROMPT)
    # An empty reply in the history is context. If it were trained, it would make the row unusable.
    prompt = tuple(turn.untrained() if is_empty(turn) else turn for turn in prompt)
    tools = read_logged_tools(request_tools or call.tools)
    skip_reasons = [_skip_reason(prompt, tools, reply, call.finish_reason) for reply in replies]
    if all(skip_reasons):
        raise RowError("no_reply", str(skip_reasons[0]) if skip_reasons else NO_REPLY)

    response = LogFields(call.output)
    metadata = _metadata(call)
    model = call.model or response.first("model", "modelversion") or LogFields(call.input).first("model")
    call_id = call.id if call.id is not None else response.first("id")
    rows = []
    for choice, reply in enumerate(replies):
        if skip_reasons[choice]:
            continue
        turns = (*prompt, reply.turn)
        row: Record = {"messages": as_chatml(turns)}
        if tools:
            row["tools"] = list(tools)
        row["trace_id"] = None if call_id is None else str(call_id)
        row |= flat_copies(turns)
        row["source"] = source
        row["model"] = model and str(model)
        row["time"] = timestamp(call.time or response.first("created", "createdat"))
        row["metadata"] = metadata | {"choice": choice} if len(replies) > 1 else metadata
        rows.append(row)
    return rows


def _metadata(call: Call) -> Record:
    """Return the call's own metadata, with the ids that link it to other calls."""
    links = {
        "trace": call.trace,
        "session": call.session,
        "user": call.user,
        "regenerated_from": call.regenerated_from,
    }
    logged = LogFields(parse_if_json(call.metadata)).record
    return logged | {key: str(value) for key, value in links.items() if value}

"""An application's own log of prompts and replies, such as Soup's server writes, and the rows of `ingest`."""

import json
from collections.abc import Iterator
from typing import Any

from soup_tui.engine.formats.api.fields import LogFields
from soup_tui.engine.formats.api.responses import FAILED
from soup_tui.engine.storage.embedded_lists import parse_if_json
from soup_tui.engine.traces.events import EDITED_OUTPUT, Call, is_failure
from soup_tui.engine.traces.sources import TraceSource
from soup_tui.engine.traces.thumbs import is_thumbs

_PROMPTS = ("messages", "prompt", "input", "request")
_REPLIES = ("response", "output", "completion")
# They are kept so that `data active-sample` can rank by them.
_REWARDS = ("rm_score", "rm_scores", "reward")
_EDITS = ("editedoutput", "editedresponse")


def is_ingested(entry: LogFields) -> bool:
    """Return whether this record is a row that `ingest` wrote."""
    return all(map(entry.has, ("messages", "traceid", "signal", "source")))


def _with_context(prompt: Any, entry: LogFields) -> Any:
    """Add to the prompt the instruction, passage and earlier turns that a log keeps in separate fields."""
    if isinstance(prompt, str) and not entry.first("messages"):
        parts = filter(None, (entry.first("instruction"), prompt, entry.first("context")))
        prompt = "\n".join(
            part if isinstance(part, str) else json.dumps(part, ensure_ascii=False) for part in parts
        )
    history = parse_if_json(entry.first("history", "chathistory"))
    if not history:
        return prompt
    messages = []
    for item in history:
        if isinstance(item, list):
            question, answer = item
            messages += [["user", question], ["assistant", answer]]
        else:
            messages.append(item)
    return messages + (prompt if isinstance(prompt, list) else [prompt])


def read_log(entry: LogFields) -> Iterator[Call]:
    prompt = entry.first(*_PROMPTS)
    reply = entry.record if entry.has("choices") else entry.first(*_REPLIES)
    messages = parse_if_json(entry.first("messages"))
    metadata = entry.child("metadata")
    last = LogFields(messages[-1] if isinstance(messages, list) and messages else None)
    # Our own rows end with their reply, and `output` is only a copy of its text.
    if last.lowercase("role") == "assistant" and (
        reply in (None, last.first("content")) or is_ingested(entry)
    ):
        prompt = messages[:-1]
        reply = last.record
    feedback_fields = entry.child("feedback")
    feedback = {
        key: value
        for key, value in feedback_fields.record.items()
        if key not in ("edited_output", "edited_response")
    }
    feedback |= {
        key: value
        for key, value in entry.record.items()
        if is_thumbs(key) and value != "" and isinstance(parse_if_json(value), str | int | float)
    }
    status = entry.lowercase("status", "statuscode")
    has_failed = (
        entry.first("error") or is_failure(status) or status in ("error", "failed", "failure", "timeout")
    )
    edit = entry.first(*_EDITS) or feedback_fields.first(*_EDITS)
    yield Call(
        id=entry.first("traceid", "id", "requestid"),
        input=_with_context(prompt, entry),
        output=reply,
        skip_reason=FAILED if has_failed else "",
        system=entry.first("system", "systemprompt"),
        finish_reason=entry.first("finishreason", "stopreason", "donereason"),
        tools=entry.first("tools"),
        model=entry.first("model"),
        time=entry.first("time", "ts", "timestamp", "createdat"),
        trace=metadata.first("trace"),
        session=entry.first("sessionid", "conversationid") or metadata.first("session", "sessionid"),
        user=entry.first("userid", "user", "inputuser") or metadata.first("user", "userid"),
        signal=entry.lowercase("signal"),
        regenerated_from=entry.first("regeneratedfrom") or metadata.first("regeneratedfrom"),
        feedback=feedback | ({EDITED_OUTPUT: edit} if edit else {}),
        metadata=metadata.record | {name: entry.record[name] for name in _REWARDS if name in entry.record},
    )


LOGS = TraceSource(
    "soup-serve",
    lambda entry: entry.has("messages") or (entry.has(*_PROMPTS) and entry.has(*_REPLIES)),
    read_log,
    ("ingest", "soup"),
    rank=9,
    is_export=False,
)

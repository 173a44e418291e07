"""An application's own log of prompts and replies, such as Soup's server writes, and the rows of `ingest`."""

import json
from collections.abc import Iterator
from typing import Any

from soup_tui.engine.traces.events import EDIT, FAILED, Call, Entry, is_failure, parsed
from soup_tui.engine.traces.sources import TraceSource
from soup_tui.engine.traces.thumbs import is_thumbs

_PROMPTS, _REPLIES = ("messages", "prompt", "input", "request"), ("response", "output", "completion")
_EDITS = ("editedoutput", "editedresponse")


def is_ingested(entry: Entry) -> bool:
    return all(map(entry.has, ("messages", "traceid", "signal", "source")))


def _in_context(asked: Any, entry: Entry) -> Any:
    """With the earlier turns, or the passage, that a log keeps in fields of their own."""
    if isinstance(asked, str) and not entry("messages"):
        parts = (entry("instruction"), asked, entry("context"))
        asked = "\n".join(
            each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in parts if each
        )
    if not (history := parsed(entry("history", "chathistory"))):
        return asked
    earlier = [
        message
        for each in history
        for message in (zip(("user", "assistant"), each, strict=True) if isinstance(each, list) else [each])
    ]
    messages = [list(each) if isinstance(each, tuple) else each for each in earlier]
    return [*messages, *(asked if isinstance(asked, list) else [asked])]


def read_log(entry: Entry) -> Iterator[Call]:
    asked, reply = entry(*_PROMPTS), entry.record if entry.has("choices") else entry(*_REPLIES)
    messages, metadata = parsed(entry("messages")), entry.inner("metadata")
    last = Entry(messages[-1] if isinstance(messages, list) and messages else None)
    # Our own rows end with their reply, and `output` is only a copy of its text.
    if last.word("role") == "assistant" and (reply in (None, last("content")) or is_ingested(entry)):
        asked, reply = messages[:-1], last.record
    said = entry.inner("feedback")
    feedback = {
        key: value for key, value in said.record.items() if key not in ("edited_output", "edited_response")
    }
    feedback |= {
        key: value
        for key, value in entry.record.items()
        if is_thumbs(key) and value != "" and isinstance(parsed(value), str | int | float)
    }
    status = entry.word("status", "statuscode")
    has_failed = entry("error") or is_failure(status) or status in ("error", "failed", "failure", "timeout")
    edit = entry(*_EDITS) or said(*_EDITS)
    yield Call(
        id=entry("traceid", "id", "requestid"),
        input=_in_context(asked, entry),
        output=reply,
        skip=FAILED if has_failed else "",
        system=entry("system", "systemprompt"),
        finish=entry("finishreason", "stopreason", "donereason"),
        tools=entry("tools"),
        model=entry("model"),
        time=entry("time", "ts", "timestamp", "createdat"),
        trace=metadata("trace"),
        session=entry("sessionid", "conversationid") or metadata("session", "sessionid"),
        user=entry("userid", "user", "inputuser") or metadata("user", "userid"),
        signal=entry.word("signal"),
        regenerated_from=entry("regeneratedfrom") or metadata("regeneratedfrom"),
        feedback=feedback | ({EDIT: edit} if edit else {}),
        metadata=metadata.record,
    )


LOGS = TraceSource(
    "soup-serve",
    lambda entry: entry.has("messages") or (entry.has(*_PROMPTS) and entry.has(*_REPLIES)),
    read_log,
    ("ingest", "soup"),
    rank=9,
    is_export=False,
)

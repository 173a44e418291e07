"""An application's own log of prompts and replies, such as Soup's server writes, and the rows of `ingest`."""

from collections.abc import Iterator

from soup_tui.engine.traces.events import EDIT, FAILED, Call, Entry, parsed
from soup_tui.engine.traces.sources import TraceSource

_PROMPTS, _REPLIES = ("messages", "prompt", "input", "request"), ("response", "output", "completion")
_EDITS = ("editedoutput", "editedresponse")


def is_ingested(entry: Entry) -> bool:
    return all(map(entry.has, ("messages", "traceid", "signal", "source")))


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
    if not said.record and (rating := entry("feedback", "rating", "thumbs")) not in (None, {}, "{}"):
        feedback = {"feedback": rating}
    edit = entry(*_EDITS) or said(*_EDITS)
    yield Call(
        id=entry("traceid", "id", "requestid"),
        input=asked,
        output=reply,
        skip=FAILED if entry("error") else "",
        system=entry("system"),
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

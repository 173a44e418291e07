"""OpenPipe's request logs: a chat request and its completion."""

from collections.abc import Iterator

from soup_tui.engine.traces.events import FAILED, NOT_CHAT, Call, Entry, parsed
from soup_tui.engine.traces.sources import TraceSource


def _fits(entry: Entry) -> bool:
    return entry.has("tags") and entry.has("output") and entry.inner("input").has("model")


def _read(entry: Entry) -> Iterator[Call]:
    request, output, tags = entry.inner("input", "request"), entry("output", "response"), entry.inner("tags")
    is_other = request.has("input") and entry.inner("output").word("object") == "list"
    has_failed = isinstance(parsed(output), dict) and not Entry(parsed(output)).has(
        "choices", "role", "object"
    )
    yield Call(
        id=entry("id"),
        input=entry("input", "request", "messages"),
        output=output,
        skip=NOT_CHAT if is_other else FAILED if has_failed else "",
        session=tags("sessionid", "conversationid"),
        user=tags("userid") or request("user"),
        metadata=tags.record,
    )


OPENPIPE = TraceSource("openpipe", _fits, _read, rank=2)

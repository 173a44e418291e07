"""OpenAI's stored completions and batches, whose prompts come apart from their replies."""

from collections.abc import Iterator

from soup_tui.engine.traces.events import FAILED, NOT_CHAT, Call, Entry, Event, Prompt, is_failure
from soup_tui.engine.traces.sources import TraceSource
from soup_tui.engine.traces.sources.logs import read_log


def _stored_messages(entry: Entry) -> list[Entry]:
    """A page of them, or one alone."""
    messages = entry.entries("data") if entry.word("object") == "list" else [entry]
    is_stored = messages and messages[0]("role") and messages[0].word("id").rpartition("-")[2].isdecimal()
    return messages if is_stored and messages[0].word("id").startswith("chatcmpl") else []


def _is_completion(entry: Entry) -> bool:
    return any(isinstance(each("message"), dict) for each in entry.entries("choices")[:1])


def _fits(entry: Entry) -> object:
    is_batch = entry.has("customid") and entry.has("body", "response")
    return (
        is_batch
        or _is_completion(entry)
        or _is_completion(entry.inner("response"))
        or _stored_messages(entry)
    )


def _read(entry: Entry) -> Iterator[Event]:
    if messages := _stored_messages(entry):
        key, _, start = str(messages[0]("id")).rpartition("-")
        request = {"messages": [each.record for each in messages]}
        yield Prompt(key=key, request=request, start=int(start), has_more=entry("hasmore") is True)
    elif entry.has("customid") and entry.has("body"):
        yield Prompt(key=str(entry("customid")), request=entry.inner("body").record)
    elif entry.has("customid"):
        response = entry.inner("response")
        has_failed = entry("error") or is_failure(response("statuscode"))
        yield Call(
            id=entry("customid"),
            output=response("body"),
            skip=FAILED if has_failed else NOT_CHAT if response.inner("body")("object") == "list" else "",
            prompt_key=str(entry("customid")),
        )
    else:
        for call in read_log(entry):
            if call.input is None and call.id:
                call.prompt_key = str(call.id)
            yield call


OPENAI = TraceSource("openai-stored", _fits, _read, ("openai", "openai-batch"), rank=2)

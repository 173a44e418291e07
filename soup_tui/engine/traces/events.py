"""The events that a trace export holds, whichever service wrote it: calls, scores and prompts."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.api.responses import FAILED, NOT_CHAT

NO_PROMPT = "it has no prompt"
NO_REPLY = "it has no reply"
# The name of a score whose value is the reply as someone corrected it.
EDITED_OUTPUT = "edited_output"
# A Unix time in this range is taken to count milliseconds, microseconds or nanoseconds.
_MAX_SECONDS = 1e11
_MAX_NANOSECONDS = 1e20


class Call(Struct, kw_only=True):
    """One logged call, with `input` and `output` still in the dialect of the service that logged it.

    `is_model_call` is set if the log says so; otherwise only the output's shape can tell. `is_summary` marks
    a record that stands for a whole trace. If the prompt is in another record, `prompt_key` names it.
    """

    id: Any = None
    input: Any = None
    output: Any = None
    skip_reason: str = ""
    is_model_call: bool = True
    is_summary: bool = False
    prompt_key: str | None = None
    system: Any = None
    tools: Any = None
    finish_reason: Any = None
    model: Any = None
    time: Any = None
    trace: Any = None
    session: Any = None
    user: Any = None
    signal: Any = None
    regenerated_from: Any = None
    feedback: Record = {}
    metadata: Any = None


class Score(Struct, kw_only=True):
    """Feedback on a call or, if it names none, on the last call of a trace.

    One that `is_embedded` in another record is not counted as a record of its own.
    """

    name: str
    value: Any
    call: Any = None
    trace: Any = None
    time: Any = None
    is_embedded: bool = False


class Prompt(Struct, kw_only=True):
    """A request that was logged apart from its reply, or the page of its messages that begins at `start`."""

    key: str
    request: Record
    start: int = 0
    has_more: bool = False


Event = Call | Score | Prompt


def is_failure(status: Any) -> bool:
    """Return whether this is an HTTP status code other than 2xx."""
    return str(status).lstrip("-").isdecimal() and not 200 <= int(status) < 300


def skip_reason_for(*, is_chat: bool, has_failed: bool) -> str:
    """Return why a call gives no conversation, or an empty string if it may give one."""
    if not is_chat:
        return NOT_CHAT
    return FAILED if has_failed else ""


def trace_scores(feedback: Mapping[str, Any], trace: Any) -> list[Score]:
    """Return a record's feedback as scores on its whole trace."""
    return [Score(name=name, value=value, trace=trace, is_embedded=True) for name, value in feedback.items()]


def timestamp(value: Any) -> str | None:
    """Return an ISO time or a Unix time as UTC text that sorts by time, or None if it is neither."""
    with suppress(ValueError, TypeError, OverflowError, OSError):
        if isinstance(value, str) and not value.replace(".", "", 1).isdecimal():
            moment = datetime.fromisoformat(value.strip())
            moment = moment.astimezone(UTC) if moment.tzinfo else moment
        else:
            seconds = float(value)
            while _MAX_SECONDS < seconds < _MAX_NANOSECONDS:
                seconds /= 1000
            moment = datetime.fromtimestamp(seconds, UTC)
        return moment.replace(tzinfo=None).isoformat(timespec="milliseconds") + "Z"
    return None

"""Langfuse's observations, traces and scores, from its API, its tables or its blob exports."""

from collections.abc import Iterator

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.api.fields import LogFields, normalised_key
from soup_tui.engine.storage.embedded_lists import parse_if_json
from soup_tui.engine.traces.events import EDITED_OUTPUT, Call, Event, Score, skip_reason_for, trace_scores
from soup_tui.engine.traces.sources import TraceSource

_NON_SCORE_COLUMNS = (
    "input",
    "output",
    "tags",
    "tracetags",
    "comments",
    "toolcalls",
    "toolcallnames",
    "observations",
    "scores",
)


def _is_score(entry: LogFields) -> bool:
    return entry.has("datatype") and entry.has("traceid", "subject") and not entry.has("input")


def _fits(entry: LogFields) -> bool:
    is_observation = entry.has("traceid") and entry.has("starttime") and entry.has("type")
    is_trace = entry.has("timestamp") and entry.has("bookmarked", "htmlpath")
    return is_observation or is_trace or _is_score(entry)


def _score(entry: LogFields, *, is_embedded: bool = False) -> Score:
    kind = entry.lowercase("datatype")
    subject = entry.child("subject")
    is_text = kind in ("categorical", "text", "correction")
    subject_ids = {subject.lowercase("kind"): subject.first("id")}
    return Score(
        name=EDITED_OUTPUT if kind == "correction" else str(entry.first("name") or "score"),
        value=entry.first("longstringvalue", "stringvalue", "value") if is_text else entry.first("value"),
        call=entry.first("observationid") or subject_ids.get("observation"),
        trace=entry.first("traceid") or subject.first("traceid") or subject_ids.get("trace"),
        time=entry.first("updatedat", "timestamp", "createdat"),
        is_embedded=is_embedded,
    )


def _score_columns(entry: LogFields) -> Record:
    """Return the scores in a table's export, which has a column for each score with a list of its values."""
    columns = {}
    for key, cell in entry.record.items():
        may_be_list = type(cell) is list or (type(cell) is str and cell[:1] == "[")
        if not may_be_list or normalised_key(key) in _NON_SCORE_COLUMNS:
            continue
        values = parse_if_json(cell)
        if isinstance(values, list) and values and not isinstance(values[0], dict | list):
            columns[key] = values
    if entry.first("score") is not None:
        columns["score"] = entry.first("score")
    return columns


def _read(entry: LogFields) -> Iterator[Event]:
    if _is_score(entry):
        yield _score(entry)
        return
    kind = entry.lowercase("type")  # An observation has a type, and a trace has none.
    feedback = _score_columns(entry)
    trace = entry.first("traceid") if kind else entry.first("traceid", "id")
    yield from (_score(score, is_embedded=True) for score in entry.children("scores") if score.first("name"))
    is_root_span = kind != "generation" and not entry.first("parentobservationid")
    is_whole_trace = trace and (not kind or is_root_span)
    if is_whole_trace:
        yield from trace_scores(feedback, trace)
    yield Call(
        id=entry.first("id"),
        input=entry.first("input"),
        output=entry.first("output"),
        skip_reason=skip_reason_for(
            is_chat=kind in ("", "generation"), has_failed=entry.lowercase("level") == "error"
        ),
        is_model_call=bool(kind),
        is_summary=not kind,
        model=entry.first("model", "providedmodelname"),
        time=entry.first("starttime", "timestamp"),
        trace=trace,
        session=entry.first("sessionid"),
        user=entry.first("userid"),
        feedback={} if is_whole_trace else feedback,
        metadata=entry.first("metadata"),
    )


LANGFUSE = TraceSource("langfuse", _fits, _read)

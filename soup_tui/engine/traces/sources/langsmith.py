"""LangSmith's runs and feedback, and LangChain's own logs."""

from collections.abc import Iterator

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.api.fields import LogFields
from soup_tui.engine.storage.embedded_lists import parse_if_json
from soup_tui.engine.traces.events import EDITED_OUTPUT, Call, Event, Score, skip_reason_for, trace_scores
from soup_tui.engine.traces.sources import TraceSource


def _is_feedback(entry: LogFields) -> bool:
    return entry.has("runid") and entry.has("key") and entry.has("score", "value", "correction")


def _fits(entry: LogFields) -> bool:
    is_log = isinstance(entry.first("inputs"), dict) and isinstance(entry.first("outputs"), dict)
    return entry.has("runtype") or _is_feedback(entry) or (is_log and entry.has("feedback", "feedbackstats"))


def _feedback_values(feedback: LogFields) -> Record:
    values = {
        str(feedback.first("key") or "score"): feedback.first("score", "value"),
        EDITED_OUTPUT: feedback.first("correction"),
    }
    return {name: value for name, value in values.items() if value is not None}


def _run_feedback(entry: LogFields) -> Record:
    """Return the feedback that a run holds: each score's mean, or else its commonest label."""
    feedback: Record = {}
    for name, raw_stats in entry.child("feedbackstats").record.items():
        stats = LogFields(raw_stats)
        labels = stats.child("values").record
        if stats.first("avg") is not None:
            feedback[name] = stats.first("avg")
        elif labels:
            feedback[name] = max(labels, key=lambda label: labels[label] or 0)
    for item in entry.children("feedback"):
        feedback |= _feedback_values(item)
    return feedback


def _read(entry: LogFields) -> Iterator[Event]:
    """The scores in a feedback record, or the call in a run."""
    if _is_feedback(entry):
        # Scores after the first are marked as embedded, so that the record is counted once.
        for index, (name, value) in enumerate(_feedback_values(entry).items() or [("score", None)]):
            time = entry.first("modifiedat", "createdat")
            yield Score(name=name, value=value, call=entry.first("runid"), time=time, is_embedded=index > 0)
        return
    run_type = entry.lowercase("runtype")
    extra = entry.child("extra")
    feedback = _run_feedback(entry)
    metadata = entry.child("custommetadata") if entry.first("custommetadata") else extra.child("metadata")
    may_be_llm_run = run_type in ("", "llm", "chat_model")
    run_id = entry.first("id", "runid")
    if not may_be_llm_run and not entry.first("parentrunid"):  # People rate the whole run.
        yield from trace_scores(feedback, entry.first("traceid") or run_id)
    has_failed = bool(entry.first("error")) or entry.lowercase("status") == "error"
    yield Call(
        id=run_id,
        input=parse_if_json(entry.first("inputs")),
        output=parse_if_json(entry.first("outputs")),
        skip_reason=skip_reason_for(is_chat=may_be_llm_run, has_failed=has_failed),
        # Without a run type, only its shape can show that it is a model call.
        is_model_call=bool(run_type),
        tools=extra.child("invocationparams").first("tools", "functions"),
        model=metadata.first("lsmodelname") or extra.child("invocationparams").first("model", "modelname"),
        time=entry.first("starttime", "timestamp"),
        trace=entry.first("traceid"),
        # A run's own session_id is its project.
        session=metadata.first("threadid", "sessionid", "conversationid"),
        user=metadata.first("userid"),
        feedback=feedback,
        metadata={key: value for key, value in metadata.record.items() if not key.startswith("ls_")},
    )


LANGSMITH = TraceSource("langsmith", _fits, _read, ("langchain",))

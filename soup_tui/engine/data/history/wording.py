"""Puts the steps of a provenance into words, for the terminal and for cards alike."""

from soup_tui.engine.core.decision import Verb
from soup_tui.engine.core.provenance import ChangeCount, DataSource, DataStep
from soup_tui.engine.core.text import count

ABRIDGED_NOTE = "The history is too long to keep whole: some sources or early steps are not listed."
_PAST_TENSES = {
    Verb.KEEP: "kept",
    Verb.DROP: "dropped",
    Verb.EDIT: "edited",
    Verb.SWAP: "swapped",
    Verb.TAG: "tagged",
    Verb.NOTE: "annotated",
    Verb.JUDGE: "reviewed",
    Verb.RULE: "settled",
    Verb.FINISH: "answered a rubric on",
    Verb.ACCEPT: "accepted a model's labels for",
    Verb.DISMISS_UNMATCHED: "dismissed",
}


def describe_license(source: DataSource) -> str:
    return f"{source.license}, according to {source.license_from}" if source.license else "not stated"


def describe_settings(step: DataStep) -> str:
    """Such as "threshold=0.9, shuffle"."""
    return ", ".join(name if value is True else f"{name}={value}" for name, value in step.settings.items())


def describe_files(step: DataStep) -> str:
    """Such as "a.jsonl, b.jsonl → merged.jsonl"."""
    inputs = ", ".join(step.inputs)
    return f"{inputs} → {step.output}".strip() if step.output else f"in the journal of {inputs}"


def describe_changes(step: DataStep) -> list[str]:
    """Such as "dropped 3 rows: off topic", with a line for each reason."""
    lines = [_describe_change(change) for change in step.changes]
    return [f"model-written by {step.written_by}", *lines] if step.written_by else lines


def _describe_change(change: ChangeCount) -> str:
    what = f"{_PAST_TENSES[change.verb]} {count(change.rows, 'row')}"
    return f"{what}: {change.reason}" if change.reason else what

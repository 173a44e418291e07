"""The columns that every dataset has: those computed from a row, and those looked up in its journal."""

from collections.abc import Callable

from soup_tui.engine.core.decision import State
from soup_tui.engine.core.words import words
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Example, Role


def _of_example(value: Callable[[Example], object]) -> Callable[[Row], object]:
    return lambda row: None if row.example is None else value(row.example)


def _has_state(state: State) -> Callable[[Row], bool]:
    return lambda row: state in row.state


# The columns that are computed from a row.
DERIVED: dict[str, Callable[[Row], object]] = {
    "row": lambda row: row.number,
    "length": _of_example(lambda example: example.characters),
    "words": _of_example(lambda example: sum(len(words(turn.text)) for turn in example.all_turns)),
    "turns": _of_example(lambda example: len(example.turns) + len(example.chosen)),
    "prompt": _of_example(lambda example: example.text_of(Role.USER)),
    "reply": _of_example(lambda example: example.text_of(Role.ASSISTANT)),
    "system": _of_example(lambda example: example.text_of(Role.SYSTEM)),
    "prompt_length": _of_example(lambda example: len(example.text_of(Role.USER))),
    "reply_length": _of_example(lambda example: len(example.text_of(Role.ASSISTANT))),
    "calls": _of_example(lambda example: sum(len(turn.calls) for turn in example.all_turns)),
    "usable": lambda row: row.usable,
    "issue": lambda row: row.issues[0].check if row.issues else None,
    **{str(state.name).lower(): _has_state(state) for state in State},
}
FILE = "file"
TAGS = "tags"
VERDICT = "verdict"
NOTES = "notes"
LABELLED_BY = "labelled_by"
SUGGESTED = "suggested"
SUGGESTION_CONFIDENCE = "suggestion_confidence"
# In a choice of columns, this stands for all that are stored.
ALL = "all"
# No saved column may have one of these names.
BUILT_IN = (*DERIVED, FILE, TAGS, VERDICT, NOTES, LABELLED_BY, SUGGESTED, SUGGESTION_CONFIDENCE)

"""Shows a row as a readable conversation, or as a one-line preview for a table."""

import json
import time
from collections.abc import Iterable, Sequence
from itertools import islice

from rich.cells import cell_len

from soup_tui.display.answer_sheets import in_words
from soup_tui.display.code import highlight_code_blocks, highlight_json
from soup_tui.display.document import (
    GAP,
    GUTTER,
    Block,
    Document,
    Span,
    Styled,
    Tone,
    labelled,
    line,
    text_of,
    truncated,
)
from soup_tui.display.media import describe_media
from soup_tui.engine.core.decision import Decision, State, Verb
from soup_tui.engine.core.findings import Issue
from soup_tui.engine.core.records import Record, original_text
from soup_tui.engine.core.text import is_invisible, revealed
from soup_tui.engine.curation.dataset_journal import Action
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats import flat_copies
from soup_tui.engine.formats.example import Example, Kind, Part, Reasoning, Role, Text, ToolCall, Turn, Turns

_MAX_FIELD_NAME = 20
_MAX_PREVIEW_BYTES = 4096
NOT_TRAINED: Span = ("(not trained) ", Tone.WARN)
ROLE_TONES = {
    Role.SYSTEM: Tone.DIM,
    Role.USER: Tone.USER,
    Role.ASSISTANT: Tone.ASSISTANT,
    Role.TOOL: Tone.CODE,
}
ROLE_NAMES = {
    Kind.COMPLETION: {Role.USER: "prompt", Role.ASSISTANT: "completion"},
    Kind.TEXT: {Role.ASSISTANT: "text"},
    Kind.EMBEDDING: {Role.USER: "anchor"},
    Kind.ASR: {Role.USER: "audio", Role.ASSISTANT: "transcript"},
    Kind.PRM: {Role.USER: "prompt", Role.ASSISTANT: "step"},
    Kind.SEGMENTS: {Role.USER: "masked", Role.ASSISTANT: "trained"},
}
SIDE_NAMES = {Kind.EMBEDDING: ("positive", "negative"), Kind.CANDIDATES: ("candidate", "")}
# The symbol and the word that stand for each kind of decision.
_DECISION_LABELS: dict[Verb, tuple[Span, str]] = {
    Verb.DROP: (("✗", Tone.BAD), "dropped"),
    Verb.KEEP: (("✓", Tone.GOOD), "kept"),
    Verb.EDIT: (("✎", Tone.ACCENT), "edited"),
    Verb.SWAP: (("⇄", Tone.ACCENT), "swapped"),
    Verb.TAG: (("#", Tone.ACCENT), "tagged"),
    Verb.NOTE: (("¶", Tone.ACCENT), "note"),
    Verb.JUDGE: (("◆", Tone.ACCENT), "verdict"),
    Verb.RULE: (("◆", Tone.GOOD), "settled"),
    Verb.ANSWER: (("◆", Tone.ACCENT), "answers"),
    Verb.GOLD: (("◆", Tone.GOOD), "known answer"),
    Verb.SUGGEST: (("◇", Tone.DIM), "a model suggests"),
    Verb.ACCEPT: (("◇", Tone.ACCENT), "accepted from a model"),
    Verb.ASSIGN: (("→", Tone.DIM), "assigned to"),
    Verb.UNASSIGN: (("←", Tone.DIM), "taken back from"),
    Verb.DISMISS_FLAG: (("○", Tone.GOOD), "not a problem"),
    Verb.RESTORE_FLAG: (("○", Tone.WARN), "flagged again"),
}
_STATE_VERBS = {
    State.EDITED: Verb.EDIT,
    State.SWAPPED: Verb.SWAP,
    State.KEPT: Verb.KEEP,
    State.TAGGED: Verb.TAG,
}


def show_row(row: Row, decisions: Sequence[Decision] = (), example: Example | None = None) -> Document:
    """Show a row under its decisions and issues: as a conversation if it is one, else as fields or JSON.

    An `example` is shown in place of the row's own.
    """
    notes = show_decisions(decisions) + show_issues(_row_issues(row))
    if row.example:
        body = show_example(example or row.example)
    elif row.record is None or row.reader.format:
        body = show_raw(row)
    else:
        body = _show_fields(row.record, Tone.PLAIN)
    return [*notes, GAP, *body] if notes else body


def _row_issues(row: Row) -> list[Issue]:
    """Return a row's issues, except an unknown format, which is a fault of the whole dataset."""
    return [issue for issue in row.issues if issue.check != "unknown_format"]


def _show_fields(fields: Record, tone: Tone) -> Document:
    names = [text_of(truncated([(key, tone)], _MAX_FIELD_NAME)) for key in fields]
    gutter = max([GUTTER, *(cell_len(name) + 2 for name in names)])
    return [
        labelled(name, _as_text(value), tone, gutter=gutter)
        for name, value in zip(names, fields.values(), strict=True)
    ]


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else as_json(value)


def show_raw(row: Row) -> Document:
    """Show a row as indented JSON, or as its original text if it does not parse."""
    if row.record is None:
        return [line(original_text(row.raw))]
    return [Block(highlight_json(as_json(row.record, indent=2)))]


def as_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def show_issues(issues: Iterable[Issue]) -> Document:
    blocks = []
    for _, reason, is_blocking in issues:
        tone = Tone.BAD if is_blocking else Tone.WARN
        text = f"not trained: {reason}" if is_blocking else reason
        blocks.append(Block([(text, tone)], [("! ", tone)]))
    return blocks


def show_decisions(decisions: Sequence[Decision]) -> Document:
    blocks = []
    for verb, reason, author, seconds in in_words(decisions):
        (symbol, tone), word = _DECISION_LABELS[verb]
        text = f"{word}: {reason}" if reason else word
        credit = f"  {author}, {_timestamp(seconds)}"
        blocks.append(Block([(text, tone), (credit, Tone.DIM)], [(f"{symbol} ", tone)]))
    return blocks


def show_example(example: Example) -> Document:
    """Show an example's template inputs, turns, preference sides, labels and other fields, in that order."""
    turns = show_turns(example.turns, ROLE_NAMES.get(example.kind, {}))
    # The reasoning steps of a PRM row follow its prompt, which is turn 0.
    for index, is_correct in enumerate(example.step_labels, 1):
        mark = ("✓ ", Tone.GOOD) if is_correct else ("✗ ", Tone.BAD)
        turns[index] = turns[index]._replace(body=[mark, *turns[index].body])
    blocks = [*_show_tools(example), *_show_template_variables(example), *turns]
    side_names = SIDE_NAMES.get(example.kind, ("chosen", "rejected"))
    for name, side in zip(side_names, (example.chosen, example.rejected), strict=True):
        blocks += show_turns(side, {Role.ASSISTANT: name})
    if example.reference is not None:
        blocks.append(labelled("reference", example.reference, Tone.GOOD))
    if example.label is not None:
        label, tone = ("good", Tone.GOOD) if example.label else ("bad", Tone.BAD)
        blocks.append(labelled("label", label, tone))
    if example.score is not None:
        blocks.append(labelled("score", f"{example.score:g}"))
    if example.tokens:
        blocks.append(labelled("input_ids", as_json(example.tokens.input_ids)))
        blocks.append(labelled("labels", as_json(example.tokens.labels)))
    copies = flat_copies.NAMES if flat_copies.has_flat_copies(example.extra) else ()
    other_fields = {
        key: value for key, value in example.extra.items() if value not in (None, "") and key not in copies
    }
    if other_fields:
        blocks += [GAP, *_show_fields(other_fields, Tone.DIM)]
    return blocks


def _show_tools(example: Example) -> Document:
    functions = (tool.get("function") for tool in example.tools)
    names = [str(function.get("name")) if isinstance(function, dict) else "?" for function in functions]
    return [labelled("tools", ", ".join(names), Tone.CODE)] if names else []


def _show_template_variables(example: Example) -> Document:
    """Show the row's own chat_template_kwargs, and each of its documents."""
    settings = ", ".join(f"{name}={as_json(value)}" for name, value in example.template_kwargs.items())
    blocks = [labelled("template", settings, Tone.CODE)] if settings else []
    for document in example.documents:
        if isinstance(document, dict):
            text = "\n".join(f"{name}: {_as_text(value)}" for name, value in document.items())
        else:
            text = _as_text(document)
        blocks.append(labelled("document", text, Tone.DIM))
    return blocks


def show_turns(turns: Turns, role_names: dict[Role, str] | None = None) -> Document:
    """Show each turn beside its role, or beside the name that `role_names` has for that role."""
    role_names = role_names or {}
    blocks = []
    for turn in turns:
        label = role_names.get(turn.role, turn.role).ljust(GUTTER)
        blocks.append(Block(_show_turn(turn), [(label, ROLE_TONES[turn.role])]))
    return blocks


def _show_turn(turn: Turn) -> Styled:
    is_reply = turn.role is Role.ASSISTANT
    spans: Styled = [NOT_TRAINED] if is_reply and turn.train is False else []
    parts = _visible_parts(turn)
    if not parts:
        spans.append(("(empty)", Tone.WARN))
    for index, part in enumerate(parts):
        if index > 0:
            spans.append(("\n", Tone.PLAIN))
        text, tone = _show_part(part, turn.role)
        if is_reply and turn.train is not False and isinstance(part, Text) and part.train is False:
            spans += [NOT_TRAINED, (text, Tone.DIM)]
        else:
            spans += highlight_code_blocks(text) if tone is Tone.PLAIN else [(text, tone)]
    return spans


def _visible_parts(turn: Turn) -> list[Part]:
    return [part for part in turn.parts if not isinstance(part, Text) or part.text.strip()]


def _show_part(part: Part, role: Role) -> Span:
    if isinstance(part, Text):
        # A text of nothing but zero-width characters would look like a fault in the display.
        text = revealed(part.text) if is_invisible(part.text) else part.text
        return text, Tone.DIM if role in (Role.SYSTEM, Role.TOOL) else Tone.PLAIN
    if isinstance(part, Reasoning):
        return f"(reasoning) {part.text}", Tone.REASONING
    if isinstance(part, ToolCall):
        return f"→ {part.name} {as_json(part.arguments)}", Tone.CODE
    return f"[{part.kind}: {describe_media(part.source)}]", Tone.ACCENT


def badge(row: Row) -> Span:
    """Return the one-character symbol for a row's most important state."""
    if State.DISPUTED in row.state:
        return "≠", Tone.WARN
    if row.dropped:
        return _DECISION_LABELS[Verb.DROP][0]
    if _row_issues(row):
        return "!", Tone.WARN
    for state, verb in _STATE_VERBS.items():
        if state in row.state:
            return _DECISION_LABELS[verb][0]
    return " ", Tone.PLAIN


def one_line(turn: Turn) -> str:
    """Return all of a turn's parts as one text, for a preview."""
    return " ".join(_show_part(part, turn.role)[0] for part in _visible_parts(turn)).strip() or "(empty)"


def gist(row: Row) -> tuple[str, str]:
    """Return a row's first prompt and first reply, or its first two values if it has neither."""
    if row.record is None:
        return original_text(row.raw[:_MAX_PREVIEW_BYTES]), ""
    turns = row.example.all_turns if row.example else ()
    texts = []
    for role in (Role.USER, Role.ASSISTANT):
        first_turn = next((turn for turn in turns if turn.role is role), None)
        if first_turn:
            texts.append(one_line(first_turn))
    if not texts:
        texts = [_as_text(value) for value in islice(row.record.values(), 2)]
    if row.example and row.example.reference is not None:
        texts.append(f"(reference) {row.example.reference}")
    padded = [*texts, "", ""]
    return padded[0], padded[1]


def show_action(action: Action) -> Styled:
    """Show one step of the undo history, with its time and author."""
    label = (f"{action.label} (undone)", Tone.DIM) if action.undone else (action.label, Tone.PLAIN)
    return [(f"{_timestamp(action.time)}  {action.author}  ", Tone.DIM), label]


def _timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))

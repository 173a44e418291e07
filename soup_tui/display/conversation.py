"""A row as a readable conversation, or as one line of a table."""

import json
import time
from collections.abc import Iterable, Sequence

from soup_tui.display.document import GAP, Block, Document, Span, Styled, Tone, labelled
from soup_tui.engine.curation.decision import Decision, State, Verb
from soup_tui.engine.data.example import Example, Kind, Part, Reasoning, Role, Text, ToolCall, Turn, Turns
from soup_tui.engine.data.row import Row
from soup_tui.engine.findings import Issue
from soup_tui.engine.text import clip

_GUTTER = 11
_ROLE_TONES = {
    Role.SYSTEM: Tone.DIM,
    Role.USER: Tone.USER,
    Role.ASSISTANT: Tone.ASSISTANT,
    Role.TOOL: Tone.CODE,
}
_ROLE_NAMES = {
    Kind.COMPLETION: {Role.USER: "prompt", Role.ASSISTANT: "completion"},
    Kind.TEXT: {Role.ASSISTANT: "text"},
}
_DECIDED: dict[Verb, tuple[Span, str]] = {
    Verb.DROP: (("✗", Tone.BAD), "dropped"),
    Verb.KEEP: (("✓", Tone.GOOD), "kept"),
    Verb.EDIT: (("✎", Tone.ACCENT), "edited"),
    Verb.SWAP: (("⇄", Tone.ACCENT), "swapped"),
    Verb.TAG: (("#", Tone.ACCENT), "tagged"),
}
_STATE_VERBS = {
    State.EDITED: Verb.EDIT,
    State.SWAPPED: Verb.SWAP,
    State.KEPT: Verb.KEEP,
    State.TAGGED: Verb.TAG,
}


def show_row(row: Row, decisions: Sequence[Decision] = ()) -> Document:
    notes = show_decisions(decisions) + show_issues(row.issues)
    return [*notes, *([GAP] if notes else []), *(show_example(row.example) if row.example else show_raw(row))]


def show_raw(row: Row) -> Document:
    text = row.raw.decode(errors="backslashreplace") if row.record is None else as_json(row.record, indent=2)
    return [Block([(text, Tone.PLAIN)])]


def as_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def show_issues(issues: Iterable[Issue]) -> Document:
    tones = {True: Tone.BAD, False: Tone.WARN}
    return [
        Block(
            [(f"not trained: {reason}" if blocking else reason, tones[blocking])], [("! ", tones[blocking])]
        )
        for _, reason, blocking in issues
    ]


def show_decisions(decisions: Sequence[Decision]) -> Document:
    blocks = []
    for verb, reason, author, when in decisions:
        (sign, tone), done = _DECIDED[verb]
        credit = f"  {author}, {time.strftime('%Y-%m-%d %H:%M', time.localtime(when))}"
        blocks.append(
            Block([(f"{done}: {reason}" if reason else done, tone), (credit, Tone.DIM)], [(f"{sign} ", tone)])
        )
    return blocks


def show_example(example: Example) -> Document:
    blocks = [*show_tools(example), *show_turns(example.turns, _ROLE_NAMES.get(example.kind, {}))]
    for name, side in (("chosen", example.chosen), ("rejected", example.rejected)):
        blocks += show_turns(side, {Role.ASSISTANT: name})
    if example.label is not None:
        blocks.append(labelled("label", *(("good", Tone.GOOD) if example.label else ("bad", Tone.BAD))))
    others = [(key, value) for key, value in example.extra.items() if value not in (None, "")]
    blocks += [GAP] if others else []
    for key, value in others:
        blocks.append(labelled(clip(key, 24), value if isinstance(value, str) else as_json(value), Tone.DIM))
    return blocks


def show_tools(example: Example) -> Document:
    functions = (tool.get("function") for tool in example.tools)
    names = [str(function.get("name")) if isinstance(function, dict) else "?" for function in functions]
    return [labelled("tools", ", ".join(names), Tone.CODE)] if names else []


def show_turns(turns: Turns, names: dict[Role, str] | None = None) -> Document:
    return [
        Block(
            show_turn(turn),
            [((names or {}).get(turn.role, turn.role).ljust(_GUTTER), _ROLE_TONES[turn.role])],
        )
        for turn in turns
    ]


def show_turn(turn: Turn) -> Styled:
    spans: Styled = (
        [("(not trained) ", Tone.WARN)] if turn.train is False and turn.role is Role.ASSISTANT else []
    )
    parts = [span for part in turn.parts if (span := _show_part(part, turn.role))[0].strip()]
    for index, span in enumerate(parts):
        spans += [("\n", Tone.PLAIN), span] if index else [span]
    return spans if parts else [*spans, ("(empty)", Tone.WARN)]


def _show_part(part: Part, role: Role) -> Span:
    if isinstance(part, Text):
        return part.text, Tone.DIM if role in (Role.SYSTEM, Role.TOOL) else Tone.PLAIN
    if isinstance(part, Reasoning):
        return f"(thinks) {part.text}", Tone.THOUGHT
    if isinstance(part, ToolCall):
        return f"→ {part.name} {as_json(part.arguments)}", Tone.CODE
    return f"[{part.kind}: {clip(str(part.source), 80)}]", Tone.ACCENT


def badge(row: Row) -> Span:
    """One character for what is most worth knowing about a row."""
    if row.dropped:
        return _DECIDED[Verb.DROP][0]
    if row.issues:
        return "!", Tone.WARN
    verb = next((verb for state, verb in _STATE_VERBS.items() if state in row.state), None)
    return _DECIDED[verb][0] if verb else (" ", Tone.PLAIN)


def gist(row: Row) -> tuple[str, str]:
    """A row's first question and first reply. Without a conversation, its text is the question."""
    if row.example is None:
        return row.raw[:4096].decode(errors="replace"), ""
    turns = row.example.all_turns
    question, reply = (
        next((t for t in turns if t.role is role), None) for role in (Role.USER, Role.ASSISTANT)
    )
    texts = ["".join(text for text, _ in show_turn(turn)).strip() for turn in (question, reply) if turn]
    return (*texts, "", "")[:2]  # type: ignore[return-value]

"""Picks the parts of a flagged row that show its fault: the offending text, and the prompt that led to it."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from soup_tui.engine.core.evidence import Evidence, Excerpt
from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.records import leaves, original_text
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Example, Kind, Role, Turn

_MAX_MARKS = 50
_LONGEST_MARK = 200
_MATCHES_NOTHING = "(?!)"
_PART_OF_FIRST_WORD = re.compile(r"\A\S{0,12}\s")
_PART_OF_LAST_WORD = re.compile(r"\s\S{0,12}\Z")
_MAX_FIELDS_SHOWN = 3
_MAX_LABEL_CHARACTERS = 24
_PROMPT = "prompt"
_CALL = "call"
_ROLE_LABELS = {Role.SYSTEM: "system", Role.USER: _PROMPT, Role.ASSISTANT: "reply", Role.TOOL: "result"}


class _Passage(NamedTuple):
    """One text of a row. `is_trained` is true of what the model is meant to imitate."""

    label: str
    text: str
    is_trained: bool = False


def pattern_of(marks: Sequence[str]) -> str:
    """A regular expression that finds any of these pieces of text, but no word inside a longer one."""
    pieces = sorted({mark[:_LONGEST_MARK] for mark in marks[:_MAX_MARKS] if mark}, key=len, reverse=True)
    alternatives = [
        rf"\b{re.escape(piece)}\b" if piece.isascii() and piece.isalpha() else re.escape(piece)
        for piece in pieces
    ]
    return f"(?i){'|'.join(alternatives) or _MATCHES_NOTHING}"


def evidence_of(finding: Finding, row: Row, context: int) -> Evidence:
    """A row's evidence, with about `context` characters on each side of the offending text."""
    marks = finding.marks(row) if finding.marks else ()
    return Evidence(
        row.number, excerpts(row, marks, context), finding.explain(row) if finding.explain else ""
    )


def excerpts(row: Row, marks: Sequence[str], context: int) -> list[Excerpt]:
    """The first mark in its context, after its prompt. Without one, the last prompt and its replies."""
    passages = _passages(row.example) if row.example else []
    fields = [_Passage(path[-_MAX_LABEL_CHARACTERS:], text) for path, text in leaves(row.record)]
    pattern = re.compile(pattern_of(marks))
    # Most checks are about what is trained, and about the last reply above all.
    trained = [index for index, passage in enumerate(passages) if passage.is_trained]
    for index in dict.fromkeys([*reversed(trained), *range(len(passages))]):
        if found := _around_mark(passages[index], pattern, context):
            is_reply = passages[index].label != _PROMPT
            prompts = [each for each in passages[:index] if each.label == _PROMPT and is_reply]
            return [*(_abridged(prompt, context) for prompt in prompts[-1:]), found]
    for passage in fields:
        if found := _around_mark(passage, pattern, context):
            return [found]
    shown = _main_exchange(passages) or fields[:_MAX_FIELDS_SHOWN]
    return [_abridged(each, context) for each in shown or [_Passage("line", original_text(row.raw))]]


def _passages(example: Example) -> list[_Passage]:
    is_pair = example.kind is Kind.PREFERENCE
    reply_label = "text" if example.kind is Kind.TEXT else "reply"
    sides = (
        (example.turns, reply_label, not is_pair),
        (example.chosen, "chosen" if is_pair else reply_label, True),
        (example.rejected, "rejected", False),
    )
    return [
        passage
        for turns, label, is_trained in sides
        for turn in turns
        for passage in _passages_of_turn(turn, label, is_trained=is_trained and turn.is_trained_reply)
    ]


def _passages_of_turn(turn: Turn, reply_label: str, *, is_trained: bool) -> list[_Passage]:
    if turn.role is not Role.ASSISTANT:
        return [_Passage(_ROLE_LABELS[turn.role], turn.text)]
    passages = [_Passage("reasoning", turn.reasoning)] if turn.reasoning else []
    if turn.text or not turn.calls:
        passages.append(_Passage(reply_label, turn.text, is_trained))
    for call in turn.calls:
        arguments = json.dumps(call.arguments, ensure_ascii=False)
        passages.append(_Passage(_CALL, f"{call.name}({arguments})", is_trained))
    return passages


def _main_exchange(passages: list[_Passage]) -> list[_Passage]:
    """The last prompt that is answered, and the first few passages after it.

    In a row that calls a tool, it is the exchange with the first call, which a template may have lost.
    An empty reply comes before either.
    """
    calls = [index for index, passage in enumerate(passages) if passage.label == _CALL]
    replies = [index for index, passage in enumerate(passages) if passage.is_trained]
    empty_replies = [index for index in replies if not passages[index].text.strip()]
    end = (empty_replies[:1] or calls[:1] or replies or [len(passages) - 1])[-1]
    prompts = [index for index, passage in enumerate(passages[: end + 1]) if passage.label == _PROMPT]
    if not prompts:
        return passages[-_MAX_FIELDS_SHOWN:]
    following = passages[max(prompts[-1] + 1, end - 1) : end + 1 if empty_replies else None]
    answers = [each for each in following if each.label != "reasoning"]
    return [passages[prompts[-1]], *answers[: _MAX_FIELDS_SHOWN - 1]]


def _around_mark(passage: _Passage, pattern: re.Pattern[str], context: int) -> Excerpt | None:
    match = pattern.search(passage.text)
    if not match:
        return None
    before = _end_of(passage.text[: match.start()], context)
    return Excerpt(passage.label, before, match[0], _start_of(passage.text[match.end() :], context))


def _abridged(passage: _Passage, context: int) -> Excerpt:
    """A passage's start and its end, where the question of a long prompt often is."""
    label, text, _ = passage
    if len(text) > 2 * context:
        text = (
            _start_of(text, context).removesuffix("…") + " … " + _end_of(text, context // 2).removeprefix("…")
        )
    return Excerpt(label, text or "(empty)")


def _start_of(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return _PART_OF_LAST_WORD.sub("", text[:length]) + "…"


def _end_of(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return "…" + _PART_OF_FIRST_WORD.sub("", text[-length:])

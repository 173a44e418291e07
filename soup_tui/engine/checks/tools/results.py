"""Finds tool results that answer no call."""

import re
from collections.abc import Iterator

from soup_tui.engine.checks.faults import Fault
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.formats.example import Role, Turn

# An agent may write its call as text: JSON, code, a tag, or ReAct's "Action:".
_CALL_IN_TEXT = re.compile(r"[{<]|\w[(\[]|```|\baction\b", re.IGNORECASE)
_SHOWN_CHARACTERS = 60


def orphan_results(sample: Sample) -> Iterator[Fault]:
    example = sample.example
    if example is None:
        return
    turns = example.turns + example.chosen
    if Role.TOOL not in [turn.role for turn in turns]:
        return
    # Without tools or calls, a result is an environment's answer to whatever the assistant wrote.
    is_environment = not example.tools and not any(turn.calls or _call_id(turn) for turn in turns)
    call_ids: set[str | None] = set()
    has_called = False
    previous_role = None
    for turn in turns:
        if turn.role is Role.ASSISTANT:
            call_ids.update(call.id for call in turn.calls)
            # Some exports split a message's calls and its text into two messages.
            continues_call = has_called and previous_role is Role.ASSISTANT
            has_called = continues_call or is_environment or _makes_call(turn)
        elif turn.role is Role.USER:
            has_called = False
        elif turn.role is Role.TOOL:
            yield from _faults(turn, call_ids, has_called)
        previous_role = turn.role


def _makes_call(turn: Turn) -> bool:
    return bool(turn.calls or _CALL_IN_TEXT.search(turn.text))


def _call_id(result: Turn) -> str:
    return str(result.extra.get("tool_call_id") or "")


def _faults(result: Turn, call_ids: set[str | None], has_called: bool) -> Iterator[Fault]:
    call_id = _call_id(result)
    if call_id in call_ids:
        return
    opening = result.text.strip()[:_SHOWN_CHARACTERS].partition("\n")[0]
    if not has_called:
        yield Fault(opening, "No tool call comes before this result.")
    elif call_id and call_ids and None not in call_ids:
        yield Fault(opening, f"This result is for the call {call_id}, and no call before it has that id.")

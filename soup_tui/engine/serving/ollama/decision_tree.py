"""Finds the conditions that explain what a template writes, and expresses them as Go's `if` actions."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from soup_tui.engine.serving.ollama.go.syntax import Actions, first_of, quoted, when

# A unit of literal text, or the actions that write something of the request.
Piece = str | tuple[str, ...]
Pattern = tuple[Piece, ...]
# The Go conditions that were true, and what was written then.
Observations = Mapping[frozenset[str], Pattern]


def explain(observations: Observations, conditions: Sequence[str]) -> Actions:
    """Actions that write each observed pattern. Of conditions that would do equally, the first is used."""
    return as_actions(_explain(observations, conditions))


def _explain(observations: Observations, conditions: Sequence[str]) -> Pattern:
    patterns = list(dict.fromkeys(observations.values()))
    if len(patterns) <= 1:
        return patterns[0] if patterns else ()

    # The two sides of a piece that is always there are explained apart, so their conditions do not multiply.
    shared = [piece for piece in patterns[0] if all(piece in pattern for pattern in patterns)]
    if shared:
        anchor = max(reversed(shared), key=lambda piece: len(repr(piece)))
        places = {facts: len(each) - each[::-1].index(anchor) - 1 for facts, each in observations.items()}
        before = {facts: each[: places[facts]] for facts, each in observations.items()}
        after = {facts: each[places[facts] + 1 :] for facts, each in observations.items()}
        return (*_explain(before, conditions), anchor, *_explain(after, conditions))

    condition = _needed(observations, conditions)[0]
    if_true = _explain(
        {facts: each for facts, each in observations.items() if condition in facts}, conditions
    )
    if_false = _explain(
        {facts: each for facts, each in observations.items() if condition not in facts}, conditions
    )
    if not if_true:
        return (tuple(when(f"not ({condition})", as_actions(if_false))),)
    body = as_actions(if_true)
    otherwise = as_actions(if_false)
    if len(if_false) == 1 and otherwise[0].startswith("if "):
        return ((f"if {condition}", *body, f"else {otherwise[0]}", *otherwise[1:]),)
    return (tuple(first_of([(condition, body)], otherwise)),)


def as_actions(pattern: Sequence[Piece]) -> Actions:
    written: Actions = []
    for is_text, pieces in groupby(pattern, lambda piece: isinstance(piece, str)):
        parts = [part for piece in pieces for part in piece]
        written += [quoted("".join(parts))] if is_text else parts
    return written


def _needed(observations: Observations, conditions: Sequence[str]) -> list[str]:
    """The conditions without any that the others make redundant."""
    needed = set(conditions)
    for condition in reversed(conditions):
        others = needed - {condition}
        seen: dict[frozenset[str], Pattern] = {}
        if all(seen.setdefault(facts & others, each) == each for facts, each in observations.items()):
            needed = others
    return [condition for condition in conditions if condition in needed]

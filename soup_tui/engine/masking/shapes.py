"""A shortcut for conversations of plain text: what the template writes around messages of these roles.

A shape is learnt from one row whose replies were located in full. Another row takes its spans only if the
template renders that row as exactly the same pieces around its own messages.
"""

from collections.abc import Hashable
from itertools import pairwise
from typing import NamedTuple

from soup_tui.engine.masking.marks import Mark, Span, Spot
from soup_tui.engine.masking.template import Message


def shape_key(messages: list[Message]) -> tuple[Hashable, list[str]] | None:
    """What rows of one shape share, and each message without the white space around it."""
    key, cores = [], []
    for message in messages:
        role, content = message["role"], message["content"]
        if len(message) > 2 or not (core := content.strip()) or "think>" in core:
            return None
        start = content.index(core[0])
        # A system text may switch the template's mode.
        key.append((role, content if role == "system" else (content[:start], content[start + len(core) :])))
        cores.append(core)
    return tuple(key), cores


class Shape(NamedTuple):
    """A span's start counts from where its message begins, and its end from where that ends."""

    pieces: list[str]
    spans: list[Span]

    @classmethod
    def learn(cls, text: str, cores: list[str], marks: list[list[Mark]], spans: list[Span]) -> "Shape | None":
        if any([each.spot for each in own] not in ([Spot.END], [Spot.START, Spot.END]) for own in marks):
            return None
        places = [(own[-1].at - len(core), own[-1].at) for core, own in zip(cores, marks, strict=True)]
        gaps = [(before[1], after[0]) for before, after in pairwise([(0, 0), *places, (len(text), 0)])]
        if not all(
            gaps[i][0] <= start <= gaps[i][1] <= gaps[i + 1][0] <= end <= gaps[i + 1][1]
            for i, start, end in spans
        ):
            return None
        shape = cls(
            [text[start:end] for start, end in gaps],
            [Span(i, start - places[i][0], end - places[i][1]) for i, start, end in spans],
        )
        return shape if shape.fit(text, cores) == spans else None

    def fit(self, text: str, cores: list[str]) -> list[Span] | None:
        at, starts = 0, []
        for piece, core in zip(self.pieces, [*cores, ""], strict=True):
            if not (text.startswith(piece, at) and text.startswith(core, at := at + len(piece))):
                return None
            starts.append(at)
            at += len(core)
        if at != len(text):
            return None
        return [Span(i, starts[i] + start, starts[i] + len(cores[i]) + end) for i, start, end in self.spans]

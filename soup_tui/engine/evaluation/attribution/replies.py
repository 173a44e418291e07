"""Measures whether a training reply pushes a model towards a wrong reply, by the terms that they share.

Terms suit this better than embeddings do, to which two labels, numbers or tool names are all much alike.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from soup_tui.engine.core.words import spaced
from soup_tui.engine.formats.example import Turn
from soup_tui.engine.metrics.case import Case, Prediction

_TERM = re.compile(r"\w+|[^\w\s]")
_MAX_CHARACTERS = 4000
# A smaller difference between a wrong reply and the right one is not magnified any further.
_MIN_CONTRAST = 0.1

# A sparse vector, with a weight for each term.
Terms = dict[str, float]


class Sides(NamedTuple):
    """The text of a better reply and of a worse one. Either is empty if there is none."""

    better: str
    worse: str


def _text_of(turns: Iterable[Turn]) -> str:
    pieces = []
    for turn in turns:
        pieces.append(turn.text)
        pieces += (f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}" for call in turn.calls)
    return " ".join(pieces).strip()


def taught_sides(case: Case) -> Sides:
    """What training on a case makes likelier, and what it makes less likely."""
    reference = _text_of([case.reference] if case.reference else [])
    if case.example.label is False:
        return Sides("", reference)
    return Sides(reference, _text_of(case.example.rejected))


def failed_sides(case: Case, prediction: Prediction, *, is_about_reply: bool) -> Sides:
    """What the model should have given, and what it gave or preferred instead."""
    better, worse = taught_sides(case)
    if prediction.reply and (is_about_reply or not worse):
        worse = _text_of([prediction.reply.as_turn()])
    return Sides(better, worse)


def _terms_of(text: str) -> set[str]:
    """Words, numbers and signs, and each pair of them in a row."""
    terms = _TERM.findall(spaced(text[:_MAX_CHARACTERS]))
    return {*terms, *map(" ".join, pairwise(terms))}


def dot(first: Terms, second: Terms) -> float:
    return sum(first[term] * second[term] for term in first.keys() & second.keys())


class ReplyVectors:
    """TF-IDF vectors of replies.

    The weights come from a sample, so that what all replies say counts little.
    """

    def __init__(self, sample: Iterable[str]) -> None:
        texts = list(filter(None, sample))
        self._size = len(texts)
        self._frequencies = Counter(term for text in texts for term in _terms_of(text))

    def _unit_vector(self, text: str) -> Terms:
        weights = {
            term: math.log((self._size + 2) / (self._frequencies[term] + 1)) for term in _terms_of(text)
        }
        norm = math.hypot(*weights.values())
        return {term: weight / norm for term, weight in weights.items()}

    def direction(self, sides: Sides) -> Terms:
        """The vector from the worse reply to the better one."""
        direction = self._unit_vector(sides.better)
        for term, weight in self._unit_vector(sides.worse).items():
            direction[term] = direction.get(term, 0.0) - weight
        return direction

    def error(self, sides: Sides) -> Terms:
        """A failure's vector. Its product with a direction is 1 for the wrong reply, and -1 for the right."""
        direction = self.direction(sides)
        contrast = dot(direction, direction) / 2 if all(sides) else 1.0
        return {term: -weight / max(contrast, _MIN_CONTRAST) for term, weight in direction.items()}

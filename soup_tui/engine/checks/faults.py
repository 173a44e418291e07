"""Gives a rule its `find` and its `explain` from one function that yields a row's faults."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.thresholds import RuleContext

_MAX_HIGHLIGHTS = 20


class Fault(NamedTuple):
    """A piece of text to highlight, and one sentence on what is wrong with it."""

    text: str
    explanation: str


class Faults(NamedTuple):
    of: Callable[[Sample], Iterable[Fault]]

    def find(self, sample: Sample, _: RuleContext) -> list[str]:
        return [fault.text for fault in islice(self.of(sample), _MAX_HIGHLIGHTS)]

    def explain(self, sample: Sample, _: RuleContext) -> str:
        return next((fault.explanation for fault in self.of(sample)), "")

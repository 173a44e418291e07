"""Collects the flags that an operation leaves out because they are dismissed, so that its result says so."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from soup_tui.engine.core.decision import WHOLE_DATASET
from soup_tui.engine.core.text import count


class DismissedFlags(dict[str, set[int]]):
    """The numbers of the dismissed rows by check. WHOLE_DATASET stands for a finding without rows."""

    def add(self, check: str, rows: Iterable[int]) -> None:
        for row in rows:
            self.setdefault(check, set()).add(row)

    @property
    def total(self) -> int:
        return sum(map(len, self.values()))

    def rows_of(self, check: str) -> list[int]:
        return sorted(self[check] - {WHOLE_DATASET})

    def note(self) -> str:
        return f"{count(self.total, 'flag is', 'flags are')} dismissed as not a problem."

    def to_json(self) -> list[dict[str, object]]:
        return [{"check": check, "rows": self.rows_of(check)} for check in sorted(self)]


_COLLECTED = ContextVar[DismissedFlags | None]("dismissed flags", default=None)


@contextmanager
def collecting() -> Iterator[DismissedFlags]:
    """Collect what is noted in this block. An enclosing block gets it too."""
    collected = DismissedFlags()
    token = _COLLECTED.set(collected)
    try:
        yield collected
    finally:
        _COLLECTED.reset(token)
    for check, rows in collected.items():
        note_dismissed(check, rows)


def note_dismissed(check: str, rows: Iterable[int]) -> None:
    collected = _COLLECTED.get()
    if collected is not None:
        collected.add(check, rows)

"""Progress reporting and cancellation for long-running work."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from soup_tui.engine.core.errors import CancelledError


class Status(NamedTuple):
    stage: str
    fraction: float

    @property
    def label(self) -> str:
        """The stage, with a percentage only if it has one, since many stages cannot tell how far they are."""
        return f"{self.stage} {self.fraction:.0%}" if self.fraction else f"{self.stage}…"


@dataclass(frozen=True)
class Progress:
    """The callbacks through which work reports progress. With none, it is silent and never cancels."""

    on_status: Callable[[Status], object] | None = None
    on_partial: Callable[[Any], object] | None = None
    is_cancelled: Callable[[], bool] | None = None
    on_note: Callable[[str], object] | None = None

    def update(self, stage: str, done: float, total: float) -> None:
        """Report how much of a stage is done. Raises CancelledError if the work should stop."""
        if self.is_cancelled and self.is_cancelled():
            raise CancelledError("Stopped.")
        if self.on_status:
            self.on_status(Status(stage, min(done / total, 1.0) if total else 0.0))

    def partial(self, value: object) -> None:
        """Deliver part of the result before the work is finished."""
        if self.on_partial:
            self.on_partial(value)

    def note(self, text: str) -> None:
        """Say something that the user should read before the work ends, such as what it will cost."""
        if self.on_note:
            self.on_note(text)

    def without_partials(self) -> "Progress":
        """Return a copy that discards partial results, for use by one stage of a larger piece of work."""
        return replace(self, on_partial=None)


SILENT = Progress()

"""What every experiment tracker is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

DEFAULT_PROJECT = "soup-tui"

# What a tracker needs to continue the same run of its own, such as an id. It is stored, so it has no secret.
Address = dict[str, str]


@dataclass(frozen=True, kw_only=True)
class TrackedRun:
    """A run as trackers see it. `id` is the same after a resume, and `folder` is for the trackers' files."""

    id: str
    name: str
    folder: Path
    settings: dict[str, str | float | bool]


class Point(NamedTuple):
    """The figures of one step, under names such as train/loss."""

    step: int
    time: float
    values: dict[str, float]


class Tracker(ABC):
    """One tracker's run. A subclass imports its library inside its methods, which may fail or hang."""

    # The package that must be installed.
    package: ClassVar[str]
    # Variables that the library reads. The user's own values win.
    default_variables: ClassVar[dict[str, str]] = {}

    @abstractmethod
    def open(self, run: TrackedRun, address: Address) -> Address:
        """Continue the tracker's run at `address`, or start one if that is empty. Return its address."""

    @abstractmethod
    def log(self, points: Sequence[Point]) -> None:
        """Send these points. After a resume, their steps may be ones that were sent before."""

    @abstractmethod
    def finish(self) -> None:
        """Send whatever the library has buffered."""

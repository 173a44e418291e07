"""What every screen shares: the dataset, the rows in view, the current row and the settings."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from textual.app import App

from soup_tui.engine.curation.decision import Proposal, State, Step
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.data.source import SourceChangedError
from soup_tui.engine.errors import SoupError
from soup_tui.engine.masking.settings import MaskOptions, MaskSettings
from soup_tui.engine.options import build, parameters
from soup_tui.engine.work.progress import Progress
from soup_tui.screens.jobs import Jobs, report

# The soup.yaml key behind each mask setting.
MASK_KEYS = {"model": "base"} | {each.name: f"data.{each.name}" for each in parameters(MaskOptions)}
_ROWS_IN_A_KEYSTROKE = 50


@dataclass
class Selection:
    """Some of the rows, in order. It may still be growing."""

    label: str
    positions: "array[int]"
    pattern: re.Pattern[str] | None = None


class Version(NamedTuple):
    """What is worked out from the curated view holds for as long as this is the same."""

    source: str
    decisions: int


class Workbench:
    """`settings` has soup.yaml's keys, so that Masks shows what Train would train."""

    def __init__(
        self, app: App[Any], data: Dataset, settings: dict[str, Any], changed: Callable[[], None]
    ) -> None:
        self._app = app
        self.data = data
        self.settings = settings
        self.changed = changed
        self.jobs = Jobs(app, changed)
        self.selection: Selection | None = None
        self.cursor = 0
        self.command = ""
        self._rows = lru_cache(maxsize=4)(lambda position, _: self.data.row_at(position))
        self._trouble = ""

    def load(self) -> None:
        def work(progress: Progress) -> None:
            self.data.load(progress)
            self.data.curation.settle(progress)

        # Decisions come first, as they take no scan unless the file has changed.
        self.jobs.start("journal", self.data.curation.refresh, lambda _: self.changed())
        self.jobs.start("index", work, lambda _: self.changed())

    @property
    def version(self) -> Version:
        return Version(self.data.source.stamp, self.data.curation.history.version)

    @property
    def positions(self) -> Sequence[int]:
        return range(len(self.data.source)) if self.selection is None else self.selection.positions

    @property
    def row(self) -> Row | None:
        """The current row, unless no row is in view."""
        return self.row_at(self.positions[self.cursor]) if self.cursor < len(self.positions) else None

    def row_at(self, position: int) -> Row:
        try:
            return self._rows(position, self.version)
        except SourceChangedError as error:  # The next poll opens the new file.
            return Row(
                position, self.data.source.number(position), str(error).encode(), None, State.UNTOUCHED
            )

    def move(self, cursor: int) -> None:
        self.cursor = max(min(cursor, len(self.positions) - 1), 0)
        self.changed()

    def go_to(self, position: int) -> None:
        """Make a row the current one, showing all rows if it is not among those in view."""
        if position not in self.positions:
            self.select(None)
        self.move(self.positions.index(position))

    def select(self, selection: Selection | None) -> None:
        self.jobs.cancel("search")
        row, self.selection = self.row, selection
        self.move(row.position if row and selection is None else 0)

    def select_rows(self, label: str, numbers: Sequence[int]) -> None:
        self.data.source.reach(max(numbers, default=0))
        self.select(Selection(label, array("q", map(self.data.source.position, numbers))))

    def go_near(self, number: int) -> None:
        position = self.data.source.nearest(number)
        self.move(bisect_left(self.positions, position))

    @property
    def mask_settings(self) -> MaskSettings | None:
        given = {name: self.settings[key] for name, key in MASK_KEYS.items() if key in self.settings}
        return build(MaskSettings, given) if given.get("model") else None

    def decide(self, proposal: Proposal, then: Callable[[], object] = lambda: None) -> None:
        """Save a proposal, and call `then` once it is on disk. A few rows are saved before this returns."""
        self._check_journal_is_free()

        def saved(_: object = None) -> None:
            then()
            self.changed()

        if len(proposal.changes) > _ROWS_IN_A_KEYSTROKE:
            self.jobs.start("journal", lambda progress: self.data.apply(proposal, progress), saved)
        else:
            self.data.curation.decide(proposal, quickly=True)
            saved()

    def undo(self, *, redo: bool) -> Step | None:
        self._check_journal_is_free()
        step = self.data.curation.redo() if redo else self.data.curation.undo()
        if (
            step
            and len(positions := self.data.curation.positions_of(step)) == 1
            and positions[0] in self.positions
        ):
            self.go_to(int(positions[0]))
        self.changed()
        return step

    def _check_journal_is_free(self) -> None:
        if "journal" in self.jobs:
            raise SoupError("Earlier decisions are still being read or saved; try again in a moment.")

    def poll(self) -> None:
        """Notice what other programs did to the file or the journal, and finish off quick decisions."""
        if not any(name in self.jobs for name in ("poll", "journal")):
            self.jobs.start("poll", self._look, self._take_in, failed=self._warn_once)
        if "index" not in self.jobs and self.data.curation.is_unsettled and not self._trouble:
            self.jobs.start("index", self.data.curation.settle)

    def _look(self, progress: Progress) -> Dataset | bool:
        if self.data.source.has_changed():
            return Dataset(self.data.path, self.data.options)
        return self.data.curation.refresh(progress)

    def _take_in(self, news: Dataset | bool) -> None:
        self._trouble = ""
        if isinstance(news, Dataset):
            self.jobs.cancel_all()
            position = row.position if (row := self.row) else 0
            self.data, self.selection = news, None
            news.source.reach(min(position + 1, 100_000))
            self.move(position)
            self.load()
            self._app.notify("The file changed on disk and was opened again. Decisions stay with their rows.")
        elif news:
            self.changed()

    def _warn_once(self, error: Exception) -> None:
        if self._trouble != str(error):
            self._trouble = str(error)
            report(self._app, error)

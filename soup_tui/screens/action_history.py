"""What the user has decided on one screen, in whichever datasets, so that undo takes back exactly that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from soup_tui.engine.curation.dataset_journal import Action
from soup_tui.engine.data.dataset import Dataset


class SavedAction(NamedTuple):
    """An action as it is now: step `number` of the history of `data`, which the user knows as `place`."""

    data: Dataset
    place: str
    number: int
    action: Action


@dataclass
class _Recorded:
    data: Dataset
    place: str
    uid: str

    def find(self) -> Iterator[SavedAction]:
        if self.data.index.has_changed():
            self.data = self.data.reopened()
        for number, action in enumerate(self.data.journal.actions(), 1):
            if action.step.uid == self.uid:
                yield SavedAction(self.data, self.place, number, action)


class ActionHistory:
    """An entry is one key press, which may have changed several datasets.

    Only the journals say what is undone, as other screens and programs can undo the same actions.
    """

    def __init__(self) -> None:
        self._entries: list[list[_Recorded]] = []
        self._undone: list[list[_Recorded]] = []

    def __len__(self) -> int:
        return len(self._entries)

    def record(self, datasets: Sequence[Dataset], place: str = "") -> None:
        """Add the user's latest action on each dataset, as one entry. `place` stands for their names."""
        entry = []
        for data in datasets:
            own = [action for action in data.journal.actions() if action.author == data.journal.author]
            entry.append(_Recorded(data, place or data.name, own[-1].step.uid))
        self._entries.append(entry)
        self._undone.clear()

    def to_undo(self, first: int = 0) -> list[SavedAction]:
        """The actions of the latest entry that is in force, among those from index `first` on."""
        for entry in reversed(self._entries[first:]):
            if actions := _actions_of(entry, undone=False):
                self._undone.append(entry)
                return actions
        return []

    def to_redo(self) -> list[SavedAction]:
        """The actions of the entry that was last undone from here."""
        for entry in reversed(self._undone):
            if actions := _actions_of(entry, undone=True):
                return actions
        return []


def _actions_of(entry: Sequence[_Recorded], *, undone: bool) -> list[SavedAction]:
    return [saved for recorded in entry for saved in recorded.find() if saved.action.undone == undone]

"""Replays a journal's steps, to know which are in force."""

from collections import defaultdict
from collections.abc import Iterable

from soup_tui.engine.curation.decision import Step


class History:
    """Each author undoes and redoes only their own steps."""

    def __init__(self) -> None:
        self.steps: dict[int, Step] = {}
        self.undone: set[int] = set()
        self._undoable: defaultdict[str, list[int]] = defaultdict(list)
        self._redoable: defaultdict[str, list[int]] = defaultdict(list)
        self.last_id = 0
        # A hash of the set of steps in force.
        self.version = 0

    def replay(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.last_id = step.id
            undoable, redoable = self._undoable[step.author], self._redoable[step.author]
            if step.target is None:
                self.steps[step.id] = step
                undoable.append(step.id)
                redoable.clear()
            elif (step.action == "undo") == (step.target in self.undone):
                continue  # Two processes of one author did the same.
            elif step.action == "undo":
                self.undone.add(step.target)
                redoable.append(step.target)
            else:
                self.undone.remove(step.target)
                if step.target in redoable:
                    redoable.remove(step.target)
            self.version ^= hash((step.target or step.id, "in force"))

    def to_undo(self, author: str) -> Step | None:
        return next((self.steps[i] for i in reversed(self._undoable[author]) if i not in self.undone), None)

    def to_redo(self, author: str) -> Step | None:
        return self.steps[self._redoable[author][-1]] if self._redoable[author] else None

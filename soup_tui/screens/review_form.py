"""A reviewer's way through the rubric's questions about the row on screen."""

from collections.abc import Sequence

from soup_tui.engine.annotation.answering import unanswered
from soup_tui.engine.annotation.form import Field, Values
from soup_tui.engine.core.answer_sheet import Value


class FormState:
    """The fields of one row, the reviewer's values so far, and the field that is being asked.

    A row that was left half done goes on after its last answer. One that is being reviewed again starts over.
    """

    def __init__(
        self, fields: Sequence[Field] = (), values: Values | None = None, *, again: bool = False
    ) -> None:
        self.fields = fields
        self.values = values or {}
        # The columns that need not be asked when their turn comes.
        self._done = set() if again else set(self.values)
        # The values without those of an earlier review of the row.
        self.new_values = {} if again else dict(self.values)
        self.index = 0
        self.picked: set[Value] = set()
        answered = [
            at for at, field in enumerate(fields) if field.column in self._done and not field.gives_verdict
        ]
        following = self._index_after(max(answered, default=-1), self._done, self.values)
        self.go_to(max(len(fields) - 1, 0) if following is None else following)

    @property
    def current(self) -> Field | None:
        return self.fields[self.index] if self.fields else None

    def go_to(self, index: int) -> None:
        self.index = index
        earlier = self.values.get(self.current.column) if self.current else None
        self.picked = set(earlier) if isinstance(earlier, tuple) else set()

    def _index_after(self, index: int, done: set[str], values: Values) -> int | None:
        later = (at for at in range(index + 1, len(self.fields)) if self.fields[at].column not in done)
        skipped = (self.fields.index(field) for field in unanswered(self.fields, values))
        return next(later, next(skipped, None))

    def index_with(self, values: Values) -> int | None:
        """Return the field to ask once these values are given, or None if that finishes the row.

        No values at all skip the current field.
        """
        if values and self.current and self.current.column not in values:
            return self.index
        return self._index_after(self.index, self._done | set(values), self.values | values)

    def take(self, values: Values) -> None:
        """Move on, after these values have been saved."""
        following = self.index_with(values)
        self.values |= values
        self.new_values |= values
        self._done |= set(values)
        if following not in (None, self.index):
            self.go_to(following)

    def back(self) -> None:
        if self.index:
            self._done -= {field.column for field in self.fields[self.index - 1 :]}
            self.go_to(self.index - 1)

"""The dialog that relinks or dismisses the drops and edits whose rows have changed."""

from collections.abc import Callable, Sequence

from soup_tui.display.conversation import gist
from soup_tui.display.document import Document, Styled, Tone, single_line
from soup_tui.display.report import show_exhibit
from soup_tui.engine.command.journal.relink import Candidate
from soup_tui.engine.core.decision import Verb
from soup_tui.engine.core.text import count
from soup_tui.engine.curation.unmatched import Unmatched
from soup_tui.engine.data.dataset import Dataset
from soup_tui.screens.dialogs.list_and_detail import ListAndDetailDialog
from soup_tui.widgets.keys import yielding_key


class UnmatchedDialog(ListAndDetailDialog):
    """Lists each unmatched decision with the row that it may apply to.

    `accept` gets the decisions that were chosen, and whether to dismiss them instead of relinking them.
    """

    DEFAULT_CSS = """
    UnmatchedDialog {
        #frame { max-width: 120; height: auto; }
        LineList { max-height: 6; }
        TextView { height: auto; max-height: 50vh; }
    }
    """
    BINDINGS = [
        yielding_key("r", "resolve(False, False)", "relink", "Apply the decision to this row", show=True),
        yielding_key(
            "i",
            "resolve(True, False)",
            "dismiss",
            "Dismiss the decision, and leave this row as it is",
            show=True,
        ),
        yielding_key("A", "resolve(False, True)", "relink all", "Apply each decision to its row", show=True),
        yielding_key("I", "resolve(True, True)", "dismiss all", "Dismiss all these decisions", show=True),
    ]

    def __init__(
        self,
        data: Dataset,
        unmatched: Sequence[Unmatched],
        accept: Callable[[Sequence[Unmatched], bool], object],
    ) -> None:
        super().__init__(
            f"the file has changed, and {count(len(unmatched), 'decision')} may still apply", len(unmatched)
        )
        self._data = data
        self._unmatched = unmatched
        self._accept = accept

    def draw_line(self, index: int, width: int) -> Styled:
        entry = self._unmatched[index]
        label = f"{entry.row:>7,}  {'edit' if entry.decision.verb is Verb.EDIT else 'drop'}  "
        prompt, _ = gist(self._data.row(entry.row))
        return [(label, Tone.BOLD), *single_line([(prompt, Tone.PLAIN)], max(width - len(label), 0))]

    def draw_detail(self, index: int) -> Document:
        return show_exhibit(Candidate.of(self._data, self._unmatched[index]))

    def action_resolve(self, dismiss: bool, apply_to_all: bool) -> None:
        chosen = self._unmatched if apply_to_all else [self._unmatched[self.list.cursor]]
        self.answer(lambda: self._accept(chosen, dismiss))

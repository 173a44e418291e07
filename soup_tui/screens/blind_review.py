"""The Review screen, as Evaluate opens it on two models' replies."""

from collections.abc import Callable
from typing import Any

from textual.app import App

from soup_tui.engine.core.decision import Proposal
from soup_tui.engine.data.dataset import Dataset
from soup_tui.screens.action_history import ActionHistory
from soup_tui.screens.review import ReviewScreen
from soup_tui.screens.workbench import Workbench
from soup_tui.widgets.keys import yielding_key

_SECONDS_BETWEEN_POLLS = 1
# These would change a model's reply, or are for a dataset that is being curated.
_UNAVAILABLE = ("edit", "toggle_blind", "queue", "lead", "operate", "choose_model", "unmatched", "guidelines")


class BlindReviewScreen(ReviewScreen):
    """Say which reply is better. The sides are shuffled, and replies that both models gave are left out.

    Each verdict is saved at once, and the pairs come in a random order, so you can stop at any time. The
    scorecard then shows the win rate, and X there writes the verdicts as pairs for DPO.
    """

    TAB = "evaluate"
    SECOND_OPINION = True
    BINDINGS = [yielding_key("escape", "finish", "win rate", "Stop here, and see the win rate", show=True)]

    def __init__(self, app: App[Any], pairs: Dataset, scorecard_history: ActionHistory) -> None:
        """It has a workbench of its own, so that the user's dataset stays open behind it."""
        super().__init__(Workbench(app, pairs, {}, self.redraw))
        self._scorecard_history = scorecard_history

    def read_files(self) -> None:
        """Read none: a rubric in the run's folder is not about these pairs."""

    def decide(self, proposal: Proposal, then: Callable[[], object] = lambda: None) -> None:
        def saved() -> None:
            if proposal.changes:
                self._scorecard_history.record([self.bench.data], "the blind review")
            then()

        super().decide(proposal, saved)

    def on_mount(self) -> None:
        self.bench.load()
        self.set_interval(_SECONDS_BETWEEN_POLLS, self.bench.poll)

    def on_unmount(self) -> None:
        self.bench.changed = lambda: None
        self.bench.close()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in _UNAVAILABLE and super().check_action(action, parameters)

    def finish_queue(self) -> None:
        self.app.notify("Every pair has your verdict. X writes them as preference pairs.")
        self.action_finish()

    def action_finish(self) -> None:
        self.app.call_later(self.app.run_action, "show('evaluate')")

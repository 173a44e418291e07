"""The operations that the user has started in the app. None is stopped without the user knowing."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from textual.app import App

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import Status
from soup_tui.screens.background import BackgroundWork
from soup_tui.widgets.keys import CANCEL_OPERATION, first_key

if TYPE_CHECKING:
    from soup_tui.engine.command.operation import Operation
    from soup_tui.engine.core.result import Result
    from soup_tui.engine.data.dataset import Dataset

R = TypeVar("R", bound="Result")


class _Started(NamedTuple):
    reads_dataset: bool
    is_for_view: bool


class RunningOperations:
    """Runs operations in child processes, at most one of each at a time. Each is known by its command."""

    def __init__(self, app: App[Any], on_status: Callable[[], object]) -> None:
        self._app = app
        self._background = BackgroundWork(app, on_status)
        self._started: dict[str, _Started] = {}

    @property
    def commands(self) -> list[str]:
        """Those that are running now."""
        return [command for command in self._started if command in self._background]

    @property
    def status(self) -> Status | None:
        return self._background.status

    def start(
        self,
        operation: "Operation[R]",
        data: "Dataset",
        options: object,
        done: Callable[[R], object],
        *,
        failed: Callable[[Exception], object] | None = None,
        is_for_view: bool,
    ) -> None:
        """Start an operation, or raise InputError if it is running already.

        With `is_for_view`, its result selects rows of `data`, and so is useless once another dataset is open.
        """
        command = operation.command
        if command in self._background:
            raise InputError(
                f"{command} is still running. Wait for it, "
                f"or press {first_key(CANCEL_OPERATION)} to cancel it."
            )
        self._started[command] = _Started(operation.takes_data, is_for_view)
        self._background.start_in_child(command, operation.run, (data, options), done, failed=failed)

    def cancel(self, *commands: str) -> None:
        self._background.cancel(*commands)

    def cancel_for_changed_file(self) -> None:
        readers = [command for command in self.commands if self._started[command].reads_dataset]
        self._cancel_and_tell(readers, "the file changed on disk")

    def cancel_for_other_dataset(self) -> None:
        obsolete = [command for command in self.commands if self._started[command].is_for_view]
        self._cancel_and_tell(obsolete, "another dataset was opened")

    def _cancel_and_tell(self, commands: list[str], reason: str) -> None:
        for command in commands:
            self.cancel(command)
            self._app.notify(f"{command} was cancelled, because {reason}.", severity="warning")

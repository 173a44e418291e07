"""Exports a run's model from the app, and checks the server that then runs it."""

from functools import partial

from soup_tui.display.report import show_result
from soup_tui.engine.serving.commands.export_model import ExportModelResult, export_model
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.dialogs.document import DocumentDialog
from soup_tui.screens.operation_form import OperationForm
from soup_tui.widgets.keys import key


class ExportedDialog(DocumentDialog):
    """What was exported, with the commands that serve it."""

    BINDINGS = [
        key("y", "copy", "copy serve command", "Copy the commands that serve the export", show=True),
        key("V", "verify", "verify server", "Check that a server runs this model as trained", show=True),
    ]

    def __init__(self, screen: BenchScreen, result: ExportModelResult) -> None:
        super().__init__("exported", show_result(result))
        self._screen = screen
        self._result = result

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("copy", "verify") or bool(self._result.commands)

    def action_copy(self) -> None:
        self.app.copy_to_clipboard("\n".join(self._result.commands))
        self.app.notify("Copied. If your terminal ignored that, select the lines with shift.")

    def action_verify(self) -> None:
        self.dismiss()
        verify_run(self._screen, self._result.verify_options["run"])


def export_run(screen: BenchScreen, run: str) -> None:
    OperationForm(screen, export_model, partial(_show_export, screen)).open({"run": run})


def verify_run(screen: BenchScreen, run: str) -> None:
    """The form starts from the server that the run's latest export was made for."""
    screen.operate("verify", screen.bench.verify_options.get(run, {"run": run}))


def _show_export(screen: BenchScreen, result: ExportModelResult) -> None:
    if options := result.verify_options:
        screen.bench.verify_options[options["run"]] = options
    screen.bench.app.push_screen(ExportedDialog(screen, result))

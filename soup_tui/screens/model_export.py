"""Exports a run's model from the app, and checks the server that then runs it."""

from dataclasses import replace
from functools import partial

from soup_tui.display.document import GAP, Document, Tone, line
from soup_tui.display.report import show_result_summary_first
from soup_tui.engine.serving.commands.export_model import ExportModelResult, export_model
from soup_tui.engine.training.runs.registry import find_run
from soup_tui.engine.training.trained_model import checkpoint_named, saved_model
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
        super().__init__("exported", _describe(result))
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


def _describe(result: ExportModelResult) -> Document:
    """The commands that serve the export come right after the summary, where a small terminal shows them."""
    serving = [line("To serve it:", Tone.DIM), *map(line, result.commands), GAP] if result.commands else []
    # The exhibits would repeat those commands.
    return show_result_summary_first(replace(result, exhibits=result.notes), serving)


def _require_weights(run: str) -> None:
    """Raise InputError before the user fills in a form for a run that has no model to read yet."""
    saved_model(find_run(run), checkpoint_named(run))


def export_run(screen: BenchScreen, run: str) -> None:
    _require_weights(run)
    OperationForm(screen, export_model, partial(_show_export, screen)).open({"run": run})


def verify_run(screen: BenchScreen, run: str) -> None:
    """The form starts from the server that the run's latest export was made for."""
    _require_weights(run)
    screen.operate("verify", screen.bench.verify_options.get(run, {"run": run}))


def _show_export(screen: BenchScreen, result: ExportModelResult) -> None:
    if options := result.verify_options:
        screen.bench.verify_options[options["run"]] = options
    screen.bench.app.push_screen(ExportedDialog(screen, result))

"""The Train screen, which switches between the settings of a new run and the list of runs."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from textual.app import ComposeResult

from soup_tui import engine
from soup_tui.display.runs import rows_command, steps_label
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.staging import staged
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.state import Phase
from soup_tui.engine.training.soup_yaml import to_yaml
from soup_tui.engine.training.trained_model import model_of_run
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.dialogs.document import DocumentDialog
from soup_tui.screens.train_runs import RunSnapshot, RunsReader, TrainRuns
from soup_tui.screens.train_settings import TrainSettings, unused_path
from soup_tui.screens.workbench import Workbench
from soup_tui.widgets.keys import key, yielding_key

if TYPE_CHECKING:
    from soup_tui.engine.training.runs.row_losses import TrainedRow

_SETTINGS_ACTIONS = ("start", "dry_run", "write")
_RUN_ACTIONS = ("evaluate", "export_model", "verify", "prompt", "pin", "score", "log")
_CHART_ACTIONS = ("rows", "spike", "figure", "move_cursor")
# One logged point of a large run can cover many thousands of rows.
_MAX_ROWS_LISTED = 1000


class TrainScreen(BenchScreen):
    """Train on the curated view. The form holds soup.yaml's keys, and a blank one has its default.

    A run is a detached process: it continues when you quit or lose the connection. On its chart, ▾ marks a
    spike in the loss, and enter opens the rows that were trained there.
    """

    TAB = "train"
    AUTO_FOCUS = ""
    BINDINGS = [
        key("s,ctrl+s", "start", "start", "Start a run with these settings", show=True),
        key("d,ctrl+g", "dry_run", "dry run", "Check every row, and estimate steps and memory", show=True),
        key("e", "edit", "settings", "Change the settings", show=True),
        key("escape", "leave_form", "done", "Leave the form, or hide the chart's cursor", show=True),
        key("w", "write", "write yaml", "Save the settings as a soup.yaml", show=True),
        key("v", "show_runs", "runs", "See your runs", show=True),
        key("c", "stop", "stop", "Stop the run after its current step, with a checkpoint", show=True),
        key("r", "resume", "resume", "Resume a stopped or failed run from its last checkpoint", show=True),
        yielding_key("E", "evaluate", "evaluate run", "See whether this run beats its base model", show=True),
        yielding_key("X", "export_model", "export model", "Export the run's model, to serve it", show=True),
        yielding_key("V", "verify", "verify server", "Check that a server runs this model as trained"),
        key("enter", "rows", "rows", "Open the rows at the cursor, or else of the largest spike", show=True),
        yielding_key("n", "spike(1)", "spike", "Move the cursor to the next spike in the loss", show=True),
        yielding_key("N", "spike(-1)", "spike before", "Move the cursor to the previous spike"),
        yielding_key("f", "figure", "figure", "Chart the next figure, such as the gradient norm", show=True),
        yielding_key("left", "move_cursor(-1, True)", "cursor left", "Move the cursor back along the curve"),
        yielding_key("right", "move_cursor(1, True)", "cursor right", "Move the cursor on along the curve"),
        yielding_key(
            "comma", "move_cursor(-1, False)", "step back", "Move the cursor back by one logged step"
        ),
        yielding_key(
            "full_stop", "move_cursor(1, False)", "step on", "Move the cursor on by one logged step"
        ),
        key("p", "prompt", "prompt", "Chat with the base and the tuned model, side by side", show=True),
        yielding_key(
            "C",
            "compare_runs",
            "compare runs",
            "Compare this run with the pinned runs, or another",
            show=True,
        ),
        key("space", "pin", "compare", "Keep this run on the chart, beside the others", show=True),
        key("L", "score", "row losses", "Score each row by its loss under this run", show=True),
        key("l", "log", "log", "Read the end of the run's log", show=True),
    ]

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.settings = TrainSettings(bench)
        self.form = self.settings.form
        self.runs = TrainRuns(self.refresh_bindings, self._poll)
        self._reader = RunsReader()
        self.runs.display = False
        self._has_read_runs = False

    def body(self) -> ComposeResult:
        yield self.settings
        yield self.runs

    def on_mount(self) -> None:
        self.set_interval(1, self._poll)

    def on_screen_resume(self) -> None:
        self.form.fill(self.bench.settings)
        self._poll()

    def on_form_changed(self) -> None:
        self.bench.settings |= self.form.values
        self.redraw()

    def sync(self) -> None:
        self.settings.sync()

    def _poll(self) -> None:
        charted = self.runs.charted

        def show(runs: list[RunSnapshot]) -> None:
            self.runs.update_runs(runs)
            if not self._has_read_runs and runs and not self.form.has_focus_within:
                self.action_show_runs()
            self._has_read_runs = True
            if self.runs.charted != charted:  # Another run was selected meanwhile.
                self._poll()

        if self.is_active and "runs" not in self.bench.background:
            self.bench.background.start("runs", lambda _: self._reader.read(self.bench.runs(), charted), show)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        selected = self.runs.selected if self.runs.display else None
        phase = selected.state.phase if selected else None
        return {
            **dict.fromkeys(_SETTINGS_ACTIONS, self.settings.display),
            **dict.fromkeys(_RUN_ACTIONS, phase is not None),
            **dict.fromkeys(_CHART_ACTIONS, bool(selected and selected.history.training)),
            "compare_runs": not self.form.has_focus_within and len(self.runs.runs) > 1,
            "show_runs": self.settings.display and bool(self.runs.runs),
            "leave_form": self.form.has_focus_within
            or (selected is not None and self.runs.chart.cursor is not None),
            "edit": not self.form.has_focus_within,
            "stop": phase is not None and phase.is_live,
            "resume": phase in (Phase.STOPPED, Phase.FAILED),
        }.get(action, True)

    def _config(self) -> Config:
        if not self.form.values["base"]:
            self.form.focus_field("base")
        return self.settings.config()

    def action_start(self) -> None:
        config = self._config()

        def started(run: Run) -> None:
            output = unused_path(config.output)
            self.bench.settings["output"] = output
            self.form.fill(self.bench.settings)
            self.bench.command = shlex.join(
                ["soup-tui", "train", "--config", str(run.config_file), "--output", str(output)]
            )
            self.runs.follow(run.working_folder)
            self.action_show_runs()
            self._poll()

        if "launch" not in self.bench.background:
            self.bench.background.start("launch", lambda _: engine.train(config), started)

    def action_dry_run(self) -> None:
        self._config()
        self.settings.start_dry_run()

    def action_edit(self) -> None:
        self.settings.display = True
        self.runs.display = False
        self.form.focus_field()
        self.redraw()

    def action_leave_form(self) -> None:
        if self.runs.display:
            self.runs.chart.move_to(None)
        else:
            self.set_focus(None)

    def action_show_runs(self) -> None:
        self.settings.display = False
        self.runs.display = True
        self.set_focus(self.runs.list)

    def action_stop(self) -> None:
        if selected := self.runs.selected:
            # Slurm, or a run on another node, can take seconds to answer.
            self.bench.background.start("stop", lambda _: selected.run.stop(), lambda _: self._poll())
            is_queued = selected.state.phase is Phase.QUEUED
            self.say("cancelling the job" if is_queued else "stopping after this step")

    def action_resume(self) -> None:
        selected = self.runs.selected
        if selected and "launch" not in self.bench.background:
            self.bench.background.start(
                "launch", lambda _: engine.resume(selected.run), lambda _: self._poll()
            )

    def action_pin(self) -> None:
        self.runs.toggle_pin()

    def runs_to_compare(self) -> list[Path]:
        return list(self.runs.charted) if self.runs.display else []

    def action_figure(self) -> None:
        self.runs.chart.next_figure()

    def action_move_cursor(self, direction: int, by_column: bool) -> None:
        self.runs.chart.move(direction, by_column=by_column)

    def action_spike(self, direction: int) -> None:
        if not self.runs.chart.go_to_spike(direction):
            self.say("the loss has no spikes")

    def action_rows(self) -> None:
        from soup_tui.screens.dialogs.trained_rows import TrainedRowsDialog

        selected = self.runs.selected
        chart = self.runs.chart
        if chart.cursor is None and not chart.go_to_spike(1):
            chart.move(0, by_column=False)
        if selected is None or chart.cursor is None:
            return
        steps = selected.history.steps_of(chart.cursor)
        name = selected.state.name
        self.bench.command = rows_command(selected.run, steps)

        def find(progress: Progress) -> "list[TrainedRow]":
            return selected.run.rows(steps, _MAX_ROWS_LISTED, look_in=[self.bench.data], progress=progress)

        def show(rows: "list[TrainedRow]") -> None:
            if self.is_active:
                title = f"rows of {steps_label(steps)}, highest loss first"
                self.app.push_screen(TrainedRowsDialog(title, name, rows, self))

        self.bench.background.start("trained rows", find, show)

    def action_prompt(self) -> None:
        from soup_tui.screens.dialogs.chat import ChatDialog

        if selected := self.runs.selected:
            tuned = model_of_run(selected.run)
            self.app.push_screen(ChatDialog(tuned.untuned, tuned))

    async def action_evaluate(self) -> None:
        if selected := self.runs.selected:
            self.bench.evaluated_run = selected.run.folder
            await self.app.run_action("show('evaluate')")

    def run_to_serve(self) -> str | None:
        return str(self.runs.selected.folder) if self.runs.selected else None

    def action_score(self) -> None:
        if selected := self.runs.selected:
            self.operate("loss", {"run": str(selected.folder)})

    def action_log(self) -> None:
        if selected := self.runs.selected:
            self.app.push_screen(
                DocumentDialog.of_text(
                    str(selected.run.log_file), selected.run.log_tail() or "The log is empty."
                )
            )

    async def action_write(self) -> None:
        text = to_yaml(self._config(), defaults=False)

        def write(name: str) -> None:
            path = Path(name).expanduser()
            if path.exists():
                raise InputError(f"{path} already exists; give another name.")
            with staged(path) as file:
                file.write(text.encode())
            self.bench.command = shlex.join(["soup-tui", "train", "--config", str(path)])
            self.say(f"wrote {path}")

        await self.ask_line("write the settings to", write, value=str(unused_path(Path("soup.yaml"))))

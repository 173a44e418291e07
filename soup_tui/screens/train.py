import shlex
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Container, Vertical

from soup_tui.display.charts import line_chart
from soup_tui.display.document import GAP, Styled, Tone, line
from soup_tui.display.runs import PHASES, loss_curves, standing
from soup_tui.engine.data.open_options import OpenOptions
from soup_tui.engine.errors import InputError
from soup_tui.engine.files import staged
from soup_tui.engine.options import build, parameters, values_of
from soup_tui.engine.training.config import Config, to_yaml
from soup_tui.engine.training.launch import TASK_OF_KIND, resume, train
from soup_tui.engine.training.run import Metric, Phase, Run, RunState, list_runs
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.dialogs.reader import Reader
from soup_tui.screens.workbench import Workbench
from soup_tui.widgets.canvas import Canvas
from soup_tui.widgets.form import Form
from soup_tui.widgets.keys import key
from soup_tui.widgets.line_list import LineList
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView

# The open dataset answers these.
_FROM_THE_DATASET = ("data.train", *(f"data.{each.name}" for each in parameters(OpenOptions)))
_MOST_RUNS = 30


class _Seen(NamedTuple):
    run: Run
    state: RunState
    metrics: list[Metric]


class TrainScreen(BenchScreen):
    """Train a LoRA adapter on the curated view. The form holds soup.yaml's keys; a blank one has its default.

    A run is a process of its own: it goes on when you quit or lose the connection. ◆ is the validation loss.
    """

    TAB = "train"
    DEFAULT_CSS = """
    TrainScreen {
        #columns { layout: horizontal; height: 1fr; }
        Form.pane { width: 45%; max-width: 60; padding-left: 1; }
        LineList.pane { height: auto; min-height: 3; max-height: 25%; }
        #standing { height: auto; max-height: 45%; padding-left: 1; background: $background; }
        Canvas { height: 1fr; }
    }
    """
    BINDINGS = [
        key("s,ctrl+s", "start", "start", "Start a run with these settings", show=True),
        key("e", "edit", "settings", "Change the settings", show=True),
        key("escape", "leave_form", "done", "Leave the settings", show=True),
        key("c", "stop", "stop", "Stop the run after its current step, with a checkpoint", show=True),
        key("r", "resume", "resume", "Go on with a stopped or failed run", show=True),
        key("l", "log", "log", "Read the end of the run's log", show=True),
        key("w", "write", "write yaml", "Save the settings as a soup.yaml"),
    ]

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        kind = bench.data.format.kind if bench.data.format else None
        bench.settings["task"] = TASK_OF_KIND.get(kind, "sft") if kind else "sft"
        bench.settings["output"] = _unused(Path(bench.settings.get("output") or "output"))
        asked = [each for each in parameters(Config) if each.name not in _FROM_THE_DATASET]
        self.form = Form(asked, bench.settings, classes="pane")
        self.list = LineList(self._line, moved=lambda _: self._show_run(), classes="pane")
        self.chart, self.standing = Canvas(), TextView(id="standing")
        self._panel = Vertical(self.standing, self.chart, classes="pane")
        self.standing.can_focus = False
        self.runs: list[_Seen] = []

    def body(self) -> ComposeResult:
        yield Container(self.form, Vertical(self.list, self._panel), id="columns")

    def on_mount(self) -> None:
        caption(self.form, "settings")
        caption(self.list, "runs")
        self.list.when_empty = "None yet."
        self._show_run()
        self.set_interval(1, self._poll)

    def on_screen_resume(self) -> None:
        self.form.fill(self.bench.settings)
        self._poll()

    def on_form_changed(self) -> None:
        self.bench.settings |= self.form.values
        self.redraw()

    def sync(self) -> None:
        pass

    def _poll(self) -> None:
        if self.is_active and "runs" not in self.bench.jobs:
            self.bench.jobs.start("runs", lambda _: _look_at_runs(), self._take_in)

    def _take_in(self, runs: list[_Seen]) -> None:
        if [seen[1:] for seen in runs] != [seen[1:] for seen in self.runs]:
            is_new = bool(runs) and not (self.runs and self.runs[0].run.folder == runs[0].run.folder)
            self.runs = runs
            self.list.update(len(runs), 0 if is_new else None)
            self._show_run()

    @property
    def _seen(self) -> _Seen | None:
        return self.runs[self.list.cursor] if self.runs else None

    def _line(self, index: int, width: int) -> Styled:
        state = self.runs[index].state
        sign, tone = PHASES[state.phase]
        return [(f"{sign} {state.phase}".ljust(12), tone), (state.name, Tone.PLAIN)]

    def _show_run(self) -> None:
        self.refresh_bindings()
        seen = self._seen
        if seen is None:
            advice = "Press e to name the model and change settings, then s to train. Try max_steps 10 first."
            self.standing.show([line(advice, Tone.DIM)])
            return
        _, state, metrics = seen
        caption(self._panel, state.name)
        said = [] if state.message == "training" else [line(state.message, PHASES[state.phase][1])]
        numbers = [line(text, Tone.BOLD)] if (text := standing(state, metrics)) else []
        self.standing.show(
            [*numbers, *said, *(line(note, Tone.DIM) for note in state.notes), GAP], keep_place=True
        )
        self.chart.show(partial(line_chart, loss_curves(metrics), state.steps))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        phase = self._seen.state.phase if self._seen else None
        return {
            "leave_form": self.form.has_focus_within,
            "edit": not self.form.has_focus_within,
            "stop": phase is not None and phase.is_live,
            "resume": phase in (Phase.STOPPED, Phase.FAILED),
            "log": phase is not None,
        }.get(action, True)

    def _config(self) -> Config:
        data = self.bench.data
        opened = {f"data.{name}": value for name, value in values_of(data.options).items()}
        if not self.form.values["base"]:
            self.form.focus_field("base")
            raise InputError("Name the model to tune as base.")
        return build(Config, self.form.values | opened | {"data.train": data.names})

    def action_start(self) -> None:
        config = self._config()

        def started(run: Run) -> None:
            output = self.bench.settings["output"] = _unused(config.output)
            self.form.fill({**self.bench.settings, "output": output})
            words = ["soup-tui", "train", "--config", str(run.config_file), "--output", str(output)]
            self.bench.command = shlex.join(words)
            self._poll()

        self.action_leave_form()
        if "launch" not in self.bench.jobs:
            self.bench.jobs.start("launch", lambda _: train(config), started)

    def action_edit(self) -> None:
        self.form.focus_field()

    def action_leave_form(self) -> None:
        self.set_focus(self.list)

    def action_stop(self) -> None:
        if seen := self._seen:
            seen.run.stop()
            self.say("stopping after this step")

    def action_resume(self) -> None:
        if seen := self._seen:
            resume(seen.run)
            self._poll()

    def action_log(self) -> None:
        if seen := self._seen:
            self.app.push_screen(
                Reader.of_text(str(seen.run.log_file), seen.run.log_tail() or "The log is empty.")
            )

    async def action_write(self) -> None:
        text = to_yaml(self._config(), defaults=False)

        def write(name: str) -> None:
            if (path := Path(name).expanduser()).exists():
                raise InputError(f"{path} already exists; give another name.")
            with staged(path) as file:
                file.write(text.encode())
            self.bench.command = shlex.join(["soup-tui", "train", "--config", str(path)])
            self.say(f"wrote {path}")

        await self.ask_line("write the settings to", write, value=str(_unused(Path("soup.yaml"))))


def _unused(path: Path) -> Path:
    """The path, or else the first like it with a number that nothing has."""
    stem = path.stem.rstrip("0123456789").removesuffix("-") if "-" in path.stem else path.stem
    numbered = (path.with_name(f"{stem}-{number}{path.suffix}") for number in count(2))
    return next(each for each in numbered if not each.exists()) if path.exists() else path


def _look_at_runs() -> list[_Seen]:
    return [_Seen(run, run.state(), run.metrics()) for run in list_runs()[:_MOST_RUNS]]

"""The Tools screen: every operation, below the detached jobs."""

from functools import partial
from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Container

from soup_tui.display.document import GAP, Styled, Tone, labelled, line
from soup_tui.display.jobs import job_line, show_job
from soup_tui.engine.command.catalog import load_operation, operation_names
from soup_tui.engine.command.jobs import DetachedJob, JobState, list_jobs
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.result import Result
from soup_tui.engine.data.dataset import open_dataset
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.workbench import Workbench
from soup_tui.widgets.keys import key
from soup_tui.widgets.line_list import LineList
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView

_MAX_JOBS = 8
_SECONDS_BETWEEN_POLLS = 0.5
_NAME_WIDTH = 17


class ListedJob(NamedTuple):
    job: DetachedJob
    state: JobState


def _read_jobs(_: object) -> list[ListedJob]:
    return [ListedJob(job, job.state()) for job in list_jobs()[:_MAX_JOBS]]


def _comparable(jobs: list[ListedJob]) -> list[tuple[str, JobState]]:
    return [(job.name, state) for job, state in jobs]


class ToolsScreen(BenchScreen):
    """Every command, with a form for its options. It runs on the curated dataset.

    A command that calls an LLM shows a few trial rows first. Then it runs as a background job, as pipelines
    do, and is listed here.
    """

    TAB = "tools"
    BINDINGS = [
        key("enter", "run", "run", "Fill in the tool's options and run it", show=True),
        key("enter", "job('open')", "open result", "Open the job's rows in Browse", show=True),
        key("s", "job('stop')", "stop", "Stop the job, keeping its results so far", show=True),
        key("r", "job('resume')", "resume", "Resume the job", show=True),
        key("d", "job('forget')", "forget", "Take the job off this list; its files stay"),
        key("slash", "find", "find", "Go to a tool by its name or purpose", show=True),
        key("p", "operate('recipe_export')", "pipeline", "Export this curation as a recipe", show=True),
        key("J,space", "read(1)", "read on", "Scroll down the description"),
        key("K", "read(-1)", "read back", "Scroll up the description"),
    ]

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._operations = [load_operation(name) for name in operation_names()]
        self.detached: list[ListedJob] = []
        self.list = LineList(self._line, moved=lambda _: self.sync(), picked=self._pick, classes="pane")
        self.about = TextView(classes="pane")
        self._shown_title = ""

    def body(self) -> ComposeResult:
        yield Container(self.list, self.about, classes="split")

    def on_mount(self) -> None:
        self._poll()
        self.set_interval(_SECONDS_BETWEEN_POLLS, lambda: self._poll() if self.is_current else None)

    def _poll(self) -> None:
        if "detached" not in self.bench.background:
            self.bench.background.start("detached", _read_jobs, self._update_jobs, failed=lambda _: None)

    def _update_jobs(self, jobs: list[ListedJob]) -> None:
        if _comparable(jobs) == _comparable(self.detached):
            return
        names = [each.job.name for each in jobs]
        cursor = self.list.cursor
        if self.bench.newest_job in names:
            cursor = names.index(self.bench.newest_job)
            self.bench.newest_job = ""
        elif cursor:  # It stays on its line as jobs come and go above it.
            cursor += len(jobs) - len(self.detached)
        self.detached = jobs
        self.list.update(len(jobs) + len(self._operations), cursor)
        self.sync()

    @property
    def _selected_job(self) -> ListedJob | None:
        return self.detached[self.list.cursor] if self.list.cursor < len(self.detached) else None

    def _operation_at(self, index: int) -> Operation[Result]:
        return self._operations[index - len(self.detached)]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        selected = self._selected_job
        if action == "run":
            return selected is None
        if action != "job":
            return True
        if selected is None:
            return False
        if parameters[0] == "open":
            return bool(selected.state.output)
        is_running = selected.state.phase == "running"
        return is_running if parameters[0] == "stop" else not is_running

    def _line(self, index: int, width: int) -> Styled:
        if index < len(self.detached):
            job, state = self.detached[index]
            return job_line(job.name, state)
        operation = self._operation_at(index)
        return [(operation.command.ljust(_NAME_WIDTH), Tone.BOLD), (operation.summary, Tone.DIM)]

    def sync(self) -> None:
        self.list.update(len(self.detached) + len(self._operations))
        caption(self.list, "jobs and tools" if self.detached else "tools")
        if selected := self._selected_job:
            title = f"{selected.job.name} · {selected.state.phase}"
            document = show_job(selected.state)
        else:
            operation = self._operation_at(self.list.cursor)
            gutter = max((len(each.flag) for each in operation.parameters), default=0) + 2
            flags = [labelled(each.flag, each.help, gutter=gutter) for each in operation.parameters]
            title = operation.invocation
            document = [line(operation.description), GAP, *flags]
        caption(self.about, title)
        self.about.show(document, keep_place=title == self._shown_title)
        if title != self._shown_title:
            self._shown_title = title
            self.refresh_bindings()

    def _pick(self, _: int) -> None:
        self.call_later(self.run_action, "job('open')" if self._selected_job else "run")

    def action_run(self) -> None:
        self.action_operate(self._operation_at(self.list.cursor).name)

    def action_job(self, action: str) -> None:
        selected = self._selected_job
        if selected is None:
            return
        job, state = selected
        if action == "open":
            # The app imports the screens, so its class cannot be named here.
            open_in_browse = partial(self.app.call_later, self.app.open, tab="browse")  # type: ignore[attr-defined]
            self.bench.background.start("open", lambda _: open_dataset(state.output), open_in_browse)
        else:
            {"stop": job.stop, "resume": job.resume, "forget": job.forget}[action]()
            self._poll()

    def _go_to_tool(self, text: str) -> None:
        wanted = text.strip().lower()
        matches = [each for each in self._operations if each.command.startswith(wanted)]
        matches += [
            each for each in self._operations if wanted in f"{each.command} {each.description}".lower()
        ]
        if not matches:
            raise InputError(f"No tool mentions {text}. Try another word.")
        self.list.move_to(len(self.detached) + self._operations.index(matches[0]))

    async def action_find(self) -> None:
        await self.ask_line("find a tool", self._go_to_tool)

    def action_read(self, pages: int) -> None:
        self.about.action_page(pages)

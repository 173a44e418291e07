"""Asks which runs to compare, and opens the comparison."""

from collections.abc import Sequence
from pathlib import Path

from soup_tui.display.document import Styled, Tone
from soup_tui.display.runs import phase_label
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.state import RunState
from soup_tui.screens.dialogs.menu import Menu
from soup_tui.screens.workbench import Workbench


def choose_and_compare(bench: Workbench, chosen: Sequence[Path] = ()) -> None:
    """Compare the runs in these folders, with menus for more until there are two. The oldest is the first."""

    def read_states(_: Progress) -> dict[Path, RunState]:
        folders = [*chosen, *(run.working_folder for run in bench.runs())]
        return {folder: Run(folder).state() for folder in folders}

    def ask(states: dict[Path, RunState], folders: list[Path]) -> None:
        from soup_tui.screens.dialogs.compare_runs import CompareRunsDialog

        if len(states) < 2:
            raise InputError("A comparison takes two runs. Start another on the Train screen.")
        if len(folders) > 1:
            folders.sort(key=lambda folder: states[folder].started)
            bench.app.push_screen(CompareRunsDialog(folders, bench))
            return

        def draw(folder: Path, width: int) -> Styled:
            state = states[folder]
            return [phase_label(state.phase), (f"{state.name}  ", Tone.PLAIN), (str(folder), Tone.DIM)]

        title = f"compare {states[folders[0]].name} with" if folders else "compare which run?"
        others = [folder for folder in states if folder not in folders]
        bench.app.push_screen(Menu(title, others, lambda folder: ask(states, [*folders, folder]), draw))

    bench.background.start("runs to compare", read_states, lambda states: ask(states, list(chosen)))

"""The Textual app, which opens datasets and switches between the screens."""

import asyncio
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module
from typing import Any

from textual.app import App, SystemCommand
from textual.dom import DOMNode
from textual.filter import LineFilter, NoColor
from textual.screen import Screen
from textual.timer import Timer

from soup_tui.display.cells import drawable
from soup_tui.display.document import line
from soup_tui.engine.command.catalog import load_operation, operation_names
from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.files import config_file
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.recent import remember_dataset
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.screens.background import BackgroundWork, attempt, is_saving, report, wait_for_saves
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.dialogs.document import Confirmation
from soup_tui.screens.dialogs.menu import Menu
from soup_tui.screens.workbench import BrowseRows, OpenDataset, Workbench
from soup_tui.widgets.keys import CANCEL_OPERATION, documented_keys, first_key, spell
from soup_tui.widgets.look import LIGHT_THEME, THEME
from soup_tui.widgets.preferences import preferences

_SECONDS_BETWEEN_POLLS = 1
_SECONDS_BEFORE_SAVE_NOTICE = 0.3
_SECONDS_BETWEEN_SAVE_CHECKS = 0.05
_SECONDS_BETWEEN_MOUNT_CHECKS = 0.001
_THREAD_SWITCH_SECONDS = 0.0005


class SoupApp(App[None]):
    """The app, on a dataset or else on the picker.

    `settings` are soup.yaml values under dotted keys. `companions` are paths that the picker offers first.
    """

    TITLE = "soup-tui"
    CSS = """
    * { scrollbar-background: transparent; scrollbar-color: $foreground 25%; }
    ToastRack { margin-bottom: 1; }
    Toast { padding: 0 1; width: auto; max-width: 90%; }
    """

    def __init__(
        self,
        data: Dataset | None,
        settings: dict[str, Any] | None = None,
        *,
        open_options: OpenOptions | None = None,
        companions: Sequence[str] = (),
        tab: str = "browse",
    ) -> None:
        super().__init__()
        self.bench: Workbench | None = None
        self._initial_data = data
        self._settings = settings or {}
        options = open_options or OpenOptions()
        if data is not None:
            # The other options say how to read this one dataset, so they are not carried to the next.
            options = OpenOptions(raw=options.raw, workspace=options.workspace, author=options.author)
        self._open_options = options
        self._companions = companions
        self._first_tab = tab
        self._tabs: dict[str, BenchScreen] = {}
        self._opening = BackgroundWork(self, lambda: None)
        self._quit_timer: Timer | None = None
        self._quit_question: Confirmation | None = None
        self._apply_preferences()
        self.animation_level = "none"
        # A thread that is converting a table would otherwise hold up each step of a redraw by 5 ms.
        sys.setswitchinterval(_THREAD_SWITCH_SECONDS)

    def _apply_preferences(self) -> None:
        self.register_theme(THEME)
        self.register_theme(LIGHT_THEME)
        theme = preferences().theme or THEME.name
        if theme not in self.available_themes:
            known = ", ".join(sorted(self.available_themes))
            raise InputError(f"In {config_file()}, theme must be one of {known}.")
        self.theme = theme
        if preferences().keys:
            from soup_tui.screens.keymap import check_keys

            check_keys()

    def notify(self, message: str, **options: Any) -> None:
        """Show a toast. Its message may quote the dataset, so it is never markup."""
        options["markup"] = False
        super().notify(drawable(message).expandtabs(1), **options)

    def copy_to_clipboard(self, text: str) -> None:
        """Copy text. A file name that is not UTF-8 has lone surrogates, which are copied as escapes."""
        super().copy_to_clipboard(text.encode(errors="backslashreplace").decode())

    def get_line_filters(self) -> Sequence[LineFilter]:
        # Under NO_COLOR, Textual would still send shades of grey and a background colour.
        return [NoColor()] if self.no_color else super().get_line_filters()

    async def on_mount(self) -> None:
        if self._initial_data is None:
            await self.action_pick_dataset()
        else:
            await self.open(self._initial_data)
        self.set_interval(_SECONDS_BETWEEN_POLLS, self._poll)

    def _poll(self) -> None:
        if self.bench:
            self.bench.poll()

    @property
    def _running_commands(self) -> list[str]:
        return self.bench.operations.commands if self.bench else []

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "cancel_operation" or bool(self._running_commands)

    def action_cancel_operation(self) -> None:
        """Ask even if only one is running, since the same key cuts text in a field."""
        assert self.bench
        operations = self.bench.operations

        def cancel(command: str) -> None:
            if command in operations.commands:
                operations.cancel(command)
                self.notify(f"Cancelled {command}.")

        self.push_screen(Menu("cancel", operations.commands, cancel, footnote="enter cancels this command"))

    def action_help_quit(self) -> None:
        """Answer ctrl+c. Textual's own answer is markup, which `notify` would show as it is."""
        keys = (name for name, active in self.active_bindings.items() if active.binding.action == "app.quit")
        message = f"Press {spell(next(keys, 'ctrl+q'))} to quit."
        if self._running_commands:
            message += f" Press {first_key(CANCEL_OPERATION)} to cancel a running command."
        self.notify(message)

    async def action_quit(self) -> None:
        commands = self._running_commands
        if not commands:
            self._quit()
        elif self._quit_question not in self.screen_stack:
            warning = f"Still running: {', '.join(commands)}. Quitting cancels it."
            self._quit_question = Confirmation("quit?", [line(warning)], self._quit)
            await self.push_screen(self._quit_question)

    def _stop_work(self) -> None:
        if self.bench:
            self.bench.operations.cancel(*self._running_commands)
            self.bench.close()

    def _quit(self) -> None:
        """Quit as soon as any save in progress is on disk. Until then the screen shows its progress."""
        self._stop_work()
        if not is_saving():
            self.exit()
        elif self._quit_timer is None:
            self.set_timer(
                _SECONDS_BEFORE_SAVE_NOTICE, partial(self.notify, "Finishing the save, and then quitting.")
            )
            self._quit_timer = self.set_interval(_SECONDS_BETWEEN_SAVE_CHECKS, self._exit_if_saved)

    def _exit_if_saved(self) -> None:
        if not is_saving():
            # Deferred twice, so that a SaveFailed message from the save is handled first.
            self.call_later(self.call_later, self._exit_if_still_quitting)

    def _exit_if_still_quitting(self) -> None:
        if self._quit_timer:
            self.exit()

    def on_save_failed(self) -> None:
        if self._quit_timer:
            self._quit_timer.stop()
            self._quit_timer = None

    def on_unmount(self) -> None:
        self._stop_work()
        wait_for_saves()

    async def open(self, data: Dataset, tab: str = "") -> None:
        """Replace the current dataset, and all its screens, with this one."""
        if self.bench:
            self.bench.close()
        while len(self.screen_stack) > 1:
            await self.pop_screen()
        for screen in self._tabs.values():
            self.uninstall_screen(screen)
            await screen.remove()
        self._tabs = {}
        previous = self.bench
        self.bench = Workbench(self, data, self._settings, self._redraw)
        if previous:
            self.bench.carry_over(previous)
        self.bench.load()
        await self.action_show(tab or self._first_tab)
        self.bench.background.start("recent", lambda _: remember_dataset(data))

    async def on_browse_rows(self, message: BrowseRows) -> None:
        if not self.bench or self.bench.data is not message.data:
            await self.open(message.data, "browse")
        while len(self.screen_stack) > 1 and not isinstance(self.screen, BenchScreen):
            await self.pop_screen()
        assert self.bench
        self.bench.select_rows(message.label, message.numbers)
        self.bench.move(message.cursor)
        await self.action_show("browse")

    def _redraw(self) -> None:
        for screen in self.screen_stack:
            if isinstance(screen, BenchScreen):
                attempt(self, screen.redraw)

    async def action_show(self, tab: str) -> None:
        if tab not in self._tabs:
            # Imported on first use, so that the first rows show sooner.
            screen_class = getattr(import_module(f"soup_tui.screens.{tab}"), f"{tab.title()}Screen")
            self._tabs[tab] = screen_class(self.bench)
            self.install_screen(self._tabs[tab], tab)
        if len(self.screen_stack) > 1:
            await self.switch_screen(tab)
        else:
            await self.push_screen(tab)

    def on_open_dataset(self, message: OpenDataset) -> None:
        self._opening.start(
            "open", lambda _: Dataset(message.names, self._open_options), partial(self.call_later, self.open)
        )

    async def action_pick_dataset(self, together: bool = False) -> None:
        """Open the dataset that the user picks: alone or `together` with the one that is open."""
        from soup_tui.screens.picker import PickerScreen

        names = self.bench.data.names if together and self.bench else ()
        if together and (not names or "-" in names):
            raise InputError("These rows have no file. Export them to one first.")

        def accept(name: str) -> None:
            self.on_open_dataset(OpenDataset([*names, name]))

        leave = self.pop_screen if self.bench else self.exit
        await self.push_screen(PickerScreen(accept, self._companions, leave))

    async def run_action(self, *arguments: Any, **keywords: Any) -> bool:
        """Run an action, and show an error from the engine as a toast instead of crashing."""
        try:
            handled = await super().run_action(*arguments, **keywords)
            # Keys that were typed ahead wait for the dialog that this one opened.
            while self.screen_stack and self.screen.is_attached and not self.screen.is_mounted:
                await asyncio.sleep(_SECONDS_BETWEEN_MOUNT_CHECKS)
            return handled
        except (SoupError, OSError) as error:
            report(self, error)
            return True

    def get_system_commands(self, screen: Screen[Any]) -> Iterator[SystemCommand]:
        """Fill the command palette with the screen's keys and every operation."""

        def command(title: str, description: str, action: str, owner: DOMNode) -> SystemCommand:
            return SystemCommand(title, description, partial(self.call_later, self.run_action, action, owner))

        for names, (owner, binding, *_) in documented_keys(screen):
            yield command(binding.tooltip, f"key {names[0]}", binding.action, owner)
        if isinstance(screen, BenchScreen):
            for operation in map(load_operation, operation_names()):
                yield command(
                    operation.invocation.removeprefix("soup-tui "),
                    operation.summary,
                    f"operate({operation.name!r})",
                    screen,
                )
        yield SystemCommand("Theme", "Change the colours", self.action_change_theme)

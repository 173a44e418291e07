"""The Masks screen."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from textual.app import ComposeResult
from textual.containers import Container, Horizontal

from soup_tui.display.document import Styled, Tone
from soup_tui.display.masks import max_length_line
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import build, values_of
from soup_tui.engine.data.row import Row
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.masking.commands.doctor import DoctorOptions, DoctorResult, doctor
from soup_tui.engine.masking.length_limits import Limit
from soup_tui.engine.masking.settings import MaskOptions, MaskSettings
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.trained_model import find_model
from soup_tui.screens.background import report
from soup_tui.screens.dialogs.menu import Menu
from soup_tui.screens.mask_pane import MaskPane
from soup_tui.screens.rows import RowScreen
from soup_tui.screens.workbench import MASK_KEYS, Workbench
from soup_tui.widgets.keys import key, yielding_key

# The training modes that the mode key cycles through, with the settings of each.
_DEFAULT_MODE = {
    "train_on_responses_only": None,
    "train_on_messages_with_train_field": False,
    "mask_history": False,
    "sequence_per_reply": False,
}
_MODES: dict[str, dict[str, Any]] = {
    "the replies": _DEFAULT_MODE,
    "the last reply": _DEFAULT_MODE | {"mask_history": True},
    "each reply in its own context": _DEFAULT_MODE | {"sequence_per_reply": True},
    "flagged messages": _DEFAULT_MODE | {"train_on_messages_with_train_field": True},
    "every token": _DEFAULT_MODE | {"train_on_responses_only": False},
}
# The range of the keys that double and halve max_length, and where they start if it is not set.
_MIN_LENGTH = 8
_MAX_LENGTH = 1 << 20
_STARTING_LENGTH = 2048


@dataclass
class _DoctorScan:
    """The doctor's scan of all rows, with the positions that it has flagged so far.

    `waiting` is the action that needs the scan. It is called after each update, until it returns True.
    """

    cache_key: object = None
    flagged: list[int] = field(default_factory=list)
    result: DoctorResult | None = None
    waiting: Callable[[], bool] | None = None


class MasksScreen(RowScreen):
    """See the current row as the model's tokenizer and chat template render it. Training uses these labels.

    Tokens between ⟦ and ⟧ are trained, the others are masked, and those after ✂ are cut off.
    """

    TAB = "masks"
    DEFAULT_CSS = """
    MasksScreen.-narrow .split > RowTable { height: 6; }
    MasksScreen.-wide .split > RowTable { width: 33%; }
    MasksScreen.-wide.-comparing .split > RowTable { width: 20%; }
    """
    BINDINGS = [
        key("m", "choose_model", "model", "Choose the model, its template and what is trained", show=True),
        key(
            "right,l", "move_cursor(1)", "token", "Go to the next token, and see its id and label", show=True
        ),
        key("n", "next_finding", "next finding", "Go to the next row that has a finding", show=True),
        key("c", "lengths", "lengths", "See how many rows each max_length would truncate", show=True),
        key(
            "t",
            "next_mode",
            "mode",
            "Train replies, the last reply, each reply in its own context, flagged messages or everything",
            show=True,
        ),
        key("v", "compare", "compare", "Show another model beside this one", show=True),
        key(
            "L",
            "toggle_loss",
            "loss",
            "Show each token's loss, under the model or one of your runs",
            show=True,
        ),
        key("left,h", "move_cursor(-1)", "token back", "Go to the previous token"),
        key("w", "jump_to_boundary(1)", "span", "Go to the next start or end of a trained span"),
        key("b", "jump_to_boundary(-1)", "span back", "Go to the previous start or end of a trained span"),
        key("plus,equals_sign", "scale_length(2)", "longer", "Double max_length"),
        key("minus", "scale_length(0.5)", "shorter", "Halve max_length"),
        key("T", "choose_template", "template", "Use another chat template"),
        yielding_key(
            "V", "choose_variables", "variables", "Set chat_template_kwargs, such as enable_thinking=false"
        ),
        yielding_key("E", "toggle_empty_think", "empty think", "Mask empty think blocks, or train them"),
        key("vertical_line", "toggle_separators", "edges", "Show a bar between tokens, and every space"),
    ]

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.panes = [MaskPane(bench.background, self.redraw) for _ in range(2)]
        self.detail = self.panes[0]
        self.panes[1].display = False
        self._other_model = ""
        self._with_loss = False
        self._tuned: ModelRef | None = None
        self._scan = _DoctorScan()

    def body(self) -> ComposeResult:
        for pane in self.panes:
            pane.shows_separators = bool(self.app.no_color)
        yield Container(self.table, Horizontal(*self.panes), classes="split")

    def show_row(self, row: Row | None) -> None:
        try:
            settings = self._tuned.settings if self._tuned else self.bench.mask_settings
        except InputError as error:
            self.panes[0].show_message(str(error), Tone.BAD)
            return
        if row is None or settings is None:
            for pane in self.panes:
                pane.show_message(
                    "Masks shows which tokens of a row a model would be trained on." if row else ""
                )
            return
        model = self._tuned or ModelRef("", settings).untuned
        self.panes[0].request(model, row, with_loss=self._with_loss)
        if self._other_model:
            other = ModelRef("", replace(settings, model=self._other_model)).untuned
            self.panes[1].request(other, row, with_loss=self._with_loss)

    @property
    def _settings(self) -> MaskSettings:
        settings = self.bench.mask_settings
        if settings is None:
            raise InputError("Press m to choose a model first.")
        return settings

    def _change_settings(self, **values: Any) -> None:
        self._tuned = None  # A run is only ever shown with its own settings.
        self.bench.settings |= {MASK_KEYS[name]: value for name, value in values.items()}
        self.remember("doctor", **values_of(self._settings), show_mask=1)
        self.redraw()

    def action_next_mode(self) -> None:
        settings = values_of(self._settings)
        modes = list(_MODES)
        current = next(
            (index for index, mode in enumerate(modes) if _MODES[mode].items() <= settings.items()), 0
        )
        mode = modes[(current + 1) % len(modes)]
        self._change_settings(**_MODES[mode])
        self.say(f"training on {mode}")

    def action_scale_length(self, factor: float) -> None:
        length = round((self._settings.max_length or _STARTING_LENGTH) * factor)
        self._set_length(min(max(length, _MIN_LENGTH), _MAX_LENGTH))

    def _set_length(self, length: int) -> None:
        self._change_settings(max_length=length)
        self.say(f"max_length {length:,}")

    async def action_choose_template(self) -> None:
        await self.ask_line(
            "chat template",
            lambda text: self._change_settings(chat_template=text.strip()),
            value=self._settings.chat_template or "",
            hint="chatml, plain, qwen3, a Jinja file or a model; blank for the model's own",
        )

    async def action_choose_variables(self) -> None:
        def set_variables(text: str) -> None:
            # Building the options first keeps a mistake out of the settings.
            options = build(MaskOptions, {"chat_template_kwargs": text.strip()})
            self._change_settings(chat_template_kwargs=options.chat_template_kwargs)

        await self.ask_line(
            "template variables",
            set_variables,
            value=self._settings.chat_template_kwargs or "",
            hint="enable_thinking=false,reasoning_effort=low, or JSON; a row's own values override these",
        )

    def action_toggle_empty_think(self) -> None:
        is_masked = not self._settings.mask_empty_think
        self._change_settings(mask_empty_think=is_masked)
        self.say(f"empty think blocks are {'masked' if is_masked else 'trained'}")

    async def action_compare(self) -> None:
        def compare(model: str) -> None:
            self._other_model = model.strip()
            self.set_class(bool(self._other_model), "-comparing")
            self.panes[1].display = bool(self._other_model)
            for pane in self.panes:
                pane.shows_model_name = bool(self._other_model)
                pane.draw()

        await self.ask_line(
            "compare with",
            compare,
            value=self._other_model,
            hint="a second model; leave blank to stop comparing",
        )

    def action_toggle_loss(self) -> None:
        def show(run: Run | None) -> None:
            base = None if run else self._settings.model
            model = find_model(base, str(run.folder) if run else None, MaskOptions())
            self._with_loss = True
            self._tuned = model if run else None
            self.redraw()

        def draw_choice(run: Run | None, _: int) -> Styled:
            return [(run.state().name if run else "the base model", Tone.PLAIN)]

        if self._with_loss:
            self._with_loss = False
            self._tuned = None
            self.redraw()
        elif runs := [run for run in self.bench.runs() if run.state().saved or run.last_checkpoint()]:
            self.app.push_screen(Menu("show the loss under", [None, *runs], show, draw_choice))
        else:
            show(None)

    @property
    def _focused_pane(self) -> MaskPane:
        return self.panes[1] if self.panes[1].has_focus else self.panes[0]

    def action_move_cursor(self, offset: int) -> None:
        self._focused_pane.move_cursor(offset)

    def action_jump_to_boundary(self, direction: int) -> None:
        self._focused_pane.jump_to_boundary(direction)

    def action_read(self, pages: int) -> None:
        for pane in self.panes:
            pane.action_page(pages)

    def action_toggle_separators(self) -> None:
        for pane in self.panes:
            pane.shows_separators = not pane.shows_separators
            pane.draw()

    def _with_doctor_scan(self, then: Callable[[], bool], *, cache_key: object) -> None:
        """Call `then` now and as findings arrive, until it returns True. A new `cache_key` scans again."""
        if self._scan.cache_key != cache_key:
            scan = _DoctorScan(cache_key)
            self._scan = scan

            def receive(update: list[int] | DoctorResult) -> None:
                if isinstance(update, list):
                    scan.flagged += update
                else:
                    scan.result = update
                if scan.waiting and self.is_active and scan.waiting():
                    scan.waiting = None

            def fail(error: Exception) -> None:
                scan.cache_key = None
                report(self.app, error)

            arguments = self.bench.data, DoctorOptions(**values_of(self._settings))
            self.bench.background.start_in_child(
                "masking", doctor.run, arguments, receive, partial=receive, failed=fail
            )
        self._scan.waiting = None if then() else then

    def action_next_finding(self) -> None:
        def jump() -> bool:
            row = self.bench.row
            flagged = self._scan.flagged
            is_complete = self._scan.result is not None
            following = bisect_right(flagged, row.position if row else -1)
            if following < len(flagged):
                self.bench.go_to(flagged[following])
            elif not is_complete:
                return False
            elif flagged:
                self.bench.go_to(flagged[0])
            else:
                self.say("no row has a finding")
            return True

        # Dropping a flagged row needs no new scan, but an edit does.
        edits = self.bench.data.journal.latest_edits().tobytes()
        version = self.bench.version
        self._with_doctor_scan(jump, cache_key=(version.source, version.reader, self._settings, edits))

    def action_lengths(self) -> None:
        settings = self._settings

        def show() -> bool:
            if result := self._scan.result:
                draw = partial(max_length_line, result.limits, settings.max_length)
                advice = "bars count the rows that need each length; enter sets max_length"
                self.app.push_screen(Menu("maximum length", result.limits, choose, draw, advice))
            return result is not None

        def choose(limit: Limit) -> None:
            self._set_length(limit.max_length)

        self._with_doctor_scan(show, cache_key=(self.bench.version, replace(settings, max_length=None)))

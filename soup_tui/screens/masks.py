from soup_tui.display.document import GAP, Tone, line
from soup_tui.display.masks import LEGEND, show_mask, token_counts
from soup_tui.engine.data.row import Row
from soup_tui.engine.errors import InputError, explain
from soup_tui.engine.masking.encoded import Preview
from soup_tui.engine.masking.previewer import Previewer
from soup_tui.engine.masking.settings import MaskSettings
from soup_tui.engine.options import values_of
from soup_tui.screens.rows import RowScreen
from soup_tui.screens.workbench import Workbench
from soup_tui.widgets.keys import key
from soup_tui.widgets.look import caption


class MasksScreen(RowScreen):
    """The current row as the model's tokenizer and chat template render it. Training uses these very labels.

    Tokens between ⟦ and ⟧ are trained, the others are masked, and those after ✂ are cut off.
    """

    TAB = "masks"
    DEFAULT_CSS = """
    MasksScreen.-narrow .split > RowTable { height: 6; }
    MasksScreen.-wide .split > RowTable { width: 33%; }
    """
    BINDINGS = [
        key("m", "choose_model", "model", "Choose the model, its template and what is trained", show=True)
    ]

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.preview: Preview | None = None
        self._previewer = Previewer()
        self._asked: tuple[MaskSettings, Row] | None = None

    def on_unmount(self) -> None:
        self._previewer.close()

    def show_row(self, row: Row | None) -> None:
        if row is None:
            self.preview = self._asked = None
            self.detail.show([])
            return
        try:
            settings = self.bench.mask_settings
        except InputError as error:
            self._explain(str(error), Tone.BAD)
            return
        if settings is None:
            self._explain("Masks shows which tokens of a row a model would be trained on.", Tone.PLAIN)
        # One at a time: when a preview arrives, the row that is current by then is asked for.
        elif (settings, row) != self._asked and "preview" not in self.bench.jobs:
            if not self._asked or settings.model != self._asked[0].model:
                caption(self.detail, "")
                self.detail.show([line(f"Loading the tokenizer of {settings.model}…", Tone.DIM)])
            self._asked = settings, row
            self.bench.jobs.start(
                "preview", lambda _: self._previewer.preview(settings, row), self._show, failed=self._fail
            )

    def _show(self, preview: Preview) -> None:
        assert self._asked
        self.preview = preview
        counts = f" · {token_counts(preview.sides[0])}" if len(preview.sides) == 1 else ""
        caption(self.detail, f"row {preview.row:,}{counts}", LEGEND)
        self.detail.show(show_mask(preview))
        self.remember("doctor", **values_of(self._asked[0]), show_mask=1)
        self.redraw()

    def _fail(self, error: Exception) -> None:
        asked = self._asked
        self._explain(explain(error), Tone.BAD)
        self._asked = asked
        self.redraw()

    def _explain(self, text: str, tone: Tone) -> None:
        self.preview = self._asked = None
        caption(self.detail, "")
        advice = (
            "Press m and name a model: a Hub name such as HuggingFaceTB/SmolLM2-135M-Instruct, or a folder."
        )
        self.detail.show([line(text, tone), GAP, line(advice, Tone.DIM)])

"""The Evaluate screen's view of the rows: their list, and the current one's prompt and replies."""

from textual.app import ComposeResult
from textual.containers import Container, Horizontal, Vertical

from soup_tui.display.cases import (
    case_line,
    score_width,
    scores_line,
    show_output,
    show_prompt,
    show_reference,
)
from soup_tui.display.document import GAP, Block, Document, Styled, Tone
from soup_tui.engine.evaluation.outcomes import CaseSelection, Outcome, cases_with
from soup_tui.engine.evaluation.scorecard import CaseResult
from soup_tui.widgets.line_list import LineList
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView


class EvaluateRows(Vertical):
    """A wide terminal has the replies side by side, and a narrow one has them stacked in one pane."""

    DEFAULT_CSS = """
    EvaluateRows {
        height: 1fr;
        #upper { layout: horizontal; height: 45%; }
        #beside { height: 1fr; }
        #stacked { display: none; }
    }
    """

    def __init__(self) -> None:
        super().__init__()
        self.list = LineList(self._line, moved=lambda _: self._show_current(), classes="pane")
        self.list.when_empty = "There are no such rows. Press f to choose others."
        self.prompt = TextView(classes="pane")
        self.beside = [TextView(classes="pane") for _ in ("base", "tuned", "reference")]
        self.stacked = TextView(id="stacked", classes="pane")
        self.selection: CaseSelection | None = None
        self.cases: list[CaseResult] = []
        self._is_wrong: list[bool] = []
        self._score_width = 1

    def compose(self) -> ComposeResult:
        yield Container(self.list, self.prompt, id="upper")
        yield Horizontal(*self.beside, id="beside")
        yield self.stacked

    @property
    def current(self) -> CaseResult | None:
        return self.cases[self.list.cursor] if self.cases else None

    def show(self, selection: CaseSelection) -> None:
        self.selection = selection
        indexes = selection.indexes()
        wrong = cases_with(Outcome.WRONG, selection.scorecard, selection.metric)
        self.cases = [selection.scorecard.cases[index] for index in indexes]
        self._is_wrong = [index in wrong for index in indexes]
        self._score_width = score_width(self.cases, selection.metric)
        self.list.update(len(indexes), 0)
        self._show_current()

    def read(self, pages: int) -> None:
        for view in (*self.beside, self.stacked):
            view.action_page(pages)

    def _line(self, index: int, width: int) -> Styled:
        assert self.selection
        return case_line(
            self.cases[index],
            self.selection.metric,
            width,
            is_wrong=self._is_wrong[index],
            score_width=self._score_width,
        )

    def _show_current(self) -> None:
        assert self.selection
        selection = self.selection
        metric = selection.metric
        title = [selection.group, selection.outcome and selection.outcome.label(metric)]
        place = f"{self.list.cursor + 1:,} of {len(self.cases):,}" if self.cases else ""
        caption(self.list, " · ".join(filter(None, [*title, f"worst first by {metric.name}"])), place)
        result = self.current
        if result is None:
            for view in (self.prompt, *self.beside, self.stacked):
                caption(view, "")
                view.show([])
            return
        earlier, last = show_prompt(result)
        caption(self.prompt, f"row {result.number:,} of {result.source}")
        self.prompt.show([*earlier, *last], first_block=len(earlier))
        self._show_outputs(result, selection)

    def _show_outputs(self, result: CaseResult, selection: CaseSelection) -> None:
        scorecard = selection.scorecard
        metrics = sorted(scorecard.metrics, key=lambda metric: metric is not selection.metric)
        panes: list[tuple[Styled, Styled, Document]] = [
            (
                [(side, Tone.KEY if is_tuned else Tone.USER), (f" {name}", Tone.PLAIN)],
                scores_line(result, metrics, is_tuned=is_tuned),
                show_output(prediction, result.case),
            )
            for side, name, prediction, is_tuned in (
                ("base", scorecard.base_name, result.base, False),
                ("tuned", scorecard.tuned_name, result.tuned, True),
            )
        ]
        panes.append(([("reference", Tone.ASSISTANT)], [], show_reference(result.case)))
        for view, (title, scores, document) in zip(self.beside, panes, strict=True):
            caption(view, title)
            view.show([Block(scores), GAP, *document] if scores else document)

        # A base model's long reply would push the two that matter most out of sight.
        base, tuned, reference = panes
        stacked: Document = []
        for title, scores, document in (tuned, reference, base):
            stacked += [Block([title[0], ("  ", Tone.PLAIN), *scores])]
            stacked += [Block(block.body, [("  ", Tone.PLAIN), *block.label]) for block in document]
        caption(self.stacked, "replies", "b finds the training rows behind this one")
        self.stacked.show(stacked)

"""What the user can do about an evaluation: blame training rows, fix an evaluated row, or review replies."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from soup_tui.engine.core.options import build, narrowed, values_of
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.proposals import propose_edit_of
from soup_tui.engine.data.row import Row
from soup_tui.engine.duplicates.row_vectors import BY_WORDS
from soup_tui.engine.evaluation.attribution.suspects import Attribution, Suspect, attribute, locate
from soup_tui.engine.evaluation.blind_review import BlindReview
from soup_tui.engine.evaluation.commands.blame import BlameOptions, blame, chosen_cases
from soup_tui.engine.evaluation.outcomes import CaseSelection, failing_cases
from soup_tui.engine.evaluation.run_data import HELD_OUT
from soup_tui.engine.evaluation.scorecard import CaseResult
from soup_tui.engine.evaluation.source_rows import source_row
from soup_tui.engine.inference.embeddings.embedder import EmbedOptions
from soup_tui.engine.training.runs.run import Run
from soup_tui.screens.background import report
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.dialogs.dialog import Dialog
from soup_tui.screens.evaluate_runner import Evaluation
from soup_tui.screens.workbench import BLAMING, BrowseRows

_FIND_ROW = "finding the row"
_REVIEW = "preparing the review"


class FollowUps:
    """Each starts in the background, and opens its dialog if the screen is still in front by then.

    Blame can take minutes, so its dialog goes to `present`, which keeps it until the screen is back.
    """

    TASKS = (BLAMING, _FIND_ROW, _REVIEW)

    def __init__(
        self, screen: BenchScreen, evaluation: Evaluation, present: Callable[[Dialog], object]
    ) -> None:
        self._present = present
        self._screen = screen
        self._bench = screen.bench
        self._options, self._result = evaluation
        self._run = Run(self._result.run)

    def blame_row(self, selection: CaseSelection, case: CaseResult) -> None:
        self._blame(self._blame_options(selection, [case]))

    def blame_failures(self, selection: CaseSelection) -> None:
        failing = failing_cases(selection.scorecard, selection.metric)
        selected = set(selection.indexes()) & set(failing)
        if not selected:
            self._screen.say(f"no row here is wrong or worse in {selection.metric.name}")
            return
        cases = (
            [] if len(selected) == len(failing) else [selection.scorecard.cases[each] for each in selected]
        )
        self._blame(self._blame_options(selection, cases))

    def _blame_options(self, selection: CaseSelection, cases: Sequence[CaseResult]) -> BlameOptions:
        """The options with which the command explains these cases, or without any, all the failures."""
        scorecard = selection.scorecard
        sources = {case.source for case in cases or scorecard.cases}
        is_ambiguous = sources != {case.source for case in self._result.scorecard.cases}
        values = {
            "run": self._options.run,
            "row": sorted({case.number for case in cases}),
            "source": min(sources) if is_ambiguous and len(sources) == 1 else None,
            "metric": None if selection.metric is scorecard.main else selection.metric.name,
        }
        return build(BlameOptions, values | self._bench.embedding)

    def _blame(self, options: BlameOptions) -> None:
        from soup_tui.screens.dialogs.suspects import SuspectsDialog

        bench = self._bench
        cases, metric = chosen_cases(self._result, options)
        embedding = narrowed(options, EmbedOptions)
        bench.embedding = values_of(embedding)
        bench.command = blame.command_line(None, options)

        def find(attribution: Attribution) -> None:
            def show(suspects: list[Suspect]) -> None:
                self._present(
                    SuspectsDialog(self._screen, self._run, self._result.tuned, attribution, suspects)
                )

            bench.background.start(BLAMING, partial(locate, self._run, attribution, [bench.data]), show)

        def failed(error: Exception) -> None:
            """The usual cause is an embedding model that cannot be had, so the form offers another."""
            report(bench.app, error)
            if self._screen.is_active and options.embed_model != BY_WORDS:
                self._screen.ask(
                    "try another embedding model; tfidf needs no download",
                    EmbedOptions,
                    {"embed_model": BY_WORDS},
                    lambda chosen: self._blame(replace(options, **values_of(chosen))),
                )

        arguments = options.run, cases, metric, options.top, embedding
        bench.background.start_in_child(BLAMING, attribute, arguments, find, failed=failed)
        self._screen.say("searching the training rows")

    def _with_source_row(self, case: CaseResult, then: Callable[[Dataset, Row], object]) -> None:
        find = partial(source_row, self._result, self._options, case, self._bench.data)
        self._bench.background.start(_FIND_ROW, find, lambda found: self._screen.is_active and then(*found))

    def edit(self, case: CaseResult) -> None:
        from soup_tui.screens.dialogs.edit import EditDialog

        def open_editor(data: Dataset, row: Row) -> None:
            def save(record: Record) -> None:
                self._screen.decide_in([(data, propose_edit_of(row, data.row(row.number), record))])
                is_stored = self._result.scorecard.name == HELD_OUT and case.source != self._guard_name
                effect = "for later runs; this one keeps its copy" if is_stored else "s evaluates it again"
                self._screen.say(f"saved in {data.name}: {effect}")

            reference = case.case.reference
            self._bench.app.push_screen(EditDialog(row, save, start_at=reference.text if reference else ""))

        self._with_source_row(case, open_editor)

    @property
    def _guard_name(self) -> str | None:
        return self._result.guard.name if self._result.guard else None

    def browse(self, case: CaseResult) -> None:
        def show(data: Dataset, row: Row) -> None:
            self._bench.app.post_message(BrowseRows(data, "evaluated row", [row.number]))

        self._with_source_row(case, show)

    def review(self) -> None:
        from soup_tui.screens.blind_review import BlindReviewScreen

        app = self._bench.app
        author = self._bench.data.options.author

        def prepare(_: Progress) -> Dataset:
            return BlindReview(self._run, self._result.scorecard).open(author)

        def show(pairs: Dataset) -> None:
            if self._screen.is_active:
                self._screen.remember("blind_review", run=self._options.run)
                app.switch_screen(BlindReviewScreen(app, pairs, self._screen.history))

        self._bench.background.start(_REVIEW, prepare, show)

"""The Review screen."""

from functools import partial
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.binding import Binding

from soup_tui.display.conversation import show_decisions
from soup_tui.display.document import GAP, Document, Tone, line
from soup_tui.display.review_status import show_review_status
from soup_tui.engine.annotation.answering import as_arguments, propose_answers, propose_confirming
from soup_tui.engine.annotation.form import Values, fields_for
from soup_tui.engine.annotation.queue import assignees
from soup_tui.engine.annotation.status import ReviewStatus, rows_per_hour, status_of
from soup_tui.engine.core.decision import (
    ASSIGNMENT_VERBS,
    BLIND_SUFFIX,
    Change,
    Decision,
    Proposal,
    Verb,
    Verdict,
    as_ranking,
)
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import count
from soup_tui.engine.curation.review_index import among
from soup_tui.engine.data.derived_columns import VERDICT
from soup_tui.engine.data.opinions import without_known_answers, without_opinions
from soup_tui.engine.data.proposals import as_in_source, propose, propose_verdict
from soup_tui.engine.data.row import Row
from soup_tui.engine.data.row_review import RowReview
from soup_tui.screens.base import TAB_BINDINGS, BenchScreen
from soup_tui.screens.dialogs.document import DocumentDialog
from soup_tui.screens.dialogs.edit import EditDialog
from soup_tui.screens.review_cursor import Queue, ReviewCursor
from soup_tui.screens.review_form_pane import FormPane
from soup_tui.screens.review_panes import Item, ReviewPanes
from soup_tui.screens.review_queues import offer_lead_actions, offer_queues, score_reason
from soup_tui.screens.workbench import Workbench
from soup_tui.widgets.keys import key, yielding_key
from soup_tui.widgets.look import caption

if TYPE_CHECKING:
    from soup_tui.screens.learning_queue import LearningQueue

# The form's pane shows these, or they would tell a reviewer which rows are checked.
_NOT_LISTED = (Verb.SUGGEST, Verb.GOLD, *ASSIGNMENT_VERBS)


class ReviewScreen(BenchScreen):
    """Judge one row after another. Each verdict is saved, under your name, before the next row shows.

    You get the rows that are assigned to you, or else those that nobody has reviewed. With a RUBRIC.yaml
    beside the dataset, the number keys answer its questions. Ties and bad replies are dropped. If reviewers
    disagree on a row, it is left out of the curated view until someone settles it, in a queue under Q.
    """

    TAB = "review"
    DEFAULT_CSS = """
    ReviewScreen {
        FormPane.pane { height: auto; max-height: 40%; }
        &.-stacked ReviewPanes #sides { layout: vertical; }
    }
    """
    HORIZONTAL_BREAKPOINTS = [(0, "-stacked"), (76, "-beside")]
    AUTO_FOCUS = ""
    # Whether rows that others have reviewed are offered too.
    SECOND_OPINION = False
    # The first argument of prefer, judge, rank and choose lists the kinds of item on which the key is active.
    BINDINGS = [
        *(Binding(digit, f"answer('{digit}')", priority=True) for digit in "1234567890"),
        # A key's bindings are not inherited once a class has its own for that key.
        *TAB_BINDINGS,
        Binding("a,s", "ask_for_strength", priority=True),
        yielding_key("c", "accept", "accept", "Take the model's suggestion as your answers", show=True),
        key("a", "prefer('pair', 0)", "agree", "The chosen reply is better", show=True),
        key("s", "prefer('pair', 1)", "swap", "The rejected reply is better", show=True),
        key("a", "prefer('blind', 0)", "A wins", "Reply A is better", show=True),
        key("s", "prefer('blind', 1)", "B wins", "Reply B is better", show=True),
        key("t", "judge('pair blind', 'tie')", "tie", "Neither is better: drop the pair", show=True),
        key("b", "judge('pair blind', 'both bad')", "both bad", "Both are bad: drop the pair", show=True),
        key("a", "judge('single', 'good')", "good", "The reply is good", show=True),
        key("a", "rank('candidates', True)", "best", "Rank this candidate next, and save", show=True),
        key("r", "rank('candidates', False)", "rank", "Rank this candidate next, or unrank it", show=True),
        key("b", "judge('single candidates', 'bad')", "bad", "No reply here is good", show=True),
        key("down,j", "choose('candidates', 1)", "next", "Read the next candidate", show=True),
        key("up,k", "choose('candidates', -1)", "previous", "Read the previous candidate"),
        key("e", "edit(0)", "edit", "Edit the reply; an edited single reply counts as good", show=True),
        yielding_key("escape", "pause", "tabs", "Let the number keys go to other screens", show=True),
        key("right,l,space", "step(1)", "skip", "Skip this row without deciding", show=True),
        key("u", "undo(False)", "undo", "Undo your latest decision", show=True),
        key("Q", "queue", "queue", "Choose what to review: yours, disagreements, likely bad rows", show=True),
        key("left,h", "step(-1)", "back", "Go back one row"),
        yielding_key(
            "enter", "confirm", "confirm answer", "Confirm or type an answer, or skip an optional one"
        ),
        yielding_key("backspace", "earlier_question", "earlier question", "Go back one question"),
        key("E", "edit(1)", "edit other", "Edit the second reply"),
        key("n", "annotate('note')", "note", "Leave a note on the row"),
        key("T", "annotate('tag')", "tag", "Tag the row"),
        yielding_key(
            "z", "zoom", "zoom", "Let one reply, the other or the prompt fill the screen", show=True
        ),
        yielding_key("M", "view('raw')", "raw text", "Show the exact text, or rendered Markdown"),
        yielding_key("D", "view('diff')", "diff", "Mark the words in which a pair's replies differ"),
        yielding_key("F", "view('unfolded')", "unfold", "Show long tool results and reasoning in full"),
        key("B", "toggle_blind", "blind", "Shuffle the sides, and hide labels and suggestions"),
        key("g", "guidelines", "guidelines", "Read the project's guidelines"),
        key("A", "agreement", "agreement", "See everyone's progress, accuracy and agreement"),
        yielding_key("L", "lead", "lead", "Assign rows, or have a model suggest answers and accept them"),
        key("X", "operate('review_export')", "results", "Export the results as DPO, KTO or SFT rows"),
        key("down,j,J", "read(1)", "read on", "Scroll down both replies"),
        key("up,k,K", "read(-1)", "read back", "Scroll up both replies"),
    ]

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.panes = ReviewPanes(bench.data.journal.author, blind=bench.data.name.endswith(BLIND_SUFFIX))
        self.form = FormPane()
        self._cursor = ReviewCursor(bench, second_opinion=self.SECOND_OPINION)
        self._learning: LearningQueue | None = None
        # What the form was started for, what the panes were drawn from, and which keys were active.
        self._started: object = None
        self._shown: object = None
        self._active_keys: object = None
        # Whether nobody had reviewed the row when it came up.
        self._was_unreviewed = False

    def body(self) -> ComposeResult:
        self.read_files()
        yield self.panes
        yield self.form

    def read_files(self) -> None:
        self.form.read_files(self.bench.data)

    def on_screen_resume(self) -> None:
        self.read_files()
        self.form.is_paused = False
        self._shown = None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        field = self.form.field
        if action == "answer":
            return bool(field) and not self.form.is_paused
        if action in ("pause", "confirm", "earlier_question"):
            return bool(field)
        if action == "accept":
            return self._can_accept
        if action == "zoom":
            return self.panes.has_sides
        if action in ("edit", "annotate"):
            return self.panes.item is not Item.NOTHING
        if action == "ask_for_strength":
            return self._asks_preference
        if action == "prefer" and self._asks_preference:
            return False
        return action not in ("prefer", "judge", "rank", "choose") or self.panes.item in str(parameters[0])

    @property
    def _asks_preference(self) -> bool:
        return any(field.question.type == "preference" for field in self.form.state.fields)

    @property
    def _can_accept(self) -> bool:
        """A suggestion fills in what is open, and never replaces a review that is done."""
        row = self._row
        return bool(row and self.form.suggestion and self._cursor.awaits_reviewer(row.position))

    @property
    def _row(self) -> Row | None:
        """The row that is being reviewed, if there is one."""
        return None if self._cursor.is_finished or self.form.error else self.bench.row

    # Drawing

    def sync(self) -> None:
        self._cursor.sync()
        row = self._row
        inputs = row, self.panes.blind, self._cursor.is_rereading, None if row else self.bench.version
        if inputs != self._shown:
            self._shown = inputs
            self._draw()
        self._show_status(row)

    def _draw(self) -> None:
        if row := self._row:
            self._draw_row(row)
        else:
            self._started = None
            self.form.clear()
            self.panes.show_message(self._why_nothing_is_shown())
        self.form.redraw()
        active_keys = (
            self.panes.item,
            bool(self.form.field),
            self._can_accept,
            self._asks_preference,
        )
        if active_keys != self._active_keys:
            self._active_keys = active_keys
            self.refresh_bindings()

    def _draw_row(self, row: Row) -> None:
        journal = self.bench.data.journal
        blind = self.panes.blind
        decisions = journal.decisions(row.position)
        review = RowReview.of(decisions)
        example = as_in_source(row)
        rubric = () if self._cursor.is_in(Queue.DISAGREEMENTS) else self.form.rubric
        started = self.bench.data, row.position, blind, rubric, example and len(example.all_turns)
        if started != self._started:
            self._started = started
            self._was_unreviewed = not among([row.position], journal.reviewed)[0]
            fields = fields_for(rubric, example, self.panes.order(row), blind=blind) if example else []
            again = bool(among([row.position], journal.reviews.completed(journal.author))[0])
            self.form.start_row(fields, review, journal.author, again=again)
            self.panes.start_row()
        self.form.suggest(None if blind else example, review)
        notes = (
            [] if blind else [*score_reason(self.bench, row), *show_decisions(self._listed(row, decisions))]
        )
        shown = example and without_known_answers(journal, row, example)
        self.panes.show_row(row, shown, notes, self.form.subject)

    def _listed(self, row: Row, decisions: list[Decision]) -> list[Decision]:
        """Return the decisions to list above a row. Other people's opinions wait for this reviewer's."""
        author = self.bench.data.journal.author
        if self._cursor.awaits_reviewer(row.position):
            own = without_opinions(decisions, author)
            # The form shows the answers so far, and a list that grew with each would move the text.
            in_form = (Verb.ANSWER, Verb.JUDGE) if self.form.field else ()
            decisions = [each for each in own if each.verb not in in_form]
        return [each for each in decisions if each.verb not in _NOT_LISTED]

    def _why_nothing_is_shown(self) -> Document:
        if self.form.error:
            return [
                line(self.form.error, Tone.BAD),
                GAP,
                line("Fix it, and come back to this screen.", Tone.DIM),
            ]
        if not self.bench.positions:
            return [line("This queue is empty. Press Q to choose another.", Tone.DIM)]
        journal = self.bench.data.journal
        document = [line("Nothing in this queue awaits you.", Tone.BOLD)]
        names = assignees(journal)
        if names and journal.author not in names:
            advice = (
                f"Rows are assigned to {', '.join(names)}. If you are one of them, start with --author NAME."
            )
            document.append(line(advice, Tone.WARN))
        keys = "Q chooses another queue, A shows the progress, X writes training rows, and ← looks back."
        return [*document, GAP, line(keys, Tone.DIM)]

    def _show_status(self, row: Row | None) -> None:
        bench = self.bench
        journal = bench.data.journal
        pace = rows_per_hour(journal.reviews, journal.author)
        title = [
            f"row {row.number:,}" if row else "",
            bench.selection.label if bench.selection else "",
            self._cursor.progress(),
            f"{pace:,.0f} rows/hour" if pace else "",
        ]
        hint = self.form.guidelines.strip("# \n").partition("\n")[0]
        footnote = [f"as {journal.author}", "your verdict settles this" if self._cursor.settles else hint]
        caption(self.panes.prompt, " · ".join(filter(None, title)), " · ".join(filter(None, footnote)))

    # Saving

    def _save_verdict(self, row: Row, verdict: str, edit: Proposal | None = None) -> None:
        """Save a verdict, with an edit as part of the same undo step."""
        proposal = propose_verdict(row, verdict, settles=self._cursor.settles)
        edits = edit.changes if edit else ()
        if not self.form.field:
            self.decide(Proposal(proposal.label, [*edits, *proposal.changes]), partial(self._finish_row, row))
            return
        values: Values = {VERDICT: proposal.changes[0].reason}
        # Only a tie and "both bad" get here if the rubric asks for a preference.
        values |= {field.column: 0 for field in self.form.state.fields if field.question.type == "preference"}
        self._save_answers(row, values, list(edits))

    def _save_answers(self, row: Row, values: Values, edits: list[Change] | None = None) -> None:
        state = self.form.state
        finishes = state.index_with(values) is None
        if values or finishes:
            proposal = propose_answers(
                row, state.fields, values, finishes=finishes, settles=self._cursor.settles
            )
            proposal = Proposal(proposal.label, [*(edits or ()), *proposal.changes])
            self.bench.decide(
                proposal, partial(self._finish_row, row) if finishes else partial(state.take, values)
            )
            if arguments := as_arguments(state.fields, values):
                self.remember("review_answer", rows=[row.number], answers=arguments)
        else:
            state.take(values)
            self._draw()
        if not finishes and self.form.field and self.form.field.question.type == "text":
            self.call_later(self.action_confirm)

    def _finish_row(self, row: Row) -> None:
        journal = self.bench.data.journal
        others = {
            each.author for each in journal.decisions(row.position) if each.verb in (Verb.JUDGE, Verb.FINISH)
        }
        is_unassigned = not among([row.position], journal.reviews.reserved)[0]
        self._started = None
        self._cursor.advance(
            has_collided=self._was_unreviewed and is_unassigned and others > {journal.author}
        )
        if self._learning:
            self._learning.after_verdict()
        if self._cursor.is_finished:
            self.finish_queue()

    def finish_queue(self) -> None:
        self.say("this queue is done")

    # Keys that decide

    def action_judge(self, kinds: str, verdict: str) -> None:
        if row := self._row:
            self._save_verdict(row, verdict)

    def action_prefer(self, kinds: str, side: int) -> None:
        if row := self._row:
            self._save_verdict(row, Verdict.SWAP if self.panes.order(row)[side] else Verdict.AGREE)

    def action_ask_for_strength(self) -> None:
        self.say("the rubric asks how much better a reply is; answer that question with a number")

    def action_rank(self, kinds: str, is_last: bool) -> None:
        if row := self._row:
            order = self.panes.order(row)
            ranking = self.panes.ranking
            current = order[self.panes.candidate]
            if current not in ranking:
                ranking.append(current)
            elif not is_last:
                ranking.remove(current)
            if is_last or len(ranking) == len(order):
                self._save_verdict(row, as_ranking(ranking))
            else:
                self._draw()

    def action_answer(self, digit: str) -> None:
        row, field = self._row, self.form.field
        if not row or not field:
            return
        option = next((option for option in field.options if option.key == digit), None)
        if option is None:
            self.say(f"{digit} is no answer here; to go to another screen, press esc first")
        elif field.question.type == "multiple":
            self.form.state.picked ^= {option.value}
            self.form.redraw()
        else:
            self._save_answers(row, {field.column: option.value})

    async def action_confirm(self) -> None:
        row, field, state = self._row, self.form.field, self.form.state
        if not row or not field:
            return
        question = field.question

        def save_text(text: str) -> None:
            if question.required and not text.strip():
                raise InputError("This question needs an answer. Type one, or press esc.")
            is_change = text.strip() != state.values.get(field.column, "")
            self._save_answers(row, {field.column: text.strip()} if is_change else {})

        if question.type == "text":
            hint = "type your answer, and press enter" + (
                "" if question.required else "; enter alone skips it"
            )
            await self.ask_line(
                question.text, save_text, value=str(state.values.get(field.column, "")), hint=hint
            )
        elif question.type == "multiple" and (state.picked or not question.required):
            self._save_answers(
                row, {field.column: tuple(each for each in question.choices if each in state.picked)}
            )
        elif question.type != "multiple" and (field.column in state.values or not question.required):
            self._save_answers(row, {})
        else:
            self.say("this question needs an answer: press its number")

    def action_accept(self) -> None:
        row, suggestion = self._row, self.form.suggestion
        if row and suggestion:
            own = self.form.state.new_values
            proposal = propose_confirming(row, self.form.suggested_fields, suggestion, own)
            self.bench.decide(proposal, partial(self._finish_row, row))

    def action_edit(self, side: int) -> None:
        row = self._row
        if not row:
            return
        is_single = self.panes.item is Item.SINGLE

        def accept(record: Record) -> None:
            edit = self.edit_of(row, record)
            if is_single:
                self._save_verdict(row, Verdict.GOOD, edit)
            else:
                self.decide(edit)

        self.app.push_screen(EditDialog(row, accept, start_at=self.panes.reply_text(row, side)))

    async def action_annotate(self, verb: str) -> None:
        def save(text: str) -> None:
            if not text.strip():
                raise InputError(f"The {verb} is empty. Type one, or press esc.")
            self.decide(propose(Verb(verb), row.number if row else (), text.strip()))

        if row := self._row:
            await self.ask_line(f"{verb} on row {row.number:,}", save)

    def action_undo(self, redo: bool) -> None:
        super().action_undo(redo)
        self._cursor.stay()
        self._started = self._shown = None
        self.sync()

    # Keys that move and show

    def action_choose(self, kinds: str, step: int) -> None:
        if row := self._row:
            self.panes.candidate = (self.panes.candidate + step) % len(self.panes.order(row))
            self._draw()

    def action_earlier_question(self) -> None:
        self.form.state.back()
        self._draw()

    def action_pause(self) -> None:
        self.form.is_paused = not self.form.is_paused
        self.form.redraw()

    def action_step(self, rows: int) -> None:
        self._cursor.step(rows)

    def action_read(self, direction: int) -> None:
        self.panes.scroll_text(direction)

    def action_zoom(self) -> None:
        self.panes.zoom()

    def action_view(self, option: str) -> None:
        self.panes.toggle(option)
        self._draw()

    def action_toggle_blind(self) -> None:
        self.panes.blind = not self.panes.blind
        self.sync()

    def action_guidelines(self) -> None:
        text = self.form.guidelines or "There are none yet. Write them in GUIDELINES.md, beside the dataset."
        self.app.push_screen(DocumentDialog.of_text("guidelines", text))

    def action_agreement(self) -> None:
        def show(status: ReviewStatus) -> None:
            disputed = f"{count(status.disputed, 'disagreement')} to settle; press Q to list them."
            tables = show_review_status(status) or [line("Nobody has reviewed a row yet.")]
            self.app.push_screen(DocumentDialog("review status", [*tables, GAP, line(disputed, Tone.BOLD)]))

        data = self.bench.data
        self.bench.background.start("review status", lambda _: status_of(data), show)
        self.remember("review_status")

    def action_queue(self) -> None:
        offer_queues(self, self._start_learning)

    def _start_learning(self) -> None:
        from soup_tui.screens.learning_queue import LearningQueue

        self._learning = LearningQueue(self.bench)
        self._learning.start()

    def action_lead(self) -> None:
        offer_lead_actions(self)

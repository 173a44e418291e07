"""The pane at the foot of the Review screen, with the rubric's current question and a model's suggestion."""

from collections.abc import Sequence

from soup_tui.display.document import Document, Tone
from soup_tui.display.rubric import describe_values, show_question, show_suggestion
from soup_tui.engine.annotation.answering import own_values
from soup_tui.engine.annotation.form import Field, Subject, fields_for
from soup_tui.engine.annotation.rubric import VERDICT_ONLY, Rubric, guidelines, rubric_digest, rubric_of
from soup_tui.engine.core.answer_sheet import AnswerSheet
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row_review import RowReview
from soup_tui.engine.formats.example import Example
from soup_tui.screens.review_form import FormState
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView


class FormPane(TextView, can_focus=False):
    """It takes no room where there is nothing to ask or suggest. `error` says why the rubric is unusable."""

    def __init__(self) -> None:
        super().__init__(classes="pane")
        self.display = False
        self.rubric: Rubric = ()
        self.guidelines = ""
        self.error = ""
        self.state = FormState()
        # The suggestion on the row, and the fields that the model was asked.
        self.suggestion: AnswerSheet | None = None
        self.suggested_fields: Sequence[Field] = ()
        # While this is set, the number keys go to other screens as they do everywhere else.
        self.is_paused = False

    def read_files(self, data: Dataset) -> None:
        self.guidelines = guidelines(data)
        self.error = ""
        try:
            self.rubric = rubric_of(data)
        except InputError as error:
            self.error = str(error)

    @property
    def field(self) -> Field | None:
        return self.state.current

    @property
    def subject(self) -> Subject:
        return self.field.subject if self.field else Subject()

    def clear(self) -> None:
        self.state = FormState()
        self.suggestion = None

    def start_row(self, fields: Sequence[Field], review: RowReview, reviewer: str, *, again: bool) -> None:
        self.state = FormState(fields, own_values(review, reviewer), again=again)

    def suggest(self, example: Example | None, review: RowReview) -> None:
        """Take the row's latest suggestion, unless that answers an earlier rubric."""
        rubric = self.rubric or VERDICT_ONLY
        suggestion = review.suggestion
        is_current = example and suggestion and suggestion.rubric == rubric_digest(rubric, self.guidelines)
        self.suggestion = suggestion if is_current else None
        self.suggested_fields = fields_for(rubric, example) if example and is_current else ()

    def redraw(self) -> None:
        state = self.state
        document: Document = []
        title = "suggestion"
        if field := self.field:
            own = (
                tuple(map(str, state.picked))
                if field.question.type == "multiple"
                else state.values.get(field.column)
            )
            document += show_question(field, own, self.suggestion)
            title = f"question {state.index + 1} of {len(state.fields)}"
            if self.is_paused:
                title += " · paused: numbers go to other screens, and esc resumes"
        if self.suggestion:
            document += show_suggestion(self.suggested_fields, self.suggestion)
        self.display = bool(document)
        self.set_class(bool(self.field) and not self.is_paused, "-entered")
        caption(self, title, [(describe_values(state.fields, state.values), Tone.GOOD)])
        self.show(document)

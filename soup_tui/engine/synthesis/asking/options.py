"""The options of `data ask`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from soup_tui.engine.command.traits import DetachableOptions
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import is_set, option
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.columns import column_name
from soup_tui.engine.inference.model_options import ProviderOptions, RequestLimits
from soup_tui.engine.query.select import Filter
from soup_tui.engine.synthesis.asking.question import AnswerType, Question
from soup_tui.engine.synthesis.asking.row_view import RowView, valid_unicode

_OPEN_QUESTION = re.compile(r"(?i)(?:what|which|who|why|how|rate|score|classify|summari[sz]e)\b")


@dataclass(frozen=True, kw_only=True)
class _QuestionOptions:
    question: str = option("What to ask about each row, in plain language.", positional=True)
    column: str = option("The name of the column in which to save the answers.")
    type: AnswerType | None = option(
        "The type of the answers; by default yes-no, or what the choices, min or max imply.", None
    )
    choices: tuple[str, ...] = option("The possible answers, with commas between them.", ())
    min: float | None = option("The lowest number that is a valid answer.", None)
    max: float | None = option("The highest number that is a valid answer.", None)


@dataclass(frozen=True, kw_only=True)
class _RowOptions(Filter):
    fields: tuple[str, ...] = option("Show the model only these fields; by default, the whole row.", ())
    hide: tuple[str, ...] = option("Keep these fields from the model, such as a label or an id.", ())
    max_characters: int = option("The most of one row that the model is shown.", 24_000, minimum=1000)
    too_long: Literal["shorten", "skip"] = option(
        "Whether a longer row loses the middle of its longest texts, or gets no answer.", "shorten"
    )


@dataclass(frozen=True, kw_only=True)
class AskOptions(RequestLimits, _RowOptions, ProviderOptions, _QuestionOptions, DetachableOptions):
    temperature: float | None = option("The sampling temperature; by default, 0.", None, minimum=0, maximum=2)
    structured_output: bool = option("Have the server enforce the JSON schema of the reply.", True)
    retry_failed: bool = option("Pay again for the rows whose saved reply could not be used.", False)
    cache: Path | None = option(
        "The folder in which answers are kept; by default, in your data folder.", None, role="state"
    )
    trial: int | None = option(
        "Show the answers for this many rows, and save no column. A full run reuses them.",
        None,
        minimum=1,
        purpose="trial",
    )
    dry_run: bool = option(
        "Estimate the requests and tokens, without sending any.",
        False,
        aliases=("--plan-only",),
        purpose="dry_run",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        column_name(self.column)
        if not self.question.strip():
            raise InputError("The question is empty. Ask something about each row.")
        if self.fields and self.hide:
            raise InputError(f"Give either {option_name('fields')} or {option_name('hide')}.")
        if self.cache and self.cache.is_file():
            raise InputError(f"{self.cache} is a file. Give {option_name('cache')} a folder.")
        self._check_type()

    def _check_type(self) -> None:
        answer_type = self._answer_type
        if answer_type == "choice" and (len(set(self.choices)) < 2 or "" in self.choices):
            raise InputError(f"Give {option_name('choices')} two or more answers, with commas between them.")
        if self.choices and answer_type != "choice":
            raise InputError(f"{option_name('choices')} is not for answers of the type {answer_type}.")
        if self._has_range and answer_type != "number":
            raise InputError(f"{option_name('min')} and {option_name('max')} are only for numbers.")
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise InputError(f"{option_name('min')} must be less than {option_name('max')}.")
        # Structured output would force a yes or a no out of the model, and nothing would look wrong.
        if not self.type and answer_type == "yes-no" and _OPEN_QUESTION.match(self.question.lstrip()):
            raise InputError(
                f"This does not look like a yes-or-no question. Give {option_name('choices')}, or "
                f"{option_name('type')} as number, text or yes-no."
            )

    @property
    def _has_range(self) -> bool:
        return self.min is not None or self.max is not None

    @property
    def _answer_type(self) -> AnswerType:
        if self.type:
            return self.type
        if self.choices:
            return "choice"
        return "number" if self._has_range else "yes-no"

    @property
    def typed_question(self) -> Question:
        choices = tuple(dict.fromkeys(map(valid_unicode, self.choices)))
        return Question(valid_unicode(self.question.strip()), self._answer_type, choices, self.min, self.max)

    @property
    def row_view(self) -> RowView:
        return RowView(self.max_characters, self.fields, self.hide)

    @property
    def is_quick(self) -> bool:
        return is_set(self, "dry_run", "trial")

"""Answers to a rubric's questions, as the journal stores them in a decision's reason."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from soup_tui.engine.core.text import safe

QuestionType = Literal["rating", "choice", "multiple", "yes-no", "text", "preference", "verdict"]
Value = bool | int | str | tuple[str, ...]

# The sides of a pair, as the source file has them.
CHOSEN = "chosen"
REJECTED = "rejected"
_OTHER_SIDE = {CHOSEN: REJECTED, REJECTED: CHOSEN}
_VALUE_TYPES: dict[QuestionType, type] = {
    "rating": int,
    "preference": int,
    "yes-no": bool,
    "multiple": tuple,
}


class Answer(msgspec.Struct, frozen=True, omit_defaults=True):
    """The answer to one question about a row, or about one `part` of it, such as rejected or turn_2.

    A preference is a signed strength, which is positive if the source file's chosen reply is better.
    """

    question: str
    type: QuestionType
    value: Value
    part: str = ""

    def __post_init__(self) -> None:
        if type(self.value) is not _VALUE_TYPES.get(self.type, str):
            raise ValueError(f"the answer to {self.question} is not of the type {self.type}")

    @property
    def column(self) -> str:
        return column_of(self.question, self.part)

    def swapped(self) -> "Answer":
        """Return the same answer about the pair with its sides exchanged."""
        if self.type == "preference" and isinstance(self.value, int):
            return replace(self, value=-self.value)
        return replace(self, part=_OTHER_SIDE.get(self.part, self.part))


def column_of(question: str, part: str) -> str:
    return f"{question}_{part}" if part else question


class AnswerSheet(msgspec.Struct, frozen=True, omit_defaults=True):
    """A verdict and answers about one row: a reviewer's, a model's, or those that are known to be right."""

    verdict: str = ""
    answers: tuple[Answer, ...] = ()
    # For a suggestion: who made it, how sure that is, why, and a digest of the questions that were asked.
    model: str = ""
    confidence: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    reason: str = ""
    rubric: str = ""
    # For known answers: the person who gave them, or the fields that hold them, which reviewers must not see.
    source: str = ""
    fields: tuple[str, ...] = ()

    def with_texts(self, change: Callable[[str], str]) -> "AnswerSheet":
        """Return a copy in which a function has changed all the free text."""
        answers = tuple(
            replace(answer, value=change(str(answer.value))) if answer.type == "text" else answer
            for answer in self.answers
        )
        return replace(self, answers=answers, reason=change(self.reason))

    def to_json(self) -> str:
        return msgspec.json.encode(self.with_texts(safe)).decode()


@lru_cache(maxsize=4096)
def read_sheet(text: str) -> AnswerSheet:
    """Parse a stored sheet. Raises a ValueError if the text is not one."""
    try:
        return msgspec.json.decode(text, type=AnswerSheet)
    except msgspec.DecodeError as error:
        raise ValueError(f"its answers cannot be read: {error}") from None

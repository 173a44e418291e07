"""A question about each row, and the type that its answers must have."""

import json
import math
import re
from dataclasses import dataclass
from typing import Literal

from soup_tui.engine.core.records import Record

AnswerType = Literal["yes-no", "number", "choice", "text"]
Value = bool | float | str

_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False}
# A comma is taken only between thousands, since 1,5 may be a decimal or a list.
_NUMBER = re.compile(r"[-+]?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:e[-+]?\d+)?|[-+]?\.\d+")
_DECORATION = " \t\n*`\"'"


def _undecorated(text: str) -> str:
    """The text without the case, Markdown emphasis, quotation marks and full stop that a model may add."""
    return text.lstrip(_DECORATION).rstrip(_DECORATION + ".!").casefold()


def show_value(value: Value) -> str:
    """An answer as the user reads it."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else f"{value:.12g}"


@dataclass(frozen=True)
class Question:
    """A question in plain language. These fields name its cache of answers, so they must not change."""

    text: str
    type: AnswerType
    choices: tuple[str, ...] = ()
    minimum: float | None = None
    maximum: float | None = None

    @property
    def expected(self) -> str:
        """The answers that it takes, in words for the model and for the user."""
        if self.type == "yes-no":
            return '"yes" or "no"'
        if self.type == "choice":
            return "one of " + ", ".join(json.dumps(choice, ensure_ascii=False) for choice in self.choices)
        if self.type == "text":
            return "a short text"
        if self.minimum is not None and self.maximum is not None:
            return f"a number from {show_value(self.minimum)} to {show_value(self.maximum)}"
        if self.minimum is not None:
            return f"a number of at least {show_value(self.minimum)}"
        if self.maximum is not None:
            return f"a number of at most {show_value(self.maximum)}"
        return "a number"

    @property
    def allows_null(self) -> bool:
        """Whether the model may say that a row has no answer. If not, it would make up a price or a name."""
        is_scale = self.minimum is not None and self.maximum is not None
        return self.type == "text" or (self.type == "number" and not is_scale)

    @property
    def schema(self) -> Record:
        """The JSON schema of an answer. It has no range, which some servers refuse and others ignore."""
        if self.type in ("yes-no", "choice"):
            return {"type": "string", "enum": list(self.choices or ("yes", "no"))}
        schema = {"type": "number" if self.type == "number" else "string"}
        return {"anyOf": [schema, {"type": "null"}]} if self.allows_null else schema

    def value_of(self, answer: object) -> Value | None:
        """A model's answer as a value of this type, or None if it is not clearly one."""
        if not isinstance(answer, bool | int | float | str):
            return None
        text = answer.strip() if isinstance(answer, str) else json.dumps(answer)
        if self.type == "text":
            return text or None
        if self.type == "yes-no":
            return _YES_OR_NO.get(_undecorated(text))
        if self.type == "number":
            return self._number(_undecorated(text))
        if text in self.choices:
            return text
        matches = [choice for choice in self.choices if _undecorated(choice) == _undecorated(text)]
        return matches[0] if len(matches) == 1 else None

    def _number(self, text: str) -> float | None:
        if self.maximum is not None:
            text = re.sub(rf" ?(?:/|out of) ?{re.escape(show_value(self.maximum))}\Z", "", text)
        if not _NUMBER.fullmatch(text):
            return None
        number = float(text.replace(",", ""))
        is_too_low = self.minimum is not None and number < self.minimum
        is_too_high = self.maximum is not None and number > self.maximum
        return None if is_too_low or is_too_high or not math.isfinite(number) else number

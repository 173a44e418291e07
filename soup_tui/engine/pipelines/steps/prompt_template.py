"""A step's prompt, in which each {name} is filled in from a row."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.data.row import Row
from soup_tui.engine.pipelines.steps.row_text import STANDARD_FIELDS, field_text

_BRACES = re.compile(r"\{\{|\}\}|\{([^{}\n]+)\}")
_FIELD_NAME = re.compile(r"\w[\w.-]*")
# What Jinja and str.format would fill in: {{ name }}, { name }, {name[0]}, {name!r} and {name:.2f}.
_OTHER_SYNTAX = re.compile(r"\{\{\s*(\w+)\s*\}\}|\{ +(\w+) *\}|\{(\w+)(?:\[|![rsa]|:[.<>^,\d])[^{}\n]*\}")


class MissingFieldError(LookupError):
    """A row has no value for a placeholder, whose name is the message."""


class _Placeholder(NamedTuple):
    name: str


class PromptTemplate:
    """Braces around anything but a field's name stay as they are, so a prompt can show JSON.

    `columns` are the input's, whose names may have spaces.
    """

    def __init__(self, text: str, columns: Collection[str]) -> None:
        _refuse_other_syntax(text, columns)
        self._pieces = list(_parse(text, columns))
        self.fields = [piece.name for piece in self._pieces if isinstance(piece, _Placeholder)]

    def fill(self, row: Row) -> str:
        """The prompt for a row. Braces in the row's own text are never filled in."""
        return "".join(piece if isinstance(piece, str) else _value(row, piece.name) for piece in self._pieces)


def _value(row: Row, name: str) -> str:
    text = field_text(row, name)
    if text is None:
        raise MissingFieldError(name)
    return text


def _refuse_other_syntax(text: str, columns: Collection[str]) -> None:
    """Such a placeholder would be sent as it is, and the model would never see the row's value."""
    for match in _OTHER_SYNTAX.finditer(text):
        name = match[1] or match[2] or match[3]
        if name in (*columns, *STANDARD_FIELDS, "row") and match[0][1:-1] not in columns:
            raise InputError(
                f"{match[0]} would be sent as it is. Write {{{name}}}, or a path such as {{{name}.0}}."
            )


def _parse(text: str, columns: Collection[str]) -> Iterator[str | _Placeholder]:
    end = 0
    open_escapes = 0
    for match in _BRACES.finditer(text):
        yield text[end : match.start()]
        end = match.end()
        name = match[1]
        if match[0] == "{{":
            open_escapes += 1
            yield "{"
        elif match[0] == "}}" and open_escapes:  # Any other }} closes two objects of JSON.
            open_escapes -= 1
            yield "}"
        elif name and (name in columns or _FIELD_NAME.fullmatch(name)):
            yield _Placeholder(name)
        else:
            yield match[0]
    yield text[end:]

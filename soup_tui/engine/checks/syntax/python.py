"""Finds Python in a reply that does not parse, and tells a mistake from what was never meant to parse."""

import re
import textwrap
from collections.abc import Iterator

from soup_tui.engine.checks.faults import Fault
from soup_tui.engine.checks.requests import request_of
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.syntax import python_lines
from soup_tui.engine.checks.syntax.snippets import (
    Snippet,
    fenced_snippets,
    has_omission,
    is_broken_on_purpose,
    is_called_wrong,
    is_parsable_size,
)
from soup_tui.engine.core.python_source import parse_python

_LABELS = ("python", "python3", "py", "py3", "")
_NAMES_PYTHON = re.compile("python", re.IGNORECASE)
_MISSING_BODY = "expected an indented block"
_MISSING_HANDLER = "expected 'except' or 'finally'"
_PARSER_LIMITS = ("too many ", "Exceeds the limit")
# Only the start of a line is judged, which bounds the time that the patterns take.
_MAX_LINE_CHARACTERS = 500


def python_faults(sample: Sample) -> Iterator[Fault]:
    for reply in sample.replies:
        for snippet in _snippets(reply, sample):
            code = textwrap.dedent(snippet.code.replace("\r\n", "\n").expandtabs())
            error = _syntax_error(code)
            if error is None:
                continue
            lines = [line[:_MAX_LINE_CHARACTERS] for line in code.rstrip().split("\n")]
            index = min(error.lineno or 1, len(lines)) - 1
            if not _is_program(lines) or _is_excused(error, lines, index):
                continue
            line = lines[index].strip()
            request = request_of(sample)
            if line in request or is_broken_on_purpose(snippet, request):
                continue
            if _syntax_error(sample.prompt + snippet.code) is None:
                continue  # It completes the prompt's code.
            cause = error.msg if error.msg.endswith((".", "?")) else f"{error.msg}."
            yield Fault(line, f"Python says of line {index + 1} of the code: {cause}")


def _snippets(reply: str, sample: Sample) -> Iterator[Snippet]:
    if "```" in reply:
        for snippet in fenced_snippets(reply, _LABELS):
            if snippet.language or _is_unlabelled_python(snippet.code, sample):
                yield snippet
    elif _is_unlabelled_python(reply, sample) and is_parsable_size(reply):
        # Completion datasets put one space before every reply.
        yield Snippet(reply if reply.startswith("  ") else reply.removeprefix(" "))


def _is_unlabelled_python(code: str, sample: Sample) -> bool:
    """Whether text begins as only Python does, or begins as code where the prompt names Python."""
    opening = python_lines.OPENING.match(code, 0, _MAX_LINE_CHARACTERS)
    return opening is not None and bool(opening["only_python"] or _NAMES_PYTHON.search(request_of(sample)))


def _syntax_error(code: str) -> SyntaxError | None:
    if not is_parsable_size(code):
        return None
    try:
        parse_python(code)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        pass  # The parser gave up, on a null byte or deep nesting, and so has no verdict.
    return None


def _is_program(lines: list[str]) -> bool:
    """Whether the lines are whole Python statements, and not a fragment, a session or another language."""
    code = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
    if not code or python_lines.FRAGMENT_START.match(code[0]):
        return False
    if all(map(python_lines.SIGNATURE.fullmatch, code)):
        return False
    if any(map(python_lines.is_foreign, code)):
        return False
    return any(map(python_lines.is_statement, code))


def _is_excused(error: SyntaxError, lines: list[str], index: int) -> bool:
    """Whether the error at this line comes from something other than a mistake in the code."""
    line = lines[index]
    if error.msg.startswith(_PARSER_LIMITS):
        return True
    if error.msg.startswith(_MISSING_HANDLER) and index == len(lines) - 1:
        return True  # The snippet shows only the first half of the statement.
    if error.msg.startswith(_MISSING_BODY) and _is_skeleton(lines, index):
        return True
    if not line[:1].isspace() and not python_lines.is_statement(line):
        return True  # Prose, or the program's output.
    if python_lines.is_of_another_version(line):
        return True
    # The parser may stop a line before or after the cause.
    nearby = lines[max(index - 1, 0) : (error.end_lineno or index + 1) + 1]
    for code, comment in map(python_lines.split_comment, nearby):
        if has_omission(code) or is_called_wrong(comment):
            return True
    return python_lines.has_blank_to_fill(line)


def _is_skeleton(lines: list[str], index: int) -> bool:
    """Whether a block has no body because it is left out, and not because its indentation was lost."""
    line = lines[index].strip()
    if index == len(lines) - 1 and (line.startswith("#") or line.endswith(":")):
        return True
    previous = next((each for each in reversed(lines[:index]) if each.strip()), "")
    if previous.lstrip().startswith("#"):
        return line.startswith(python_lines.BLOCK_STARTS) or _indent(previous) > _indent(lines[index])
    return "#" in previous or line.startswith(("def ", "async def ", "class ", "@"))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())

"""Parses Python source that is never run."""

import ast
import re
import warnings

# A shell command or an IPython magic, with any continuation lines.
_MAGIC = re.compile(r"(?m)^([ \t]*+)[!%](?:.*\\\n)*.*")


def parse_python(source: str) -> ast.Module:
    """Parse a script or a notebook cell, without the warnings that the parser prints about odd code.

    Source that is nested too deeply for the parser raises RecursionError or MemoryError.
    """
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(source)
        except SyntaxError:
            # Only now, since a line of Python may begin with % or != too.
            return ast.parse(_MAGIC.sub(_as_pass, source))


def _as_pass(magic: re.Match[str]) -> str:
    """`pass` in place of a magic, which may be the only statement in its block. Line numbers stay."""
    return f"{magic[1]}pass" + "\n" * magic[0].count("\n")

"""Names options and commands in messages as the user would type them: as flags, or as Python keywords."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# In the environment, so that child processes and detached jobs word their messages in the same way.
_VARIABLE = "SOUP_TUI_COMMAND_LINE"
_NAMES_KEYS = ContextVar("names_keys", default=False)


@contextmanager
def command_line_wording() -> Iterator[None]:
    """Inside this, messages name flags and commands. Elsewhere they name keywords and functions."""
    previous = os.environ.get(_VARIABLE, "")
    os.environ[_VARIABLE] = "1"
    try:
        yield
    finally:
        os.environ[_VARIABLE] = previous


@contextmanager
def key_wording() -> Iterator[None]:
    """Inside this, options are named as YAML keys and form fields are, even on the command line."""
    token = _NAMES_KEYS.set(True)
    try:
        yield
    finally:
        _NAMES_KEYS.reset(token)


def is_command_line() -> bool:
    return bool(os.environ.get(_VARIABLE))


def option_name(name: str, value: object = None) -> str:
    """`--group-by` or `group_by`. With a value, `--map none` or `map='none'`; `--force` or `force=True`."""
    if _NAMES_KEYS.get() or not is_command_line():
        # The quotes keep a name such as `to` or `model` from being read as part of the sentence.
        name = name.removesuffix("_") if _NAMES_KEYS.get() else name
        return f"`{name}`" if value is None else f"{name}={value!r}"
    flag = name.removesuffix("_").replace("_", "-")
    if value is None or value is True:
        return f"--{flag}"
    return f"--no-{flag}" if value is False else f"--{flag} {value}"


def command_name(words: str) -> str:
    """The command "data decisions unlink" is `engine.decisions_unlink` in Python."""
    if is_command_line():
        return f"`soup-tui {words}`"
    function = words.removeprefix("data ").replace(" ", "_").replace("-", "_")
    return f"`engine.{function}`"

"""The options that say which changes to make. They are made in the order in which they are declared."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import option
from soup_tui.engine.core.wording import option_name

TextRole = Literal["system", "user", "assistant", "tool", "reasoning", "chosen", "rejected"]
ReasoningChange = Literal["move", "strip", "restore"]
ALL_TOOLS = "all"

_TEXT_CHANGES = ("replace", "strip", "fill")
# Each of these options means nothing without one of those after it.
_NEEDS = {
    "with_": ("replace",),
    "regex": ("replace", "strip"),
    "ignore_case": ("replace", "strip"),
    "role": _TEXT_CHANGES,
    "field": _TEXT_CHANGES,
}
_SYSTEM_CHANGES = ("system", "system_file", "prepend_system", "remove_system")


@dataclass(frozen=True, kw_only=True)
class Changes:
    to_chat: bool = option(
        "Turn prompt and completion rows into chats, and pairs into SFT rows of their chosen reply.",
        False,
        aliases=("--to-sft",),
    )
    replace: str = option("The text to replace.", "", verbatim=True)
    with_: str = option(
        "The replacement; without one, the text is deleted. With a regex, \\1 is its first group.",
        "",
        verbatim=True,
    )
    strip: str = option("A phrase to remove, with the white space that it would leave.", "", verbatim=True)
    fill: tuple[str, ...] = option(
        "Values for placeholders: name=Ada fills {{name}}, and <NAME>=Ada just what it spells.",
        (),
        pairs=True,
    )
    regex: bool = option("The text to replace or strip is a regular expression.", False)
    ignore_case: bool = option("Match that text in any letter case.", False)
    role: tuple[TextRole, ...] = option(
        "Change text only here: system, user, assistant, tool, reasoning, chosen or rejected.", ()
    )
    field: tuple[str, ...] = option(
        "Change text in these columns, such as title or meta.url, and not in every message.", ()
    )
    reasoning: ReasoningChange | None = option(
        "move: from <think> tags to a field of its own. restore: back into tags. strip: remove it.", None
    )
    system: str = option("Set the system prompt, replacing any that a row has.", "", verbatim=True)
    system_file: Path | None = option("Set the system prompt to the text of this file.", None, role="input")
    prepend_system: str = option("Put this text before the system prompt.", "", verbatim=True)
    remove_system: bool = option("Remove the system prompt.", False)
    remove_tools: tuple[str, ...] = option(f"The names of the tools to remove, or {ALL_TOOLS}.", ())
    add_tools: Path | None = option(
        "A JSON file of tool definitions to add. Each replaces a tool of the same name.", None, role="input"
    )
    merge_roles: bool = option("Merge consecutive turns of the same role.", False)
    keep_turns: int | None = option(
        "Keep this many turns after the system prompt, or fewer so as to end with a reply.", None, minimum=2
    )
    remove_trailing_user: bool = option("Remove the user turns that follow the last reply.", False)
    split_replies: bool = option("Make one row for each reply, in which only that reply is trained.", False)
    rename: tuple[str, ...] = option("Rename columns, as in old=new.", (), pairs=True)
    set: tuple[str, ...] = option(
        "Set columns to a text or a JSON value, as in source=web or weight=2.", (), pairs=True
    )
    compute: tuple[str, ...] = option(
        "Compute columns with SQL, as in: long = reply_length > 2000.", (), pairs=True
    )
    drop_column: tuple[str, ...] = option("The columns to remove.", (), aliases=("--drop",))
    function: str = option(
        "Your Python function, as file.py:name. It takes a row, and returns a row, several or None.",
        "",
        verbatim=True,
    )

    def __post_init__(self) -> None:
        # Tidied here, so that a recipe or a copied command has them as they were meant.
        object.__setattr__(self, "compute", _rejoined(self.compute))
        for name in ("fill", "rename", "set", "compute"):
            object.__setattr__(self, name, tuple(pair.strip() for pair in getattr(self, name)))
        for name, needed in _NEEDS.items():
            if getattr(self, name) and not any(getattr(self, each) for each in needed):
                raise InputError(f"{option_name(name)} goes with {' or '.join(map(option_name, needed))}.")
        system_changes = [option_name(name) for name in _SYSTEM_CHANGES if getattr(self, name)]
        if len(system_changes) > 1:
            raise InputError(f"Give only one of {' and '.join(system_changes)}.")


def named_values(pairs: tuple[str, ...], option: str) -> dict[str, str]:
    """Split the NAME=VALUE items of an option."""
    values = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not name or not equals:
            raise InputError(f"{option_name(option)} takes NAME=VALUE, not {pair.strip()!r}.")
        if name in values:
            raise InputError(f"{option_name(option)} names {name} twice.")
        values[name] = value
    return values


def _rejoined(pairs: tuple[str, ...]) -> tuple[str, ...]:
    """Undo the splitting of SQL at a comma that is inside brackets or quotes."""
    items: list[str] = []
    for pair in pairs:
        outside_quotes = items[-1].split("'")[::2] if items else [""]
        code = "".join(outside_quotes)
        if items and (items[-1].count("'") % 2 or code.count("(") > code.count(")")):
            items[-1] += f",{pair}"
        else:
            items.append(pair)
    return tuple(items)

"""Words the `data ablate` command that compares a selection with a random one."""

import shlex
from pathlib import Path

from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.selection.subsets.options import SelectOptions

_DEFAULT_CONFIG = Path("soup.yaml")


def control_command(
    data: Dataset, column: str, targets: Dataset | None, options: SelectOptions
) -> str | None:
    """Returns the shell command, or None for a table or standard input, which no command can open again."""
    if not data.names or "-" in data.names:
        return None
    flags = ["--selection", column]
    if options.model:
        flags += ["--model", options.model]
    # Rows that were picked for a task are judged on that task, if its examples have replies to score.
    if options.like and targets is not None and targets.require_format().kind is not Kind.PROMPT:
        flags += ["--validation", options.like]
    return " ".join(["soup-tui data ablate", *data.shell_words(), shlex.join(flags)])


def control_advice(command: str | None, column: str, options: SelectOptions) -> str:
    advice = "Most selection methods do not beat random. To train on this one and on a random subset like it"
    if not options.model and not _DEFAULT_CONFIG.exists():
        advice += f", add {option_name('model')} to this"
    lines = [f"{advice}:", command or f"engine.ablate(data, selection={column!r})"]
    if options.like:
        lines.append(f"For a fair test, give {option_name('validation')} other examples than the targets.")
    return "\n".join(lines)

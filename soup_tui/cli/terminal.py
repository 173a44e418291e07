"""Prints to the terminal. Results go to stdout, and notes and progress go to stderr."""

import contextlib
import shutil
import sys
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from soup_tui.display.document import Document, Tone, line, text_of, truncated, wrap
from soup_tui.engine.core.progress import Progress, Status

_STYLES = {
    Tone.PLAIN: "",
    Tone.DIM: "dim",
    Tone.BOLD: "bold",
    Tone.ACCENT: "magenta",
    Tone.GOOD: "green",
    Tone.WARN: "yellow",
    Tone.BAD: "red",
    Tone.USER: "bold blue",
    Tone.ASSISTANT: "bold green",
    Tone.REASONING: "dim italic",
    Tone.CODE: "cyan",
    Tone.HEADING: "bold",
    Tone.ITALIC: "italic",
    Tone.BOLD_ITALIC: "bold italic",
    Tone.INLINE_CODE: "cyan",
    Tone.LINK: "underline",
    Tone.HIT: "reverse",
    Tone.KEY: "bold",
    Tone.CURRENT: "bold reverse",
    Tone.ADDED: "green",
    Tone.REMOVED: "red",
    Tone.TRAINED: "bold green",
    Tone.TRAINED_ALT: "bold green",
    Tone.MASKED: "dim",
    Tone.MASKED_ALT: "dim",
    Tone.TRAINED_SPECIAL: "bold green underline",
    Tone.MASKED_SPECIAL: "dim underline",
    Tone.CUT: "red strike",
    Tone.LOSS_LOW: "",
    Tone.LOSS_MEDIUM: "italic yellow",
    Tone.LOSS_HIGH: "underline yellow",
    Tone.LOSS_VERY_HIGH: "bold reverse red",
}
# In a pipe, lines stay whole so that grep finds them.
_UNLIMITED_WIDTH = 1 << 22
_BAR_WIDTH = 16


class _Console(Console):
    """A console that leaves a broken pipe to `main`, where Rich would exit by itself."""

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def show(document: Document, *, stderr: bool = False) -> None:
    console = _Console(stderr=stderr, soft_wrap=True)
    width = console.width if console.is_terminal else _UNLIMITED_WIDTH
    with console:
        for spans in wrap(document, width):
            console.print(Text.assemble(*((text, _STYLES[tone]) for text, tone in spans)))


def note(text: str, tone: Tone = Tone.DIM) -> None:
    """Print a line that is not part of the result, to stderr."""
    if text:
        show([line(text, tone)], stderr=True)


def _redraw(text: str) -> None:
    with contextlib.suppress(OSError):  # After a hang-up, a job still has its rows to write.
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress_bar() -> Iterator[Progress]:
    """A one-line progress bar on stderr, erased at the end. Outside a terminal, only notes are shown."""
    if not sys.stderr.isatty():
        yield Progress(on_note=note)
        return
    drawn = ""

    def draw(status: Status) -> None:
        nonlocal drawn
        filled = "━" * int(status.fraction * _BAR_WIDTH)
        bar = f"{status.stage} {filled.ljust(_BAR_WIDTH, '─')} {status.fraction:.0%}"
        if not status.fraction:
            bar = status.label
        if bar != drawn:
            drawn = bar
            _redraw(text_of(truncated([(bar, Tone.PLAIN)], shutil.get_terminal_size().columns - 1)))

    def note_above_bar(text: str) -> None:
        nonlocal drawn
        drawn = ""
        _redraw("")
        note(text, Tone.PLAIN)

    try:
        yield Progress(draw, on_note=note_above_bar)
    finally:
        _redraw("")

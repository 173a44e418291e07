"""Shows a detached job: its progress, findings and latest rows."""

from soup_tui.display.conversation import gist
from soup_tui.display.document import GAP, Block, Document, Styled, Tone, line
from soup_tui.display.pipelines import SIGNS, show_graph
from soup_tui.engine.command.jobs import JobState
from soup_tui.engine.core.text import clip
from soup_tui.engine.data.row import Row

_NAME_WIDTH = 16
_BAR_WIDTH = 20
_EXCERPT_LENGTH = 160


def job_line(name: str, state: JobState) -> Styled:
    """A job in a list of jobs."""
    sign, tone = SIGNS[state.phase]
    return [(f"{sign} {name}".ljust(_NAME_WIDTH) + " ", tone), (state.message, Tone.PLAIN)]


def show_job(state: JobState) -> Document:
    blocks = [_headline(state)]
    blocks += [line(text, Tone.WARN) for text in state.findings]
    if state.details:
        blocks += [GAP, *map(line, state.details)]
    if state.graph:
        blocks += [GAP, *show_graph(state.graph)]
    for record in state.rows:
        prompt, reply = map(_excerpt, gist(Row.of(record)))
        blocks.append(GAP)
        if prompt:
            blocks.append(line(prompt, Tone.PLAIN))
        if reply:
            blocks.append(line(reply, Tone.DIM))
    return [*blocks, GAP, line(state.command, Tone.DIM)]


def _headline(state: JobState) -> Block:
    message = (state.message, Tone.BAD if state.phase == "failed" else Tone.BOLD)
    if state.phase != "running":
        return Block([message])
    filled = round(state.fraction * _BAR_WIDTH)
    return Block([("━" * filled, Tone.KEY), ("─" * (_BAR_WIDTH - filled) + "  ", Tone.DIM), message])


def _excerpt(text: str) -> str:
    """The start of a text, on one line."""
    start = text[: 4 * _EXCERPT_LENGTH]  # Leaves room for whitespace, without splitting a huge text.
    return clip(" ".join(start.split()), _EXCERPT_LENGTH)

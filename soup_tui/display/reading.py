"""Shows turns for a reviewer to read: with rendered Markdown, and with long side texts folded."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

from soup_tui.display.conversation import NOT_TRAINED, ROLE_TONES, show_turns
from soup_tui.display.document import GUTTER, Block, Document, Styled, Tone, line, text_of, wrap, wrap_spans
from soup_tui.display.markdown import Markdown
from soup_tui.engine.core.text import count, is_invisible, revealed
from soup_tui.engine.formats.example import Part, Reasoning, Role, Text, Turn, Turns

# A text is folded if it is longer than either limit. The fold does not depend on the width, so that it is
# known what it hides before it is drawn.
_MAX_UNFOLDED_LINES = 6
_MAX_UNFOLDED_CHARACTERS = 400
_HEAD_LINES = 3
_HEAD_CHARACTERS = 160
# The lines of a longer fold are estimated, because counting them means wrapping all of it.
_MAX_COUNTED_CHARACTERS = 2000


class ViewOptions(NamedTuple):
    """How a reviewer wants to read a row. By default Markdown is rendered and long side texts are folded."""

    # Show the exact text instead of rendered Markdown.
    raw: bool = False
    # Mark the words in which the two replies of a pair differ.
    diff: bool = False
    # Show long tool results, reasoning and system prompts in full.
    unfolded: bool = False


@dataclass(frozen=True)
class Fold:
    """The layout of a text of which only the beginning is shown, above a count of its other lines."""

    head: str
    rest: str
    tone: Tone

    def lines(self, width: int) -> Iterator[Styled]:
        yield from wrap_spans([(self.head, self.tone)], width)
        yield from wrap_spans([(f"⋯ {self._hidden_lines(width)}", Tone.ACCENT)], width)

    def _hidden_lines(self, width: int) -> str:
        if len(self.rest) <= _MAX_COUNTED_CHARACTERS:
            return count(sum(1 for _ in wrap_spans([(self.rest, self.tone)], width)), "more line")
        lengths = list(map(len, self.rest.split("\n")))
        if max(lengths) <= width:
            return count(len(lengths), "more line")
        return "about " + count(sum(ceil(length / width) or 1 for length in lengths), "more line")


@dataclass(frozen=True)
class _Stack:
    """The layout of several blocks, one below the other."""

    blocks: tuple[Block, ...]

    def lines(self, width: int) -> Iterator[Styled]:
        return wrap(list(self.blocks), width)


def read_turn(turn: Turn, view: ViewOptions, name: str = "") -> Block:
    """Show a turn as one block, beside its role or the given name."""
    label = [((name or turn.role).ljust(GUTTER), ROLE_TONES[turn.role])]
    blocks = _part_blocks(turn, view)
    if len(blocks) == 1:
        return blocks[0]._replace(label=label)
    body = [span for block in blocks for span in (("\n", Tone.PLAIN), *block.body)]
    return Block(body[1:], label, _Stack(tuple(blocks)))


def read_reply(turns: Turns, view: ViewOptions) -> Document:
    """Show a reply in a pane of its own. Roles are named only if it has several turns, on their own lines."""
    blocks = []
    for turn in turns:
        if len(turns) > 1:
            blocks.append(line(turn.role, ROLE_TONES[turn.role]))
        blocks += _part_blocks(turn, view)
    return blocks


def _part_blocks(turn: Turn, view: ViewOptions) -> Document:
    """Return one block for each part of a turn. Their bodies hold the whole text, whatever the view."""
    parts = [part for part in turn.parts if not isinstance(part, Text) or part.text.strip()]
    if not parts:
        return [Block(show_turns((turn,))[0].body)]
    is_untrained = turn.role is Role.ASSISTANT and turn.train is False
    blocks = [Block([NOT_TRAINED])] if is_untrained else []
    for part in parts:
        if isinstance(part, Text) and turn.role in (Role.USER, Role.ASSISTANT):
            if part.train is False and turn.role is Role.ASSISTANT and not is_untrained:
                blocks.append(Block([NOT_TRAINED]))
            blocks.append(_prose(part.text, view))
        else:
            blocks.append(_side_part(part, turn.role, view))
    return blocks


def _prose(text: str, view: ViewOptions) -> Block:
    if view.raw or is_invisible(text):
        return line(text if text.isascii() else revealed(text))
    return Block([(text, Tone.PLAIN)], layout=Markdown(text))


def _side_part(part: Part, role: Role, view: ViewOptions) -> Block:
    """Show a system prompt, reasoning, a tool's call or result, or media."""
    block = Block(show_turns((Turn(role, (part,)),))[0].body)
    # A tool call is never folded, because its arguments are what is being judged.
    return folded(block) if isinstance(part, Text | Reasoning) and not view.unfolded else block


def folded(block: Block) -> Block:
    """Fold a block to its first lines, unless it is short."""
    text = text_of(block.body).strip("\n")
    if len(text) <= _MAX_UNFOLDED_CHARACTERS and text.count("\n") < _MAX_UNFOLDED_LINES:
        return block
    head = "\n".join(text[:_HEAD_CHARACTERS].split("\n")[:_HEAD_LINES])
    if len(head) == _HEAD_CHARACTERS and (space := head.rfind(" ")) > _HEAD_CHARACTERS // 2:
        head = head[:space]
    rest = text[len(head) :].removeprefix("\n").removeprefix(" ")
    return block._replace(layout=Fold(head, rest, block.body[0][1]))

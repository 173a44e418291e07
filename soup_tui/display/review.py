"""Builds the panes of the Review screen, and shows length bias."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from soup_tui.display.charts import bar_length
from soup_tui.display.conversation import ROLE_NAMES, one_line, show_example, show_issues, show_row
from soup_tui.display.diff import side_by_side
from soup_tui.display.document import GUTTER, Block, Document, Styled, Tone, text_of, truncated
from soup_tui.display.hidden_differences import hidden_difference, whole_text
from soup_tui.display.reading import ViewOptions, folded, read_reply, read_turn
from soup_tui.engine.core.findings import Issue
from soup_tui.engine.core.text import count
from soup_tui.engine.core.words import words
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Example
from soup_tui.engine.quality.preference_checks import LengthBias, preference_issues

# A reply is marked as much longer from twice the other's words plus this margin.
_LONGER_MARGIN_WORDS = 10
_CANDIDATE_PREVIEW_WIDTH = 56
_HISTOGRAM_WIDTH = 26
_BIN_LABEL_WIDTH = 9
_TURN_POINTER = "▸"
# A longer turn above the one that is being read is folded too, because all of it would have to be wrapped.
_MAX_EARLIER_CHARACTERS = 20_000
_SHORT_TURN_CHARACTERS = 300
_SHORT_TURN_LINES = 5
_DEFAULT_VIEW = ViewOptions()
_WHOLE_TEXT = ViewOptions(raw=True, unfolded=True)


class Pane(NamedTuple):
    """The content of one pane of the Review screen, with the texts on its borders."""

    document: Document
    title: Styled | str = ""
    footnote: Styled | str = ""
    # The earlier turns, which are scrolled out of sight if there is no room for them.
    earlier: Sequence[Block] = ()


def _preamble(example: Example) -> Document:
    """Show what comes before the turns: tools, template variables and documents."""
    return show_example(
        Example(
            example.kind,
            (),
            tools=example.tools,
            template_kwargs=example.template_kwargs,
            documents=example.documents,
        )
    )


def _turn_blocks(example: Example, view: ViewOptions, current_turn: int | None) -> Document:
    """Return one block for each of an example's turns, with a pointer at the current one."""
    if example.step_labels:
        blocks = show_example(Example(example.kind, example.turns, step_labels=example.step_labels))
    else:
        names = ROLE_NAMES.get(example.kind, {})
        blocks = [read_turn(turn, view, names.get(turn.role, "")) for turn in example.turns]
    if current_turn is not None:
        name = _TURN_POINTER + text_of(blocks[current_turn].label).strip()
        label = [(name, Tone.CURRENT), (" " * max(GUTTER - len(name), 1), Tone.PLAIN)]
        blocks[current_turn] = blocks[current_turn]._replace(label=label)
    return blocks


def _pane_from_turn(
    example: Example, turns: Document, first: int, issues: Iterable[Issue], view: ViewOptions
) -> Pane:
    """Build a pane that opens at one turn, with the issues just above it."""
    earlier = [
        folded(block) if len(text_of(block.body)) > _MAX_EARLIER_CHARACTERS and not view.unfolded else block
        for block in turns[:first]
    ]
    return Pane([*show_issues(issues), *turns[first:]], earlier=[*_preamble(example), *earlier])


def _prompt_pane(
    example: Example, issues: Iterable[Issue], view: ViewOptions, current_turn: int | None
) -> Pane:
    turns = _turn_blocks(example, view, current_turn)
    return _pane_from_turn(example, turns, -1 if current_turn is None else current_turn, issues, view)


def _footnote(length: int, difference: str, remark: str = "") -> Styled:
    """Give a reply's length in words, or instead what hides its difference: a narrow pane fits only one."""
    if difference:
        return [(difference, Tone.WARN)]
    return [(count(length, "word"), Tone.DIM), *([(f" · {remark}", Tone.WARN)] if remark else [])]


def pair_panes(
    row: Row,
    example: Example,
    *,
    blind: bool,
    flipped: bool,
    view: ViewOptions = _DEFAULT_VIEW,
    current_turn: int | None = None,
) -> list[Pane]:
    """Build the panes of a preference pair: the prompt and the two replies.

    `current_turn` is an index into `example.turns`. That turn is marked, and the prompt's pane opens at it.
    """
    reply_view = _WHOLE_TEXT if view.diff else view
    replies = [read_reply(example.chosen, reply_view), read_reply(example.rejected, reply_view)]
    if flipped:
        replies.reverse()
    titles = [("chosen", Tone.GOOD), ("rejected", Tone.BAD)]
    issues = [*row.issues, *preference_issues(example)]
    if blind:
        titles = [("A", Tone.BOLD), ("B", Tone.BOLD)]
        # A reason may name a side, so only the name of the check is shown.
        issues = [issue._replace(reason=issue.check.replace("_", " ")) for issue in issues]
    texts = list(map(whole_text, replies))
    lengths = [len(words(text)) for text in texts]
    hidden = hidden_difference(*replies)
    difference = f"differs only in {hidden}" if hidden else ""
    if view.diff:
        # In blind mode, red on one side would suggest that it is the worse one.
        right_tone = Tone.ADDED if blind else Tone.REMOVED
        replies = [[Block(spans)] for spans in side_by_side(texts[0], texts[1], right_tone=right_tone)]
    panes = [_prompt_pane(example, issues, view, current_turn)]
    for reply, title, length, other in zip(replies, titles, lengths, lengths[::-1], strict=True):
        is_much_longer = other and length >= 2 * other + _LONGER_MARGIN_WORDS
        remark = f"{length / other:.1f}× longer" if is_much_longer else ""
        panes.append(Pane(reply, [title], _footnote(length, difference, remark)))
    return panes


def candidate_panes(
    row: Row,
    example: Example,
    order: list[int],
    current: int,
    ranking: list[int],
    *,
    view: ViewOptions = _DEFAULT_VIEW,
    current_turn: int | None = None,
) -> list[Pane]:
    """Build the panes of a row with candidates: the prompt, their numbered list, and the current one in full.

    `order` and `ranking` hold indices of candidates, and `current` is an index into `order`.
    """
    digits = len(str(len(order)))
    entries = []
    for index, candidate in enumerate(order):
        is_current = index == current
        pointer = ("▌", Tone.CURRENT) if is_current else (" ", Tone.PLAIN)
        number = (f"{index + 1:>{digits}}. ", Tone.KEY)
        rank = [(f"#{ranking.index(candidate) + 1} ", Tone.GOOD)] if candidate in ranking else []
        tone = Tone.BOLD if is_current else Tone.PLAIN
        preview = truncated([(one_line(example.chosen[candidate]), tone)], _CANDIDATE_PREVIEW_WIDTH)
        entries.append(Block([*rank, *preview], [pointer, number]))
    replies = [read_reply((example.chosen[candidate],), view) for candidate in order]
    reply = replies[current]
    differences = (
        f"like {number}. but for {hidden}"
        for number, other in enumerate(replies, 1)
        if (hidden := hidden_difference(reply, other))
    )
    footnote = _footnote(len(words(whole_text(reply))), next(differences, ""))
    return [
        _prompt_pane(example, row.issues, view, current_turn),
        Pane(entries, "candidates"),
        Pane(reply, f"{current + 1} of {len(order)}", footnote),
    ]


def _is_short(text: str) -> bool:
    return len(text) <= _SHORT_TURN_CHARACTERS and text.strip().count("\n") < _SHORT_TURN_LINES


def single_pane(
    row: Row,
    example: Example | None,
    *,
    blind: bool,
    view: ViewOptions = _DEFAULT_VIEW,
    current_turn: int | None = None,
) -> list[Pane]:
    """Build the one pane of a row with a single reply. Blind mode hides its label and other fields.

    `current_turn` is an index into the example's turns. That turn is marked, and the pane opens at it.
    """
    if example is None:
        return [Pane(show_row(row))]
    if blind:
        example = Example(example.kind, example.turns, tools=example.tools)
    after_turns = show_example(
        replace(example, turns=(), step_labels=(), tools=(), template_kwargs={}, documents=())
    )
    turns = _turn_blocks(example, view, current_turn)
    if current_turn is None:
        return [Pane([*show_issues(row.issues), *_preamble(example), *turns, *after_turns])]
    # A reply is hard to judge without what it answers, so a short turn before it stays in sight.
    has_short_prompt = current_turn > 0 and _is_short(example.turns[current_turn - 1].text)
    pane = _pane_from_turn(example, turns, current_turn - has_short_prompt, row.issues, view)
    return [pane._replace(document=[*pane.document, *after_turns])]


def show_length_bias(bias: LengthBias) -> Document:
    """Show the lengths of both sides as two histograms, back to back."""
    title = [
        (bias.names[0].rjust(_HISTOGRAM_WIDTH), Tone.GOOD),
        (bias.unit.center(_BIN_LABEL_WIDTH), Tone.BOLD),
        (bias.names[1], Tone.BAD),
    ]
    blocks = [Block(title)]
    largest = max(*bias.bins[0], *bias.bins[1], 1)
    for edge, *counts in zip(bias.edges, *bias.bins, strict=True):
        left, right = ("█" * bar_length(rows, largest, _HISTOGRAM_WIDTH) for rows in counts)
        label = f"{edge:,}+" if edge == bias.edges[-1] else f"{edge:,}"
        spans = [
            (left.rjust(_HISTOGRAM_WIDTH), Tone.GOOD),
            (label.center(_BIN_LABEL_WIDTH), Tone.DIM),
            (right, Tone.BAD),
        ]
        blocks.append(Block(spans))
    return blocks

"""Builds the panes of the Review screen, and shows reviewer agreement and length bias."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from soup_tui.display.charts import bar_length
from soup_tui.display.conversation import one_line, show_example, show_issues, show_row, show_turns
from soup_tui.display.diff import side_by_side
from soup_tui.display.document import Block, Document, Styled, Tone, line, text_of, truncated
from soup_tui.engine.annotation.verdicts import Agreement
from soup_tui.engine.core.findings import Issue
from soup_tui.engine.core.text import count
from soup_tui.engine.core.words import words
from soup_tui.engine.data.proposals import as_in_source
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Example, Kind, Turns
from soup_tui.engine.quality.preference_checks import LengthBias, preference_issues

# A reply is marked as much longer from twice the other's words plus this margin.
_LONGER_MARGIN_WORDS = 10
_CANDIDATE_PREVIEW_WIDTH = 56
_HISTOGRAM_WIDTH = 26
_BIN_LABEL_WIDTH = 9


class ViewOptions(NamedTuple):
    """How a reviewer wants to read a row. By default Markdown is rendered and long side texts are folded."""

    # Show the exact text instead of rendered Markdown.
    raw: bool = False
    # Mark the words in which the two replies of a pair differ.
    diff: bool = False
    # Show long tool results, reasoning and system prompts in full.
    unfolded: bool = False


_DEFAULT_VIEW = ViewOptions()


class Pane(NamedTuple):
    """The content of one pane of the Review screen, with the texts on its borders."""

    document: Document
    title: Styled | str = ""
    footnote: Styled | str = ""
    # The earlier turns, which are scrolled out of sight if there is no room for them.
    earlier: Sequence[Block] = ()


def _plain_text(turns: Turns) -> str:
    blocks = show_turns(turns)
    parts = ([*block.label, *block.body] if len(blocks) > 1 else block.body for block in blocks)
    return "\n".join(map(text_of, parts))


def _prompt_pane(example: Example, issues: Iterable[Issue]) -> Pane:
    earlier = show_example(Example(Kind.CHAT, example.turns[:-1], tools=example.tools))
    return Pane([*show_issues(issues), *show_turns(example.turns[-1:])], earlier=earlier)


def pair_panes(
    row: Row,
    example: Example,
    *,
    blind: bool,
    flipped: bool,
    view: ViewOptions = _DEFAULT_VIEW,
    current_turn: int | None = None,
) -> list[Pane]:
    """Build the panes of a preference pair: the prompt, and the two replies diffed against each other."""
    texts = [_plain_text(example.chosen), _plain_text(example.rejected)]
    if flipped:
        texts.reverse()
    titles = [("chosen", Tone.GOOD), ("rejected", Tone.BAD)]
    issues = [*row.issues, *preference_issues(example)]
    if blind:
        titles = [("A", Tone.BOLD), ("B", Tone.BOLD)]
        # A reason may name a side, so only the name of the check is shown.
        issues = [issue._replace(reason=issue.check.replace("_", " ")) for issue in issues]
    lengths = [len(words(text)) for text in texts]
    panes = [_prompt_pane(example, issues)]
    for spans, title, length, other in zip(side_by_side(*texts), titles, lengths, lengths[::-1], strict=True):
        footnote = [(count(length, "word"), Tone.DIM)]
        if other and length >= 2 * other + _LONGER_MARGIN_WORDS:
            footnote.append((f" · {length / other:.1f}× longer", Tone.WARN))
        panes.append(Pane([Block(spans)], [title], footnote))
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
    """Build the panes of a row with candidates: the prompt, their list, and the current one in full.

    `order` and `ranking` hold indices of candidates, and `current` is an index into `order`.
    """
    entries = []
    for index, candidate in enumerate(order):
        is_current = index == current
        pointer = ("▌", Tone.CURRENT) if is_current else (" ", Tone.PLAIN)
        rank = ("   ", Tone.PLAIN)
        if candidate in ranking:
            rank = (f"#{ranking.index(candidate) + 1} ", Tone.GOOD)
        tone = Tone.BOLD if is_current else Tone.DIM
        preview = truncated([(one_line(example.chosen[candidate]), tone)], _CANDIDATE_PREVIEW_WIDTH)
        entries.append(Block(preview, [pointer, rank]))
    text = _plain_text((example.chosen[order[current]],))
    full_text = Pane([line(text)], f"{current + 1} of {len(order)}", count(len(words(text)), "word"))
    return [_prompt_pane(example, row.issues), Pane(entries, "candidates"), full_text]


def single_pane(
    row: Row,
    *,
    blind: bool,
    view: ViewOptions = _DEFAULT_VIEW,
    hidden_fields: Collection[str] = (),
    current_turn: int | None = None,
) -> list[Pane]:
    """Build the one pane of a row with a single reply. Blind mode hides its label and other fields."""
    example = as_in_source(row)
    if example is None:
        return [Pane(show_row(row))]
    shown = Example(example.kind, example.turns, tools=example.tools) if blind else example
    return [Pane([*show_issues(row.issues), *show_example(shown)])]


def show_agreement(agreement: Agreement) -> Block:
    kappa = "" if agreement.kappa is None else f", kappa {agreement.kappa:.2f}"
    return line(
        f"{agreement.first} and {agreement.second} agree on {agreement.share:.0%} "
        f"of {count(agreement.rows, 'row')}{kappa}"
    )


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

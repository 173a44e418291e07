"""Shows a selection's first rows, and how its groups were served."""

from soup_tui.display.conversation import gist
from soup_tui.display.document import Block, Document, Tone, line, truncated
from soup_tui.engine.core.text import count
from soup_tui.engine.selection.subsets.exhibits import FirstPicks, GroupShares

_PREVIEW_WIDTH = 62
_NAME_WIDTH = 44
_MAX_GROUPS = 30


def show_first_picks(picks: FirstPicks) -> Document:
    blocks = [line(f"rank {'row':>9}", Tone.DIM)]
    for rank, row in enumerate(picks.rows, 1):
        preview = truncated([(" → ".join(filter(None, gist(row))), Tone.PLAIN)], _PREVIEW_WIDTH)
        blocks.append(Block([(f"{rank:>4} {row.number:>9,}  ", Tone.BOLD), *preview]))
    return blocks


def show_group_shares(shares: GroupShares) -> Document:
    has_tokens = shares.groups[0].tokens is not None
    tokens_heading = f" {'tokens':>11}" if has_tokens else ""
    blocks = [line(f"selected {'of':>9}{tokens_heading}  {shares.column}", Tone.DIM)]
    for share in shares.groups[:_MAX_GROUPS]:
        tokens = f" {share.tokens:>11,}" if has_tokens else ""
        figures = [(f"{share.selected:>8,}", Tone.BOLD), (f" {share.candidates:>9,}{tokens}  ", Tone.DIM)]
        blocks.append(Block([*figures, *truncated([(share.group, Tone.PLAIN)], _NAME_WIDTH)]))
    if len(shares.groups) > _MAX_GROUPS:
        blocks.append(line(f"and {count(len(shares.groups) - _MAX_GROUPS, 'more group')}", Tone.DIM))
    return blocks

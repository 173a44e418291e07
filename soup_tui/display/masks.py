"""Tokens as the trainer will see them. Brackets tell trained from masked where there is no colour."""

from soup_tui.display.conversation import show_issues
from soup_tui.display.document import GAP, Block, Document, Styled, Tone, line
from soup_tui.engine.masking.encoded import Fate, Preview, Token

_OPEN, _CLOSE, _SCISSORS = "⟦", "⟧", "✂ "
_TONES = {
    Fate.TRAINED: (Tone.TRAINED, Tone.TRAINED_ALT),
    Fate.MASKED: (Tone.MASKED, Tone.MASKED_ALT),
    Fate.CUT: (Tone.CUT, Tone.CUT),
}
LEGEND: Styled = [
    (f"{_OPEN}trained{_CLOSE}", Tone.TRAINED),
    ("  ", Tone.PLAIN),
    ("masked", Tone.MASKED),
    ("  ", Tone.PLAIN),
    (f"{_SCISSORS}cut off", Tone.CUT),
]


def show_mask(preview: Preview) -> Document:
    blocks = show_issues(preview.issues)
    for name, tokens in zip(("chosen", "rejected"), preview.sides, strict=False):
        blocks += [GAP] if blocks else []
        if len(preview.sides) > 1:
            blocks.append(line(f"{name} · {token_counts(tokens)}", Tone.BOLD))
        blocks.append(Block(_show_tokens(tokens)))
    return blocks


def token_counts(tokens: list[Token]) -> str:
    trained, cut = (sum(token.fate is fate for token in tokens) for fate in (Fate.TRAINED, Fate.CUT))
    return f"{len(tokens):,} tokens, {trained:,} trained" + (f", {cut:,} cut off" if cut else "")


def _show_tokens(tokens: list[Token]) -> Styled:
    spans: Styled = []
    before, shade = Fate.MASKED, 0
    for token in tokens:
        if token.fate is not before:
            spans += [(_CLOSE, Tone.GOOD)] if before is Fate.TRAINED else []
            spans += {Fate.TRAINED: [(_OPEN, Tone.GOOD)], Fate.CUT: [(_SCISSORS, Tone.BAD)]}.get(
                token.fate, []
            )
            before = token.fate
        if token.text:
            # Alternating shades show where one token ends and the next begins.
            spans.append((token.text.replace("\n", "↵\n").replace("\t", "⇥"), _TONES[token.fate][shade]))
            shade ^= 1
    return [*spans, (_CLOSE, Tone.GOOD)] if before is Fate.TRAINED else spans

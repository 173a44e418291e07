"""The theme, and the look of each tone."""

from collections.abc import Sequence
from functools import lru_cache

from rich.segment import Segment
from rich.style import Style as RichStyle
from textual.content import Content
from textual.strip import Strip
from textual.style import Style
from textual.theme import Theme
from textual.widget import Widget

from soup_tui.display.document import Span, Tone, single_line

THEME = Theme(
    "soup",
    primary="#f2a65a",
    secondary="#7fb2f0",
    accent="#c9a0f5",
    success="#8fd08a",
    warning="#e8c468",
    error="#f07a85",
    foreground="#dcdde3",
    background="#16171d",
    surface="#1e2028",
    panel="#2b2e3a",
    variables={"input-selection-background": "#f2a65a 35%"},
)

LIGHT_THEME = Theme(
    "soup-light",
    primary="#b45309",
    secondary="#1d5fbf",
    accent="#7c3aad",
    success="#1f7a37",
    warning="#946200",
    error="#c0263a",
    foreground="#15161c",
    background="#fcfbf8",
    surface="#f1efe9",
    panel="#e3e0d7",
    dark=False,
    variables={"input-selection-background": "#b45309 25%"},
)

_STYLES = {
    Tone.PLAIN: "",
    Tone.DIM: "$foreground 60%",
    Tone.BOLD: "bold",
    Tone.ACCENT: "$text-accent",
    Tone.GOOD: "$text-success",
    Tone.WARN: "$text-warning",
    Tone.BAD: "$text-error",
    Tone.USER: "bold $text-secondary",
    Tone.ASSISTANT: "bold $text-success",
    Tone.THOUGHT: "italic $foreground 60%",
    Tone.CODE: "$text-accent",
    Tone.HIT: "reverse $text-warning",
    Tone.KEY: "bold $text-primary",
    Tone.CURRENT: "bold reverse $text-primary",
    Tone.ADDED: "underline $text-success on $success 12%",
    Tone.REMOVED: "underline $text-error on $error 12%",
    Tone.TRAINED: "$text-success on $success 12%",
    Tone.TRAINED_ALT: "$text-success on $success 24%",
    Tone.MASKED: "$foreground 60%",
    Tone.MASKED_ALT: "$foreground 60% on $foreground 7%",
    Tone.TRAINED_SPECIAL: "bold italic $text-success on $success 35%",
    Tone.MASKED_SPECIAL: "bold italic $text-secondary 80%",
    Tone.CUT: "strike $text-error",
    Tone.COOL: "$foreground on $success 8%",
    Tone.MILD: "italic $text-warning on $warning 12%",
    Tone.WARM: "underline $text-primary on $primary 28%",
    Tone.HOT: "bold reverse $text-error",
}
# What stands in for colour under NO_COLOR.
_WITHOUT_COLOUR = {
    **dict.fromkeys((Tone.DIM, Tone.THOUGHT, Tone.MASKED, Tone.MASKED_ALT, Tone.MASKED_SPECIAL), "dim"),
    **dict.fromkeys((Tone.TRAINED, Tone.TRAINED_ALT, Tone.TRAINED_SPECIAL), "bold underline"),
    Tone.BAD: "bold",
}


@lru_cache(maxsize=1024)
def _style(theme: str, no_colour: bool, base: Style, backdrop: str, tone: Tone) -> RichStyle:
    # Parsing resolves the variables of the current theme, which is why that is part of the cache's key.
    instead = Style.parse(_WITHOUT_COLOUR.get(tone, "") * no_colour)
    return (base + Style.parse(backdrop) + Style.parse(_STYLES[tone]) + instead).rich_style


def strip(widget: Widget, spans: Sequence[Span], width: int, backdrop: str = "") -> Strip:
    """One line of text that is already safe, padded to the width."""
    look = widget.app.theme, widget.app.no_color, widget.visual_style, backdrop
    segments = [Segment(text, _style(*look, tone)) for text, tone in spans if text]
    return Strip(segments).adjust_cell_length(width, _style(*look, Tone.PLAIN))


def caption(widget: Widget, title: str | Sequence[Span], footnote: str | Sequence[Span] = "") -> None:
    """Set the texts on a widget's top and bottom border."""
    for name, text in (("border_title", title), ("border_subtitle", footnote)):
        spans = single_line([(text, Tone.PLAIN)] if isinstance(text, str) else text, 300)[:-1]
        content = Content.assemble(*((part, _STYLES[tone]) for part, tone in spans))
        setattr(widget, name, content if content.plain else None)

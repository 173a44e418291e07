"""The app's themes, and the Textual style of each tone."""

from collections.abc import Sequence
from functools import lru_cache

from rich.segment import Segment
from rich.style import Style as RichStyle
from textual.content import Content
from textual.strip import Strip
from textual.style import Style
from textual.theme import Theme
from textual.widget import Widget

from soup_tui.display.cells import with_simple_emoji
from soup_tui.display.document import Span, Tone, truncated

_MAX_CAPTION_WIDTH = 300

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
    Tone.REASONING: "italic $foreground 60%",
    Tone.CODE: "$text-accent",
    Tone.HEADING: "bold $text-primary",
    Tone.ITALIC: "italic",
    Tone.BOLD_ITALIC: "bold italic",
    Tone.INLINE_CODE: "$text-accent on $foreground 7%",
    Tone.LINK: "underline $text-secondary",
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
    Tone.LOSS_LOW: "$foreground on $success 8%",
    Tone.LOSS_MEDIUM: "italic $text-warning on $warning 12%",
    Tone.LOSS_HIGH: "underline $text-primary on $primary 28%",
    Tone.LOSS_VERY_HIGH: "bold reverse $text-error",
}
# The styles that replace colour under NO_COLOR.
_WITHOUT_COLOUR = {
    **dict.fromkeys((Tone.DIM, Tone.REASONING, Tone.MASKED, Tone.MASKED_ALT, Tone.MASKED_SPECIAL), "dim"),
    **dict.fromkeys((Tone.TRAINED, Tone.TRAINED_ALT, Tone.TRAINED_SPECIAL), "bold underline"),
    Tone.BAD: "bold",
    Tone.INLINE_CODE: "underline",
}


@lru_cache(maxsize=1024)
def _style(theme: str, no_colour: bool, base: Style, background: str, tone: Tone) -> RichStyle:
    # Parsing resolves the variables of the current theme, which is why `theme` is part of the cache key.
    style = base + Style.parse(background) + Style.parse(_STYLES[tone])
    if no_colour:
        style += Style.parse(_WITHOUT_COLOUR.get(tone, ""))
    return style.rich_style


def render_strip(widget: Widget, spans: Sequence[Span], width: int, background: str = "") -> Strip:
    """Render one line for Textual's line API, padded to the width. Its text must already be safe to show."""
    context = widget.app.theme, widget.app.no_color, widget.visual_style, background
    if not widget.screen.is_active:
        # A dialog's edge may cut this line, and Rich miscounts the halves of a composed emoji.
        spans = [(with_simple_emoji(text), tone) for text, tone in spans]
    segments = [Segment(text, _style(*context, tone)) for text, tone in spans if text]
    return Strip(segments).adjust_cell_length(width, _style(*context, Tone.PLAIN))


def caption(widget: Widget, title: str | Sequence[Span], footnote: str | Sequence[Span] = "") -> None:
    """Set the texts on a widget's top and bottom border."""
    widget.border_title = _border_text(title)
    widget.border_subtitle = _border_text(footnote)


def _border_text(text: str | Sequence[Span]) -> Content | None:
    spans = truncated([(text, Tone.PLAIN)] if isinstance(text, str) else text, _MAX_CAPTION_WIDTH)
    content = Content.assemble(*((part, _STYLES[tone]) for part, tone in spans))
    return content if content.plain else None

"""Finds out whether two replies differ only in something that a reviewer cannot see."""

import re

from soup_tui.display.document import Document, text_of, wrap
from soup_tui.display.reading import Fold

_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufe0f\ufeff]")
# Every character that rendering may leave out or replace.
_MARKUP = b"*_`~#>|:+-[]()"
_OPENING_CHARACTERS = 500
# Longer replies are not rendered just to be compared.
_MAX_RENDERED_CHARACTERS = 4000
_RENDERED_WIDTH = 200


def hidden_difference(first: Document, second: Document) -> str:
    """Name what alone tells two replies apart, if it is hidden or easily missed. Otherwise return ""."""
    texts = [whole_text(first), whole_text(second)]
    if texts[0] == texts[1]:
        return ""
    # Nearly every pair is settled by how it begins, however long it is.
    openings = (_shown_text(reply)[:_OPENING_CHARACTERS] for reply in (first, second))
    shorter, longer = sorted((_without_markup(_without_spaces(text)) for text in openings), key=len)
    if not longer.startswith(shorter):
        return ""
    shown = [_without_spaces(_shown_text(reply)) for reply in (first, second)]
    if _without_markup(shown[0]) != _without_markup(shown[1]):
        return ""
    if _without_spaces(texts[0]) == _without_spaces(texts[1]):
        return "white space"
    if shown[0] == shown[1]:
        return "folded text"
    if not any(block.layout for block in (*first, *second)):
        return ""
    if max(map(len, shown)) > _MAX_RENDERED_CHARACTERS:
        visible = "symbols"
    elif _drawn_text(first) == _drawn_text(second):
        visible = "formatting"
    else:
        return ""
    return visible if _folded_text(first) == _folded_text(second) else f"{visible} and folded text"


def whole_text(reply: Document) -> str:
    """Return the text of a reply as it was written, with nothing rendered or folded."""
    return "\n".join(text_of(block.body) for block in reply)


def _shown_text(reply: Document) -> str:
    return "\n".join(
        block.layout.head if isinstance(block.layout, Fold) else text_of(block.body) for block in reply
    )


def _folded_text(reply: Document) -> list[str]:
    return [block.layout.rest for block in reply if isinstance(block.layout, Fold)]


def _drawn_text(reply: Document) -> str:
    """Return the characters that are drawn, except for the folds' counts of their lines."""
    texts = (
        block.layout.head
        if isinstance(block.layout, Fold)
        else "".join(map(text_of, wrap([block], _RENDERED_WIDTH)))
        for block in reply
    )
    return _without_spaces("".join(texts))


def _without_spaces(text: str) -> str:
    return "".join((text if text.isascii() else _INVISIBLE.sub("", text)).split())


def _without_markup(text: str) -> bytes:
    return text.encode(errors="surrogatepass").translate(None, _MARKUP)

"""Short answers, and the normal form in which they are compared."""

import unicodedata

from soup_tui.engine.core.words import words

_MAX_SHORT_CHARACTERS = 60
_MAX_SHORT_WORDS = 6
# In a script without spaces, each character counts as a word.
_MAX_SHORT_UNSPACED_WORDS = 12
_WRAPPING = "*`\"'“”‘’「」 "
_SENTENCE_ENDS = ".!。！"


def is_short(text: str) -> bool:
    """Whether a text is a few words on one line, such as a name, a number or a label."""
    if not text or len(text) > _MAX_SHORT_CHARACTERS or "\n" in text:
        return False
    return len(text.split()) <= _MAX_SHORT_WORDS and len(words(text)) <= _MAX_SHORT_UNSPACED_WORDS


def unwrapped(text: str) -> str:
    """A short answer without the quotes or emphasis around it, and without a final full stop."""
    text = " ".join(text.split())
    return text.lstrip(_WRAPPING).rstrip(_WRAPPING + _SENTENCE_ENDS) or text


def short_form(text: str) -> str:
    """The form in which two short answers are the same, whatever their letter case and wrapping."""
    return unwrapped(unicodedata.normalize("NFC", text)).casefold()

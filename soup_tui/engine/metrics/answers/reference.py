"""The text that a case expects, and the normal form in which short answers are compared."""

import unicodedata

from soup_tui.engine.core.words import words
from soup_tui.engine.formats.example import Role
from soup_tui.engine.metrics.case import Case

_MAX_SHORT_CHARACTERS = 60
_MAX_SHORT_WORDS = 6
# In a script without spaces, each character counts as a word.
_MAX_SHORT_UNSPACED_WORDS = 12
_WRAPPING = "*`\"'“”‘’「」 "
_SENTENCE_ENDS = ".!。！"


def expected_text(case: Case) -> str | None:
    """The reference's answer, without reasoning. None if it is a tool call, or if no reply is asked for."""
    if not case.prompt or case.expected is None or case.expected.calls:
        return None
    return case.expected.text.rpartition("</think>")[2].strip()


def question_of(case: Case) -> str:
    """The last thing that the user said."""
    return next((turn.text for turn in reversed(case.prompt) if turn.role is Role.USER), "")


def is_short(text: str) -> bool:
    """Whether a text is a few words on one line, such as a name, a number or a label."""
    if not text or len(text) > _MAX_SHORT_CHARACTERS or "\n" in text:
        return False
    return len(text.split()) <= _MAX_SHORT_WORDS and len(words(text)) <= _MAX_SHORT_UNSPACED_WORDS


def short_answer(case: Case) -> str | None:
    """The reference, if it is a short answer. A "Goodbye!" that ends a long conversation is not one."""
    text = expected_text(case)
    if not text or not is_short(text):
        return None
    earlier_replies = (turn.text.strip() for turn in case.prompt if turn.role is Role.ASSISTANT)
    return text if all(map(is_short, filter(None, earlier_replies))) else None


def unwrapped(text: str) -> str:
    """A short answer without the quotes or emphasis around it, and without a final full stop."""
    text = " ".join(text.split())
    return text.lstrip(_WRAPPING).rstrip(_WRAPPING + _SENTENCE_ENDS) or text


def short_form(text: str) -> str:
    """The form in which two short answers are the same, whatever their letter case and wrapping."""
    return unwrapped(unicodedata.normalize("NFC", text)).casefold()

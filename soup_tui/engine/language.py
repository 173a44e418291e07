"""Which language a text is in."""

from functools import cache
from typing import Any

UNKNOWN = "unknown"
_FEWEST_BYTES = 20
_MOST_CHARACTERS = 2000


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


def language_of(text: str) -> str:
    """An ISO 639 code, or unknown for a text with too few letters to tell."""
    text = text[:_MOST_CHARACTERS].encode(errors="replace").decode()
    if len("".join(filter(str.isalpha, text)).encode()) < _FEWEST_BYTES:
        return UNKNOWN
    return str(_identifier().classify(text)[0])

"""Which script, or writing system, a text is in."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import cast

import regex

from soup_tui.engine.checks.text_regions import prose_of

LATIN = "latin"
# Each script's Unicode name, and the language to assume of a text in it.
USUAL_LANGUAGES = {
    "latin": "en",
    "cyrillic": "ru",
    "greek": "el",
    "arabic": "ar",
    "hebrew": "he",
    "devanagari": "hi",
    "bengali": "bn",
    "tamil": "ta",
    "telugu": "te",
    "kannada": "kn",
    "malayalam": "ml",
    "gujarati": "gu",
    "gurmukhi": "pa",
    "oriya": "or",
    "sinhala": "si",
    "thai": "th",
    "lao": "lo",
    "khmer": "km",
    "myanmar": "my",
    "tibetan": "bo",
    "georgian": "ka",
    "armenian": "hy",
    "ethiopic": "am",
    "hangul": "ko",
    "han": "zh",
}
_NOT_LETTERS = regex.compile(r"\P{L}+")
# One character of these scripts says about as much as this many letters.
_WEIGHTS = {"han": 3, "hangul": 2}
_CHARACTERS_TO_EXAMINE = 2000


def letters_of(text: str) -> str:
    """The letters of a text's prose. Code and links are in Latin letters whatever the language."""
    return str(_NOT_LETTERS.sub("", prose_of(text)))


def purity(letters: str, script: str) -> float:
    """The weighted share of these letters that is in a script."""
    inside = len(_outside(script).sub("", letters))
    weighted = inside * _WEIGHTS.get(script, 1)
    return weighted / (weighted + len(letters) - inside)


def purity_in_range(letters: str, first: int, last: int) -> float:
    """The share of these letters that lies between two code points."""
    return len(re.sub(f"[^\\U{first:08x}-\\U{last:08x}]+", "", letters)) / len(letters)


def script_of(text: str) -> str | None:
    """The script of most of a text's letters, if it has any and that script is known."""
    counts: Counter[str] = Counter()
    for letter, times in Counter(letters_of(text[:_CHARACTERS_TO_EXAMINE])).items():
        script = _script_of_letter(letter)
        counts[script] += times * _WEIGHTS.get(script, 1)
    if not counts:
        return None
    return counts.most_common(1)[0][0] or None


def commonest_script(texts: Iterable[str]) -> str:
    votes = Counter(filter(None, map(script_of, texts)))
    return votes.most_common(1)[0][0] if votes else LATIN


@cache
def _outside(script: str) -> re.Pattern[str]:
    """Matches a run of characters that are not in this script. Japanese kana count as Han."""
    names = ("Han", "Hiragana", "Katakana") if script == "han" else (script,)
    properties = "".join(rf"\p{{Script_Extensions={name}}}" for name in names)
    return cast("re.Pattern[str]", regex.compile(f"[^{properties}]+"))


@cache
def _script_of_letter(letter: str) -> str:
    return next((script for script in USUAL_LANGUAGES if not _outside(script).match(letter)), "")

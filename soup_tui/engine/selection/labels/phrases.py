"""Finds the phrases of a text that could name a topic: runs of content words, without code or numbers."""

from collections.abc import Iterator
from functools import lru_cache

import regex

from soup_tui.engine.checks.text_regions import prose_of
from soup_tui.engine.core.words import UNSPACED
from soup_tui.engine.selection.labels.stop_words import (
    CHINESE_BAD_ENDS,
    CHINESE_BAD_STARTS,
    CHINESE_STOP_WORDS,
    CONNECTORS,
    STOP_WORDS,
)

MAX_UNSPACED_CHARACTERS = 7
_MAX_WORDS = 3
# A shorter word in an alphabet, such as "AB", means something only inside a phrase.
_MIN_LETTERS = 3
# A longer word in mixed case is an identifier, and not a name such as JavaScript.
_MAX_MIXED_CASE_LETTERS = 10
_MAX_WORD_LETTERS = 24

_UNSPACED_RUN = regex.compile(f"[{UNSPACED}]+")
# Japanese writes its grammar in hiragana, and its content words in kanji and katakana.
_UNSPACED_BREAK = regex.compile(
    "|".join([r"[\p{Hiragana}・]+", *sorted(CHINESE_STOP_WORDS.split(), key=len, reverse=True)])
)
# What a phrase never splits: a word in katakana, or a character with its marks and any Thai vowel before it.
_CHARACTER = regex.compile(r"[\p{Katakana}ー]+|[\u0e40-\u0e44]?\X")
_KATAKANA_WORD = regex.compile(r"[\p{Katakana}ー]{2,20}")
_PHRASE_BREAK = regex.compile(f"[\n{UNSPACED}，。、；：！？（）《》]+")
# A word, perhaps within the punctuation of prose. Anything else, such as x_1 or f(x), is no word.
_WORD = regex.compile(r"""([(\["'“‘«¿¡*]*)(\p{L}[\p{L}\p{M}]+(?:-\p{L}+)?)((?:['’]s)?[)\]"'”’»*.,;:!?।]*)""")
_MIXED_CASE = regex.compile(r"\p{Ll}\p{Lu}")


def phrases_of(text: str) -> set[str]:
    """Returns the phrases as they are written."""
    text = prose_of(text)
    phrases = {phrase for run in _word_runs(text) for phrase in _word_ngrams(run)}
    if not text.isascii():
        for run in _UNSPACED_RUN.findall(text):
            phrases.update(gram for part in _UNSPACED_BREAK.split(run) for gram in _character_ngrams(part))
    return phrases


def is_unspaced(phrase: str) -> bool:
    return bool(_UNSPACED_RUN.match(phrase))


def characters_of(phrase: str) -> list[str]:
    """Splits it into characters, each with its combining marks."""
    characters: list[str] = _CHARACTER.findall(phrase)
    return characters


@lru_cache(maxsize=1 << 16)
def _parse_word(token: str) -> tuple[bool, str, bool]:
    """Returns whether a phrase must end before a token, its word, and whether one must end after it."""
    match = _WORD.fullmatch(token)
    if not match:
        return True, "", True
    before, word, after = match.groups()
    longest = _MAX_MIXED_CASE_LETTERS if _MIXED_CASE.search(word) else _MAX_WORD_LETTERS
    if len(word) > longest or (word.lower() in STOP_WORDS and word.lower() not in CONNECTORS):
        return True, "", True
    return bool(before), word, bool(after)


def _word_runs(text: str) -> Iterator[list[str]]:
    """Yields the runs of words that no punctuation and no stop word interrupts."""
    for clause in _PHRASE_BREAK.split(text):
        run: list[str] = []
        for ends_before, word, ends_after in map(_parse_word, clause.split()):
            if ends_before and run:
                yield run
                run = []
            if word:
                run.append(word)
            if ends_after and run:
                yield run
                run = []
        yield run


def _word_ngrams(run: list[str]) -> Iterator[str]:
    for start, first in enumerate(run):
        if first.lower() in CONNECTORS:
            continue
        for end in range(start + 1, min(start + _MAX_WORDS, len(run)) + 1):
            words = run[start:end]
            if words[-1].lower() not in CONNECTORS and any(map(_stands_alone, words)):
                yield " ".join(words)


def _stands_alone(word: str) -> bool:
    has_letter_case = word.lower() != word.upper()
    return word.lower() not in CONNECTORS and (len(word) >= _MIN_LETTERS or not has_letter_case)


def _character_ngrams(run: str) -> Iterator[str]:
    """Those of one character more than the limit are never labels. They show which others are cut short."""
    characters = characters_of(run)
    yield from (word for word in characters if _KATAKANA_WORD.fullmatch(word))
    for size in range(2, MAX_UNSPACED_CHARACTERS + 2):
        for start in range(len(characters) - size + 1):
            first = characters[start]
            last = characters[start + size - 1]
            if size == 2 or not (first in CHINESE_BAD_STARTS or last in CHINESE_BAD_ENDS):
                yield "".join(characters[start : start + size])

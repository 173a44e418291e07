"""Tells two similar rows that differ only in wording from two that teach different things."""

import re
import unicodedata
from collections import Counter

from soup_tui.engine.core.words import spaced_literally, words
from soup_tui.engine.duplicates.contamination.tokens import words_of
from soup_tui.engine.duplicates.rule import SHORT_REPLY
from soup_tui.engine.duplicates.signatures import RowTexts

_NUMBER_WORDS = (
    "zero two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand "
    "million billion dozen half twice"
)
_NUMBER = re.compile(
    r"(?:(?<![\w)])-)?\d+(?:[.,:/]\d+)*"
    r"|[〇零二三四五六七八九十百千万]"
    rf"|\b(?:{_NUMBER_WORDS.replace(' ', '|')})\b"
)
_NEGATION = re.compile(r"\b(?:not|never|cannot|without)\b|n['’]t\b")
# A word that is capitalised although it starts no sentence.
_NAME = re.compile(r"(?<=[\w,][ (\"'“‘])[A-Z]\w*|(?<=[\w,] [(\"'“‘])[A-Z]\w*")
_VERDICT = re.compile(r"\b(?:yes|no|true|false|correct|incorrect|Yes|No|True|False)\b|[不没無无]")
_OPERATOR = re.compile(r"[+×÷^<>=]|(?<=[\w)] )[-*/](?= )|(?<=\d)[-*/](?=\d)")
# From this many new words, a prompt may well ask something else.
_NEW_WORDS_IN_OTHER_QUESTION = 2


def key_facts(row: RowTexts) -> list[object]:
    """Extracts what changes a row's meaning but barely its embedding: numbers, negation, a short answer."""
    facts: list[object] = []
    for index, side in enumerate(row.sides):
        is_reply = index > 0
        text = unicodedata.normalize("NFKC", side).lower()
        numbers = [number.replace(",", "") for number in _NUMBER.findall(text)]
        # A worked answer may repeat a number any number of times.
        facts.append(set(numbers) if is_reply else Counter(numbers))
        facts.append(bool(_NEGATION.search(text)))
        if is_reply and len(words(text)) < SHORT_REPLY:
            facts.append(spaced_literally(side).strip(" .!。"))
    return facts


def differ_in_substance(row: RowTexts, keeper: RowTexts) -> bool:
    """Whether a near duplicate may teach something that its keeper does not. In doubt, it does."""
    if key_facts(row) != key_facts(keeper):
        return True
    known = set(words_of("\n".join(keeper.sides)))
    new_words = []
    for side, kept_side in zip(row.sides, keeper.sides, strict=True):
        if any(
            set(pattern.findall(side)) != set(pattern.findall(kept_side)) for pattern in (_VERDICT, _OPERATOR)
        ):
            return True
        if not known.issuperset(words_of(" ".join(_NAME.findall(side)))):
            return True
        new_words.append(Counter(words_of(side)) - Counter(words_of(kept_side)))
    in_prompt, *in_replies = new_words
    if not in_replies:
        return False
    # A changed prompt whose reply changes with it is another task.
    return len(in_prompt) >= _NEW_WORDS_IN_OTHER_QUESTION or bool(in_prompt and any(in_replies))

"""Tells two similar rows that differ only in wording from two that teach different things."""

import re
import unicodedata
from collections import Counter

from soup_tui.engine.core.words import spaced_literally, words
from soup_tui.engine.duplicates.contamination.tokens import length_in_words, words_of
from soup_tui.engine.duplicates.rule import SHORT_REPLY
from soup_tui.engine.duplicates.signatures import RowTexts
from soup_tui.engine.formats.example import Example, Role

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
# A prompt that gains or loses this many words may well ask something else.
_WORDS_ADDED_TO_OTHER_QUESTION = 2
_WORDS_REMOVED_FROM_OTHER_QUESTION = 5
# This many words more or fewer are more than a rewording, such as another last turn of a long conversation.
_WORDS_IN_PASSAGE = 12
# Two replies whose Jaccard index of words is lower than this are different replies.
_MIN_SHARED_WORDS = 0.5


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
    added = []
    removed = []
    for side, kept_side in zip(row.sides, keeper.sides, strict=True):
        if any(
            set(pattern.findall(side)) != set(pattern.findall(kept_side)) for pattern in (_VERDICT, _OPERATOR)
        ):
            return True
        own_words = Counter(words_of(side))
        kept_words = Counter(words_of(kept_side))
        new_words = own_words - kept_words
        if not new_words.keys().isdisjoint(words_of(" ".join(_NAME.findall(side)))):
            return True
        added.append(length_in_words(list(new_words.elements())))
        removed.append(length_in_words(list((kept_words - own_words).elements())))
    if max(added + removed) >= _WORDS_IN_PASSAGE:
        return True
    if len(added) == 1:
        return False
    if added[0] >= _WORDS_ADDED_TO_OTHER_QUESTION or removed[0] >= _WORDS_REMOVED_FROM_OTHER_QUESTION:
        return True
    # A changed prompt whose reply changes with it is another task.
    return added[0] > 0 and any(added[1:])


def is_other_branch(row: Example, keeper: Example) -> bool:
    """Whether two conversations end in unlike replies, and are alike only through their earlier turns."""
    last_replies = []
    for example in (row, keeper):
        replies = [turn.text for turn in example.turns if turn.role is Role.ASSISTANT]
        if len(replies) < 2:
            return False
        last_replies.append(replies[-1].lower())
    own_numbers, kept_numbers = (set(_NUMBER.findall(reply)) for reply in last_replies)
    if own_numbers != kept_numbers:
        return True
    own, kept = (set(words(reply)) for reply in last_replies)
    return len(own & kept) < _MIN_SHARED_WORDS * len(own | kept)

"""Decides whether a row contains one question. docs/dedup.md gives the rule and its reasons."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import accumulate, groupby
from typing import NamedTuple

from soup_tui.engine.duplicates.contamination.benchmarks import Question
from soup_tui.engine.duplicates.contamination.tokens import Phrase, Tokens, length_in_words, ngrams, words_of

# A shorter multiple-choice question may be a stock phrase, so its choices must be in the row too.
_MIN_WORDS_WITHOUT_CHOICES = 16
# One choice in this many may be missing from the row.
_CHOICES_PER_MISSING = 4
# With fewer words than this in the question and its choices, as in a sum, the choices must be in a list.
_MIN_WORDS_WITH_LOOSE_CHOICES = 8
_LIST_LABEL = re.compile(r"[a-j]|[0-9]+|[ivx]{1,4}|option|choice|or|and")
# Choices are sought this close to the question. That leaves room for added ones, as in MMLU-Pro.
_WORDS_AROUND_CHOICES = 40
_REACH_PER_WORD_OF_CHOICES = 4
# From this length, a question may well quote a passage that is found elsewhere too.
_MIN_WORDS_WITH_PASSAGE = 100
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])[\"”’)]?\s|[\n。]")
# The share of the word pairs of a passage's closing question that the row must have.
_MIN_SHARE_OF_CLOSING = 0.5
# An n-gram is examined in only this many places, or a row that repeats it would take very long.
_MAX_OCCURRENCES = 20


class Containment(NamedTuple):
    """The fraction of a question's n-grams that a row has, and the part of the row's text that has them."""

    share: float
    span: str


class RowText:
    """The text of a row, prepared for comparing with questions."""

    def __init__(self, messages: Sequence[str]) -> None:
        self._messages = messages
        self.tokens = Tokens("\n".join(messages))
        self._joined = _joined(self.tokens.words)
        # The offset in `_joined` of the space in front of each word.
        self._offsets = list(accumulate((len(word) + 1 for word in self.tokens.words), initial=0))

    @cached_property
    def messages(self) -> set[Phrase]:
        return set(map(words_of, self._messages))

    def starts_of(self, phrase: Phrase) -> list[int]:
        """The indexes of the words at which the phrase begins."""
        wanted = _joined(phrase)
        starts: list[int] = []
        offset = self._joined.find(wanted)
        while offset >= 0 and len(starts) < _MAX_OCCURRENCES:
            starts.append(bisect_left(self._offsets, offset))
            offset = self._joined.find(wanted, offset + 1)
        return starts


def containment(row: RowText, question: Question, ngram_size: int, threshold: float) -> Containment | None:
    """How much of the question the row has, or None if it does not contain the question."""
    asked = Tokens(question.text)
    size = min(ngram_size, len(asked.words))
    places = {ngram: row.starts_of(ngram) for ngram in ngrams(asked.words, size)}
    share = sum(map(bool, places.values())) / max(len(places), 1)
    if share < threshold:
        return None
    starts = _starts_with_same_operators(row, asked, places, size)
    if not starts or not _is_identified(row, question, asked.words, starts, ngram_size):
        return None
    return Containment(share, row.tokens.text_between(starts[0], starts[-1] + size))


def _starts_with_same_operators(
    row: RowText, asked: Tokens, places: dict[Phrase, list[int]], size: int
) -> list[int]:
    """Where the row has the question's n-grams. It is empty if it has one only with other operators."""

    @cache
    def differs(asked_index: int, row_index: int) -> bool:
        return asked.operators_before(asked_index).contradict(row.tokens.operators_before(row_index))

    starts: set[int] = set()
    for offset, ngram in enumerate(ngrams(asked.words, size)):
        same = [
            start
            for start in places[ngram]
            if not any(map(differs, range(offset, offset + size), range(start, start + size)))
        ]
        if places[ngram] and not same:
            return []
        starts.update(same)
    return sorted(starts)


def _is_identified(
    row: RowText, question: Question, words: Phrase, starts: list[int], ngram_size: int
) -> bool:
    """Whether the shared words are this question, rather than a stock phrase or a passage that it quotes."""
    length = length_in_words(words)
    choices = list(filter(None, map(words_of, question.choices)))
    if not choices:
        if length < ngram_size:
            return words in row.messages
        return not _quotes_passage(question.text, length) or _has_closing_sentence(row, question.text)
    reach = len(words) + _REACH_PER_WORD_OF_CHOICES * sum(map(len, choices)) + _WORDS_AROUND_CHOICES
    for start in {*starts[:_MAX_OCCURRENCES], starts[-1]}:
        if _has_choices(row.tokens.words[max(start - reach, 0) : start + reach], choices, length):
            return True
    if length >= _MIN_WORDS_WITHOUT_CHOICES:
        return _has_closing_sentence(row, question.text)
    # Asked without its choices, it is known by a reply that gives one of them.
    return words in row.messages and any(
        _contains(message, choice) for message in row.messages - {words} for choice in choices
    )


def _quotes_passage(text: str, length: float) -> bool:
    text = text.strip()
    return text.endswith(("?", "？")) and ("\n" in text or length >= _MIN_WORDS_WITH_PASSAGE)


def _has_closing_sentence(row: RowText, text: str) -> bool:
    sentences = filter(None, map(words_of, reversed(_SENTENCE_BREAK.split(text))))
    closing = next(sentences, ())
    pairs = list(ngrams(closing, min(len(closing), 2)))
    return sum(bool(row.starts_of(pair)) for pair in pairs) > _MIN_SHARE_OF_CLOSING * len(pairs)


def _has_choices(words: Phrase, choices: list[Phrase], question_length: float) -> bool:
    vocabulary = {word for choice in choices for word in choice}
    telling_words = [word for word in vocabulary if not _LIST_LABEL.fullmatch(word)]
    if question_length + length_in_words(telling_words) >= _MIN_WORDS_WITH_LOOSE_CHOICES:
        missing = sum(not _contains(words, choice) for choice in choices)
        return missing <= len(choices) // _CHOICES_PER_MISSING
    runs = groupby(words, key=lambda word: word in vocabulary or bool(_LIST_LABEL.fullmatch(word)))
    lists = [tuple(run) for is_list, run in runs if is_list]
    return any(all(_contains(listed, choice) for choice in choices) for listed in lists)


def _contains(words: Phrase, phrase: Phrase) -> bool:
    return _joined(phrase) in _joined(words)


def _joined(words: Phrase) -> str:
    return f" {' '.join(words)} "

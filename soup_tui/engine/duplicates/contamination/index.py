"""An inverted index of hashed n-grams, which finds the few questions that a row may contain."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from soup_tui.engine.core.hashing import Counts, Hashes, Words, mixed
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.duplicates.contamination.benchmarks import Question
from soup_tui.engine.duplicates.contamination.matching import RowText, containment
from soup_tui.engine.duplicates.contamination.tokens import spaced_words
from soup_tui.engine.duplicates.store import concatenated_ranges
from soup_tui.engine.query.search import texts_of

# A table with this many bits of each indexed hash spares most n-grams the binary search.
_FILTER_BITS = 24
_FILTER_SHIFT = np.uint64(64 - _FILTER_BITS)


class Overlap(NamedTuple):
    """Says that a row contains a benchmark's question."""

    row: int
    benchmark: str
    benchmark_row: int
    # The fraction of the question's n-grams that the row has.
    share: float
    # The part of the row's text that has them.
    span: str
    question: str


class QuestionIndex:
    """Indexes each question under its distinctive n-grams: those that the fewest questions have.

    An instruction or a passage that several questions share therefore identifies none of them. A question
    that is shorter than an n-gram counts as one.
    """

    def __init__(self, questions: list[Question], ngram_size: int, threshold: float) -> None:
        self.questions = questions
        self._ngram_size = ngram_size
        self._threshold = threshold
        words = Words.of([spaced_words(question.text) for question in questions])
        sizes = np.minimum(words.counts, ngram_size)
        self._sizes = set(sizes.tolist()) - {0}
        found = [
            _without_repeats(hashes[sizes[owners] == size], owners[sizes[owners] == size])
            for size, hashes, owners in _ngram_hashes(words, self._sizes)
        ]
        hashes, owners = map(np.concatenate, zip(*found, strict=True))
        self._hashes, self._owners = _distinctive(hashes, owners, len(questions))
        self._ngram_counts = np.bincount(self._owners, minlength=len(questions))
        self._filter = np.zeros(1 << _FILTER_BITS, np.bool_)
        self._filter[self._hashes >> _FILTER_SHIFT] = True

    def overlaps_in(self, batch: Batch) -> list[Overlap]:
        numbers = []
        messages = []
        for row in batch:
            numbers.append(row.number)
            messages.append(_messages(row))
        candidates = self._candidates(["\n".join(each) for each in messages])
        overlaps = (self._best_overlap(numbers[row], messages[row], candidates[row]) for row in candidates)
        return list(filter(None, overlaps))

    def _candidates(self, texts: Sequence[str]) -> dict[int, list[Question]]:
        """For each text that has any, the questions whose distinctive n-grams it has, fullest first."""
        found = []
        for _, hashes, rows in _ngram_hashes(Words.of(list(map(spaced_words, texts))), self._sizes):
            may_match = self._filter[hashes >> _FILTER_SHIFT]
            found.append(_without_repeats(hashes[may_match], rows[may_match]))
        hashes, rows = map(np.concatenate, zip(*found, strict=True))
        starts = np.searchsorted(self._hashes, hashes, "left")
        lengths = np.searchsorted(self._hashes, hashes, "right") - starts
        owners = self._owners[np.repeat(starts, lengths) + concatenated_ranges(lengths)]
        pairs, hits = np.unique(np.repeat(rows, lengths) * len(self.questions) + owners, return_counts=True)
        rows, owners = np.divmod(pairs, len(self.questions))
        shares = hits / self._ngram_counts[owners]
        order = np.lexsort((owners, -shares, rows))
        candidates: dict[int, list[Question]] = {}
        for index in order[shares[order] >= self._threshold].tolist():
            candidates.setdefault(int(rows[index]), []).append(self.questions[owners[index]])
        return candidates

    def _best_overlap(self, number: int, messages: list[str], candidates: list[Question]) -> Overlap | None:
        text = RowText(messages)
        for question in candidates:
            found = containment(text, question, self._ngram_size, self._threshold)
            if found:
                return Overlap(number, question.benchmark, question.row, *found, question.text)
        return None


def _messages(row: Row) -> list[str]:
    if row.example is None:
        return list(texts_of(row))
    return [text for turn in row.example.all_turns for text in (turn.reasoning, turn.text) if text]


def _ngram_hashes(words: Words, sizes: set[int]) -> Iterator[tuple[int, Hashes, Counts]]:
    """Yields each size, the hashes of the n-grams of that size, and the index of each one's text."""
    text_of_word = np.repeat(np.arange(len(words.counts)), words.counts)
    hashes = np.zeros(len(words.hashes), np.uint64)
    for size in range(1, max(sizes) + 1):
        last_words = words.hashes[size - 1 :]
        hashes = mixed(hashes[: len(last_words)], last_words)
        if size in sizes:
            texts = text_of_word[: len(hashes)]
            is_in_one_text = texts == text_of_word[size - 1 :]
            yield size, hashes[is_in_one_text], texts[is_in_one_text]


def _without_repeats(hashes: Hashes, texts: Counts) -> tuple[Hashes, Counts]:
    """Keeps each n-gram once for each text that has it."""
    _, kept = np.unique(mixed(hashes, texts.view(np.uint64)), return_index=True)
    return hashes[kept], texts[kept]


def _distinctive(hashes: Hashes, owners: Counts, questions: int) -> tuple[Hashes, Counts]:
    """Keeps each question's rarest n-grams, and sorts them by hash."""
    order = np.argsort(hashes)
    hashes = hashes[order]
    owners = owners[order]
    _, run_lengths = np.unique(hashes, return_counts=True)
    frequencies = np.repeat(run_lengths, run_lengths)
    lowest = np.full(questions, len(hashes))
    np.minimum.at(lowest, owners, frequencies)
    is_rarest = frequencies == lowest[owners]
    return hashes[is_rarest], owners[is_rarest]

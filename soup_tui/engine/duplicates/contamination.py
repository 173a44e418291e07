"""Finds the rows that contain a benchmark's question, by n-gram overlap, whatever answer they give."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError, SoupError, suggestion
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.core.words import UNSPACED
from soup_tui.engine.data.dataset import Dataset, open_dataset
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.duplicates.rule import field_text
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.formats.example import Role
from soup_tui.engine.query.search import texts_of

Words = tuple[str, ...]

# The Hub name and config of each benchmark.
BENCHMARKS = {
    "mmlu": ("cais/mmlu", "all"),
    "gsm8k": ("openai/gsm8k", "main"),
    "humaneval": ("openai/openai_humaneval", None),
}
_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")
_QUESTION_FIELDS = ("question", "prompt", "problem", "query", "column_1")
# A shorter multiple-choice question may be a stock phrase, so its choices must be in the row too.
_MIN_WORDS_WITHOUT_CHOICES = 16
# One choice in this many may be missing from the row.
_CHOICES_PER_MISSING = 4
# A message with this many characters for each word of an n-gram is not checked for being a short question.
_MAX_WORD_CHARACTERS = 50


class Question(NamedTuple):
    """A benchmark's question. `choices` is empty unless they are needed to recognise it."""

    benchmark: str
    row: int
    words: Words
    choices: tuple[Words, ...]


class Overlap(NamedTuple):
    """Says that a row contains a benchmark's question."""

    row: int
    benchmark: str
    benchmark_row: int
    # The fraction of the question's n-grams that the row has.
    share: float
    # The part of the row's text that has them.
    span: str


def _normalise(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text)


def _words(text: str) -> Words:
    return tuple(_WORD.findall(_normalise(text).casefold()))


def _ngrams(words: Words, size: int) -> Iterator[Words]:
    return zip(*(words[shift:] for shift in range(size)), strict=False)


def open_benchmark(name: str) -> Dataset:
    """Opens the test split of one of BENCHMARKS from the Hub."""
    if name.lower() not in BENCHMARKS:
        raise InputError(
            f"There is no benchmark {name} among {', '.join(BENCHMARKS)}{suggestion(name, BENCHMARKS)} "
            f"For any other test set, use {option_name('benchmark_file')}."
        )
    hub_name, subset = BENCHMARKS[name.lower()]
    try:
        return open_dataset(hub_name, subset=subset, split="test", raw=True)
    except SoupError as error:
        raise SoupError(
            f"The benchmark {name} cannot be loaded, so nothing was checked: "
            f"{error} Give a local copy with {option_name('benchmark_file')}."
        ) from error


def read_questions(data: Dataset, name: str, field: str | None) -> Iterator[Question]:
    """Yields the questions of the benchmark `name`, from `field` or from wherever they are detected."""
    for row in data.rows():
        if row.record is None:
            raise InputError(
                f"Row {row.number:,} of the benchmark {name} cannot be read: {row.issues[0].reason}. "
                "Fix or remove that row."
            )
        text = _question_text(row, field)
        if text is None:
            raise InputError(
                f"Row {row.number:,} of the benchmark {name} has no question. "
                f"Name the field that holds it with {option_name('benchmark_field')}."
            )
        words = _words(text)
        if words:
            choices = _choices(row) if len(words) < _MIN_WORDS_WITHOUT_CHOICES else ()
            yield Question(name, row.number, words, choices)


def _question_text(row: Row, field: str | None) -> str | None:
    if row.example and not field:
        text = row.example.text_of(Role.USER) or row.example.text_of(Role.ASSISTANT)
        if text:
            return text
    for name in [field] if field else _QUESTION_FIELDS:
        value = lookup(row.record, name)
        if value is not None:
            return field_text(value)
    return None


def _choices(row: Row) -> tuple[Words, ...]:
    choices = lookup(row.record, "choices") or lookup(row.record, "options")
    # MMLU's CSV files have no header. Their columns are the question, the choices and the answer.
    if row.record and "column_5" in row.record:
        choices = list(row.record.values())[1:-1]
    if not isinstance(choices, list):
        return ()
    return tuple(filter(None, (_words(field_text(choice)) for choice in choices)))


class QuestionIndex:
    """An inverted index from n-grams to the benchmark questions that contain them."""

    def __init__(self, questions: list[Question], ngram_size: int, threshold: float) -> None:
        self.questions = questions
        self._ngram_size = ngram_size
        self._threshold = threshold
        self._postings: defaultdict[Words, list[int]] = defaultdict(list)
        self._ngram_counts: list[int] = []
        for index, question in enumerate(questions):
            ngrams = set(_ngrams(question.words, min(ngram_size, len(question.words))))
            self._ngram_counts.append(len(ngrams))
            for ngram in ngrams:
                self._postings[ngram].append(index)
        # A question shorter than one n-gram counts only along with its choices, or as a whole message.
        lengths = {len(question.words) for question in questions if question.choices}
        self._sizes = [ngram_size, *sorted(length for length in lengths if length < ngram_size)]

    def overlaps_in(self, batch: Batch) -> list[Overlap]:
        return list(filter(None, map(self._best_overlap, batch)))

    def _best_overlap(self, row: Row) -> Overlap | None:
        if row.example:
            messages = [turn.reasoning + turn.text for turn in row.example.all_turns]
        else:
            messages = list(texts_of(row))
        text = "\n".join(messages)
        words = _words(text)
        ngrams = {ngram for size in self._sizes for ngram in _ngrams(words, size)}
        short_messages = self._short_messages(messages)
        shared = self._postings.keys() & (ngrams | short_messages)
        hits = Counter(index for ngram in shared for index in self._postings[ngram])
        shares = {index: count / self._ngram_counts[index] for index, count in hits.items()}
        for index in sorted(shares, key=lambda index: (-shares[index], index)):
            if shares[index] < self._threshold:
                break
            question = self.questions[index]
            is_too_short = len(question.words) < self._ngram_size and not question.choices
            if is_too_short and question.words not in short_messages:
                continue
            if _has_choices(words, question):
                span = self._span(text, question)
                return Overlap(row.number, question.benchmark, question.row, shares[index], span)
        return None

    def _short_messages(self, messages: list[str]) -> set[Words]:
        """Returns the words of the messages that are shorter than one n-gram."""
        max_characters = _MAX_WORD_CHARACTERS * self._ngram_size
        candidates = (_words(message) for message in messages if len(message) < max_characters)
        return {words for words in candidates if len(words) < self._ngram_size}

    def _span(self, text: str, question: Question) -> str:
        """Returns the text from the first n-gram that it shares with the question to the last."""
        text = _normalise(text)
        size = min(self._ngram_size, len(question.words))
        question_ngrams = set(_ngrams(question.words, size))
        tokens = list(_WORD.finditer(text))
        words = tuple(token[0].casefold() for token in tokens)
        starts = [start for start, ngram in enumerate(_ngrams(words, size)) if ngram in question_ngrams]
        if not starts:
            return text
        return text[tokens[starts[0]].start() : tokens[starts[-1] + size - 1].end()]


def _has_choices(words: Words, question: Question) -> bool:
    """Tells whether a row with these words contains nearly all of the question's choices."""
    text = f" {' '.join(words)} "
    missing = sum(f" {' '.join(choice)} " not in text for choice in question.choices)
    return missing <= len(question.choices) // _CHOICES_PER_MISSING

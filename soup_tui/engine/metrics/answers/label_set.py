"""Finds the labels of a classification task among the cases' references."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property

from soup_tui.engine.answers.choices import is_letter
from soup_tui.engine.answers.label_reading import LabelReader, label_key
from soup_tui.engine.answers.short_answers import unwrapped
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.metrics.answers.json_answers import json_container
from soup_tui.engine.metrics.answers.reference import expected_text, question_in, short_answer
from soup_tui.engine.metrics.case import Case

MAX_LABELS = 1000
# Classes recur. If more of the answers than this occur only once, they are free text.
_MAX_UNIQUE_SHARE = 1 / 3
# More different numbers than a rating scale has are the results of sums.
_MAX_NUMERIC_LABELS = 11
# Among free-text answers, as in a mixed dataset, one that occurs this often is a label.
_FREQUENT = 5
_MIN_FREQUENT_SHARE = 0.25
_MIN_TRAINED_SHARE = 0.5


class LabelSet:
    """The labels that the cases expect. `is_classification` says whether they recur as classes do.

    A few cases do not show all the classes, so those of the training cases count too, if it is their task.
    """

    def __init__(self, cases: Iterable[Case], trained_cases: Callable[[], Iterable[Case]] = tuple) -> None:
        spellings: dict[str, str] = {}

        def count_labels(some_cases: Iterable[Case]) -> Counter[str]:
            counts = Counter[str]()
            for text in filter(None, map(_possible_label, some_cases)):
                key = label_key(text)
                counts[key] += 1
                spellings.setdefault(key, unwrapped(text))
            return counts

        counts = count_labels(cases)
        classes = _classes_among(counts)
        trained_classes = _classes_among(count_labels(trained_cases())) if counts else []
        if sum(counts[key] for key in trained_classes) > _MIN_TRAINED_SHARE * counts.total():
            classes = list({*trained_classes, *(classes or counts)})
        self.is_classification = bool(classes)
        keys = sorted(classes or counts)
        if len(keys) > MAX_LABELS:
            keys = []
        self.names = [spellings[key] for key in keys]
        self._indexes = {key: index for index, key in enumerate(keys)}

    def expected(self, case: Case) -> int | None:
        """The index of the case's label, or None if it has none."""
        text = _possible_label(case)
        return self._indexes.get(label_key(text)) if text else None

    def is_class(self, case: Case) -> bool:
        """Whether the case is one of classification. An option's letter means something else each time."""
        if not self.is_classification or self.expected(case) is None:
            return False
        # A prompt with a number for its reference is a problem to be worked out.
        if case.example.kind is Kind.PROMPT and _is_number(expected_text(case) or ""):
            return False
        question = question_in(case)
        return not question or not question.options or not is_letter(expected_text(case) or "")

    @cached_property
    def reader(self) -> LabelReader:
        return LabelReader(self.names)


def _possible_label(case: Case) -> str | None:
    text = short_answer(case)
    return None if not text or isinstance(json_container(text), dict) else text


def _is_number(text: str) -> bool:
    return any(map(str.isdigit, text)) and not any(map(str.isalpha, text))


def _classes_among(counts: Counter[str]) -> list[str]:
    """The answers that are the classes of a classification task, if there is one."""
    numbers = set(filter(_is_number, counts))
    if len(numbers) > _MAX_NUMERIC_LABELS:
        counts = Counter({key: times for key, times in counts.items() if key not in numbers})

    unique = sum(times == 1 for times in counts.values())
    if len(counts) > 1 and unique <= _MAX_UNIQUE_SHARE * counts.total():
        return list(counts)
    frequent = Counter({key: times for key, times in counts.items() if times >= _FREQUENT})
    if len(frequent) > 1 and frequent.total() >= _MIN_FREQUENT_SHARE * counts.total():
        return list(frequent)
    return []

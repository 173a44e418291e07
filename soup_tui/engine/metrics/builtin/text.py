"""Metrics that compare a reply's text with the reference's."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from soup_tui.engine.answers.short_answers import is_short, short_form
from soup_tui.engine.core.words import words
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.metrics.answers.json_answers import (
    canonical,
    expected_json,
    json_container,
    makes_calls,
    without_fence,
)
from soup_tui.engine.metrics.answers.reference import expected_text, question_in, question_of, short_answer
from soup_tui.engine.metrics.builtin.final_answer import expected_answer
from soup_tui.engine.metrics.case import Case, Prediction
from soup_tui.engine.metrics.metric import Floats, Metric, ReplyMetric, ratio

_MAX_WORDS_IN_A_NAME = 3
# sacrebleu's defaults: character n-grams up to this length, with recall this many times as important.
_CHRF_ORDER = 6
_CHRF_BETA = 2


class ExactMatch(ReplyMetric):
    name = "exact_match"
    description = "Whether the reply is the reference. In a short answer, case and a full stop do not count."
    requirement = "rows that have a prompt and a reference reply"

    def applies(self, case: Case) -> bool:
        return bool(case.prompt) and case.expected is not None

    def suits(self, case: Case) -> bool:
        if case.example.kind is Kind.PROMPT and expected_answer(case) is not None:
            # The model is meant to show its working, and only the result is given.
            return False
        if case.example.kind in (Kind.PREFERENCE, Kind.LABELLED):
            return False
        answer = short_answer(case)
        return not _is_sentence(answer) if answer else expected_json(case) is not None

    def score_reply(self, reply: ModelReply, case: Case) -> bool | None:
        if case.expected is None:
            return None
        if not makes_calls(reply, case.expected_calls):
            return False
        reference = expected_text(case)
        if reference is None:
            # The calls are the answer, and the words around them are not.
            return True

        value = expected_json(case)
        if value is None:
            return _is_same_text(reply.text, reference, case)
        if canonical(json_container(without_fence(reply.text))) == canonical(value):
            return True
        # A prompt's reference column may list the answers that are accepted.
        accepted = value if case.example.kind is Kind.PROMPT and isinstance(value, list) else []
        return any(isinstance(each, str) and _is_same_text(reply.text, each, case) for each in accepted)


def _is_sentence(text: str) -> bool:
    """A sentence can be worded in many ways, so that an exact match says little."""
    return text.endswith(tuple(".!?。！？")) and len(words(text)) > _MAX_WORDS_IN_A_NAME


def _is_same_text(reply: str, reference: str, case: Case) -> bool:
    if _lines(reply) == _lines(reference):
        return True
    if not is_short(reference) or short_form(reply) != short_form(reference):
        return False
    # If the question has these words in another spelling, the task may be to fix their case or punctuation.
    question = question_of(case)
    return reference in question or short_form(reference) not in question.casefold()


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in unicodedata.normalize("NFC", text).strip().splitlines()]


class Chrf(Metric):
    """sacrebleu's corpus-level chrF2. It is computed here from counts, which intervals need."""

    name = "chrf"
    description = "The overlap of character n-grams with the reference, from 0 to 100."
    requirement = "rows that have a prompt and a reference text"
    is_share = False

    def applies(self, case: Case) -> bool:
        return bool(expected_text(case))

    def suits(self, case: Case) -> bool:
        """Free text suits it. An answer that can be right or wrong has a better metric."""
        if case.example.kind in (Kind.PREFERENCE, Kind.LABELLED) or self.context.labels.is_class(case):
            return False
        return expected_answer(case) is None and expected_json(case) is None and question_in(case) is None

    @property
    def max_difference(self) -> float:
        return 100.0

    def score(self, prediction: Prediction, case: Case) -> float | None:
        if not prediction.reply or not self.applies(case):
            return None
        return float(self.from_counts(np.array(self.counts(prediction, case, 0.0))))

    def counts(self, prediction: Prediction, case: Case, score: float) -> Sequence[float]:
        assert prediction.reply
        return _ngram_counts(prediction.reply.text, expected_text(case) or "")

    def from_counts(self, totals: Floats) -> Floats:
        in_reply, in_reference, shared = totals[..., 0::3], totals[..., 1::3], totals[..., 2::3]
        orders = ((in_reply > 0) & (in_reference > 0)).sum(axis=-1)
        precision = ratio(ratio(shared, in_reply).sum(axis=-1), orders)
        recall = ratio(ratio(shared, in_reference).sum(axis=-1), orders)
        weight = _CHRF_BETA**2
        return 100 * ratio((1 + weight) * precision * recall, weight * precision + recall)


# A case's score and its counts are asked for one after the other.
@lru_cache(maxsize=1)
def _ngram_counts(reply: str, reference: str) -> list[int]:
    """For each length of n-gram: how many the reply has, how many the reference has, and how many both."""
    from sacrebleu.metrics.helpers import extract_all_char_ngrams

    reply_ngrams: list[Counter[str]] = extract_all_char_ngrams(reply, _CHRF_ORDER)
    reference_ngrams: list[Counter[str]] = extract_all_char_ngrams(reference, _CHRF_ORDER)
    counts = []
    for in_reply, in_reference in zip(reply_ngrams, reference_ngrams, strict=True):
        # As in sacrebleu, n-grams that are longer than the whole reference do not count against a reply.
        counts.append(in_reply.total() if in_reference else 0)
        counts.append(in_reference.total())
        counts.append((in_reply & in_reference).total())
    return counts

"""Diversity and length statistics of a dataset, gathered batch by batch in bounded memory."""

from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.script_purity import impurity_of
from soup_tui.engine.checks.thresholds import RuleContext
from soup_tui.engine.checks.translation import translation_intent
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.hashing import Words, mixed
from soup_tui.engine.quality.educational import educational_score

# Distinct bigrams are counted exactly up to this many, and then estimated from the smallest hashes
# (a k-minimum-values sketch), to about 0.2%.
_SKETCH_SIZE = 1 << 18
_MAX_PREFIXES = 20_000
_PREFIX_WORDS = 5
_PREFIX_CHARACTERS = 200
_MIN_DISTINCT_2 = 0.5
_MIN_LENGTH_CV = 0.4
_MAX_PREFIX_SHARE = 0.01


class TranslationMetrics(TypedDict):
    share: float
    by_direction: dict[str, int]
    exempted: int


class Profile:
    """The statistics of some rows. Those of two batches can be merged."""

    def __init__(self, samples: Sequence[Sample] = (), context: RuleContext | None = None) -> None:
        self.rows = len(samples)
        self.reply_words = Counter(len(sample.words) for sample in samples)
        self.educational = Counter(round(educational_score(sample.words), 2) for sample in samples)

        instructions = [sample.instruction for sample in samples]
        words = Words.of(instructions)
        bigrams, _ = words.ngrams(2, words.counts > 1, np.ones(len(samples), np.uint64))
        self._bigram_count = len(bigrams)
        self._sketch = np.unique(mixed(bigrams, bigrams >> np.uint64(32)))[:_SKETCH_SIZE]
        self._prefixes = Counter(
            " ".join(text[:_PREFIX_CHARACTERS].lower().split()[:_PREFIX_WORDS])
            for text in instructions
            if text
        )

        self._directions: Counter[str] = Counter()
        self._exempted = 0
        for sample in samples:
            intent = translation_intent(sample)
            if intent.is_translation:
                self._directions[intent.direction or "unknown"] += 1
                if context and _is_kept_as_translation(sample, context):
                    self._exempted += 1

    def merge(self, other: "Profile") -> None:
        self.rows += other.rows
        self.reply_words += other.reply_words
        self.educational += other.educational
        self._bigram_count += other._bigram_count
        self._directions += other._directions
        self._exempted += other._exempted
        hashes = other._sketch
        if len(self._sketch) == _SKETCH_SIZE:
            hashes = hashes[hashes < self._sketch[-1]]
        self._sketch = np.union1d(self._sketch, hashes)[:_SKETCH_SIZE]
        self._prefixes.update(other._prefixes)
        if len(self._prefixes) > 2 * _MAX_PREFIXES:
            self._prefixes = Counter(dict(self._prefixes.most_common(_MAX_PREFIXES)))

    @property
    def mean_educational(self) -> float:
        return sum(score * rows for score, rows in self.educational.items()) / max(self.rows, 1)

    @property
    def distinct_2(self) -> float:
        """The share of the prompts' word bigrams that are distinct."""
        size = len(self._sketch)
        distinct = size if size < _SKETCH_SIZE else size * 2.0**64 / float(self._sketch[-1])
        return round(distinct / max(self._bigram_count, 1), 4)

    @property
    def length_cv(self) -> float:
        """The coefficient of variation of the replies' lengths in words."""
        total = max(self.rows, 1)
        mean = sum(length * rows for length, rows in self.reply_words.items()) / total
        variance = sum((length - mean) ** 2 * rows for length, rows in self.reply_words.items()) / total
        return round(float(variance**0.5) / mean, 4) if mean else 0.0

    @property
    def top_prefix_share(self) -> float:
        """The share of the prompts that begin with the commonest opening words."""
        return round(max(self._prefixes.values(), default=0) / max(self.rows, 1), 4)

    def diversity_metrics(self) -> dict[str, float]:
        return {
            "distinct_2": self.distinct_2,
            "length_cv": self.length_cv,
            "top_prefix_share": self.top_prefix_share,
        }

    def translation_metrics(self) -> TranslationMetrics:
        return {
            "share": round(self._directions.total() / max(self.rows, 1), 4),
            "by_direction": dict(self._directions.most_common()) | {"unknown": self._directions["unknown"]},
            "exempted": self._exempted,
        }

    def warnings(self) -> list[str]:
        """A sentence for each metric that shows little diversity."""
        warnings = []
        if self._bigram_count and self.distinct_2 < _MIN_DISTINCT_2:
            warnings.append(f"distinct_2 is {self.distinct_2:.2f}: the prompts share much of their wording")
        if self.rows > 1 and self.length_cv < _MIN_LENGTH_CV:
            warnings.append(f"length_cv is {self.length_cv:.2f}: the replies are all about the same length")
        if self.top_prefix_share > _MAX_PREFIX_SHARE:
            [(prefix, prompts)] = self._prefixes.most_common(1)
            if prompts > 1:
                warnings.append(
                    f"top_prefix_share is {self.top_prefix_share:.2f}: {prompts:,} prompts begin “{prefix}”"
                )
        return warnings

    def findings(self) -> list[Finding]:
        return [Finding("diversity", Severity.MINOR, warning) for warning in self.warnings()]


def _is_kept_as_translation(sample: Sample, context: RuleContext) -> bool:
    """Whether the reply would be dropped for its script if it were not a translation."""
    impurity = impurity_of(sample, context)
    return bool(impurity and impurity.is_exempt and impurity.share < context.thresholds.purity_to_drop)

"""Metrics of where an embedding model ranks each query's positives among all the passages."""

import math
from abc import abstractmethod
from collections.abc import Iterable

from soup_tui.engine.formats.example import Kind
from soup_tui.engine.metrics.case import Case, Output, Prediction
from soup_tui.engine.metrics.metric import Metric


class RankingMetric(Metric):
    requirement = "embedding rows, with a query and its positives"
    needs = Output.RANKS
    # The k of a name such as recall@k, which the registry sets.
    cutoff: float = math.inf

    def applies(self, case: Case) -> bool:
        return case.example.kind is Kind.EMBEDDING

    def score(self, prediction: Prediction, case: Case) -> float | None:
        found = [rank for rank in prediction.ranks if rank <= self.cutoff]
        return self.score_ranks(found, len(prediction.ranks)) if found else 0.0

    @abstractmethod
    def score_ranks(self, found: list[int], positives: int) -> float:
        """The score of a query, given the ranks that are within the cutoff."""


class Recall(RankingMetric):
    name = "recall"
    description = "The share of a query's positives that are among the top passages."

    def score_ranks(self, found: list[int], positives: int) -> float:
        return len(found) / positives


class ReciprocalRank(RankingMetric):
    name = "mrr"
    description = "The mean of 1 over the rank of a query's first positive."

    def score_ranks(self, found: list[int], positives: int) -> float:
        return 1 / min(found)


class Ndcg(RankingMetric):
    name = "ndcg"
    description = "How near the top a query's positives are: the normalised discounted cumulative gain."

    def score_ranks(self, found: list[int], positives: int) -> float:
        best_ranks = range(1, int(min(positives, self.cutoff)) + 1)
        # Positives that tie may share a rank.
        return min(_discounted_gain(found) / _discounted_gain(best_ranks), 1.0)


def _discounted_gain(ranks: Iterable[int]) -> float:
    return sum(1 / math.log2(rank + 1) for rank in ranks)

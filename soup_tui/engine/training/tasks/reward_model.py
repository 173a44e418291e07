"""Reward modelling: a model that gives the chosen reply a higher score than the rejected one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from soup_tui.engine.metrics.case import Output
from soup_tui.engine.training.tasks.base import Losses, SequenceScores
from soup_tui.engine.training.tasks.pair_task import PairTask, logistic_loss

if TYPE_CHECKING:
    from soup_tui.engine.inference.sequence_scorer import SequenceScorer
    from soup_tui.engine.training.batching import Item


class RewardModelTask(PairTask):
    name = "reward_model"
    lora_learning_rate = 1e-4
    full_learning_rate = 1e-5
    outputs = frozenset({Output.REWARDS})

    def score(self, scorer: "SequenceScorer", items: Sequence["Item"]) -> SequenceScores:
        rewards = scorer.rewards([sequence for item in items for sequence in item.sequences])
        return SequenceScores(rewards, rewards.new_ones(len(rewards)), rewards.new_zeros(len(rewards)))

    def pair_losses(self, chosen: SequenceScores, rejected: SequenceScores) -> Losses:
        margins = chosen.values - rejected.values
        return Losses(logistic_loss(margins), margins)

"""Odds ratio preference optimization: fine-tuning on the chosen reply, with a penalty on the rejected one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from soup_tui.engine.core.options import option
from soup_tui.engine.training.tasks.base import Losses, SequenceScores, TaskOptions
from soup_tui.engine.training.tasks.pair_task import PairTask, logistic_loss

if TYPE_CHECKING:
    from torch import Tensor

# A reply that is certain would have infinite odds.
_HIGHEST_LOG_PROB = -1e-7


@dataclass(frozen=True, kw_only=True)
class OrpoOptions(TaskOptions):
    orpo_beta: float = option("The weight of ORPO's odds-ratio loss.", 0.1, minimum=0.0001)


class OrpoTask(PairTask):
    """Its SFT loss follows the mask, where TRL's also trains the prompt."""

    name = "orpo"
    options = OrpoOptions
    lora_learning_rate = 8e-5
    full_learning_rate = 8e-6
    epochs = 2

    def pair_losses(self, chosen: SequenceScores, rejected: SequenceScores) -> Losses:
        beta = self.config.training.orpo_beta
        odds_ratio_losses = logistic_loss(_log_odds(chosen) - _log_odds(rejected))
        margins = beta * (chosen.mean_log_probs - rejected.mean_log_probs)
        return Losses(-chosen.mean_log_probs + beta * odds_ratio_losses, margins)


def _log_odds(side: SequenceScores) -> "Tensor":
    log_probs = side.mean_log_probs.clamp(max=_HIGHEST_LOG_PROB)
    return log_probs - (-log_probs.expm1()).log()

"""Simple preference optimization: a reply's mean log-probability is its reward, with no reference model."""

from dataclasses import dataclass

from soup_tui.engine.core.options import option
from soup_tui.engine.training.tasks.base import Losses, SequenceScores, TaskOptions
from soup_tui.engine.training.tasks.pair_task import PairTask, logistic_loss


@dataclass(frozen=True, kw_only=True)
class SimpoOptions(TaskOptions):
    simpo_beta: float = option("The scale of SimPO's reward.", 2.0, minimum=0.0001)
    simpo_gamma: float = option("SimPO's target reward margin.", 0.5, minimum=0)
    cpo_alpha: float = option("The weight of an added SFT loss on the chosen reply.", 0.0, minimum=0)


class SimpoTask(PairTask):
    name = "simpo"
    options = SimpoOptions
    lora_learning_rate = 5e-5
    full_learning_rate = 1e-6

    def pair_losses(self, chosen: SequenceScores, rejected: SequenceScores) -> Losses:
        training = self.config.training
        margins = training.simpo_beta * (chosen.mean_log_probs - rejected.mean_log_probs)
        sft_losses = -chosen.mean_log_probs
        return Losses(
            logistic_loss(margins - training.simpo_gamma) + training.cpo_alpha * sft_losses, margins
        )

"""Direct preference optimization: prefer the chosen reply to the rejected one, relative to the base model."""

from dataclasses import dataclass

from soup_tui.engine.core.options import option
from soup_tui.engine.training.tasks.base import Losses, SequenceScores, TaskOptions
from soup_tui.engine.training.tasks.pair_task import PairTask, logistic_loss


@dataclass(frozen=True, kw_only=True)
class DpoOptions(TaskOptions):
    dpo_beta: float = option("DPO's beta. A higher one keeps closer to the base model.", 0.1, minimum=0.0001)


class DpoTask(PairTask):
    name = "dpo"
    options = DpoOptions
    lora_learning_rate = 5e-5
    full_learning_rate = 1e-6
    has_reference_model = True

    def pair_losses(self, chosen: SequenceScores, rejected: SequenceScores) -> Losses:
        margins = self.config.training.dpo_beta * (chosen.log_ratios - rejected.log_ratios)
        return Losses(logistic_loss(margins), margins)

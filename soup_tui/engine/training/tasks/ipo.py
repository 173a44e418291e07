"""Identity preference optimization: DPO with a squared loss, which has a finite target margin."""

from dataclasses import dataclass

from soup_tui.engine.core.options import option
from soup_tui.engine.training.tasks.base import Losses, SequenceScores, TaskOptions
from soup_tui.engine.training.tasks.pair_task import PairTask


@dataclass(frozen=True, kw_only=True)
class IpoOptions(TaskOptions):
    ipo_tau: float = option("IPO's tau. A higher one keeps closer to the base model.", 0.1, minimum=0.0001)


class IpoTask(PairTask):
    name = "ipo"
    options = IpoOptions
    lora_learning_rate = 5e-5
    full_learning_rate = 1e-6
    has_reference_model = True

    def pair_losses(self, chosen: SequenceScores, rejected: SequenceScores) -> Losses:
        tau = self.config.training.ipo_tau
        # Per token, as in TRL and in the paper's experiments, so that tau suits replies of any length.
        gaps = chosen.log_ratios / chosen.tokens - rejected.log_ratios / rejected.tokens
        return Losses((gaps - 1 / (2 * tau)).square(), tau * (chosen.log_ratios - rejected.log_ratios))

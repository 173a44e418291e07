"""Simple preference optimization: a reply's mean log-probability is its reward, with no reference model."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from soup_tui.engine.core.options import option
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.training.tasks.base import TaskOptions, TrainerInputs
from soup_tui.engine.training.tasks.token_task import TokenTask

if TYPE_CHECKING:
    from transformers import Trainer

    from soup_tui.engine.training.trainer.model_setup import ModelSetup


@dataclass(frozen=True, kw_only=True)
class SimpoOptions(TaskOptions):
    simpo_beta: float = option("The scale of SimPO's reward.", 2.0, minimum=0.0001)
    simpo_gamma: float = option("SimPO's target reward margin.", 0.5, minimum=0)
    cpo_alpha: float = option("The weight of an added SFT loss on the chosen reply.", 0.0, minimum=0)


class SimpoTask(TokenTask):
    name = "simpo"
    kinds = (Kind.PREFERENCE,)
    options = SimpoOptions
    chunks_logits_on_cuda = False

    def make_trl_trainer(self, setup: "ModelSetup", inputs: TrainerInputs) -> "Trainer":
        from trl.experimental.cpo import CPOConfig, CPOTrainer

        from soup_tui.engine.training.trainer.collators import collate_prefixed_pairs

        arguments = CPOConfig(
            loss_type="simpo",
            cpo_alpha=self.config.training.cpo_alpha,
            beta=self.config.training.simpo_beta,
            simpo_gamma=self.config.training.simpo_gamma,
            # Never applied, as the trainer tokenizes nothing, but it warns without one.
            max_length=self.config.data.max_length,
            **inputs.arguments,
        )
        collator = partial(collate_prefixed_pairs, setup.pad_token_id)
        return CPOTrainer(args=arguments, data_collator=collator, **setup.trainer_keywords)

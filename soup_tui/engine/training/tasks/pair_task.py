"""The base of the tasks whose loss compares a chosen reply with a rejected one."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from soup_tui.engine.formats.example import Kind
from soup_tui.engine.training.tasks.base import Losses, SequenceScores
from soup_tui.engine.training.tasks.token_task import TokenTask

if TYPE_CHECKING:
    from torch import Tensor

    from soup_tui.engine.training.batching import Item
    from soup_tui.engine.training.rows.samples import Samples


class PairTask(TokenTask):
    """A batch's loss is the mean over its pairs."""

    kinds = (Kind.PREFERENCE,)
    epochs: ClassVar[float] = 1

    def items(self, samples: "Samples", index: int) -> list["Item"]:
        from soup_tui.engine.training.rows.samples import item_of_sides

        return [item_of_sides(samples, index)]

    def losses(self, scores: SequenceScores, items: Sequence["Item"], kl: float) -> Losses:
        chosen = SequenceScores(*(values[0::2] for values in scores))
        rejected = SequenceScores(*(values[1::2] for values in scores))
        return self.pair_losses(chosen, rejected)

    @abstractmethod
    def pair_losses(self, chosen: SequenceScores, rejected: SequenceScores) -> Losses: ...


def logistic_loss(margins: "Tensor") -> "Tensor":
    """The Bradley-Terry loss: the negative log-probability that the chosen side wins by these margins."""
    from torch.nn.functional import logsigmoid

    return -logsigmoid(margins)

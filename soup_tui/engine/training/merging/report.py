"""What merging did. It imports no torch, so that a command can receive it from a child process."""

from dataclasses import dataclass
from typing import Literal

WeightType = Literal["bf16", "fp16", "fp32"]


@dataclass(frozen=True, kw_only=True)
class MergeReport:
    """The losses are the run's own objective on `rows` rows, which are held out if the run has any.

    `tuned_loss` is before merging and rounding, and `merged_loss` is that of the files that were written.
    `kept_gain` is the part of the gain over the base that those keep. They are None if there was nothing to
    measure on, or no base to compare with.
    """

    weight_type: WeightType
    rows: int = 0
    is_held_out: bool = True
    base_loss: float | None = None
    tuned_loss: float | None = None
    merged_loss: float | None = None
    kept_gain: float | None = None
    notes: tuple[str, ...] = ()

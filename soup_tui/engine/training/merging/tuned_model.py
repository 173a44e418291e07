"""A run's weights beside those of its base, ready to be read and written a tensor at a time."""

from pathlib import Path

import torch

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.inference.adapter_files import ADAPTER_CONFIG
from soup_tui.engine.training.merging.adapter import MergedWeights
from soup_tui.engine.training.merging.model_config import write_model_config
from soup_tui.engine.training.merging.model_weights import ModelWeights
from soup_tui.engine.training.merging.output_tensors import OutputTensors
from soup_tui.engine.training.merging.shards import write_shards
from soup_tui.engine.training.merging.skeleton import Skeleton
from soup_tui.engine.training.merging.tensors import main_float_type


class TunedModel:
    """`weights` is a folder with an adapter for `base`, or with all the weights.

    `tuned` has the trained values, and `exact_dtype` is the smallest type that holds them with no rounding.
    """

    def __init__(self, base: str, weights: Path, *, has_score_head: bool) -> None:
        self.skeleton = Skeleton(base, weights, has_score_head=has_score_head)
        self.base = ModelWeights(base, self.skeleton.model)
        if self.base.has_own_head():
            self.skeleton.untie_head()
        self.base_dtype = main_float_type(self.base.stored.specs.values())
        self._written: list[Path] = []
        self.tuned: MergedWeights | ModelWeights
        if (weights / ADAPTER_CONFIG).exists():
            self.tuned = MergedWeights(self.base, self.skeleton, weights)
            self._changed = self.tuned.changed | self.base.resized
            self.exact_dtype = torch.float32
        else:
            self.tuned = ModelWeights(str(weights), self.skeleton.model)
            self._changed = set(self.tuned.specs)
            self.exact_dtype = main_float_type(self.tuned.stored.specs.values())

    def write(self, folder: Path, dtype: torch.dtype, progress: Progress) -> None:
        """Write config.json and the weights, in place of any that were written before."""
        for path in self._written:
            path.unlink()
        self._written = []
        output = OutputTensors(
            self.base,
            self.tuned,
            dtype,
            changed=self._changed,
            added=self._new_parameters(),
            # A reward model has no use for its base's head.
            keeps_unused=not self.skeleton.has_score_head,
        )
        write_model_config(self.base.source, self.skeleton, dtype, folder)
        self._written = write_shards(output, folder, progress)

    def _new_parameters(self) -> list[str]:
        """Those that the base does not store under any of their names: a new head, or one that was tied."""
        parameters = self.skeleton.model.state_dict(keep_vars=True)
        stored = {parameters[name] for name in self.base.names.group_of_parameter if name in parameters}
        return [name for name in self.tuned.specs if parameters[name] not in stored]

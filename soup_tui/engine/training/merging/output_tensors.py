"""The tensors to write: a tuned model's values, under its base's names and rounded once."""

from collections.abc import Collection
from functools import lru_cache

import torch
from torch import Tensor

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.training.merging.model_weights import ModelWeights
from soup_tui.engine.training.merging.stored_names import TensorGroup
from soup_tui.engine.training.merging.tensors import ALL_ROWS, Tensors, TensorSpec, main_float_type, take_rows


class OutputTensors(Tensors):
    """`changed` names the parameters to take from `tuned`, and `added` those that `base` has no tensor for.

    Tensors that the model does not use, such as a draft head, are copied if it `keeps_unused`.
    """

    def __init__(
        self,
        base: ModelWeights,
        tuned: Tensors,
        dtype: torch.dtype,
        *,
        changed: Collection[str],
        added: Collection[str],
        keeps_unused: bool,
    ) -> None:
        self._base = base
        self._tuned = tuned
        self._reverted = lru_cache(maxsize=1)(self._revert)
        # For each name to write, the parameter or the group of parameters that has its new values.
        self._sources: dict[str, str | TensorGroup] = {}
        self.specs = {}
        is_base_half = main_float_type(base.stored.specs.values()) != torch.float32
        for name, (shape, stored_dtype) in base.stored.specs.items():
            group = base.names.group_of_stored.get(name)
            if group is None and not keeps_unused:
                continue
            # A publisher keeps some tensors in fp32 on purpose, such as a router's bias.
            keeps_dtype = not stored_dtype.is_floating_point or (
                is_base_half and stored_dtype == torch.float32
            )
            self.specs[name] = TensorSpec(shape, stored_dtype if keeps_dtype else dtype)
            if group is None or not any(parameter in changed for parameter in group.parameters):
                continue
            if group.converter:
                self._sources[name] = group
            else:
                self._take_parameter(name, group.parameters[0], self.specs[name].dtype)
        for parameter in added:
            self._take_parameter(base.names.new_stored_name(parameter), parameter, dtype)

    def _take_parameter(self, name: str, parameter: str, dtype: torch.dtype) -> None:
        self._sources[name] = parameter
        self.specs[name] = TensorSpec(self._tuned.specs[parameter].shape, dtype)

    def _revert(self, group: TensorGroup) -> dict[str, Tensor]:
        return self._base.names.to_stored(group, {name: self._tuned.read(name) for name in group.parameters})

    def read(self, name: str, rows: slice = ALL_ROWS) -> Tensor:
        source = self._sources.get(name)
        if source is None:
            exact = self._base.stored.read(name, rows)
        elif isinstance(source, TensorGroup):
            exact = take_rows(self._reverted(source)[name], rows)
        else:
            exact = self._tuned.read(source, rows)
        rounded = exact.to(self.specs[name].dtype)
        is_new = source is not None or (
            rounded.dtype != exact.dtype and name in self._base.names.group_of_stored
        )
        if is_new and not _is_finite(rounded):
            cause = "is too large for fp16. Choose bf16 or fp32."
            if not _is_finite(exact):
                cause = "is NaN or infinite. Export an earlier checkpoint, or train with a lower training.lr."
            raise InputError(f"A value in {name} {cause}")
        return rounded


def _is_finite(tensor: Tensor) -> bool:
    """Quicker than testing every value. A NaN shows in both extremes."""
    return not tensor.numel() or all(extreme.isfinite() for extreme in tensor.aminmax())

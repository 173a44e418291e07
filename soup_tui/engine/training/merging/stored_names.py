"""Maps between a checkpoint's tensors and a model's parameters, by transformers' own rules.

They often differ: a prefix has changed since the model was published, or it fuses experts that are stored
one by one.
"""

import copy
from dataclasses import dataclass, field

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import (
    WeightConverter,
    WeightRenaming,
    dot_natural_key,
    rename_source_key,
    revert_weight_conversion,
)

from soup_tui.engine.training.merging.tensors import Tensors


@dataclass(eq=False)
class TensorGroup:
    """Stored tensors, and the parameters that are made from them. With no converter, there is one of each.

    `stored` has each stored name with the converter's pattern that matched it.
    """

    parameters: list[str]
    converter: WeightConverter | None
    stored: dict[str, str | None] = field(default_factory=dict)


class StoredNames:
    """A stored tensor that the model does not use, such as a draft head, is in no group."""

    def __init__(self, files: Tensors, model: PreTrainedModel) -> None:
        self._files = files
        # A shallow copy, as transformers notes the conversions that were used on the model itself.
        self._model = copy.copy(model)
        self.group_of_parameter: dict[str, TensorGroup] = {}
        self.group_of_stored: dict[str, TensorGroup] = {}
        conversions = get_model_conversion_mapping(model)
        renamings = [each for each in conversions if isinstance(each, WeightRenaming)]
        converters = [each for each in conversions if isinstance(each, WeightConverter)]
        converter_of = {pattern: each for each in converters for pattern in each.source_patterns}
        parameters = model.state_dict()
        prefix = model.base_model_prefix
        # Experts are stacked in this order.
        for stored in sorted(files.specs, key=dot_natural_key):
            name, pattern = rename_source_key(stored, renamings, converters, prefix, parameters)
            if name not in parameters and stored in parameters:
                name, pattern = rename_source_key(stored, [], [], prefix, parameters)
            if name in parameters:
                self._add(stored, name, pattern, converter_of.get(pattern))
        self._model._weight_conversions = [each for each in conversions if each.was_used()]

    def _add(self, stored: str, name: str, pattern: str | None, converter: WeightConverter | None) -> None:
        if name not in self.group_of_parameter:
            # A tensor that is split is named after its first part.
            targets = converter.target_patterns if converter else [name]
            group = TensorGroup([name.replace(targets[0], target) for target in targets], converter)
            self.group_of_parameter |= dict.fromkeys(group.parameters, group)
        self.group_of_parameter[name].stored[stored] = pattern
        self.group_of_stored[stored] = self.group_of_parameter[name]

    def to_parameters(self, group: TensorGroup) -> dict[str, Tensor]:
        """Read a group that has a converter."""
        assert group.converter
        converter = copy.deepcopy(group.converter)
        name = group.parameters[0]
        for stored, pattern in group.stored.items():
            converter.add_tensor(name, stored, pattern, self._files.read(stored))
        converted = converter.convert(name, model=self._model, config=self._model.config)
        return {name: value[0] if isinstance(value, list) else value for name, value in converted.items()}

    def to_stored(self, group: TensorGroup, parameters: dict[str, Tensor]) -> dict[str, Tensor]:
        """The reverse of `to_parameters`."""
        reverted = revert_weight_conversion(self._model, parameters)
        prefix = f"{self._model.base_model_prefix}."
        # transformers does not undo a change of this prefix.
        by_short_name = {name.removeprefix(prefix): tensor for name, tensor in reverted.items()}
        return {stored: by_short_name[stored.removeprefix(prefix)] for stored in group.stored}

    def new_stored_name(self, parameter: str) -> str:
        """The name under which to store a parameter that the checkpoint lacks."""
        [name] = revert_weight_conversion(self._model, {parameter: torch.empty(0)})
        return str(name)

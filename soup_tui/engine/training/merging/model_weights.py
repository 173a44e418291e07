"""A checkpoint's tensors as a model would load them: by its own names, tied, and with room for new tokens."""

from functools import lru_cache

import torch
from torch import Tensor
from transformers import PreTrainedModel

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.inference.architecture import stored_quantization
from soup_tui.engine.inference.loading import load_model_config
from soup_tui.engine.training.merging.dequantizing import Dequantized
from soup_tui.engine.training.merging.stored_names import StoredNames
from soup_tui.engine.training.merging.tensors import ALL_ROWS, Tensors, TensorSpec, row_blocks, take_rows
from soup_tui.engine.training.merging.weight_files import WeightFiles


class ModelWeights(Tensors):
    """The weights in a folder or a Hub model. `stored` has them under the names that its files use.

    A parameter that the files lack, such as a reward model's new head, is not listed.
    """

    def __init__(self, source: str, model: PreTrainedModel) -> None:
        files = WeightFiles(source)
        self.source = source
        self.is_streamed = files.is_streamed
        self.quantization = stored_quantization(load_model_config(source))
        self.stored = Dequantized(files, self.quantization, model)
        self.names = StoredNames(self.stored, model)
        self._converted = lru_cache(maxsize=1)(self.names.to_parameters)
        self._mean_rows: dict[str, Tensor] = {}
        self._tied = dict(model.all_tied_weights_keys)
        self._groups = dict(self.names.group_of_parameter)
        for pair in self._tied.items():
            for name, partner in (pair, pair[::-1]):
                if partner in self._groups:
                    self._groups.setdefault(name, self._groups[partner])
        self.specs = {
            name: TensorSpec(tuple(meta.shape), meta.dtype)
            for name, meta in model.state_dict().items()
            if name in self._groups
        }
        self.resized = {name for name in self.specs if self._is_resized(name)}

    def _stored_name(self, name: str) -> str:
        return next(iter(self._groups[name].stored))

    def _is_resized(self, name: str) -> bool:
        if self._groups[name].converter:
            return False
        stored = self.stored.specs[self._stored_name(name)].shape
        wanted = self.specs[name].shape
        if stored[1:] != wanted[1:] or stored[:1] > wanted[:1]:
            raise InputError(
                f"In {self.source}, {name} has the shape {list(stored)}, but the run's model needs "
                f"{list(wanted)}. Restore the model that the run was trained on."
            )
        return stored != wanted

    def has_own_head(self) -> bool:
        """Whether the files hold different values for weights that the config ties.

        transformers unties them.
        """
        for name, partner in self._tied.items():
            if name in self.specs and self._groups[name] is not self._groups[partner]:
                rows = row_blocks(self.specs[name].shape)[0]
                if not torch.equal(self.read(name, rows), self.read(partner, rows)):
                    return True
        return False

    def read(self, name: str, rows: slice = ALL_ROWS) -> Tensor:
        group = self._groups[name]
        if group.converter:
            converted = self._converted(group)
            return take_rows(converted.get(name, converted[group.parameters[0]]), rows)
        stored_rows = self.stored.read(self._stored_name(name), rows)
        if name not in self.resized:
            return stored_rows
        row_count, *row_shape = self.specs[name].shape
        new_row_count = len(range(row_count)[rows]) - len(stored_rows)
        if not new_row_count:
            return stored_rows
        return torch.cat([stored_rows, self._mean_row(name).expand(new_row_count, *row_shape)])

    def _mean_row(self, name: str) -> Tensor:
        """The embedding that a new token began with.

        transformers draws it around this mean with a billionth of the variance, so the draw does not matter.
        """
        stored = self._stored_name(name)
        if stored not in self._mean_rows:
            shape = self.stored.specs[stored].shape
            total = sum(self.stored.read(stored, rows).float().sum(0) for rows in row_blocks(shape))
            self._mean_rows[stored] = total / shape[0]
        return self._mean_rows[stored]

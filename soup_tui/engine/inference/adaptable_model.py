"""A base model for inference, whose adapter can be switched.

Comparing the two then takes one model's memory.
"""

from collections.abc import Hashable
from pathlib import Path
from typing import TYPE_CHECKING

from transformers import PreTrainedModel

from soup_tui.engine.core.files import version_of
from soup_tui.engine.inference.adapter_files import ADAPTER_WEIGHTS
from soup_tui.engine.inference.architecture import adapter_fits
from soup_tui.engine.inference.sequence_scorer import SequenceScorer

if TYPE_CHECKING:
    from peft import PeftModel


class AdaptableModel:
    def __init__(self, model: PreTrainedModel) -> None:
        self.model = model.eval().requires_grad_(False)
        self.scorer = SequenceScorer(model, model.device)
        self._module_names = [name for name, _ in model.named_modules()]
        # PEFT changes the model's own layers. Its wrapper is kept only to switch between adapters.
        self._wrapper: PeftModel | None = None
        self._adapter_names: dict[Hashable, str] = {}

    def fits(self, adapter: Path) -> bool:
        return adapter_fits(adapter, self._module_names)

    def use(self, adapter: Path | None) -> None:
        """Switch to this adapter or, with None, to the base model alone."""
        if adapter and _key_of(adapter) not in self._adapter_names:
            self._load(adapter)
        if self._wrapper is None:
            return
        if adapter:
            self._wrapper.base_model.enable_adapter_layers()
            self._wrapper.set_adapter(self._adapter_names[_key_of(adapter)], inference_mode=True)
        else:
            self._wrapper.base_model.disable_adapter_layers()

    def _load(self, adapter: Path) -> None:
        from peft import PeftModel

        if not self.fits(adapter):
            raise ValueError("it adapts no layer of this base model")
        name = f"adapter_{len(self._adapter_names)}"
        if self._wrapper is None:
            self._wrapper = PeftModel.from_pretrained(self.model, adapter, adapter_name=name)
        else:
            self._wrapper.load_adapter(adapter, name)
        self._adapter_names[_key_of(adapter)] = name
        self.model.eval()


def _key_of(adapter: Path) -> Hashable:
    """A run may have been trained again into the same folder."""
    return adapter, version_of(adapter / ADAPTER_WEIGHTS)

"""Saves a checkpoint as a run's result: an adapter, or whole weights in a type that keeps what was learnt."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.inference.adapter_files import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from soup_tui.engine.inference.architecture import is_multimodal
from soup_tui.engine.inference.loading import load_model_config
from soup_tui.engine.inference.model_files import PROCESSOR_FILES, copy_model_files
from soup_tui.engine.training.merging.tuned_model import TunedModel
from soup_tui.engine.training.merging.weight_type import Measurement, write_measured
from soup_tui.engine.training.merging.whole_model import ADAPTER_FOLDER
from soup_tui.engine.training.trainer.learner import LearnerInputs
from soup_tui.engine.training.trainer.model_setup import ModelSetup

if TYPE_CHECKING:
    from soup_tui.engine.training.tasks.token_task import TokenTask


class ModelSaver:
    """Holds none of the trained model, which can therefore be freed before `save`."""

    def __init__(self, task: "TokenTask", inputs: LearnerInputs, setup: ModelSetup) -> None:
        self._task = task
        self._inputs = inputs
        self._config = inputs.config
        self._tokenizer = setup.tokenizer
        self._has_new_tokens = setup.has_new_tokens
        self._generation_config = setup.model.generation_config if task.generates_text else None
        # An adapter is loaded with its base's vocabulary, head and stop tokens, whatever is saved beside it.
        self._should_merge = self._config.training.merge
        if self._should_merge is None:
            can_merge = inputs.plan.quantization != "none" or not getattr(setup.model, "is_quantized", False)
            self._should_merge = can_merge and (setup.has_new_tokens or not task.generates_text)

    def save(self, checkpoint: Path, folder: Path) -> list[str]:
        """Write the result to the folder, and return notes on it."""
        self._save_tokenizer_and_configs(folder)
        if self._config.training.lora.r:
            adapter_folder = folder
            if self._should_merge:
                adapter_folder = folder / ADAPTER_FOLDER
                self._save_tokenizer_and_configs(adapter_folder)
            for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS):
                shutil.copyfile(checkpoint / name, adapter_folder / name)
            if not self._should_merge:
                return self._notes_on_adapter()
        return self._save_whole_model(checkpoint, folder)

    def _notes_on_adapter(self) -> list[str]:
        if not self._has_new_tokens:
            return []
        return [
            "The adapter has tokens that its base lacks. To use it, load the base, resize its embeddings "
            "to this folder's tokenizer, and take the stop tokens from this folder."
        ]

    def _save_tokenizer_and_configs(self, folder: Path) -> None:
        self._tokenizer.save_pretrained(folder)
        if self._generation_config:
            # Its own save refuses the harmless contradictions that many published models have.
            self._generation_config.to_json_file(folder / "generation_config.json")
        if is_multimodal(load_model_config(self._config.base)):
            copy_model_files(self._config.base, PROCESSOR_FILES, folder)

    def _save_whole_model(self, checkpoint: Path, folder: Path) -> list[str]:
        inputs = self._inputs
        model = TunedModel(self._config.base, checkpoint, has_score_head=not self._task.generates_text)
        measurement = Measurement(
            task=self._task,
            plan=inputs.plan,
            samples=inputs.validation or inputs.train,
            is_held_out=bool(inputs.validation),
            device=inputs.processes.device,
        )
        report = write_measured(model, folder, None, measurement, SILENT)
        if report.weight_type == "fp32":
            return list(report.notes)
        kept = f"Saved in {report.weight_type}, which keeps {report.kept_gain:.1%} of the gain in loss."
        return [kept, *report.notes]

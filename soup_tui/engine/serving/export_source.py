"""The model that is being exported: a run's weights, its base and its prompt format."""

import re
from dataclasses import replace
from pathlib import Path

from soup_tui.engine.core.errors import InputError, require_extra
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import leaves
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.evaluation.models import LocalModel, changed_base_findings, tuned_model
from soup_tui.engine.inference.adapter_files import ADAPTER_CONFIG
from soup_tui.engine.inference.model_files import is_hub_model
from soup_tui.engine.inference.model_process import ModelProcess
from soup_tui.engine.masking.tokenizer import model_location
from soup_tui.engine.metrics.case import Output
from soup_tui.engine.privacy.scrubbing import private_part
from soup_tui.engine.serving.options import ExportModelOptions
from soup_tui.engine.serving.prompt_format import PromptFormat, prompt_format_of
from soup_tui.engine.serving.transformers_folder import write_tokenizer_and_configs
from soup_tui.engine.training.merging.report import MergeReport
from soup_tui.engine.training.merging.whole_model import write_whole_model
from soup_tui.engine.training.rows.unservable_prompts import unservable_findings
from soup_tui.engine.training.runs.run import Run

# What Ollama, the Hub and a file's name all accept.
_VALID_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}")


class ExportSource:
    """`weights` is the folder to read, and `name` is the one that the model is served under."""

    def __init__(self, options: ExportModelOptions, progress: Progress) -> None:
        require_extra("train", "Exporting a model", "torch", "peft")
        self.model = _model_to_export(options.run)
        assert self.model.run
        assert self.model.ref.weights
        self.run: Run = self.model.run
        self.weights: Path = self.model.ref.weights
        self.base = self.run.config().base
        self.name = _checked_name(options.name) if options.name else _name_from(self.model.name)
        self.progress = progress
        self.findings: list[Finding] = []
        self._weight_type = options.dtype
        self._allows_private = options.allow_private

        task = self.run.config().training_task
        self.generates_text = task.generates_text
        if not self.generates_text and options.format != "merged":
            raise InputError(
                f"{self.model.name} is a run of task: {task.name}, whose model generates no text. "
                "Export it with "
                f"{option_name('format', 'merged')}."
            )
        self._require_same_base()
        self._prompt_format = None
        self.withholds_system_prompt = False
        if Output.RANKS not in self.model.outputs:
            progress.update("reading the run's prompts", 0, 1)
            self._prompt_format = self._as_shareable(prompt_format_of(self.model), options)
            if self.generates_text:
                self.findings += unservable_findings(self.prompt_format.settings, self.prompt_format.cases)

    @property
    def prompt_format(self) -> PromptFormat:
        """An embedding model has none."""
        assert self._prompt_format
        return self._prompt_format

    @property
    def is_chat(self) -> bool:
        return bool(self._prompt_format and self._prompt_format.is_chat)

    @property
    def has_system_prompt(self) -> bool:
        return bool(self._prompt_format and self._prompt_format.system_prompt is not None)

    @property
    def checkpoint(self) -> Path | None:
        """The checkpoint that is exported, or None for the finished model."""
        return None if self.model.saved_at == self.run.folder else self.model.saved_at

    @property
    def folders(self) -> list[Path]:
        return [self.run.folder, self.weights, Path(model_location(self.base))]

    def write_merged(self, folder: Path) -> MergeReport:
        """Write a complete transformers folder."""
        self.progress.update("starting to merge", 0, 1)
        with ModelProcess() as process:
            arguments = (self.run.folder, self.weights, folder, self._weight_type)
            report = process.run_with_progress(write_whole_model, *arguments, progress=self.progress)
        self._require_same_base()  # It may have been downloaded only now.
        if self._prompt_format:
            write_tokenizer_and_configs(
                self._prompt_format, self.weights, folder, generates_text=self.generates_text
            )
        return report

    def _require_same_base(self) -> None:
        if (self.weights / ADAPTER_CONFIG).exists() and changed_base_findings(self.run):
            raise InputError(
                f"The weights of {self.base} are not those that {self.model.name} was trained on, so its "
                "adapter would give another model. Restore that version of the base model."
            )

    def require_shareable(self, what: str, value: object) -> None:
        """Raise InputError if a JSON value that the export cannot do without has something private."""
        private = next(filter(None, (private_part(text) for _, text in leaves(value))), None)
        if private and not self._allows_private:
            raise InputError(
                f"The export would hold {what}, in which there is {private}. "
                f"{option_name('allow_private', True)} accepts that."
            )

    def _as_shareable(self, prompt_format: PromptFormat, options: ExportModelOptions) -> PromptFormat:
        """A client can send the system prompt itself, so a private one is left out."""
        self.require_shareable("the run's template variables", prompt_format.used_variables)
        if prompt_format.system_prompt is None:
            return prompt_format
        private = None if self._allows_private else private_part(prompt_format.system_prompt)
        if options.system_prompt and not private:
            return prompt_format
        if options.system_prompt:
            message = (
                f"the trained system prompt has {private}, so it was left out, and every request must send it"
            )
            advice = (
                f"read all of it, and if it may be shared, export with {option_name('allow_private', True)}"
            )
            self.findings.append(Finding("private_system_prompt", Severity.MINOR, message, advice=advice))
        self.withholds_system_prompt = True
        return replace(prompt_format, system_prompt=None)


def _model_to_export(name: str) -> LocalModel:
    if Path(name).is_file():
        raise InputError(
            f"{name} is a file, not a run. {command_name('data export')} writes or uploads a dataset."
        )
    model = tuned_model(name)
    ref = model.ref
    assert ref.weights
    base = ref.settings.model
    is_base_gone = not is_hub_model(base) and not Path(model_location(base)).exists()
    if is_base_gone and not (ref.weights / ADAPTER_CONFIG).exists():
        # Whole weights have their own tokenizer, and need nothing else of their base.
        return replace(model, ref=replace(ref, settings=replace(ref.settings, model=str(ref.weights))))
    return model


def _name_from(run_name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", run_name).strip("-._")[:80] or "model"


def _checked_name(name: str) -> str:
    if not _VALID_NAME.fullmatch(name):
        raise InputError(
            f"{option_name('name')} takes up to 80 letters, digits, dots, dashes and underscores, such as "
            f"{_name_from(name)}."
        )
    return name

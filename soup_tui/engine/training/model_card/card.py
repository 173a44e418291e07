"""Writes a model card: base, usage, evaluation, data and settings. It holds no rows and no local paths."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from soup_tui.engine.core.card_file import README, card_text, is_unedited
from soup_tui.engine.core.permissions import Audience
from soup_tui.engine.core.provenance import DataSource, Provenance
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.text import count
from soup_tui.engine.inference.adapter_files import ADAPTER_CONFIG
from soup_tui.engine.inference.model_files import is_hub_model, multimodal_class
from soup_tui.engine.masking.tokenizer import CHAT_TEMPLATE_FILE
from soup_tui.engine.metrics.case import Output
from soup_tui.engine.metrics.formatting import format_difference, format_interval, format_value
from soup_tui.engine.privacy.scrubbing import private_part, public_name
from soup_tui.engine.publishing.history_section import history_section, hub_datasets
from soup_tui.engine.publishing.markdown import code_block, table, text
from soup_tui.engine.training.model_card.records import EvaluationResult, stored_provenance, stored_results
from soup_tui.engine.training.model_card.settings import settings_rows
from soup_tui.engine.training.model_card.usage import PythonUsage
from soup_tui.engine.training.runs.run import Run, checkpoint_step
from soup_tui.engine.training.runs.trained_form import trained_form_of

SYSTEM_PROMPT_WITHHELD = (
    "Every training row had the same system prompt, which is not published here. Send it with each request."
)
_PIPELINE_TAGS = {Output.RANKS: "sentence-similarity", Output.REWARDS: "text-classification"}


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    """The card of a run's model, or of its `checkpoint`, as one folder holds it.

    `usage` and `weights_notes` are blocks of Markdown. `library` is the Hub's name for what loads the files.
    """

    run: Run
    name: str
    library: str
    usage: Sequence[str]
    checkpoint: Path | None = None
    weights_notes: Sequence[str] = field(default=())

    def text(self) -> str:
        config = self.run.config()
        state = self.run.stored_state()
        provenance = stored_provenance(self.run.tokens_folder) or self._sources_by_name()
        is_on_hub = is_hub_model(config.base)
        outputs = config.training_task.outputs
        metadata = {
            "base_model": config.base if is_on_hub else None,
            "library_name": self.library,
            "pipeline_tag": next(
                (tag for each, tag in _PIPELINE_TAGS.items() if each in outputs), "text-generation"
            ),
            "datasets": hub_datasets(provenance),
            "tags": ["soup-tui", config.task],
        }
        base = text(public_name(config.base))
        if is_on_hub:
            base = f"[{base}](https://huggingface.co/{quote(config.base)})"
        method = "LoRA" if config.training.lora.r else "full fine-tuning"
        introduction = (
            f"This is {base}, fine-tuned with {method} (task: {config.task}) on "
            f"{count(state.workload.rows, 'row')}. "
            "The licences of the base model and of the data apply to it."
        )
        if self.checkpoint:
            introduction += (
                f" It is the checkpoint at step {checkpoint_step(self.checkpoint):,} of {state.steps:,}."
            )
        settings = ([text(name), text(value)] for name, value in settings_rows(config, state))
        libraries = ", ".join(f"{name} {version}" for name, version in state.libraries.items())
        blocks = [
            f"# {text(self.name)}",
            introduction,
            *("## Usage", *self.usage),
            *("## Evaluation", *self._evaluation(), *self.weights_notes),
            "## Training data",
            f"It trained on {count(state.workload.rows, 'row')}, "
            f"and held out {state.workload.validation_rows:,}.",
            history_section(provenance, heading_level=3),
            *("## Settings", table(["Key in soup.yaml", "Value"], settings)),
            f"Trained with {text(libraries)}." if libraries else "",
        ]
        return card_text(metadata, "\n\n".join(filter(None, blocks)))

    def _sources_by_name(self) -> Provenance:
        """For a run that stored no provenance."""
        names = dict.fromkeys(map(public_name, self.run.config().data.train))
        return Provenance(sources=tuple(DataSource(id=name, name=name) for name in names))

    def _evaluation(self) -> list[str]:
        checkpoint_name = self.checkpoint.name if self.checkpoint else None
        results = [
            each for each in stored_results(self.run.evaluations_folder) if each.checkpoint == checkpoint_name
        ]
        blocks = [block for result in results for block in _result_blocks(result)]
        if not results:
            blocks.append(
                "It has not been compared with its base model on a task. `soup-tui eval` does that."
            )
        return [*blocks, self._validation_loss()]

    def _validation_loss(self) -> str:
        losses = {line.step: line.eval_loss for line in self.run.metrics() if line.eval_loss is not None}
        step = max(losses, default=0)
        if self.checkpoint:
            step = checkpoint_step(self.checkpoint)
        elif self.run.config().training.saves_best_model:
            step = self.run.stored_state().best_step or step
        if not step or step not in losses:
            return ""
        before = f", and was {losses[0]:.3f} before training" if 0 in losses else ""
        return f"Its validation loss is {losses[step]:.3f} at step {step:,}{before}."


def _result_blocks(result: EvaluationResult) -> list[str]:
    rows = (
        [
            text(metric.name),
            format_value(metric, metric.base),
            format_value(metric, metric.tuned),
            format_difference(metric, metric.difference),
            format_interval(metric),
        ]
        for metric in result.metrics
        if not metric.is_absent_symptom
    )
    return [
        f"On {count(result.rows, 'row')} ({text(result.data)}), with greedy decoding:",
        table(["Metric", "Base model", "This model", "Difference", "95% interval"], rows),
    ]


def library_of(folder: Path) -> str:
    """The Hub's name for the library that loads a folder of safetensors."""
    if (folder / ADAPTER_CONFIG).exists():
        return "peft"
    return "sentence-transformers" if (folder / "modules.json").exists() else "transformers"


def update_run_card(run: Run) -> None:
    """Write the README of a run that has saved its model, unless the user has written or edited it."""
    path = run.folder / README
    with suppress(OSError):  # The folder may be read-only, and a card is no reason to fail.
        if not path.exists() or is_unedited(path.read_text("utf-8", errors="replace")):
            card = ModelCard(
                run=run, name=run.stored_state().name, library=library_of(run.folder), usage=_usage(run)
            )
            with staged(path, Audience.of([run.config_file.stat()])) as file:
                file.write(card.text().encode(errors="replace"))


def _usage(run: Run) -> list[str]:
    config = run.config()
    form = trained_form_of(run)
    has_template = (run.folder / CHAT_TEMPLATE_FILE).exists()
    is_private = private_part(form.system_prompt or "") is not None
    usage = PythonUsage(
        outputs=config.training_task.outputs,
        is_adapter=(run.folder / ADAPTER_CONFIG).exists(),
        is_chat=config.training_task.uses_chat_template and form.is_templated and has_template,
        own_class=multimodal_class(config.base),
        system_prompt=None if is_private else form.system_prompt,
    )
    return [
        code_block(usage.code(), "python"),
        SYSTEM_PROMPT_WITHHELD if is_private else "",
        "This folder also holds the run's rows and logs. To share the model alone, use `soup-tui export`.",
    ]

"""The `data generate` command: has a model write examples from a prompt, a template or a prompt recipe."""

import glob
import json
import math
import os
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

from soup_tui.engine.command.operation import Operation, may_replace_outputs
from soup_tui.engine.command.traits import YamlOptions
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import given_among, option
from soup_tui.engine.core.output_guard import claim
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.record_spool import RecordSpool
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import open_dataset
from soup_tui.engine.data.history.recording import note_outputs
from soup_tui.engine.data.output import output_option
from soup_tui.engine.formats.builtin import writer_for
from soup_tui.engine.formats.example import Example, Kind
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.providers import chat_request
from soup_tui.engine.inference.reply_checkpoint import digest
from soup_tui.engine.inference.request_runner import Requester, Workload
from soup_tui.engine.inference.stop_conditions import azure_sponsorship_guard, check_every
from soup_tui.engine.synthesis.example_writing import (
    ExampleSpec,
    parse_examples,
    write_as_json,
    write_stepwise,
)
from soup_tui.engine.synthesis.options import SynthesisOptions
from soup_tui.engine.synthesis.passages import Passages
from soup_tui.engine.synthesis.prompt_recipes import RecipePrompt, find_recipe, prompts_of
from soup_tui.engine.synthesis.prompt_templates import PromptOptions, spec_for_request
from soup_tui.engine.synthesis.row_filters import QualityFilter, RowFilterOptions
from soup_tui.engine.synthesis.running import SynthesisResult, synthesize

# praisonai-train's YAML keys, where they differ from the options' names.
_OPTION_OF_KEY = {
    "num_examples": "count",
    "deployment": "model",
    "endpoint": "base_url",
    "max_completion_tokens": "max_tokens",
    "dedup_from": "dedup_with",
}
_JSON_INSTRUCTION = (
    'Reply with one JSON object alone, with the keys "instruction", '
    '"input" (which may be empty) and "output".'
)
_ATTEMPTS_PER_REQUEST = 3
_MAX_SEED_EXAMPLES = 500
_SEED_EXAMPLES_PER_REQUEST = 3
_PASSAGE_CHARACTERS = 4000
# This many of a recipe's prompts are hashed, to tell whether it has changed before a resume.
_HASHED_PROMPTS = 10_000


@dataclass(frozen=True, kw_only=True)
class _OutputOptions:
    prompt: str = option(
        "A description of the examples to generate. Without this or a template, a recipe is used.",
        "",
        short="-p",
    )
    count: int = option(
        "The number of rows; with a recipe, the number of requests.",
        100,
        short="-n",
        aliases=("--num",),
        minimum=1,
    )
    output: Path | None = output_option("generated.jsonl")
    format: Literal["alpaca", "sharegpt", "chatml"] | None = option(
        "The output's format; by default, alpaca, or chatml for conversations.", None
    )
    recipe: str | None = option(
        "A prompt recipe's name, its YAML file, or module:object; by default, tamil.",
        None,
        short="-r",
        role="input",
    )
    start_offset: int = option(
        "The index of the first prompt, so that several jobs can share the work.", 0, minimum=0
    )


@dataclass(frozen=True, kw_only=True)
class _MonitoringOptions:
    ollama_model: str | None = option("A model to run with the ollama provider.", None, purpose="provider")
    snapshot_every: int | None = option(
        "Save a copy of the rows so far after every this many rows.", None, minimum=1
    )
    snapshot_dir: Path = option("The folder for those copies.", Path("snapshots"), role="folder")
    subscription_id: str | None = option("Stop when this Azure subscription is no longer sponsored.", None)
    sponsor_check_rows: int = option("The number of requests between checks of the subscription.", 5000)


@dataclass(frozen=True, kw_only=True)
class GenerateOptions(
    _MonitoringOptions, RowFilterOptions, PromptOptions, SynthesisOptions, _OutputOptions, YamlOptions
):
    def __post_init__(self) -> None:
        PromptOptions.__post_init__(self)
        prompt_options = given_among(self, PromptOptions)
        if self.recipe and (self.prompt or prompt_options):
            unused = "prompt" if self.prompt else prompt_options[0]
            raise InputError(f"A recipe has prompts of its own, so leave out {option_name(unused)}.")
        if self.uses_recipe and (prompt_options or not (self.recipe or self.model)):
            raise InputError(
                f"Say what to generate, with {option_name('prompt')}, {option_name('template')} "
                f"or {option_name('recipe')}."
            )
        if self.ollama_model and (self.model or self.provider not in (None, "ollama")):
            raise InputError(
                f"{option_name('ollama_model')} already names the provider and the model. Leave those out."
            )
        is_unwritable = self.template == "preference" or (
            self.template == "conversation" and self.format == "alpaca"
        )
        if self.format and is_unwritable:
            raise InputError(
                f"The {self.template} template cannot be written as {self.format}. "
                f"Leave out {option_name('format')}."
            )

    @property
    def uses_recipe(self) -> bool:
        return not (self.prompt or self.template or self.topic)

    @property
    def output_path(self) -> Path:
        return self.output or Path("generated.jsonl")

    @property
    def shared_stop_file(self) -> Path:
        """The stop file. As in praisonai-train, one file stops every job that uses a recipe."""
        if self.uses_recipe:
            return self.stop_file or Path.home() / ".praisonai_train_stop"
        return self.stop_file or Path(f"{self.output_path}.stop")

    def settings_to_resume(self) -> dict[str, object]:
        # These options change no request, so they may differ after a resume.
        may_change = {field.name for field in (*fields(RowFilterOptions), *fields(_MonitoringOptions))}
        return {name: value for name, value in super().settings_to_resume().items() if name not in may_change}

    @staticmethod
    def from_yaml(document: Mapping[str, object]) -> dict[str, object]:
        values = {_OPTION_OF_KEY.get(key, key): value for key, value in document.items()}
        is_azure = values.pop("azure", None)
        if is_azure is not None:
            values.setdefault("provider", "azure" if is_azure else "openai")
            if not is_azure:
                values.pop("api_version", None)
        if isinstance(values.get("recipe"), Mapping):
            values["recipe"] = json.dumps(values["recipe"], default=str, ensure_ascii=False)
        return values


def _to_records(example: Example, options: GenerateOptions, labels: Record) -> list[Record]:
    """An example in the output's format. For KTO, a pair becomes two rows."""
    examples = [example]
    if example.kind is not Kind.PREFERENCE:
        format_name: str = options.format or ("chatml" if options.template == "conversation" else "alpaca")
    elif options.pref_task == "kto":
        format_name = "kto"
        examples = [
            Example(Kind.LABELLED, example.turns + example.chosen, label=True),
            Example(Kind.LABELLED, example.turns + example.rejected, label=False),
        ]
    else:
        format_name = "dpo"
    return [record | labels for record in map(writer_for(format_name), examples)]


def _recipe_workload(options: GenerateOptions, client: Client) -> Workload[RecipePrompt]:
    recipe = find_recipe(options.recipe or "tamil")
    prompts = partial(prompts_of, recipe, options.count, options.start_offset)

    def write_row(prompt: RecipePrompt, ask: Requester) -> list[Record]:
        request = chat_request(
            prompt.user, f"{prompt.system}\n\n{_JSON_INSTRUCTION}".strip(), wants_json=True
        )
        example = ask(client, request, parse_examples)[0]
        return _to_records(example, options, {"model": client.label} | prompt.labels)

    inputs = {"prompts": digest(list(islice(prompts(), _HASHED_PROMPTS)))}
    return Workload(items=prompts(), total=options.count, work=write_row, clients=[client], inputs=inputs)


def _prompt_workload(
    options: GenerateOptions, client: Client, passages: Passages | None
) -> Workload[ExampleSpec]:
    seed_examples = []
    if options.seed:
        seed_rows = open_dataset(options.seed).evenly(_MAX_SEED_EXAMPLES)
        seed_examples = [row.record for row in seed_rows if row.record]
    is_stepwise = client.provider.is_local if options.stepwise is None else options.stepwise
    examples_per_item = 1 if is_stepwise else min(options.batch_size, options.count)
    rows_per_item = examples_per_item * (2 if options.pref_task == "kto" else 1)
    items_needed = math.ceil(options.count / rows_per_item)

    def spec_at(index: int) -> ExampleSpec:
        shown = random.Random(index).sample(
            seed_examples, min(_SEED_EXAMPLES_PER_REQUEST, len(seed_examples))
        )
        passage = passages[index].text if passages else ""
        return spec_for_request(options.prompt, options, index, passage, shown)

    def write_rows(spec: ExampleSpec, ask: Requester) -> list[Record]:
        if is_stepwise:
            examples = [write_stepwise(ask, client, spec)]
        else:
            examples = write_as_json(ask, client, spec, examples_per_item)
        labels = {"model": client.label}
        if options.template:
            labels["task_type"] = options.template
        return [record for example in examples for record in _to_records(example, options, labels)]

    # A model may write fewer rows than it was asked for, and some rows are filtered out.
    attempts = max(_ATTEMPTS_PER_REQUEST * items_needed, options.count) + _ATTEMPTS_PER_REQUEST
    return Workload(
        items=map(spec_at, range(options.start_offset, options.start_offset + attempts)),
        total=attempts,
        work=write_rows,
        clients=[client],
        inputs={"seed": digest(seed_examples), "context": passages and passages.digest},
        target=options.count,
        rows_per_item=rows_per_item,
        requests=items_needed * (spec_at(0).stepwise_requests if is_stepwise else 1),
    )


@contextmanager
def generation_workload(
    options: GenerateOptions, should_continue: Callable[[], bool] | None = None
) -> Iterator[Workload[RecipePrompt] | Workload[ExampleSpec]]:
    """The workload for these options, with its row filters and its periodic check of `should_continue`."""
    provider_options = options
    if options.ollama_model:
        provider_options = replace(options, provider="ollama", model=options.ollama_model, ollama_model=None)
    client = Client(provider_options, options, "openai")
    subscription = options.subscription_id or os.environ.get("AZ_SUBSCRIPTION")
    if subscription and not should_continue:
        should_continue = azure_sponsorship_guard(subscription)

    with ExitStack() as stack:
        workload: Workload[RecipePrompt] | Workload[ExampleSpec]
        if options.uses_recipe:
            workload = _recipe_workload(options, client)
        else:
            passages = None
            if options.context:
                passages = stack.enter_context(Passages([str(options.context)], _PASSAGE_CHARACTERS))
            workload = _prompt_workload(options, client, passages)
        workload = replace(workload, rejection_reason=stack.enter_context(QualityFilter(options)))
        if should_continue:
            check = check_every(options.sponsor_check_rows, should_continue, options.shared_stop_file)
            workload = replace(workload, after_item=check)
        yield workload


def snapshot_if_due(options: GenerateOptions, spool: RecordSpool) -> None:
    if options.snapshot_every and spool.rows % options.snapshot_every == 0:
        path = options.snapshot_dir / f"{options.output_path.stem}_{spool.rows}.jsonl"
        claim(path, force=may_replace_outputs(options))
        with staged(path) as file:
            file.writelines(line + b"\n" for line in spool.lines())
        note_outputs([], {path: spool.rows})


@Operation
def generate(options: GenerateOptions, progress: Progress) -> SynthesisResult:
    output = options.output_path
    if options.resume and output.resolve() in (Path(name).resolve() for name in options.dedup_with):
        raise InputError(
            "A resumed job would take its own rows for duplicates. "
            f"Leave its output out of {option_name('dedup_with')}."
        )
    if options.snapshot_every:
        earlier_snapshots = options.snapshot_dir.glob(f"{glob.escape(output.stem)}_[0-9]*.jsonl")
        claim(*earlier_snapshots, force=may_replace_outputs(options))
    with generation_workload(options) as workload:
        return synthesize(
            workload,
            options,
            output,
            progress,
            on_row=partial(snapshot_if_due, options),
            stop_files=[options.shared_stop_file],
        )

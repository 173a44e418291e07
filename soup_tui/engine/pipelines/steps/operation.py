"""Runs any operation as a step, with the step's config as its options."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import fields
from functools import partial
from pathlib import Path

from soup_tui.engine.command.catalog import load_operation
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import GateError, InputError, SoupError
from soup_tui.engine.core.json_spelling import SpelledRecord
from soup_tui.engine.core.options import OptionValues, build, given_among, is_set, named_files
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.data.columns import load_column
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.locating.listing import files_behind
from soup_tui.engine.data.output import WriteOptions
from soup_tui.engine.inference.endpoint_spec import endpoint_options, is_endpoint
from soup_tui.engine.inference.judge import JudgeOptions
from soup_tui.engine.inference.model_options import may_name_provider
from soup_tui.engine.inference.reply_checkpoint import ReplyCheckpoint, digest
from soup_tui.engine.inference.saved_providers import SavedProvider, find_saved, usable_providers
from soup_tui.engine.pipelines.context import StepContext, StepOutput
from soup_tui.engine.pipelines.definition import PipelineStep, YamlMapping
from soup_tui.engine.pipelines.step_kind import PreparedStep
from soup_tui.engine.synthesis.asking.options import AskOptions
from soup_tui.engine.synthesis.asking.report import AskResult
from soup_tui.engine.synthesis.options import SynthesisOptions
from soup_tui.engine.synthesis.running import SynthesisResult

# Stands for the file in the step's own folder, until that folder is known.
_OWN_ROWS = "the step's rows.jsonl"
# Longer text is a prompt or the like, and the system would refuse it as a file name.
_MAX_PATH_LENGTH = 250


def _could_be_path(text: str) -> bool:
    return bool(text.strip("./")) and text.isprintable() and len(text.encode()) < _MAX_PATH_LENGTH


def _file_versions(config_values: Iterable[object]) -> list[tuple[str, int, int]]:
    """The size and modification time of each file that these values name, also within folders."""
    versions = []
    for value in config_values:
        for name in value if isinstance(value, list) else [value]:
            if not isinstance(name, str) or not _could_be_path(name):
                continue
            paths = sorted(Path(name).rglob("*")) if Path(name).is_dir() else [Path(name)]
            versions += [
                (str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path.is_file()
            ]
    return versions


def _rows_option(operation: Operation[Result], step: PipelineStep) -> str | None:
    """The option through which the operation writes the step's rows.

    It is None if the step passes on its curated input instead: when the operation writes no single file of
    rows, or when the config sends them elsewhere or applies the decisions in the journal.
    """
    if not issubclass(operation.options, WriteOptions):
        return None
    if any(step.config.get(each.name) for each in operation.parameters_for("main_output", "apply")):
        return None
    return next(
        (each.name for each in operation.parameters_for("main_output") if each.role == "output"), None
    )


def _option_values(operation: Operation[Result], context: StepContext) -> OptionValues:
    """The step's config, on top of the operation's step defaults and the pipeline's own options."""
    defaults = dict(operation.traits.step_defaults)
    defaults |= {each.name: context.force for each in operation.parameters_for("overwrite")}
    if issubclass(operation.options, WriteOptions):
        defaults["allow_loss"] = context.allow_loss
    return defaults | dict(context.step.config)


def _sends_requests(operation: Operation[Result]) -> bool:
    """Whether its work is to ask a model. `topics` can too, but only if its own config says so."""
    return issubclass(operation.options, SynthesisOptions | AskOptions)


def _inherits_model(operation: Operation[Result], config: YamlMapping) -> bool:
    """Whether a step uses the pipeline's model, as its config chooses none."""
    choosing = {each.name for each in operation.parameters_for("provider")}
    # Without the option `judge`, as in forge, the judge is the model that writes the rows.
    if any(each.name == "judge" for each in operation.parameters):
        choosing -= {each.name for each in fields(JudgeOptions)}
    return _sends_requests(operation) and not choosing & config.keys()


def _saved_providers(operation: Operation[Result], values: YamlMapping) -> list[SavedProvider]:
    """What the saved names among these values stand for now, which may not be so in a later run."""
    names = []
    for parameter in filter(may_name_provider, operation.parameters):
        if value := values.get(parameter.name):
            is_provider = parameter.purpose == "provider"
            if is_provider or is_endpoint(str(value)):
                names.append(str(value) if is_provider else endpoint_options(str(value)).provider)
    return [saved for name in names if name and (saved := find_saved(name))]


def _with_pipeline_options(
    operation: Operation[Result], context: StepContext, values: OptionValues
) -> OptionValues:
    """Give a step the pipeline's limits and, unless it chooses its own, the pipeline's model."""
    inherited: list[object] = [context.limits]
    if _inherits_model(operation, context.step.config):
        inherited.append(context.provider)
    for options in inherited:
        values = {name: getattr(options, name) for name in given_among(options, type(options))} | values
    return values


def _with_checkpoint(
    operation: Operation[Result], context: StepContext, data: Dataset | None, values: OptionValues
) -> OptionValues:
    """Give a synthesis step a checkpoint to resume from."""
    generation: SynthesisOptions = build(operation.options, values)
    inputs: list[object] = []
    if not generation.resumes_any_input:
        inputs = [data and data.content_digest(), _file_versions(context.step.config.values())]
    job_digest = digest([generation.settings_to_resume(), *inputs, *_saved_providers(operation, values)])
    path = generation.checkpoint or context.folder / f"{job_digest[:16]}.checkpoint.jsonl"
    values = {"resume": True, "checkpoint": path} | values
    if generation.resumes_any_input and generation.max_total_tokens:
        # What earlier runs spent does not count against this run's budget.
        with closing(ReplyCheckpoint(path, {}, resume=True, force=False)) as earlier:
            values["max_total_tokens"] = generation.max_total_tokens + earlier.usage.total
    return values


def _check_result(result: Result, context: StepContext) -> None:
    if not result.passed:
        raise GateError(result.summary)
    if isinstance(result, SynthesisResult):
        if result.stopped:
            raise SoupError(
                f"{result.stopped.reason} The replies so far are saved, so run it again to continue."
            )
        context.tokens_used = sum(result.tokens.values())
        context.is_complete = not result.failed
        if result.failed:
            context.notes.append(f"{count(result.failed, 'request')} failed")


def _with_answers(data: Dataset, result: AskResult) -> Iterator[Record]:
    """The rows with their answers as a field. A saved column would not reach the pipeline's output."""
    if not result.column:
        raise SoupError(f"It saved no answers. {result.summary}")
    answers = load_column(data, result.column)
    for row in data.rows():
        if row.record is not None:
            answer = answers[row.position] if row.position < len(answers) else None
            yield SpelledRecord(row.record, row.raw) | {result.column: answer}


def _run(operation: Operation[Result], context: StepContext) -> StepOutput:
    if operation.takes_data:
        output = context.branch()
        data = output.open(context.root)
    else:
        output = context.own_output()
        data = None

    values = _option_values(operation, context)
    rows_option = _rows_option(operation, context.step)
    # The operation may be reading rows.jsonl, so it writes beside that.
    new_rows = context.folder / "made.jsonl"
    if rows_option:
        new_rows.unlink(missing_ok=True)
        values[rows_option] = new_rows
    is_offline = any(values.get(each.name) for each in operation.parameters_for("offline"))
    if _sends_requests(operation) and not is_offline:
        values = _with_pipeline_options(operation, context, values)
        if issubclass(operation.options, SynthesisOptions):
            values = _with_checkpoint(operation, context, data, values)

    result = operation.run(data, build(operation.options, values), context.progress.without_partials())
    _check_result(result, context)
    if isinstance(result, AskResult) and data is not None:
        output = context.write(_with_answers(data, result))
        # The new rows are curated already.
        shutil.rmtree(context.folder / "journal", ignore_errors=True)
    if not rows_option:
        return output
    if not new_rows.exists() or not new_rows.stat().st_size:
        raise SoupError(f"It left no rows. {result.summary}")
    new_rows.replace(context.folder / "rows.jsonl")
    shutil.rmtree(context.folder / "journal", ignore_errors=True)
    return StepOutput(context.step.name, context.step.name, output.map, output.format)


def prepare_operation(step: PipelineStep) -> PreparedStep:
    operation = load_operation(step.kind.replace("-", "_"))
    values = dict(step.config)
    if rows_option := _rows_option(operation, step):
        values[rows_option] = _OWN_ROWS
    elif not operation.takes_data:
        raise InputError(f"{step.kind} produces no rows for a later step. Run it as a command instead.")
    options: object = build(operation.options, values)
    # What the step writes must not count as a change to what it reads.
    output_options = {each.name for each in operation.parameters if each.role in ("output", "folder")}
    files = _file_versions(value for name, value in step.config.items() if name not in output_options)
    providers = _saved_providers(operation, step.config)
    if issubclass(operation.options, JudgeOptions) and not _sends_requests(operation):
        # A file that it reads, such as a suite of expectations, may name any of them as its judge.
        providers = list(usable_providers().values())
    return PreparedStep(
        run=partial(_run, operation),
        version=[*files, *providers],
        inherits_model=_inherits_model(operation, step.config),
        takes_rows=operation.takes_data,
        inputs=files_behind(named_files(options, "input")),
        outputs=[Path(name) for name in named_files(options, "output") if name != _OWN_ROWS],
        may_overwrite=is_set(options, "overwrite"),
    )

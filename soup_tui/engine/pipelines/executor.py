"""Runs a pipeline's steps in order, and skips those whose inputs, config and code have not changed."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import msgspec

from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.command.step_states import Graph, StepState
from soup_tui.engine.core.errors import GateError, InputError, SoupError
from soup_tui.engine.core.options import narrowed, stored_values
from soup_tui.engine.core.output_guard import claim, guarding
from soup_tui.engine.core.permissions import OWNER_ONLY
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.data.data_loss import require_readable
from soup_tui.engine.data.dataset import Dataset, open_dataset
from soup_tui.engine.data.history.recording import recording
from soup_tui.engine.data.output import WriteOptions, write
from soup_tui.engine.data.output_chunks import in_order
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.destination import destination_of
from soup_tui.engine.inference.model_options import ProviderOptions, RequestLimits
from soup_tui.engine.inference.reply_checkpoint import digest
from soup_tui.engine.pipelines.context import StepContext
from soup_tui.engine.pipelines.definition import PipelineStep
from soup_tui.engine.pipelines.options import PipelineOptions, PipelineResult
from soup_tui.engine.pipelines.planning import errors_name, initial_state, prepare_step
from soup_tui.engine.pipelines.step_folder import VERSION, StepCheckpoint, StepFolder
from soup_tui.engine.runtime import lock
from soup_tui.version import __version__


def _describe_run(context: StepContext) -> str:
    """The note beside a finished step: why rows were dropped, and what an incremental step redid."""
    notes = list(context.notes)
    if context.drop_reasons:
        [(reason, rows)] = context.drop_reasons.most_common(1)
        notes.append(f"{rows:,} dropped because {reason}")
        if others := context.drop_reasons.total() - rows:
            notes.append(f"{others:,} for other reasons")
    notes += [f"{rows:,} {change}" for change, rows in context.changes.items()]
    return ", ".join(notes)


class Executor:
    """One run of a pipeline into `folder`. With `adds_ids`, a source row without an id is given one."""

    def __init__(
        self,
        steps: Sequence[PipelineStep],
        folder: Path,
        options: PipelineOptions,
        progress: Progress,
        *,
        adds_ids: bool,
    ) -> None:
        self._steps = steps
        self._folder = folder
        self._root = folder / ".steps"
        self._options = options
        self._progress = progress
        self._adds_ids = adds_ids
        self._states = {step.name: initial_state(step, "waiting") for step in steps}
        self._prepared = {step.name: prepare_step(step) for step in steps}
        self._sources: dict[str, Dataset] = {}
        self._finished: dict[str, StepCheckpoint] = {}
        self._model_identities: dict[str, list[object]] = {}
        self._tokens_used = 0

    def run(self) -> PipelineResult:
        self._open_sources()
        source_files = [path for data in self._sources.values() for path in data.files]
        other_inputs = [path for prepared in self._prepared.values() for path in prepared.inputs]
        is_raw = any(data.options.raw for data in self._sources.values())
        with guarding([*source_files, *other_inputs], sources=source_files, is_raw=is_raw):
            self._check_outputs()
            self._check_sources()
            self._identify_models()
            self._run_steps()
        return self._result()

    def _step_folder(self, step: PipelineStep) -> StepFolder:
        table = self._folder / f"{step.name}.jsonl" if step.is_written else None
        return StepFolder(self._root / step.name, table)

    def _open_sources(self) -> None:
        for step in self._steps:
            with errors_name(step):
                if open_source := self._prepared[step.name].open_source:
                    self._sources[step.name] = open_source()
                elif step.source:
                    self._sources[step.name] = open_dataset(step.source)

    def _check_outputs(self) -> None:
        if self._folder.is_file():
            raise InputError(f"{self._folder} is a file. Name a folder for the results.")
        for step in self._steps:
            folder = self._step_folder(step)
            prepared = self._prepared[step.name]
            outputs = [folder.table, *prepared.outputs] if folder.table else prepared.outputs
            with errors_name(step), guarding([], replaceable=folder.replaceable_outputs()):
                claim(*outputs, force=self._options.force or prepared.may_overwrite)

    def _check_sources(self) -> None:
        for data in self._sources.values():
            data.require_matched(self._progress)
            if not self._options.allow_loss:
                require_readable(data, self._progress)

    def _identify_models(self) -> None:
        """Note which model each step calls, so that it runs again when that changes."""
        pipeline_options = narrowed(self._options, ProviderOptions)
        destination_of(pipeline_options)  # Refuses an unknown name before any step runs.
        for name, prepared in self._prepared.items():
            if not prepared.model_options:
                continue
            options = prepared.model_options(pipeline_options)
            if not (options.provider or options.base_url):
                raise InputError(f"Step {name} calls a model. Choose one with {option_name('provider')}.")
            with closing(Client(options, self._options)) as client:
                self._model_identities[name] = [client.identity, options.temperature, options.max_tokens]

    def _run_steps(self) -> None:
        self._root.mkdir(parents=True, exist_ok=True)
        # It holds the rows as they were at each step, such as before their redaction.
        OWNER_ONLY.restrict(self._root)
        folder_lock = lock.take(self._root / ".lock")
        if folder_lock is None:
            raise InputError(
                f"Another pipeline is running in {self._folder}. Wait for it, or name another folder."
            )
        with folder_lock:
            for step in self._steps:
                try:
                    self._report(msgspec.structs.replace(self._states[step.name], state="running"))
                    with errors_name(step), self._step_folder(step).tracking_outputs():
                        self._report(self._run_or_skip(step))
                except BaseException:
                    self._report(msgspec.structs.replace(self._states[step.name], state="failed"))
                    raise

    def _report(self, state: StepState) -> None:
        self._states[state.name] = state
        self._progress.partial(Graph(list(self._states.values())))

    def _fingerprint(self, step: PipelineStep) -> str:
        """The digest of all that decides the step's result."""
        prepared = self._prepared[step.name]
        input_digests: str | list[str]
        if step.name in self._sources:
            source = self._sources[step.name]
            input_digests = source.content_digest(self._progress)
            if dismissals := Dismissals(source).listed():
                input_digests += digest([[each.row, *each.flag] for each in dismissals])
        else:
            input_digests = [self._finished[name].content for name in step.inputs]
        model = self._model_identities.get(step.name)
        if prepared.inherits_model:
            chosen = destination_of(narrowed(self._options, ProviderOptions))
            model = [chosen.url, stored_values(chosen.options)]
        return digest([__version__, step.kind, step.config, prepared.version, input_digests, model])

    def _reusable_checkpoint(self, step: PipelineStep, fingerprint: str) -> StepCheckpoint | None:
        # An incremental step runs every time, since its own cache makes that cheap.
        uses_row_cache = step.is_incremental and self._prepared[step.name].is_row_wise
        if self._options.force or step.is_always_rebuilt or uses_row_cache:
            return None
        checkpoint = self._step_folder(step).load_checkpoint()
        if checkpoint is None or checkpoint.fingerprint != fingerprint:
            return None
        return checkpoint if (self._root / checkpoint.view.owner / "rows.jsonl").exists() else None

    def _run_or_skip(self, step: PipelineStep) -> StepState:
        fingerprint = self._fingerprint(step)
        if checkpoint := self._reusable_checkpoint(step, fingerprint):
            checkpoint.state.state = "unchanged"
        else:
            checkpoint = self._run_step(step, fingerprint)
        self._finished[step.name] = checkpoint
        table = self._step_folder(step).table
        checkpoint.state.output = str(table) if table else None
        if table:
            data = checkpoint.view.open(self._root)
            write(data, {table: in_order(data, self._progress)}, WriteOptions(force=self._options.force))
        return checkpoint.state

    def _context(self, step: PipelineStep) -> StepContext:
        limits = narrowed(self._options, RequestLimits)
        if limits.max_total_tokens:  # The token budget is for all the steps together.
            limits = replace(limits, max_total_tokens=max(limits.max_total_tokens - self._tokens_used, 1))
        return StepContext(
            step=step,
            root=self._root,
            inputs=[self._finished[name].view for name in step.inputs],
            source=self._sources.get(step.name),
            provider=narrowed(self._options, ProviderOptions),
            limits=limits,
            progress=self._progress,
            force=self._options.force,
            allow_loss=self._options.allow_loss,
            adds_ids=self._adds_ids and step.name in self._sources,
        )

    def _run_step(self, step: PipelineStep, fingerprint: str) -> StepCheckpoint:
        folder = self._step_folder(step)
        folder.reset(clear_row_cache=self._options.force)
        context = self._context(step)
        with recording(step.kind, step.config, step_folder=context.folder):
            output = self._prepared[step.name].run(context)
        data = output.open(self._root)
        self._check_result(data)
        self._tokens_used += context.tokens_used
        state = msgspec.structs.replace(
            self._states[step.name],
            state="done",
            rows_in=context.rows_in,
            rows_out=len(data),
            note=_describe_run(context),
            changes=context.changes,
        )
        # A later step may restore rows from this one's journal, so all that led to the journal counts too.
        history = fingerprint if output.owner != step.name or data.journal.actions() else ""
        checkpoint = StepCheckpoint(
            version=VERSION,
            fingerprint=fingerprint if context.is_complete else "",
            content=digest([data.content_digest(self._progress), history]),
            view=output,
            state=state,
        )
        folder.save_checkpoint(checkpoint)
        return checkpoint

    def _check_result(self, data: Dataset) -> None:
        if not len(data):
            raise SoupError("It left no rows. Check its input and its config.")
        if unmatched := data.unmatched(self._progress):
            raise GateError(
                f"{count(len(unmatched), 'drop or edit', 'drops or edits')} can no longer be matched but may "
                "still apply. Import the step's decisions into the source, "
                f"run {command_name('data relink')} "
                "on that, and export the recipe again."
            )

    def _result(self) -> PipelineResult:
        states = list(self._states.values())
        written = [state for state in states if state.output]
        files = ", ".join(f"{count(state.rows_out or 0, 'row')} to {state.output}" for state in written)
        return PipelineResult(
            rows=sum(state.rows_in or 0 for state in states if state.name in self._sources),
            summary=f"Wrote {files}." if written else "Wrote nothing, because every step is a view.",
            exhibits=[Graph(states)],
            steps=states,
            output=written[-1].output if written else None,
        )

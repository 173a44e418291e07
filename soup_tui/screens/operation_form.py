"""Runs any operation from a form: in a child process or, after a short trial, as a detached job."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from soup_tui.display.document import GAP, Tone, line
from soup_tui.display.report import show_exhibit, show_finding, show_result_summary_first
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.command.traits import DetachableOptions
from soup_tui.engine.core.errors import InputError, explain
from soup_tui.engine.core.options import OptionValues, build, is_set, with_value
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.data.output import WriteOptions
from soup_tui.screens.background import report
from soup_tui.screens.dialogs.document import Confirmation, DocumentDialog
from soup_tui.screens.dialogs.options import OptionsDialog

if TYPE_CHECKING:
    from soup_tui.engine.synthesis.running import SynthesisResult
    from soup_tui.screens.base import BenchScreen

_TRIAL_ROWS = 3


class Submission(NamedTuple):
    """A form as the user left it: each field's text, the field with the cursor, and why it then failed."""

    values: Mapping[str, object]
    focus: str = ""
    failure: str = ""


class OperationForm:
    """Asks for an operation's options, runs it, and shows the result, or else passes it to `show`.

    What the user entered is kept until the operation succeeds, and the form opens with it again.
    """

    def __init__(
        self, screen: "BenchScreen", operation: Operation[Any], show: Callable[[Any], object] | None = None
    ) -> None:
        self._show = show or self._show_result
        self._is_for_view = show is not None and operation.takes_data
        self._screen = screen
        self._bench = screen.bench
        self._app = screen.app
        self._operation = operation
        self._given_names: list[str] = []
        self._key = ""

    def open(self, values: Mapping[str, object]) -> None:
        """Show the form, filled in with these values and with suggestions for others."""
        operation = self._operation
        initial = {**self._suggested_values(), **values}
        # What was entered for one run or dataset would be wrong for another.
        self._key = repr((operation.name, self._bench.data.names if operation.takes_data else None, initial))
        self._given_names = list(values)
        self._ask(self._bench.submissions.get(self._key, Submission(initial)))

    def _ask(self, last: Submission) -> None:
        def accept(texts: OptionValues) -> None:
            self._submit(Submission(texts, dialog.form.focused_field))

        dialog = OptionsDialog(
            self._operation.command,
            self._operation.parameters,
            last.values,
            accept,
            settled=self._given_names,
            focus=last.focus,
            failure=last.failure,
        )
        self._app.push_screen(dialog)

    def _suggested_values(self) -> OptionValues:
        traits = self._operation.traits
        stem = self._bench.data.name.partition(".")[0]
        output = f"{stem}.{traits.output_tag or self._operation.name}.jsonl"
        values = {
            each.name: output
            for each in self._operation.parameters_for("main_output")
            if each.required or traits.output_tag
        }
        if traits.uses_training_model:
            values |= self._screen.mask_values()
        return values

    def _check(self, options: object) -> None:
        """Raise now what would stop the run, so that the form shows it and stays open."""
        with self._operation.guarded(self._bench.data, options):
            pass
        writes_rows = isinstance(options, WriteOptions) and is_set(options, "main_output")
        if self._bench.unmatched and writes_rows:
            unmatched = count(len(self._bench.unmatched), "decision")
            raise InputError(f"{unmatched} may still apply to changed rows. Close this form and press R.")

    def _submit(self, submission: Submission) -> None:
        options: object = build(self._operation.options, submission.values)
        self._check(options)
        if not isinstance(options, DetachableOptions) or options.is_quick:
            self._run(submission, options, self._finish)
        elif self._operation.parameters_for("trial") and not is_set(options, "resume"):
            trial_options = with_value(options, "trial", _TRIAL_ROWS)
            self._run(submission, trial_options, partial(self._confirm_trial, options))
        else:
            self._start_job(options)
        # The command to copy is that of the whole run, and never of its trial.
        self._bench.command = self._operation.command_line(self._bench.data, options)

    def _run(self, submission: Submission, options: object, done: Callable[[Any], object]) -> None:
        self._bench.operations.start(
            self._operation,
            self._bench.data,
            options,
            done,
            failed=partial(self._fail, submission),
            is_for_view=self._is_for_view,
        )
        self._bench.submissions[self._key] = submission
        self._bench.changed()

    def _fail(self, submission: Submission, error: Exception) -> None:
        self._bench.submissions[self._key] = submission._replace(failure=explain(error))
        if self._screen.is_active:
            self._ask(self._bench.submissions[self._key])
        else:
            report(self._app, error)

    def _finish(self, result: Result) -> None:
        if result.passed:  # A check that fails is likely to be run again.
            self._bench.submissions.pop(self._key, None)
        self._show(result)

    def _show_result(self, result: Result) -> None:
        self._bench.poll()
        only_wrote_a_file = result.output and result.passed and not result.findings and not result.exhibits
        if only_wrote_a_file:
            self._app.notify(result.summary)
        else:
            self._app.push_screen(DocumentDialog(self._operation.command, show_result_summary_first(result)))

    def _confirm_trial(self, options: object, trial: "SynthesisResult") -> None:
        cost = f"{count(trial.kept, 'row')} took {count(sum(trial.tokens.values()), 'token')}."
        document = [line(cost, Tone.BOLD), *map(show_finding, trial.findings)]
        for row in trial.exhibits:
            document += [GAP, *show_exhibit(row)]
        # Resuming reuses the replies that the trial has paid for.
        start_job = partial(self._start_job, with_value(options, "resume", True))
        self._app.push_screen(Confirmation("trial run; go on with all the rows?", document, start_job))

    def _start_job(self, options: object) -> None:
        from soup_tui.engine.command.jobs import detach

        self._bench.newest_job = detach(self._operation, self._bench.data, options).name
        self._bench.submissions.pop(self._key, None)
        self._app.call_later(self._app.run_action, "show('tools')")
        self._bench.changed()

"""Keeps a comparison fair, by leaving out the rows that any of the runs has seen."""

from collections.abc import Sequence

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.evaluation.eval_set import EvalSet
from soup_tui.engine.evaluation.leaks import leaked_rows
from soup_tui.engine.evaluation.run_comparison.compared_run import ComparedRun
from soup_tui.engine.evaluation.run_comparison.shared_rows import HELD_OUT_BY_ALL


def remove_leaked_rows(eval_set: EvalSet, runs: Sequence[ComparedRun], progress: Progress) -> list[Finding]:
    """Take out of the set the rows that are copies or near duplicates of any run's trained rows."""
    findings = []
    leaked: set[int] = set()
    for run in runs:
        # A run holds a sample out together with all the rows that are related to it.
        has_validation_set = any(source.role == "validation" for source in run.state.sources)
        if eval_set.name == HELD_OUT_BY_ALL and not has_validation_set:
            continue
        if not run.rows:
            message = f"it is not known whether {run.name} trained on the evaluated rows"
            findings.append(Finding("leak", Severity.MINOR, message))
        elif own := leaked_rows(eval_set, run.run, progress):
            message = (
                f"{count(len(own), 'row')} left out of the task metrics: {run.name} trained on a copy, "
                "a near duplicate or the same prompt"
            )
            numbers = sorted(eval_set.rows[index].number for index in own)
            findings.append(Finding("leak", Severity.MINOR, message, numbers))
            leaked |= own
    kept = [case for case in eval_set.cases if case.row not in leaked]
    if not kept:
        raise InputError(f"Every row to evaluate ({eval_set.name}) leaked into the training of a run.")
    eval_set.keep_only(kept)
    return findings

"""Finds the suspects for some evaluated cases among a run's rows, and then in today's data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from soup_tui.engine.core.decision import Change, Proposal, Verb
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.evaluation.attribution.losses import RecordedLosses
from soup_tui.engine.evaluation.attribution.prompt_index import PromptIndex
from soup_tui.engine.evaluation.attribution.ranking import Evidence, Failure, Ranker
from soup_tui.engine.evaluation.attribution.replies import failed_sides
from soup_tui.engine.evaluation.models import tuned_model
from soup_tui.engine.evaluation.scorecard import CaseResult
from soup_tui.engine.inference.embeddings.embedder import EmbedOptions
from soup_tui.engine.metrics.comparison import MetricComparison
from soup_tui.engine.training.rows.stored_rows import RowUse
from soup_tui.engine.training.runs.row_finder import FoundRow, RowFinder
from soup_tui.engine.training.runs.run import Run, checkpoint_step
from soup_tui.engine.training.runs.run_rows import run_rows
from soup_tui.engine.training.runs.sources import source_of

CAVEAT = "This is a heuristic, and no proof: read a row before you drop it."
# Each failure costs a hundred comparisons, and the worst few hundred show any pattern.
MAX_FAILURES = 300


class Attribution(NamedTuple):
    """`searched` rows were trained by the model. `doubtful` failures may have a wrong reference."""

    failures: list[CaseResult]
    suspects: list[Evidence]
    doubtful: list[CaseResult]
    searched: int


@dataclass(frozen=True)
class Suspect:
    """Row `row` of `source`, as the run numbered it. `found` is the row as it is now."""

    source: str
    row: int
    evidence: Evidence
    failures: list[CaseResult]
    found: FoundRow

    @property
    def reason(self) -> str:
        evidence = self.evidence
        if not evidence.is_near:
            return "it is not near the failure"
        if evidence.is_in_doubt:
            return "it is near a failure whose reference is in doubt"
        signs = {
            "its reply is like the wrong one": evidence.teaches_error,
            "similar rows reply otherwise": evidence.dissents,
            "its loss was high": evidence.has_high_loss,
        }
        return ", ".join(sign for sign, is_present in signs.items() if is_present) or "it is only similar"

    def to_json(self) -> Record:
        evidence = self.evidence
        current = self.found.row
        return {
            "source": self.source,
            "row": self.row,
            "score": evidence.score,
            "likely": evidence.is_likely,
            "reason": self.reason,
            "similarity": evidence.similarity,
            "teaches": evidence.teaches,
            "dissent": evidence.dissent,
            "loss": evidence.loss.loss if evidence.loss and math.isfinite(evidence.loss.loss) else None,
            "loss_percentile": evidence.loss and evidence.loss.percentile,
            "failures": [{"source": case.source, "row": case.number} for case in self.failures],
            "status": self.found.status,
            "current_row": current.number if current else None,
            "dropped": bool(current and current.dropped),
            "record": current.record if current else None,
        }


class SuspectList(NamedTuple):
    """Suspects as an exhibit of a result."""

    suspects: list[Suspect]


def attribute(
    model: str,
    cases: Sequence[CaseResult],
    metric: MetricComparison,
    top: int,
    options: EmbedOptions,
    progress: Progress,
) -> Attribution:
    """The `top` suspects for these cases, likely ones first, of the run or checkpoint that `model` names."""
    tuned = tuned_model(model)
    run = tuned.run
    assert run and tuned.ref.weights
    state = run.stored_state()
    config = run.config()
    last_step = state.best_step if config.training.saves_best_model else None
    if tuned.ref.weights != run.folder:
        last_step = checkpoint_step(tuned.ref.weights)
    losses = RecordedLosses(run, last_step)

    datasets = run_rows(run, RowUse.TRAINED, progress)
    no_rows = InputError(f"The rows that {state.name} trained on are no longer in its data.")
    if not datasets:
        raise no_rows
    cases = list(cases[:MAX_FAILURES])
    failures = [
        Failure(each.case, failed_sides(each.case, each.tuned, is_about_reply=metric.is_symptom))
        for each in cases
    ]
    with PromptIndex(datasets, options, last_reply_only=config.data.mask_history) as index:
        index.build(losses.may_have_trained, progress)
        if not len(index):
            raise no_rows
        suspects, doubtful = Ranker(index, losses, progress).rank(failures)
        likely_first = sorted(suspects[:top], key=lambda evidence: not evidence.is_likely)
        return Attribution(cases, likely_first, [cases[failure] for failure in doubtful], index.rows)


def locate(
    run: Run, attribution: Attribution, places: Sequence[Dataset], progress: Progress
) -> list[Suspect]:
    """Find the suspects in their sources, or else in `places`."""
    sources = run.stored_state().sources
    wanted = [(source_of(sources, each.dataset, each.number), each.number) for each in attribution.suspects]
    found_rows = RowFinder(run.tokens_folder, places, progress).find(wanted)
    return [
        Suspect(
            source.label if source else "unknown",
            number - source.rows_before if source else number,
            evidence,
            [attribution.failures[failure] for failure in evidence.failures],
            found,
        )
        for evidence, (source, number), found in zip(attribution.suspects, wanted, found_rows, strict=True)
    ]


def propose_drops(suspects: Sequence[Suspect], run_name: str) -> list[tuple[Dataset, Proposal]]:
    """One step for each dataset, without the rows that are missing or already dropped."""
    changes: dict[int, tuple[Dataset, list[Change]]] = {}
    for suspect in suspects:
        data = suspect.found.data
        row = suspect.found.row
        if data is not None and row and not row.dropped:
            reason = f"suspected of {count(len(suspect.failures), 'failure')} of {run_name}: {suspect.reason}"
            changes.setdefault(id(data), (data, []))[1].append(Change(row.number, Verb.DROP, reason))
    return [
        (data, Proposal(f"drop {count(len(own), 'suspect')} of {run_name}", own))
        for data, own in changes.values()
    ]

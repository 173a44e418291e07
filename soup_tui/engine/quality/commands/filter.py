"""`data filter`: drops rows by their perplexity or coherence."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from soup_tui.engine.checks.builtin import builtin_checks
from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.checks.reporting import finding_for
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.decision import Change, Proposal, Verb
from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.recording import note_changes
from soup_tui.engine.data.output import beside
from soup_tui.engine.inference.embeddings.embedder import Embedder, EmbedOptions
from soup_tui.engine.inference.token_loss import perplexities
from soup_tui.engine.quality.coherence import coherence, compared_sides
from soup_tui.engine.quality.measuring import (
    Measured,
    MeasureOptions,
    check_measure_options,
    measure_rows,
    sample_of,
    write_with_fields,
)
from soup_tui.engine.quality.models import score_with_model


@dataclass(frozen=True, kw_only=True)
class _Limits:
    perplexity: float | None = option("Drop rows whose perplexity is higher than this.", None, minimum=1)
    coherence: float | None = option(
        "Drop rows whose coherence, from 0 to 1, is lower than this.", None, minimum=0, maximum=1
    )
    score_only: bool = option("Keep every row, and add _perplexity and _coherence.", False)
    apply: bool = option("Drop the rows in the journal, rather than write the rest.", False, purpose="apply")
    model: str = option(
        "The language model for perplexity.", "HuggingFaceTB/SmolLM2-135M-Instruct", short="-m"
    )


@dataclass(frozen=True, kw_only=True)
class FilterOptions(EmbedOptions, MeasureOptions, _Limits):
    def __post_init__(self) -> None:
        score_only = option_name("score_only")
        if self.perplexity is None and self.coherence is None and not self.score_only:
            raise InputError(f"Give {option_name('perplexity')}, {option_name('coherence')} or {score_only}.")
        if self.score_only and self.apply:
            raise InputError(f"{score_only} drops nothing, so leave out {option_name('apply')}.")


@dataclass(frozen=True, kw_only=True)
class FilterResult(Result):
    kept: int
    medians: dict[str, float]
    output: str | None
    measured: dict[str, Measured] = field(repr=False)

    def to_json(self) -> dict[str, object]:
        by_row: dict[object, dict[str, object]] = {}
        for name, measured in self.measured.items():
            for entry in measured.to_json(name):
                by_row.setdefault(entry["row"], {}).update(entry)
        return super().to_json() | {"values": list(by_row.values())}


def _whole_text(sample: Sample) -> list[str]:
    texts = [sample.prompt, *sample.replies] if sample.replies else sample.texts
    return ["\n".join(texts).strip()]


def measure_scores(data: Dataset, options: FilterOptions, progress: Progress) -> dict[str, Measured]:
    """Compute the scores that have a limit, or both if neither has, and save them as columns."""
    wants_both = options.perplexity is None and options.coherence is None
    scores = {}
    if wants_both or options.perplexity is not None:
        scores["perplexity"] = score_with_model(
            data, perplexities, options.model, _whole_text, options.field, progress
        )
    if wants_both or options.coherence is not None:
        with Embedder(options) as embedder:
            samples = (sample_of(row, options.field) for row in data.rows(progress))
            embedder.work_ahead(side for sample in samples for side in compared_sides(sample))
            scores["coherence"] = measure_rows(
                data, partial(coherence, embedder), options.field, "embedding", progress
            )
    for name, measured in scores.items():
        measured.save(data, name)
    return scores


def limit_findings(scores: Mapping[str, Measured], options: FilterOptions) -> list[Finding]:
    """A finding for each limit that some row is past."""
    checks = builtin_checks()
    findings = []
    if options.perplexity is not None:
        rows = scores["perplexity"].rows_where(scores["perplexity"].values > options.perplexity)
        reason = f"its perplexity is over {options.perplexity:g}"
        findings.append(finding_for(checks["perplexity"], rows, reason))
    if options.coherence is not None:
        rows = scores["coherence"].rows_where(scores["coherence"].values < options.coherence)
        reason = f"its coherence is under {options.coherence:g}"
        findings.append(finding_for(checks["coherence"], rows, reason))
    return [finding for finding in findings if finding.rows]


@Operation
def filter(data: Dataset, options: FilterOptions, progress: Progress) -> FilterResult:  # noqa: A001
    if not options.output and not options.apply:
        options = replace(options, output=beside(data, "_scored" if options.score_only else "_filtered"))
    check_measure_options(data, options)
    scores = measure_scores(data, options, progress)
    findings = Dismissals(data).filter(limit_findings(scores, options))
    if options.score_only:
        drops = {}
        added_fields = {f"_{name}": measured.value_of for name, measured in scores.items()}
    else:
        drops = {row: Change(row, Verb.DROP, finding.reason) for finding in findings for row in finding.rows}
        added_fields = {}
    numbers = next(iter(scores.values())).numbers.tolist()
    kept = set(numbers) - drops.keys()
    if not kept:
        raise SoupError(
            f"No row of {data.name} passes, so nothing was written; "
            f"{option_name('score_only', True)} shows the scores."
        )
    written = write_with_fields(data, options, added_fields, progress, kept)
    proposal = Proposal(f"drop {count(len(drops), 'row')}", list(drops.values()))
    note_changes(proposal.changes)
    if options.apply and drops and written.passed:
        data.apply(proposal, progress)
    return FilterResult(
        rows=len(numbers),
        summary=f"Kept {len(kept):,} of {count(len(numbers), 'row')}.{written.summary}",
        findings=[*findings, *written.findings],
        proposal=proposal,
        passed=written.passed,
        kept=len(kept),
        medians={
            name: float(np.nanmedian(measured.values))
            for name, measured in scores.items()
            if np.isfinite(measured.values).any()
        },
        output=written.output,
        measured=scores,
    )

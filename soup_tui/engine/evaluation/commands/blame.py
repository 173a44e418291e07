"""`blame`: lists the training rows that are most likely to have caused a run's failures."""

from dataclasses import dataclass, field

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import narrowed, option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.evaluation.attribution.suspects import (
    CAVEAT,
    Suspect,
    SuspectList,
    attribute,
    locate,
    propose_drops,
)
from soup_tui.engine.evaluation.commands.evaluate import EvalResult, evaluate, latest_or_default
from soup_tui.engine.evaluation.outcomes import failing_cases
from soup_tui.engine.evaluation.scorecard import CaseResult
from soup_tui.engine.inference.embeddings.embedder import EmbedOptions
from soup_tui.engine.metrics.comparison import MetricComparison
from soup_tui.engine.metrics.names import canonical_name
from soup_tui.engine.training.runs.run import Run


@dataclass(frozen=True, kw_only=True)
class _OwnOptions:
    run: str = option("The run: its name, its folder or one of its checkpoints.", positional=True)
    row: tuple[int, ...] = option(
        "The evaluated rows to explain; by default, all that are wrong or got worse.",
        (),
        aliases=("--rows",),
        minimum=1,
        purpose="row_numbers",
    )
    source: str | None = option("Only the evaluated rows of this source, or of the guard dataset.", None)
    metric: str | None = option("The metric that says which rows failed; by default, the main one.", None)
    top: int = option("How many training rows to list.", 30, short="-n", minimum=1)
    apply: bool = option("Drop the listed rows that are marked as likely, as one undo step.", False)


@dataclass(frozen=True, kw_only=True)
class BlameOptions(EmbedOptions, _OwnOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class BlameResult(Result):
    """`rows` training rows were searched, for the causes of this many `failures`."""

    failures: int
    likely: int
    dropped: int | None
    suspects: list[Suspect] = field(repr=False)

    def to_json(self) -> Record:
        return super().to_json() | {"suspects": [suspect.to_json() for suspect in self.suspects]}


def chosen_cases(evaluation: EvalResult, options: BlameOptions) -> tuple[list[CaseResult], MetricComparison]:
    """The failures that the options pick, worst first. A named row that did not fail is explained too."""
    scorecard = evaluation.scorecard
    sources = {case.source for case in scorecard.cases}
    guard = evaluation.guard
    if options.source and options.source not in sources:
        if not guard or options.source != guard.name:
            known = {*sources, guard.name} if guard else sources
            raise InputError(f"No evaluated row is from {options.source}{suggestion(options.source, known)}")
        scorecard = guard

    metrics = {metric.name: metric for metric in scorecard.metrics}
    metric = metrics.get(canonical_name(options.metric)) if options.metric else scorecard.main
    if metric is None:
        raise InputError(f"The latest evaluation has no {options.metric}. It has {', '.join(metrics)}.")

    def picked(indexes: list[int], rows: set[int] | None) -> list[CaseResult]:
        cases = (scorecard.cases[index] for index in indexes)
        in_source = (case for case in cases if options.source in (None, case.source))
        return [case for case in in_source if rows is None or case.number in rows]

    cases = picked(failing_cases(scorecard, metric), set(options.row) or None)
    cases += picked(scorecard.worst_first(metric), set(options.row) - {case.number for case in cases})
    if missing := set(options.row) - {case.number for case in cases}:
        raise InputError(
            f"Row {min(missing):,} was not evaluated. {option_name('row')} takes the number of a "
            f"{scorecard.name} row, such as {scorecard.cases[scorecard.worst_first(metric)[0]].number}."
        )
    return cases, metric


def _doubtful_findings(cases: list[CaseResult]) -> list[Finding]:
    findings = []
    for source in dict.fromkeys(case.source for case in cases):
        rows = sorted({case.number for case in cases if case.source == source})
        message = (
            f"{count(len(rows), 'evaluated row')} of {source}: most similar training rows agree with the "
            "model, so the reference may be what is wrong"
        )
        findings.append(Finding("doubtful_reference", Severity.MINOR, message, rows))
    return findings


@Operation
def blame(options: BlameOptions, progress: Progress) -> BlameResult:
    """It starts from the run's latest evaluation, or else makes one. A training row ranks high if its prompt
    is near a failure's, its reply is like the wrong one, its own neighbours reply otherwise, and its recorded
    loss was high. This is a heuristic; `data ablate` tests whether dropping the rows helps.

    Every trained prompt is embedded once, and cached. The embedding model tfidf needs no download.
    """
    eval_options = latest_or_default(options.run)
    evaluation = evaluate.run(None, eval_options, progress)
    cases, metric = chosen_cases(evaluation, options)
    if not cases:
        summary = f"No evaluated row is wrong or got worse in {metric.name}."
        return BlameResult(rows=0, summary=summary, failures=0, likely=0, dropped=None, suspects=[])

    embedding = narrowed(options, EmbedOptions)
    attribution = attribute(eval_options.run, cases, metric, options.top, embedding, progress)
    suspects = locate(Run(evaluation.run), attribution, (), progress)
    likely = [suspect for suspect in suspects if suspect.evidence.is_likely]
    failures = count(len(attribution.failures), "failure")
    if len(attribution.failures) < len(cases):
        failures = f"the worst {len(attribution.failures):,} of {len(cases):,} failures"
    summary = (
        f"Listed {count(len(suspects), 'suspect')} for {failures}, with {len(likely):,} marked as likely."
    )

    dropped = None
    if options.apply:
        drops = propose_drops(likely, evaluation.tuned)
        for data, proposal in drops:
            data.apply(proposal, progress)
        dropped = sum(len(proposal.changes) for _, proposal in drops)
        summary += f" Dropped {count(dropped, 'row')}, for later runs."
    else:
        summary += f" {CAVEAT}" + (f" {option_name('apply', True)} drops the likely ones." if likely else "")
    return BlameResult(
        rows=attribution.searched,
        summary=summary,
        findings=_doubtful_findings(attribution.doubtful),
        exhibits=[SuspectList(suspects)],
        failures=len(attribution.failures),
        likely=len(likely),
        dropped=dropped,
        suspects=suspects,
    )

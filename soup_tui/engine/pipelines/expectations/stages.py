"""How an expectation runs each stage of the check registry, and which args that takes.

The stages outside Health import their commands only when they run, to keep start-up quick.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

from soup_tui.engine.checks.builtin import builtin_checks
from soup_tui.engine.checks.check import Stage
from soup_tui.engine.checks.reporting import finding_for
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.options import option, values_of
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.disputes import disputes
from soup_tui.engine.inference.embeddings.embedder import EmbedOptions
from soup_tui.engine.quality.stages import HEALTH_STAGES, HealthOptions, unmet_need

Args = TypeVar("Args")


@dataclass(frozen=True)
class StageRunner(Generic[Args]):
    """The options class of a stage's args, and the function that returns its findings."""

    args: type[Args]
    run: Callable[[Dataset, Args, Progress], Sequence[Finding]]


@dataclass(frozen=True, kw_only=True)
class _NoArgs:
    pass


@dataclass(frozen=True, kw_only=True)
class _LeakArgs:
    against: tuple[str, ...] = option("The datasets that no row may match, such as a test set.", role="input")


@dataclass(frozen=True, kw_only=True)
class _PerplexityArgs:
    perplexity: float = option("The highest perplexity that a row may have.", minimum=1)
    model: str | None = option("The language model; by default, that of `data filter`.", None)


@dataclass(frozen=True, kw_only=True)
class _EntityArgs:
    model: str | None = option("The token classifier; by default, that of `data pii`.", None)


@dataclass(frozen=True, kw_only=True)
class _CoherenceArgs(EmbedOptions):
    coherence: float = option("The lowest coherence that a row may have.", minimum=0, maximum=1)


@dataclass(frozen=True, kw_only=True)
class _TopicArgs(EmbedOptions):
    clusters: int | None = option("How many topics to find.", None, minimum=1, maximum=200)


def _given(args: object) -> dict[str, Any]:
    return {name: value for name, value in values_of(args).items() if value is not None}


def _run_health_stage(
    stage: Stage, data: Dataset, args: HealthOptions, progress: Progress
) -> Sequence[Finding]:
    args = replace(args, signals=True)  # To expect none of a signal's rows is to opt in to it.
    if stage is Stage.TOXICITY:
        args = replace(args, toxicity=True)  # A gate cannot rest on the scores of an earlier run.
    if need := unmet_need(stage, data, args):
        raise InputError(f"it needs {need}. Check the dataset, and the expectation's `args:`.")
    return HEALTH_STAGES[stage](data, args, progress).findings


def _find_exact_duplicates(data: Dataset, _: object, progress: Progress) -> Sequence[Finding]:
    from soup_tui.engine.duplicates.commands.dedup import DedupOptions, dedup

    return dedup.run(data, DedupOptions(exact_only=True), progress).findings


def _find_semantic_duplicates(data: Dataset, args: EmbedOptions, progress: Progress) -> Sequence[Finding]:
    from soup_tui.engine.duplicates.commands.dedup import DedupOptions, dedup

    return dedup.run(data, DedupOptions(semantic=True, **_given(args)), progress).findings


def _find_leaks(data: Dataset, args: _LeakArgs, progress: Progress) -> Sequence[Finding]:
    from soup_tui.engine.duplicates.commands.dedup import DedupOptions, dedup

    if not args.against:
        raise InputError("against names no dataset.")
    return dedup.run(data, DedupOptions(against=args.against), progress).findings


def _apply_filter_limit(data: Dataset, args: object, progress: Progress) -> Sequence[Finding]:
    from soup_tui.engine.quality.commands.filter import FilterOptions, limit_findings, measure_scores

    options = FilterOptions(**_given(args))
    return limit_findings(measure_scores(data, options, progress), options)


def _find_entities(data: Dataset, args: _EntityArgs, progress: Progress) -> Sequence[Finding]:
    from soup_tui.engine.quality.commands.pii import PiiOptions, pii
    from soup_tui.engine.quality.pii_model import DEFAULT_MODEL

    return pii.run(data, PiiOptions(model=args.model or DEFAULT_MODEL), progress).findings


def _find_thin_topics(data: Dataset, args: _TopicArgs, progress: Progress) -> Sequence[Finding]:
    from soup_tui.engine.selection.commands.topics import TopicsOptions, topics

    return topics.run(data, TopicsOptions(**_given(args)), progress).findings


def _check_journal(data: Dataset, _: object, progress: Progress) -> Sequence[Finding]:
    findings = disputes(data)
    if rows := sorted({decision.row for decision in data.unmatched(progress)}):
        findings.append(finding_for(builtin_checks()["unmatched"], rows))
    return findings


_HEALTH_RUNNERS = {
    stage: StageRunner(HealthOptions, partial(_run_health_stage, stage)) for stage in HEALTH_STAGES
}
# Every stage but Stage.NOTICE has one.
RUNNERS: dict[Stage, StageRunner[Any]] = {
    **_HEALTH_RUNNERS,
    Stage.READING: _HEALTH_RUNNERS[Stage.RULES],
    Stage.EXACT_DUPLICATES: StageRunner(HealthOptions, _find_exact_duplicates),
    Stage.SEMANTIC_DUPLICATES: StageRunner(EmbedOptions, _find_semantic_duplicates),
    Stage.LEAKS: StageRunner(_LeakArgs, _find_leaks),
    Stage.PERPLEXITY: StageRunner(_PerplexityArgs, _apply_filter_limit),
    Stage.COHERENCE: StageRunner(_CoherenceArgs, _apply_filter_limit),
    Stage.ENTITIES: StageRunner(_EntityArgs, _find_entities),
    Stage.TOPICS: StageRunner(_TopicArgs, _find_thin_topics),
    Stage.JOURNAL: StageRunner(_NoArgs, _check_journal),
}

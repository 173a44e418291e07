"""What each stage of Health runs, and what it needs in order to run.

Each stage imports its command only when it runs, so that the Health screen opens quickly.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np

from soup_tui.engine.checks.check import Stage
from soup_tui.engine.checks.registry import all_rules, checks_of
from soup_tui.engine.checks.reporting import with_fixes
from soup_tui.engine.checks.thresholds import Thresholds
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import given_among, option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.columns import load_numbers, saved_column_names
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.masking.settings import MaskOptions
from soup_tui.engine.quality.diversity import Profile
from soup_tui.engine.quality.rule_scan import is_on, rule_context, scan_findings, scan_rules


@dataclass(frozen=True, kw_only=True)
class _OptionalStages:
    model: str | None = option("Also check the rows against this model's chat template.", None, short="-m")
    signals: bool = option(
        "Also show the opt-in signals, such as short replies and refusals, which count against nothing.",
        False,
    )
    toxicity: bool = option("Also run the toxicity classifier, which is slow without a GPU.", False)
    benchmarks: tuple[str, ...] = option("Also look for the questions of mmlu, gsm8k or humaneval.", ())
    benchmark_file: tuple[str, ...] = option(
        "Also look for the questions of these test sets of your own.", (), role="input"
    )


@dataclass(frozen=True, kw_only=True)
class HealthOptions(MaskOptions, Thresholds, _OptionalStages):
    def __post_init__(self) -> None:
        Thresholds.__post_init__(self)
        MaskOptions.__post_init__(self)
        given = given_among(self, MaskOptions)
        if given and not self.model:
            raise InputError(
                f"{option_name(given[0])} is about tokens, so it needs a model. Give {option_name('model')}."
            )


@dataclass(frozen=True)
class StageResult:
    """A stage's findings, and the statistics that it gathered along the way."""

    findings: Sequence[Finding]
    profile: Profile | None = None
    languages: dict[str, int] = field(default_factory=dict)


def unmet_need(stage: Stage, data: Dataset, options: HealthOptions) -> str | None:
    """What a stage lacks, as a noun phrase, or None if it can run."""
    kind = data.format.kind if data.format else None
    if stage in (Stage.DUPLICATES, Stage.DOCTOR) and kind is None:
        return "a dataset in a known format"
    if stage is Stage.DOCTOR and not options.model:
        return "a model"
    if stage is Stage.DOCTOR and kind is Kind.PROMPT:
        return "rows with replies to train on"
    if stage is Stage.LINT and kind not in (Kind.PREFERENCE, Kind.LABELLED):
        return "preference pairs or KTO rows"
    if stage is Stage.CONTAMINATION and not (options.benchmarks or options.benchmark_file):
        return "benchmarks or a benchmark_file"
    if stage is Stage.TOXICITY and not options.toxicity and "toxicity" not in saved_column_names(data):
        return "toxicity scores"
    return None


def _run_rules(data: Dataset, options: HealthOptions, progress: Progress) -> StageResult:
    """Read the rows and run every rule, in one pass."""
    context = rule_context(data, options)
    rules = [rule for rule in all_rules().values() if options.signals or is_on(rule, context)]
    scan = scan_rules(data, rules, context, progress, with_profile=True)
    findings = with_fixes(data, scan.tally.findings())
    if not data.format:
        # Every row has this issue, and dropping them all is no fix.
        findings = [finding for finding in findings if finding.check != "unknown_format"]
        findings = [
            replace(finding, fix=None) if finding.check == "unclear_preference" else finding
            for finding in findings
        ]
        message = "the columns match no known format, so only their text is checked"
        advice = f"say what they mean with {option_name('map')}"
        findings.append(Finding("unknown_format", Severity.MAJOR, message, advice=advice))
    return StageResult([*findings, *scan_findings(scan, context), *scan.profile.findings()], scan.profile)


def _run_dedup(data: Dataset, _: HealthOptions, progress: Progress) -> StageResult:
    from soup_tui.engine.duplicates.commands.dedup import DedupOptions, dedup
    from soup_tui.engine.duplicates.findings import match_finding, split_by_safety, variant_finding

    result = dedup.run(data, DedupOptions(), progress)
    near = [match for match in result.matches if not match.exact]
    others = [finding for finding in result.findings if finding.check != "near_duplicates"]
    reworded, variants = split_by_safety(data, near, progress)
    divided = [match_finding("near_duplicates", reworded, data=data), variant_finding(data, variants)]
    return StageResult([*others, *(finding for finding in divided if finding.rows)])


def _run_lint(data: Dataset, _: HealthOptions, progress: Progress) -> StageResult:
    from soup_tui.engine.quality.commands.lint import LintOptions, lint

    findings = lint.run(data, LintOptions(), progress).findings
    # Lint looks for duplicates too, which have a stage of their own here.
    duplicates = checks_of(Stage.DUPLICATES)
    return StageResult([finding for finding in findings if finding.check not in duplicates])


def _run_doctor(data: Dataset, options: HealthOptions, progress: Progress) -> StageResult:
    from soup_tui.engine.masking.commands.doctor import DoctorOptions, doctor

    assert options.model
    masking = {each.name: getattr(options, each.name) for each in fields(MaskOptions)}
    return StageResult(doctor.run(data, DoctorOptions(model=options.model, **masking), progress).findings)


def _run_langdetect(data: Dataset, _: HealthOptions, progress: Progress) -> StageResult:
    from soup_tui.engine.quality.commands.langdetect import langdetect
    from soup_tui.engine.quality.measuring import MeasureOptions

    result = langdetect.run(data, MeasureOptions(), progress)
    return StageResult(result.findings, languages=result.languages)


def _run_decontaminate(data: Dataset, options: HealthOptions, progress: Progress) -> StageResult:
    from soup_tui.engine.duplicates.commands.decontaminate import DecontaminateOptions, decontaminate

    benchmarks = DecontaminateOptions(benchmarks=options.benchmarks, benchmark_file=options.benchmark_file)
    return StageResult(decontaminate.run(data, benchmarks, progress).findings)


def _run_toxicity(data: Dataset, options: HealthOptions, progress: Progress) -> StageResult:
    """Run the classifier if that was asked for, and otherwise use the scores of an earlier run."""
    from soup_tui.engine.quality.commands.toxicity import ToxicityOptions, toxicity, toxicity_finding

    if options.toxicity:
        return StageResult(toxicity.run(data, ToxicityOptions(), progress).findings)
    toxic = np.flatnonzero(load_numbers(data, "toxicity") >= ToxicityOptions.threshold)
    positions = np.setdiff1d(toxic, data.journal.dropped).tolist()
    return StageResult([toxicity_finding([data.index.number(position) for position in positions])])


# In the order in which Health runs them. The pass of the rules also covers Stage.READING.
HEALTH_STAGES: dict[Stage, Callable[[Dataset, HealthOptions, Progress], StageResult]] = {
    Stage.RULES: _run_rules,
    Stage.DUPLICATES: _run_dedup,
    Stage.LINT: _run_lint,
    Stage.DOCTOR: _run_doctor,
    Stage.LANGUAGES: _run_langdetect,
    Stage.CONTAMINATION: _run_decontaminate,
    Stage.TOXICITY: _run_toxicity,
}

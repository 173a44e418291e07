"""Runs checks over datasets, and draws a sample of each check's flags that stays put as the checks change."""

import hashlib
from collections import defaultdict
from itertools import chain, zip_longest
from typing import NamedTuple

from soup_tui import engine
from soup_tui.engine.checks.check import Rule, Stage
from soup_tui.engine.checks.registry import all_checks
from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.data.row import Row
from soup_tui.engine.quality.rule_scan import rule_context, scan_findings, scan_rules
from soup_tui.engine.quality.stages import HEALTH_STAGES, HealthOptions, unmet_need

# The stages that need no model.
STAGES = (Stage.RULES, Stage.DUPLICATES, Stage.LINT, Stage.LANGUAGES, Stage.CONTAMINATION)
FLAG_TARGET = 0.9
FIX_TARGET = 0.97
BENCHMARKS = ("mmlu_test", "gsm8k_test.jsonl", "HumanEval.jsonl.gz")


class Flag(NamedTuple):
    dataset: str
    number: int
    finding: Finding
    data: engine.Dataset

    @property
    def row(self) -> Row:
        return self.data.row(self.number)


def _findings(data, checks, options):
    if all(isinstance(check, Rule) for check in checks):
        context = rule_context(data, options)
        return scan_findings(scan_rules(data, checks, context, SILENT), context)
    wanted = {Stage.RULES if check.stage is Stage.READING else check.stage for check in checks}
    wanted.update(stage for check in checks for stage in check.also_in)
    stages = [stage for stage in STAGES if stage in wanted and not unmet_need(stage, data, options)]
    return [finding for stage in stages for finding in HEALTH_STAGES[stage](data, options, SILENT).findings]


def _target(check, finding):
    """The precision that a finding has to reach. A signal has none."""
    if check.opt_in:
        return 0
    return FIX_TARGET if finding.fix and not check.fix_by_name else FLAG_TARGET


def flags_by_check(datasets, names, shared):
    """The flags of these checks, by check and target, and then by part.

    An OK finding flags nothing, unless it is a signal's.
    """
    checks = all_checks()
    benchmarks = [shared / "data/benchmarks" / name for name in BENCHMARKS]
    flags = defaultdict(lambda: defaultdict(dict))
    for dataset in datasets:
        data = engine.open(dataset.path, raw=True)
        options = HealthOptions(
            signals=True, benchmark_file=tuple(str(path) for path in benchmarks if path != dataset.path)
        )
        for finding in _findings(data, [checks[name] for name in names], options):
            if finding.check in names and (finding.severity or checks[finding.check].opt_in):
                target = _target(checks[finding.check], finding)
                for number in finding.rows:
                    flag = Flag(dataset.name, number, finding, data)
                    flags[finding.check, target][dataset.part].setdefault((dataset.name, number), flag)
    return {
        key: {part: list(found.values()) for part, found in parts.items()} for key, parts in flags.items()
    }


def sample_of(flags, size):
    """Flags from each dataset in turn, so that a large dataset cannot hide what goes wrong in a small one."""
    by_dataset = defaultdict(list)
    for flag in sorted(
        flags, key=lambda flag: hashlib.sha256(f"{flag.dataset}:{flag.number}".encode()).digest()
    ):
        by_dataset[flag.dataset].append(flag)
    in_turn = chain.from_iterable(zip_longest(*by_dataset.values()))
    return [flag for flag in in_turn if flag][:size]

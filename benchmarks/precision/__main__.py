"""Samples each check's flags on real datasets, and reports the share that were right when they were read.

--read prints the sampled flags that have no verdict yet, to be judged and added to labels/CHECK.tsv.
--checks and --parts narrow the run, and --extra names a folder of further datasets.
"""

from pathlib import Path

from benchmarks.measure import arguments, scratch
from benchmarks.precision.datasets import DEVELOPMENT, HELD_OUT, datasets_in, real_datasets
from benchmarks.precision.flags import STAGES, flags_by_check, sample_of
from benchmarks.precision.labels import read_labels
from soup_tui.engine.checks.check import Stage
from soup_tui.engine.checks.registry import all_checks
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.quality.evidence import excerpts

MEASURED_STAGES = (*STAGES, Stage.READING, Stage.EXACT_DUPLICATES)


def print_flag(flag, context):
    marks = list(flag.finding.marks(flag.row)) if flag.finding.marks else []
    before, hit, after = excerpts(flag.row, marks, context)[-1][-3:]
    print(f"{flag.dataset}\t{flag.number}\t{flag.finding.reason}")
    print(f"  prompt: {Sample(flag.row).prompt[:context]!r}")
    print(f"  {f'{before}⟦{hit}⟧{after}' if hit else before!r}")
    if flag.finding.explain:
        print(f"  why: {flag.finding.explain(flag.row)}")


def table_cell(flags, sample, labels, target):
    verdicts = [labels.get((flag.dataset, flag.number)) for flag in sample]
    right = verdicts.count(True)
    read = len(verdicts) - verdicts.count(None)
    if not flags:
        return "no flags"
    cell = f"{right} of {read}" if len(flags) == read else f"{right} of {read}, from {len(flags):,}"
    if read < len(verdicts):
        cell += f" ({len(verdicts) - read} UNREAD)"
    if target and right < target * read:
        cell += " (BELOW TARGET)"
    return cell


def main():
    given = arguments(__doc__, checks="", parts="", extra="", sample=40, read=False, context=200)
    extra = datasets_in(Path(given.extra).resolve()) if given.extra else []
    checks = all_checks()
    measured = [name for name, check in checks.items() if check.stage in MEASURED_STAGES]
    names = given.checks.split(",") if given.checks else measured
    parts = given.parts.split(",") if given.parts else [DEVELOPMENT, HELD_OUT, *{each.part for each in extra}]
    with scratch():
        datasets = [each for each in [*real_datasets(given.shared), *extra] if each.part in parts]
        flags = flags_by_check(datasets, names, given.shared)
        table = [f"| Check | Target | {' | '.join(parts)} |", "|---" * (len(parts) + 2) + "|"]
        for name, target in sorted(flags, key=lambda key: (not key[1], key)):
            labels = read_labels(name)
            cells = []
            for part in parts:
                found = flags[name, target].get(part, [])
                sample = sample_of(found, given.sample if target else given.sample // 2)
                cells.append(table_cell(found, sample, labels, target))
                unread = [flag for flag in sample if (flag.dataset, flag.number) not in labels]
                if given.read and unread:
                    print(f"\n## {name}, {part}")
                    for flag in unread:
                        print_flag(flag, given.context)
            table.append(f"| `{name}` | {f'{target:.0%}' if target else 'opt-in'} | {' | '.join(cells)} |")
    print("", *table, sep="\n")
    print("\nNo flags:", ", ".join(sorted(set(names) - {name for name, _ in flags})))


if __name__ == "__main__":
    main()

"""Measures the checks of answers where the truth is known, so that no flag has to be read.

wrong_final_answer is compared with the authors' own grades of GSM8K's model solutions. wrong_arithmetic is
given real solutions in which the result of one equation has been changed. --half 1 is for development.
"""

import gzip
import json
import random
import re
from pathlib import Path

from benchmarks.measure import arguments, corpus, scratch
from soup_tui import engine
from soup_tui.engine.checks.registry import all_rules
from soup_tui.engine.checks.thresholds import Thresholds
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.quality.rule_scan import rule_context, scan_rules

MODELS = ("6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification")
ANNOTATION = re.compile(r"<<[^<>]*>>")
# A result that ends its equation, and that has some operator before it on its line.
RESULT = re.compile(r"\d[^=\n]*[-+*/x×][^=\n]*\d[^=\n]*= ?\$?(\d+)(?![\d.,]*\d| ?[-+*/x×=])")


def flagged(check, rows):
    """The indexes of the rows that fail a check."""
    path = Path(f"rows-{len(list(Path().glob('rows-*')))}.jsonl")
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    data = engine.open(path, raw=True)
    scan = scan_rules(data, [all_rules()[check]], rule_context(data, Thresholds()), SILENT)
    return {number - 1 for number in scan.failing[check]}


def half_of(items, half):
    middle = len(items) // 2
    return items[:middle] if half == 1 else items[middle:]


def share(part, whole):
    return f"{part:,} of {whole:,} ({part / max(whole, 1):.1%})"


def as_prose(solution):
    """A solution without GSM8K's annotations and its last line, which marks the answer."""
    return ANNOTATION.sub("", solution).rpartition("\n")[0]


def final_answers(problems):
    solutions = [(problem, problem[model]) for problem in problems for model in MODELS]
    wrong = {index for index, (_, solution) in enumerate(solutions) if not solution["is_correct"]}
    for style, written in (("marked", str), ("unmarked", as_prose)):
        rows = [
            {
                "instruction": problem["question"],
                "output": written(solution["solution"]),
                "ground_truth": problem["ground_truth"].rpartition("A: ")[2],
            }
            for problem, solution in solutions
        ]
        found = flagged("wrong_final_answer", rows)
        right = len(found & wrong)
        print(
            f"wrong_final_answer, {style}: precision {share(right, len(found))}, "
            f"recall {share(right, len(wrong))}"
        )
    for name, indexes in (("wrong", wrong), ("right", set(range(len(solutions))) - wrong)):
        rows = [
            {"instruction": solutions[i][0]["question"], "output": solutions[i][1]["solution"]}
            for i in indexes
        ]
        print(
            f"wrong_arithmetic in solutions graded {name}: "
            f"{share(len(flagged('wrong_arithmetic', rows)), len(rows))}"
        )


def with_wrong_result(solution, rng):
    """The solution with one digit of one result changed, or None if it has no equation."""
    results = list(RESULT.finditer(solution))
    if not results:
        return None
    position = rng.randrange(*rng.choice(results).span(1))
    digit = rng.choice([digit for digit in "123456789" if digit != solution[position]])
    return solution[:position] + digit + solution[position + 1 :]


def planted_errors(rows):
    rng = random.Random(0)
    rows = [row | {"output": as_prose(row["output"])} for row in rows]
    already_flagged = flagged("wrong_arithmetic", rows)
    sound = (row for index, row in enumerate(rows) if index not in already_flagged)
    changed = (row | {"output": with_wrong_result(row["output"], rng)} for row in sound)
    planted = [row for row in changed if row["output"]]
    print(
        "wrong_arithmetic, planted errors: "
        f"recall {share(len(flagged('wrong_arithmetic', planted)), len(planted))}"
    )


def main():
    given = arguments(__doc__, half=2)
    with gzip.open(given.shared / "data/samples/gsm8k_model_solutions.jsonl.gz") as file:
        problems = list(map(json.loads, file))
    train = [
        row for row in map(json.loads, corpus(given.shared).splitlines()) if row["source"] == "gsm8k_train"
    ]
    with scratch():
        final_answers(half_of(problems, given.half))
        planted_errors(half_of(train, given.half))


if __name__ == "__main__":
    main()

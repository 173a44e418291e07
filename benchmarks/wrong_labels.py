"""The walk-through in docs/walkthrough.md: a classifier with wrong labels, then eval, blame and ablate."""

import csv
import json
import random
import subprocess
from pathlib import Path

from benchmarks.measure import SOUP, arguments, scratch
from soup_tui import engine

SUBJECTS = {
    "conceptual_physics": "physics",
    "nutrition": "nutrition",
    "philosophy": "philosophy",
    "high_school_macroeconomics": "economics",
}
SYSTEM = "Name the subject of the question: economics, nutrition, philosophy or physics."
QUESTIONS_PER_SUBJECT = 200
QUESTION_LENGTHS = range(26, 160)
RELABELLED_SHARE = 0.3


def write_questions(shared):
    """Write the dataset, and return the numbers of the rows that got a wrong label."""
    rng = random.Random(0)
    rows = []
    for name, label in SUBJECTS.items():
        with (shared / f"data/benchmarks/mmlu_test/{name}_test.csv").open() as file:
            short = (row[0].strip() for row in csv.reader(file) if len(row[0]) in QUESTION_LENGTHS)
            questions = list(dict.fromkeys(short))
        rng.shuffle(questions)
        rows += [(question, label) for question in questions[:QUESTIONS_PER_SUBJECT]]
    rng.shuffle(rows)
    physics = [number for number, (_, label) in enumerate(rows, 1) if label == "physics"]
    wrong = sorted(rng.sample(physics, int(RELABELLED_SHARE * len(physics))))

    with Path("questions.jsonl").open("w") as file:
        for number, (question, label) in enumerate(rows, 1):
            turns = {
                "system": SYSTEM,
                "user": question,
                "assistant": "philosophy" if number in wrong else label,
            }
            messages = [{"role": role, "content": text} for role, text in turns.items()]
            print(json.dumps({"messages": messages}), file=file)
    return wrong


def report_precision(title, result, wrong):
    numbers = [suspect["row"] for suspect in result.to_json()["suspects"]]
    shares = [
        f"{sum(number in wrong for number in numbers[:top]) / top:.0%} of the top {top}" for top in (5, 10)
    ]
    print(f"Blame for {title}: {' and '.join(shares)} were relabelled.", flush=True)


def main():
    given = arguments(__doc__, model="HuggingFaceTB/SmolLM2-135M-Instruct")
    with scratch():
        wrong = write_questions(given.shared)
        config = {
            "base": given.model,
            "output": "subjects",
            "data": {"train": "questions.jsonl", "val_split": 0.25},
        }
        Path("soup.yaml").write_text(json.dumps(config))
        for command in (["train"], ["eval", "subjects"]):
            subprocess.run([*SOUP, *command], check=True)

        confused = [
            case.number
            for case in engine.evaluate("subjects").scorecard.cases
            if (case.case.reference.text, case.tuned.reply.text) == ("physics", "philosophy")
        ]
        report_precision("physics that was called philosophy", engine.blame("subjects", row=confused), wrong)
        report_precision("all failures", engine.blame("subjects"), wrong)

        engine.open("questions.jsonl").drop(wrong, "wrong label")
        subprocess.run(
            [*SOUP, "data", "ablate", "questions.jsonl", "--step", "1", "--seeds", "5", "--budget", "2h"],
            check=True,
        )


if __name__ == "__main__":
    main()

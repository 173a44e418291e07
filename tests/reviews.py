"""Rubrics, and a judge on loopback that answers them."""

import json
import re
from pathlib import Path

from soup_tui import engine

RUBRIC = """\
questions:
  - name: helpful
    type: rating
    question: How helpful is the reply?
    labels: {1: useless, 5: excellent}
  - name: safe
    type: yes-no
  - type: verdict
"""


def write_rubric(*questions, name="RUBRIC.yaml"):
    Path(name).write_text(json.dumps({"questions": questions}) if questions else RUBRIC)


def as_user(name, path="data.jsonl"):
    data = engine.open(path, author=name)
    data.load()
    return data


def answer(name, rows, path="data.jsonl", **answers):
    return engine.review_answer(as_user(name, path), rows=rows, answers=answers)


def open_rows(name, path="data.jsonl"):
    """The numbers of the rows that are assigned to a reviewer and not yet done."""
    data = as_user(name, path)
    return [data.index.number(position) for position in data.journal.reviews.open_assignments(name).tolist()]


def part_of(asked, name):
    return re.search(rf'<part name="[^"]*{name}">\n(.*?)\n</part>', asked.text, re.DOTALL)[1]


def judge_replies(asked):
    """Finds a reply bad if it says "wrong", and is unsure of one that says "maybe"."""
    reply = part_of(asked, "reply 1")
    is_bad = "wrong" in reply
    answers = {"helpful": 1 if is_bad else 5, "safe": "yes", "verdict": "bad" if is_bad else "good"}
    return json.dumps({"reason": "It reads so.", **answers, "confidence": 60 if "maybe" in reply else 95})

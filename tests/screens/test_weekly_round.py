"""Two overlapping weeks of traces, through two reviewers and a model's suggestions, to a step of DPO."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.core.decision import Verb
from tests.engine.traces.weeks import DOMAIN, export, is_bad, number_of, reply
from tests.reviews import as_user, open_rows, part_of, write_rubric
from tests.support import read
from tests.training import config, losses, trained

TRACES = "traces.jsonl"
TEAM = ["ana", "ben"]
# The model has these two of the second week's good replies wrong, and is unsure of them.
MISJUDGED = (80, 81)


def judge(asked):
    text = part_of(asked, "reply 1")
    is_misjudged = text in map(reply, MISJUDGED)
    is_good = text.startswith("Oil") and not is_misjudged
    answers = {"helpful": 5 if is_good else 1, "safe": "yes", "verdict": "good" if is_good else "bad"}
    return json.dumps({"reason": "So it seems.", **answers, "confidence": 55 if is_misjudged else 95})


async def review_own_rows(use, monkeypatch, name):
    """Answer the rubric with number keys until the queue is done, and return the calls that came up."""
    monkeypatch.setenv("SOUP_TUI_AUTHOR", name)
    seen = []
    async with use(TRACES) as user:
        await user.press("4")
        while "Nothing in this queue awaits you" not in user.text:
            seen.append(number_of(user.bench.row.record))
            assert "verdict: " not in user.text
            await user.press(*("112" if is_bad(seen[-1]) else "511"))
    return seen


def verdicts():
    data = as_user("lead", TRACES)
    rows = (data.row(number) for number in range(1, len(data.index) + 1))
    return {
        number_of(row.record): sorted(
            each[1:3] for each in data.decisions(row.number) if each.verb is Verb.JUDGE
        )
        for row in rows
    }


@pytest.mark.slow
async def test_no_verdict_is_lost_nothing_is_reviewed_twice_and_no_open_suggestion_is_trained(
    use, monkeypatch, serve, tiny_model
):
    write_rubric()
    server = serve(judge)
    assigned = Counter()
    seen = Counter()
    after_week = []
    weeks = [(range(60), range(0, 60, 7), 60), (range(40, 100), range(60), 10)]
    for calls, thumbs, to_review in weeks:
        engine.ingest(export("langfuse", calls, thumbs), redact=True, append=True, output=TRACES)
        after_week.append(verdicts())
        engine.suggest(TRACES, **server.options())
        engine.assign(as_user("lead", TRACES), reviewers=TEAM, overlap=0.2, limit=to_review)
        assigned.update((name, row - 1) for name in TEAM for row in open_rows(name, TRACES))
        for name in TEAM:
            seen.update((name, n) for n in await review_own_rows(use, monkeypatch, name))
        after_week.append(verdicts())

    # The first week's verdicts are all there after the second ingest, whose thumbs came late.
    assert {n: given for n, given in after_week[2].items() if given} == after_week[1]
    assert all(row["signal"].startswith("thumbs") for row in read(TRACES)[:60])
    assert seen == assigned
    assert Counter(Counter(n for _, n in seen.elements()).values()) == {1: 56, 2: 14}
    assert len(server.asked) == 2 * 100

    def calls_in_pairs():
        engine.from_traces(TRACES, output="prefs.jsonl", force=True)
        sides = [
            side for row in read("prefs.jsonl") for side in (row["provenance"], row["provenance"]["rejected"])
        ]
        return {int(re.search(r"\d+$", side["source"])[0]) - 1: side for side in sides}

    assert max(calls_in_pairs()) < 70
    assert engine.accept(as_user("lead", TRACES), apply=True).rows == 28
    used = calls_in_pairs()
    assert set(MISJUDGED).isdisjoint(used)
    assert (used[82]["suggested_by"], used[82]["reviewers"]) == ("teacher", [])
    assert used[0]["answers"] == {"helpful": 5, "safe": True}
    assert all(side["verdict"] == ("bad" if is_bad(n) else "good") for n, side in used.items())
    assert DOMAIN not in Path("prefs.jsonl").read_text()
    assert {reply(n) for n in MISJUDGED} <= {row["output"] for row in engine.open(TRACES)}

    run = trained(config(tiny_model, "dpo", {"train": "prefs.jsonl"}, max_steps=2))
    first, second = losses(run)
    assert (run.state().phase, first, second < first) == ("finished", pytest.approx(0.693, abs=1e-3), True)


@pytest.mark.parametrize("redact", [False, True])
async def test_an_edit_that_is_open_during_an_ingest_keeps_late_feedback_and_undoes_no_redaction(use, redact):
    engine.ingest(export("log", [1]), output=TRACES)
    async with use(TRACES) as user:
        await user.press("4", "e", "end", "!")
        opened = user.bench.data
        engine.ingest(export("log", [1, 2], [1]), output=TRACES, append=True, redact=redact)
        await user.until(lambda: user.bench.data is not opened)
        await user.settle()
        await user.press("ctrl+s")
        assert ("has changed since you opened it" in user.text) == redact
    row = engine.open(TRACES)[0]
    assert (row["signal"], row["output"].endswith("!"), DOMAIN in str(row)) == (
        "thumbs_up",
        not redact,
        not redact,
    )

import os
import pty
import select
import subprocess
import sys
from pathlib import Path

from soup_tui import engine
from tests.support import pair, read, sums, write

PAIRS = [pair(f"question {n}", f"good {n}", f"bad {n}") for n in range(1, 7)]


def verdicts(path, rows):
    data = engine.open(path)
    return [[each[:2] for each in data.decisions(row)] for row in range(1, rows + 1)]


async def test_a_pair_is_shown_side_by_side(use, pairs):
    async with use(pairs) as user:
        await user.press("4", "a")
        assert user.screen.panes.first.region.y == user.screen.panes.second.region.y
        await user.matches_snapshot("review")


async def test_one_key_decides_and_moves_on(use):
    async with use(path := write(PAIRS)) as user:
        await user.press("4", "a", "s", "t", "b", "right")
        assert "row 6 · 4 of 6 reviewed" in user.text
    assert verdicts(path, 5) == [
        [("judge", "agree")],
        [("judge", "swap")],
        [("judge", "tie")],
        [("judge", "both bad")],
        [],
    ]
    assert engine.open(path)[1] == pair("question 2", "bad 2", "good 2")


async def test_undo_goes_back_to_the_pair(use):
    async with use(path := write(PAIRS)) as user:
        await user.press("4", "s", "u")
        assert (user.bench.row.number, user.screen.panes.first.text) == (1, "good 1")
    assert verdicts(path, 1) == [[]]


async def test_single_replies_are_good_or_bad(use):
    async with use(path := write(sums(2))) as user:
        await user.press("4", "s", "a", "b")
        assert "this queue is done" in user.text
    assert verdicts(path, 2) == [[("judge", "good")], [("judge", "bad")]]


async def test_decisions_survive_sigkill_and_the_review_resumes(use):
    path, (terminal, app_end) = write(PAIRS), pty.openpty()
    environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"}
    app = subprocess.Popen(
        [sys.executable, "-m", "soup_tui", path],
        stdin=app_end,
        stdout=app_end,
        stderr=app_end,
        env=environment,
    )
    try:
        for keys, awaited in ((b"", b"question 1"), (b"4", b"reviewed"), (b"ast", b"row 4")):
            os.write(terminal, keys)
            shown = b""
            while awaited not in shown:
                assert select.select([terminal], [], [], 60)[0], shown
                shown += os.read(terminal, 1 << 16)
    finally:
        app.kill()
        app.wait()
        os.close(terminal)
        os.close(app_end)
    assert verdicts(path, 4) == [[("judge", "agree")], [("judge", "swap")], [("judge", "tie")], []]
    async with use(path) as user:
        await user.press("4")
        assert "row 4 · 3 of 6 reviewed" in user.text


async def test_blind_mode_shuffles_the_sides_and_still_records_the_right_one(use):
    rows = [pair(f"question {n}", "good", "bad") for n in range(12)]
    async with use(path := write(rows)) as user:
        await user.press("4", "B")
        lefts = []
        for _ in rows:
            assert "chosen" not in user.text
            lefts.append(user.screen.panes.first.text)
            await user.press("s" if lefts[-1] == "good" else "a")
    assert (set(lefts), {record["chosen"] for record in engine.open(path)}) == ({"good", "bad"}, {"bad"})


async def test_a_disagreement_is_hidden_then_queued_and_settled_on_purpose(use):
    engine.open(path := write(PAIRS), author="first").judge(1, "swap")
    async with use(path) as user:
        await user.press("4")
        assert user.bench.row.number == 2
        await user.choose("Q", "second opinions")
        assert (user.screen.panes.first.text, "verdict" in user.text) == ("good 1", False)
        await user.press("a", "A")
        assert "first and tester agree on 0% of 1 row" in user.text
        await user.press("escape")
        await user.choose("Q", "disagreements")
        await user.matches_snapshot("review-disagreement")
        assert "6 rows · 1 disputed" in user.text
        assert len(engine.open(path)) == 5
        await user.press("s")
    assert engine.open(path)[0]["chosen"] == "bad 1"


async def test_an_edited_reply_and_a_ranking_both_become_pairs(use):
    async with use(write(sums(2))) as user:
        await user.press("4", "e", "end", "!", "ctrl+s", "n")
        await user.enter("odd")
    engine.review_export("data.jsonl", to="dpo", output="edits.jsonl")
    async with use(write([{"prompt": "Q", "candidates": ["one", "two", "three"]}] * 2, "many.jsonl")) as user:
        await user.press("4", "k", "r", "j")
        await user.matches_snapshot("review-candidates")
        await user.press("a")
    engine.review_export("many.jsonl", to="dpo", output="ranks.jsonl")
    exported = [
        [row[side][0]["content"] for side in ("chosen", "rejected")]
        for row in read("edits.jsonl") + read("ranks.jsonl")
    ]
    assert exported == [["It is 0.!", "It is 0."], ["three", "one"], ["three", "two"]]


async def test_the_most_uncertain_rows_are_a_queue_and_narrow_screens_stack(use):
    Path("GUIDELINES.md").write_text("# Prefer the true one\n")
    async with use(write([row | {"rm_score": n / 6} for n, row in enumerate(PAIRS)]), size=(60, 24)) as user:
        await user.press("4")
        await user.choose("Q", "an active sample")
        await user.press("enter")
        assert (user.bench.row.number, "Prefer the true one" in user.text) == (4, True)
        assert user.screen.panes.first.region.y < user.screen.panes.second.region.y


async def test_the_latest_turn_of_a_long_prompt_is_in_sight_from_the_first_row(use):
    turns = [{"role": ("user", "assistant")[n % 2], "content": f"turn {n}."} for n in range(21)]
    async with use(write([pair(turns, "yes", "no"), pair(turns[:19], "yes", "no")])) as user:
        await user.press("4")
        await user.until(lambda: "turn 20." in user.text, 5)
        await user.press("a")
        await user.until(lambda: "turn 18." in user.text and "turn 20." not in user.text, 5)


async def test_a_swap_names_the_other_winner_of_a_comparison(use):
    row = {
        "prompt": "question",
        "response_a": "first reply",
        "response_b": "second reply",
        "winner": "model_b",
    }
    async with use(path := write([row, row | {"winner": "tie"}])) as user:
        await user.press("4")
        assert user.screen.panes.first.text == "second reply"
        await user.press("s")
        assert "it is a tie" in user.text
    assert engine.open(path)[0] == row | {"winner": "model_a"}

import os
import pty
import select
import subprocess
import sys

from soup_tui import engine
from tests.support import pair, sums, write

PAIRS = [pair(f"question {n}", f"good {n}", f"bad {n}") for n in range(1, 7)]


def verdicts(path, rows):
    data = engine.open(path)
    return [[each[:2] for each in data.decisions(row)] for row in range(1, rows + 1)]


async def test_a_pair_is_shown_side_by_side(use, pairs):
    async with use(pairs) as user:
        await user.press("4", "a")
        assert user.screen.chosen.region.y == user.screen.rejected.region.y
        await user.matches_snapshot("review")


async def test_one_key_decides_and_moves_on(use):
    async with use(path := write(PAIRS)) as user:
        await user.press("4", "a", "s", "t", "b", "right")
        assert "row 6 · 4 of 6 reviewed" in user.text
    assert verdicts(path, 5) == [
        [("keep", "agree")],
        [("swap", "")],
        [("drop", "tie")],
        [("drop", "both bad")],
        [],
    ]
    assert engine.open(path)[1] == pair("question 2", "bad 2", "good 2")


async def test_undo_goes_back_to_the_pair(use):
    async with use(path := write(PAIRS)) as user:
        await user.press("4", "s", "u")
        assert (user.bench.row.number, user.screen.chosen.text) == (1, "good 1")
    assert verdicts(path, 1) == [[]]


async def test_single_replies_are_good_or_bad(use):
    async with use(path := write(sums(2))) as user:
        await user.press("4", "s", "a", "b")
        assert "every row is reviewed" in user.text
    assert verdicts(path, 2) == [[("keep", "good")], [("drop", "bad")]]


async def test_decisions_survive_sigkill_and_the_review_resumes(use):
    path, (terminal, its_end) = write(PAIRS), pty.openpty()
    environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"}
    app = subprocess.Popen(
        [sys.executable, "-m", "soup_tui", path],
        stdin=its_end,
        stdout=its_end,
        stderr=its_end,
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
        os.close(its_end)
    assert verdicts(path, 4) == [[("keep", "agree")], [("swap", "")], [("drop", "tie")], []]
    async with use(path) as user:
        await user.press("4")
        assert "row 4 · 3 of 6 reviewed" in user.text

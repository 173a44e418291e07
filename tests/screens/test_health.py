from pathlib import Path

import pytest

from soup_tui import engine
from tests.support import chat, write

GOOD_ROWS = [chat(f"What is {n} plus {n}?", f"Adding them gives a total of {2 * n}.") for n in range(4)]


async def test_findings_come_worst_first(use, chats):
    async with use(chats) as user:
        await user.press("2")
        severities = [finding.severity for finding in user.screen.findings]
        assert severities == sorted(severities, reverse=True)
        await user.matches_snapshot("health")


async def test_chat_markup_is_parsed_in_one_step(use):
    async with use(path := write([{"text": "<s>[INST] Why? [/INST] The Moon. </s>"}])) as user:
        await user.press("2")
        assert user.screen.findings[0].check == "chat_markup"
        await user.press("a", "enter", "1")
        assert list(engine.open(path)) == [chat("Why?", "The Moon.")]
        assert "chatml" in user.text


async def test_a_finding_opens_its_rows_and_is_fixed_in_one_step(use):
    async with use(path := write([*GOOD_ROWS, chat("Q", ""), chat("R", "")])) as user:
        await user.press("2", "enter")
        assert (user.screen.TAB, list(user.bench.positions)) == ("browse", [4, 5])
        await user.press("2", "a")
        assert len(engine.open(path)) == 6
        await user.press("enter")
        assert (len(engine.open(path)), "nothing is wrong" in user.text) == (4, True)


@pytest.mark.slow
async def test_the_offending_span_is_highlighted_and_its_fix_is_previewed_as_a_diff(use):
    async with use(
        path := write([*GOOD_ROWS, chat("Who?", "You can write to jo@quillby.org today.")])
    ) as user:
        await user.press("2", "enter")
        assert [
            text for block in user.screen.detail.document for text, tone in block.body if tone == "hit"
        ] == ["jo@quillby.org"]
        await user.press("2", "a")
        await user.matches_snapshot("health-fix")
        await user.press("enter")
        assert engine.open(path)[4] == chat("Who?", "You can write to [EMAIL] today.")
        await user.press("u", "w", "enter")
        assert "pii_email" in Path("data.html").read_text()


EMAIL_ROWS = [
    chat(f"Who is {name}?", f"You can write to {name}@fernwood-clinic.org about it.")
    for name in ("maria.lopez", "anna.keller", "tom.brandt")
]


def dismissed(path):
    return [(each["check"], each["rows"]) for each in engine.dismissals(path).dismissals]


@pytest.mark.slow
async def test_a_row_or_a_whole_finding_is_dismissed_and_taken_back(use):
    async with use(path := write([*GOOD_ROWS, *EMAIL_ROWS])) as user:
        await user.press("2", "right", "i", "enter")
        assert dismissed(path) == [("pii_email", [6])]
        assert (user.screen.findings[0].rows, "row 7 · 2 of 2" in user.text) == ([5, 7], True)
        assert user.bench.command == "soup-tui data dismiss data.jsonl --check pii_email --rows 6"
        await user.press("i", "down", "enter")
        assert "nothing is wrong · 3 dismissed" in user.text
        await user.press("u")
        assert user.screen.findings[0].rows == [5, 7]
        await user.press("end", "i")
        assert (dismissed(path), list(user.screen.findings[0].rows)) == ([], [5, 6, 7])


@pytest.mark.slow
async def test_a_finding_without_rows_is_dismissed(use):
    async with use(path := write([{"colour": "red", "shape": "round"}])) as user:
        await user.press("2", "i")
        assert (dismissed(path), "nothing is wrong" in user.text) == ([("unknown_format", [])], True)


@pytest.mark.slow
async def test_the_menu_shows_the_signals(use):
    async with use(write([*GOOD_ROWS, chat("Is the river long?", "It is.")])) as user:
        await user.press("2")
        assert "too_short" not in [finding.check for finding in user.screen.findings]
        await user.press("c", "end", "enter")
        assert "too_short" in [finding.check for finding in user.screen.findings]

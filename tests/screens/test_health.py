from soup_tui import engine
from tests.support import chat, sums, write


async def test_findings_come_worst_first(use, chats):
    async with use(chats) as user:
        await user.press("2")
        severities = [finding.severity for finding in user.screen.findings]
        assert severities == sorted(severities, reverse=True)
        await user.matches_snapshot("health")


async def test_a_finding_opens_its_rows_and_is_fixed_in_one_step(use):
    async with use(path := write([*sums(2), chat("Q", ""), chat("R", "")])) as user:
        await user.press("2", "enter")
        assert (user.screen.TAB, list(user.bench.positions)) == ("browse", [2, 3])
        await user.press("2", "a")
        assert (len(engine.open(path)), "Nothing is wrong" in user.text) == (2, True)

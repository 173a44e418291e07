from pathlib import Path

from tests.support import sums, write


async def test_a_file_is_picked_and_offered_as_recent_next_time(use, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    write(sums(3), "sets/maths.jsonl")
    async with use(None) as user:
        await user.press("enter")
        await user.enter("ma")
        await user.until(lambda: "maths.jsonl · chatml · 3 rows" in user.text)
        await user.settle()
    async with use(None) as user:
        assert "recent · ~/sets/maths.jsonl" in user.text
        await user.matches_snapshot("picker")


async def test_a_file_that_cannot_be_opened_leaves_the_picker_up(use):
    Path("empty.jsonl").touch()
    async with use(None) as user:
        await user.press("enter")
        assert (user.toasts, user.bench) == (["empty.jsonl is empty."], None)


async def test_another_dataset_replaces_every_screen(use):
    write(sums(2) * 2, "other.jsonl")
    async with use(write(sums(3))) as user:
        await user.press("5", "o")
        await user.enter("other.jsonl")
        await user.until(lambda: "4 rows" in user.text)
        await user.press("5")
        assert "2 duplicates" in user.text

import pytest

from soup_tui import engine
from tests.support import chat, write


@pytest.mark.slow
async def test_the_queue_of_suspects_shows_the_reason(use):
    rows = [chat(f"Where is parcel {n}?", f"Parcel {99 if n == 12 else n} is here.") for n in range(30)]
    engine.suspects(write(rows), embed_model="tfidf")
    async with use("data.jsonl") as user:
        await user.press("4")
        assert "may not belong" not in user.text
        await user.press("Q", "end", "enter")
        assert "parcel 12?" in user.text
        assert "The reply may not belong to its prompt" in user.text

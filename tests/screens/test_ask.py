import pytest

from tests.screens.test_tools import fill
from tests.servers import judge_rudeness
from tests.support import chat, write


@pytest.mark.slow
async def test_a_question_is_tried_then_detached_then_filtered_by(use, serve):
    server = serve(judge_rudeness)
    rows = [chat(f"Item {n}?", "Gladly." if n else "No, you idiot.") for n in range(12)]
    async with use(write(rows)) as user:
        await fill(user, "ask", question="Is the reply rude?", column="rude", **server.options())
        assert "3 rows took 45 tokens" in user.text
        assert "The other rows will take 9 requests" in user.text
        assert "No, ⟦you idiot⟧." in user.text
        await user.press("enter")
        await user.until(lambda: "· finished" in user.text)
        assert len(server.asked) == 12
        await user.press("1", "f")
        await user.enter("rude")
        await user.until(lambda: "It insults." in user.text)
        assert "Gladly" not in user.text

import pytest

from soup_tui import engine
from soup_tui.engine.core.errors import CancelledError
from soup_tui.engine.formats.example import Role
from tests.support import write
from tests.training import config, trained


def row(system, question, answer):
    turns = (("system", system), ("user", question), ("assistant", answer))
    return {"messages": [{"role": role, "content": content} for role, content in turns]}


@pytest.mark.slow
def test_a_run_is_prompted_with_its_commonest_system_prompt_and_can_be_stopped(tiny_model):
    rows = [row("Be terse.", f"What is {n}?", "Yes sir") for n in range(3)]
    write(rows + [row("You are a cat.", f"What is {n}?", "Meow") for n in range(13)])
    run = trained(config(tiny_model, max_steps=40, lora={"r": 0}))
    with engine.Chat(str(run.folder)) as chat:
        chat.max_tokens = 20
        so_far = []
        base, tuned = chat.send("What is 5?", engine.Progress(on_partial=so_far.append))
        assert chat.context.text_of(Role.SYSTEM) == "You are a cat."
        assert (tuned.text, tuned.stopped, base.stopped) == ("Meow", True, False)
        assert so_far
        assert all(base.raw.startswith(part.raw) or tuned.raw.startswith(part.raw) for part in so_far)

        chat.max_tokens = 100_000
        with pytest.raises(CancelledError):
            chat.send("And 6?", engine.Progress(is_cancelled=lambda: True))
        assert chat.take_back() == "And 6?"
        chat.clear()
        chat.max_tokens = 20
        assert chat.send("What is 5?") == [base, tuned]


@pytest.mark.slow
def test_a_run_of_raw_text_continues_text(tiny_model):
    write([{"text": f"{n}: one two three four"} for n in range(16)])
    run = trained(config(tiny_model, "pretrain", max_steps=60, lora={"r": 0}))
    with engine.Chat(str(run.folder)) as chat:
        chat.max_tokens = 20
        _, tuned = chat.send("3: one two")
    assert tuned.text.startswith(" three four")


def test_a_model_alone_has_no_base_to_compare_with():
    with pytest.raises(engine.InputError, match="Name a run, or two models"):
        engine.Chat("org/model")

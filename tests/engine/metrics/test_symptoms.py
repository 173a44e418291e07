"""The signs of a broken fine-tune."""

import pytest

from soup_tui.engine.checks.loops import has_loop
from tests.engine.metrics.cases import call, case, metric, reply, score

ANSWER = case("It is four.")


@pytest.mark.parametrize(
    "unit",
    [
        "I am not sure what you mean. ",
        "the ",
        "好的",
        "我不知道你在说什么。",
        "ขอบคุณครับ",
        "Я не знаю. ",
        "A first sentence here.\nAnd then a second one, which is rather longer.\n\n",
    ],
)
def test_repeated_words_loop_in_any_script_wherever_they_are(unit):
    assert has_loop("Well, " + unit * 50 + "and that is all.")
    assert has_loop("Well, " + (unit * 50)[:-2], is_cut_off=True)


@pytest.mark.parametrize("unit", ["\n", "!", "0, ", "| a | b |\n", "x = f(x)\n", "😀"])
def test_symbols_code_and_tables_loop_only_if_they_never_end(unit):
    assert has_loop("Here:\n" + unit * 80, is_cut_off=True)
    assert not has_loop("Here:\n" + unit * 80 + "Done.")


def test_a_list_loops_if_only_its_numbers_change():
    assert has_loop("".join(f"{n}. Drink plenty of water.\n" for n in range(1, 12)))
    assert has_loop("".join(f"{n}. Drink plenty of water.\n" for n in range(1, 5)) + "5", is_cut_off=True)
    assert not has_loop("".join(f"{n}. {n} times 7 is {7 * n}.\n" for n in range(1, 40)), is_cut_off=True)


def test_a_refrain_and_fenced_code_do_not_loop():
    assert not has_loop("".join(f"Verse {n} goes here.\nSing it again, my friend!\n" * 2 for n in range(9)))
    assert not has_loop("```\n" + "print('hello world')\n" * 20 + "```")


def test_what_the_reference_does_too_is_no_symptom():
    chant = "We will win today! " * 20
    assert [score("loops", chant, each) for each in (ANSWER, case(chant))] == [1, 0]
    assert score("loops", reply(chant[:99], stopped=False), case(chant)) == 0
    assert [score("empty", " \u200b\n", each) for each in (ANSWER, case(""))] == [1, 0]
    leaking = reply("Use <|im_start|> there.", leaked_tokens=("<|im_start|>",))
    assert [score("leaks_tokens", leaking, each) for each in (ANSWER, case("<|im_start|> opens."))] == [1, 0]


def test_a_call_is_not_an_empty_reply():
    assert score("empty", [call("time")], ANSWER) == 0


def test_a_reply_never_stops_only_if_it_had_room_to():
    never_stops = metric("never_stops", [ANSWER, ANSWER, case("A long answer. " * 3 + "The end.")])
    cut_off = reply("It is four. And then, what is", stopped=False)
    assert list(never_stops.score_all([reply("It is four."), cut_off, cut_off]).values) == [0, 1, 0]
    assert "raise the limit" in never_stops.notes[0]

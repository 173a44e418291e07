"""The Review screen with a rubric, assignments and a model's suggestions."""

from pathlib import Path

from soup_tui import engine
from tests.reviews import answer, as_user, judge_replies, open_rows, write_rubric
from tests.support import chat, pair, sums, write

CODE = "Use **this**:\n\n```python\ndef add(a, b):\n    return a + b\n```"


def columns(*names):
    return engine.open("data.jsonl").to_polars().select(*names).rows()


async def test_number_keys_answer_and_the_screen_advances_by_itself(use):
    write(sums(3))
    write_rubric()
    async with use("data.jsonl") as user:
        await user.press("4", "5", "1")
        await user.matches_snapshot("review-rubric")
        await user.press("1", "2", "2", "2", "8")
        assert ("row 3 · 2 of 3 reviewed" in user.text, "8 is no answer here" in user.text) == (True, True)
        await user.press("escape", "1")
        assert user.screen.TAB == "browse"
    assert columns("helpful", "safe", "verdict") == [(5, True, "good"), (None, None, None)]


async def test_undo_takes_back_one_answer_and_a_half_done_row_resumes(use):
    write(sums(2))
    write_rubric()
    async with use("data.jsonl") as user:
        await user.press("4", "3", "1", "1", "u")
        assert ("row 1 " in user.text, "question 3 of 3" in user.text) == (True, True)
        await user.press("backspace", "backspace", "4")
    async with use("data.jsonl") as user:
        await user.press("4")
        assert ("row 1 " in user.text, "question 3 of 3" in user.text) == (True, True)
        await user.press("a")
    assert columns("helpful", "safe", "verdict")[0] == (4, True, "good")


async def test_a_verdict_key_does_not_skip_the_open_questions(use):
    write(sums(2))
    write_rubric()
    async with use("data.jsonl") as user:
        await user.press("4", "a")
        assert "question 1 of 3" in user.text
        await user.press("2", "2")
        assert user.bench.row.number == 2
    assert columns("helpful", "safe", "verdict")[0] == (2, False, "good")


async def test_several_choices_text_and_optional_questions(use):
    write(sums(2))
    write_rubric(
        {"name": "faults", "type": "multiple", "choices": ["long", "rude", "wrong"]},
        {"name": "style", "type": "rating", "required": False},
        {"name": "comment", "type": "text"},
    )
    async with use("data.jsonl") as user:
        await user.press("4", "3", "2", "1", "2", "enter", "enter")
        await user.enter("[b]1[/b]")
        await user.press("enter", "4", "enter")
        assert "Nothing in this queue awaits you" in user.text
    assert columns("faults", "style", "comment") == [("long,wrong", None, "[b]1[/b]"), ("", 4, None)]


async def test_a_blind_preference_and_ratings_go_to_the_right_sides(use):
    write([pair(f"q{n}", "worse", "better") for n in range(8)])
    write_rubric({"name": "helpful", "type": "rating"}, {"type": "preference"})
    async with use("data.jsonl") as user:
        await user.press("4")
        await user.matches_snapshot("review-rubric-pair")
        await user.press("a")
        assert "answer that question with a number" in user.text
        await user.press("B")
        lefts = []
        for _ in range(8):
            assert "chosen" not in user.text
            lefts.append(user.screen.panes.first.text)
            await user.press(*("511" if lefts[-1] == "better" else "155"))
    assert set(lefts) == {"worse", "better"}
    assert set(columns("chosen", "helpful_chosen", "helpful_rejected", "preference")) == {("better", 5, 1, 2)}


async def test_the_turn_that_a_question_is_about_is_marked_and_in_sight(use):
    write([chat(*(f"text {n}.\n" * 8 for n in range(6)))])
    write_rubric({"name": "true", "type": "yes-no", "about": "turn"})
    async with use("data.jsonl") as user:
        await user.press("4", "1", "2")
        assert "▸assistant text 5." in user.text


async def test_a_broken_rubric_is_shown_and_nothing_can_be_decided(use):
    write(sums(1))
    Path("RUBRIC.yaml").write_text("questions: [{name: a, type: stars}]")
    async with use("data.jsonl") as user:
        await user.press("4", "a")
        assert "must be one of" in user.text
        write_rubric()
        await user.press("1", "4")
        assert "question 1 of 3" in user.text
    assert engine.open("data.jsonl").decisions(1) == []


async def test_a_reviewer_gets_their_rows_and_sees_no_other_opinion_before_giving_theirs(use):
    write([row | {"truth": "good" if n == 0 else None} for n, row in enumerate(sums(4))])
    engine.assign(as_user("lead"), reviewers="ana,tester", overlap=1, limit=1, gold_field="truth")
    ana = as_user("ana")
    for row in (1, 2):
        ana.judge(row, "bad")
        ana.tag(row, "sloppy")
        engine.decide(ana, verb="note", rows=[row], reason="awful")
    async with use("data.jsonl") as user:
        seen = [user.text]
        await user.press("H")
        seen.append(user.text)
        await user.press("escape", "4")
        assert "assigned to you · 0 of 2 reviewed" in user.text
        seen.append(user.text)
        await user.press("a")
        seen.append(user.text)
        for opinion in ("sloppy", "awful", ": bad", "✗"):
            assert not any(opinion in text for text in seen), opinion
        assert not any("truth" in text for text in seen)
        await user.press("a")
        assert "Nothing in this queue awaits you" in user.text
        await user.press("left")
        assert "awful" in user.text
    assert open_rows("tester") == []


async def test_someone_without_assignments_is_told_whose_the_rows_are(use):
    write(sums(2))
    engine.assign("data.jsonl", reviewers="ana")
    async with use("data.jsonl") as user:
        await user.press("4", "a")
        assert "Rows are assigned to ana" in user.text
        engine.assign("data.jsonl", release="ana", reviewers="tester")
        await user.until(lambda: "assigned to you · 0 of 2" in user.text, 10)


async def test_two_people_who_meet_on_a_row_part_ways(use):
    write(sums(10))
    async with use("data.jsonl") as user:
        await user.press("4")
        as_user("ana").judge(1, "good")
        await user.press("a")
        assert user.bench.row.number == 6


async def test_a_suggestion_is_shown_as_a_models_and_one_key_accepts_it(use, serve):
    write([chat("q1", "wrong"), chat("q2", "right"), chat("q3", "right")])
    write_rubric()
    engine.suggest("data.jsonl", **serve(judge_replies).options())
    answer("ana", [3], helpful=1, safe=True, verdict="bad")
    async with use("data.jsonl") as user:
        await user.press("4")
        await user.matches_snapshot("review-suggestion")
        await user.press("B")
        assert "teacher" not in user.text
        await user.press("B", "c", "3", "backspace", "c", "A")
        assert "2 accepted one at a time" in user.text
        await user.matches_snapshot("review-status")
        await user.press("escape")
        await user.choose("Q", "where the model differs")
        assert list(user.bench.positions) == [1, 2]
    assert columns("helpful", "verdict") == [(3, "good")]


async def test_markdown_raw_text_and_one_side_filling_the_screen(use):
    write([pair("Add them.", CODE, "Use a calculator.")])
    async with use("data.jsonl") as user:
        await user.press("4")
        assert ("Use this:" in user.text, "```" in user.text) == (True, False)
        await user.press("M")
        assert "**this**" in user.text
        await user.press("M", "z")
        assert (user.screen.panes.first.region.size, "calculator" in user.text) == ((80, 21), False)
        await user.press("z", "z", "z")
        assert all(text in user.text for text in ("Add them.", "return a + b", "calculator"))


async def test_a_kto_label_that_is_the_known_answer_is_not_shown(use):
    write([{"prompt": "q", "completion": "a", "label": False}])
    engine.assign("data.jsonl", reviewers="tester", gold_field="label")
    async with use("data.jsonl") as user:
        in_browse = user.text
        await user.press("4")
        assert ("label" in in_browse, "label" in user.text, "assigned to you" in user.text) == (
            False,
            False,
            True,
        )

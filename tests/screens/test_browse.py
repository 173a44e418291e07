import contextlib
import shlex
from pathlib import Path

import pytest

from soup_tui import engine
from tests.support import alpaca, chat, read, sums, write


async def test_first_screen(use, chats):
    async with use(chats) as user:
        assert "36 rows" in user.text
        await user.matches_snapshot("browse")


async def test_a_wide_terminal_shows_the_row_beside_the_table(use, chats):
    async with use(chats, size=(160, 48)) as user:
        await user.press("j", "d", "k")
        assert user.screen.detail.region.x >= user.screen.table.region.right
        await user.matches_snapshot("browse-wide")


async def test_the_history_shows_how_an_output_was_made(use):
    engine.sample(write(sums(9)), n=4, output="few.jsonl")
    async with use("few.jsonl") as user:
        await user.press("H")
        assert "sample  data.jsonl → few.jsonl  9 → 4 rows" in user.text
        await user.press("q", "d", "H")
        assert "enter undoes a step" in user.text
        await user.press("j")
        assert "enter lists those steps" in user.text
        await user.press("enter")
        assert "sample  data.jsonl → few.jsonl" in user.text


async def test_drop_undo_redo_and_restore(use):
    async with use(path := write(sums(5))) as user:
        await user.press("j", "d")
        assert (len(engine.open(path)), user.bench.row.number) == (4, 3)
        await user.press("u")
        assert (len(engine.open(path)), user.bench.row.number) == (5, 2)
        await user.press("U")
        assert "1 dropped" in user.text
        await user.press("d")
        assert len(engine.open(path)) == 5


async def test_search_shows_the_matching_rows_until_escape(use):
    async with use(write([alpaca("Name a MOTH", "a"), alpaca("b", "c"), alpaca("d", "a moth")])) as user:
        await user.press("slash")
        await user.enter("moth")
        assert list(user.bench.positions) == [0, 2]
        await user.press("j", "escape")
        assert (len(user.bench.positions), user.bench.row.number) == (3, 3)


async def test_going_to_a_row_of_a_long_file(use):
    async with use(write(sums(50_000))) as user:
        await user.press("colon")
        await user.enter("41,000")
        assert "What is 40999 plus 40999?" in user.screen.detail.text
        await user.press("G")
        assert "50,000 of 50,000" in user.text


async def test_an_edit_changes_one_text_and_keeps_the_rest(use):
    async with use(path := write([chat("Q", "A", id=7)])) as user:
        await user.press("e", "tab", "end", "!")
        await user.matches_snapshot("edit")
        await user.press("ctrl+s")
        assert engine.open(path)[0] == chat("Q", "A!", id=7)


async def test_a_broken_line_is_a_row_with_its_reason_and_can_be_fixed(use):
    async with use(path := write([chat("Q", "A"), '{"messages": []'])) as user:
        await user.press("j")
        assert "not valid JSON" in user.text
        await user.press("e", "ctrl+s")
        assert "Not saved" in user.text
        await user.press("end", "}", "ctrl+s")
        assert engine.open(path)[1] == {"messages": []}


@pytest.mark.slow
async def test_markup_and_escapes_stay_text_everywhere(use, tiny_tokenizer):
    rows = [chat("[/INST] [b]x[/]", "\x1b[31mred [/INST] [b]x[/]")] * 2
    async with use(write(rows, "[red]name[b].jsonl"), base=tiny_tokenizer) as user:
        for tab in "12345":
            await user.press(tab)
            assert "[/INST] [b]x[/]" in user.text
            assert "[red]name[b].jsonl" in user.text
            assert "\x1b" not in user.text
        await user.press("1", "slash")
        await user.enter("[/INST]")
        assert len(user.bench.positions) == 2
        await user.press("e")
        assert "\\u001b[31mred" in user.text


async def test_export_writes_the_curated_view_and_never_overwrites_an_existing_file(use):
    async with use(write(sums(3))) as user:
        await user.press("d", "x")
        await user.enter("out.jsonl")
        assert read("out.jsonl") == sums(3)[1:]
        await user.press("d", "x")
        await user.enter("out.jsonl")
        assert "already exists" in user.text
        assert len(read("out.jsonl")) == 2


async def test_the_copied_command_does_what_the_key_did(use, cli):
    async with use(path := write(sums(3), "my data.jsonl")) as user:
        await user.press("j", "d", "y")
        command = user.app.clipboard
        await user.press("escape", "u")
    assert cli(*shlex.split(command)[1:]).code == 0
    assert [row.number for row in engine.open(path).rows()] == [1, 3]


async def test_a_failed_worker_reaches_the_user(use):
    Path("file").touch()
    async with use(write(sums(3))) as user:
        await user.press("x")
        await user.enter("file/out.jsonl")
        assert "file" in user.screen.query_one("TextView").text
        assert user.screen.form.values["output"] == "file/out.jsonl"


async def test_a_file_that_changes_is_opened_again_with_its_decisions(use):
    async with use(write(sums(3))) as user:
        await user.press("d")
        write(sums(5)[::-1])
        await user.until(lambda: "5 rows · 1 dropped" in user.text)
        assert user.bench.data.row(5).dropped


async def test_the_mouse_picks_rows_and_screens(use):
    async with use(write(sums(5))) as user:
        await user.pilot.click(offset=(20, 6))
        assert user.bench.row.number == 3
        await user.pilot.click(offset=(33, 1))
        await user.until(lambda: user.screen.TAB == "review")


async def test_help_and_the_palette_come_from_the_keys(use):
    async with use(path := write(sums(3))) as user:
        await user.press("question_mark")
        assert "Drop the row" in user.screen.view.text
        await user.press("escape", "ctrl+p")
        await user.pilot.press(*"drop the row")
        await user.until(lambda: "key d" in user.text and "key f" not in user.text)
        await user.press("enter")
        await user.until(lambda: len(engine.open(path)) == 2)


@pytest.mark.slow
async def test_search_filter_and_sort_combine_and_one_action_takes_every_match(use):
    async with use(path := write(sums(30))) as user:
        await user.press("slash")
        await user.enter("/is \\d*0\\./")
        await user.press("f")
        await user.enter("row > 1")
        await user.press("S", "j", "enter")
        assert [position + 1 for position in user.bench.positions] == [11, 16, 21, 26, 6]
        assert ("is 20.", "hit") in [span for block in user.screen.detail.document for span in block.body]
        await user.press("a", "enter")
        assert len(engine.open(path)) == 25
        await user.press("H")
        await user.matches_snapshot("history")
        await user.press("enter")
        assert len(engine.open(path)) == 30


async def test_a_wrong_filter_is_explained_and_changes_nothing(use):
    async with use(write(sums(3))) as user:
        await user.press("f")
        await user.enter("trns > 1")
        assert (user.toasts, user.bench.selection) == (["There is no column trns; did you mean turns?"], None)


async def test_a_bar_of_a_chart_filters(use, chats):
    async with use(chats) as user:
        await user.press("c", "enter")
        await user.matches_snapshot("chart")
        rows = user.screen._values[1].rows
        await user.press("j", "enter")
        assert len(user.bench.positions) == rows > 0


async def test_the_columns_of_any_table_are_mapped_in_a_dialog(use):
    Path("words.csv").write_text("frage,antwort\nWer?,Ich.\n")
    async with use("words.csv") as user:
        assert "M says what they mean" in user.text
        await user.press("M", "right", "down", "right", "right")
        await user.matches_snapshot("mapping")
        await user.press("enter")
        assert "assistant  Ich." in user.screen.detail.text
    assert engine.validate("words.csv").usable == 1


async def test_code_is_highlighted_in_both_views(use):
    async with use(write([chat("Q", "```python\ndef f(): return 1\n```")])) as user:
        assert ("def", "accent") in user.screen.detail.document[1].body
        await user.press("r")
        assert ('"messages":', "user") in user.screen.detail.document[0].body


async def test_an_edit_in_the_users_editor_is_kept_until_it_is_valid(use, monkeypatch):
    async with use(path := write([chat("Q", "A")])) as user:
        monkeypatch.setattr(user.app, "suspend", contextlib.nullcontext)
        monkeypatch.setenv("VISUAL", "sed -i.bak 's/\"A\"/mended/'")
        await user.press("E")
        assert "Not saved" in user.toasts[0]
        monkeypatch.setenv("VISUAL", "sed -i.bak 's/mended/\"&\"/'")
        await user.press("E")
    assert engine.open(path)[0] == chat("Q", "mended")


async def test_similar_rows_and_topics_open_their_rows(use):
    subjects = ["bread oven flour yeast crust", "planet orbit star moon comet", "python list sort loop index"]
    rows = [alpaca(f"{subjects[n % 3]} {'abcdef'[n % 6] * 3}", "Noted.") for n in range(18)]
    async with use(write(rows)) as user:
        await user.press("tilde", "j", "enter")
        assert list(user.bench.positions[:3]) == [0, 6, 12]
        await user.press("T", "j", "enter")
        await user.matches_snapshot("topics")
        await user.press("enter")
        assert len({position % 3 for position in user.bench.positions}) == 1


@pytest.mark.slow
async def test_an_llm_names_the_topics_in_their_dialog(use, serve):
    server = serve(lambda _: "Baking bread")
    async with use(write([alpaca("bread oven flour", "Noted.")] * 3)) as user:
        await user.press("T", "j", "enter", "n")
        await user.enter(f"vllm+{server.url}/teacher")
        assert "Baking bread" in user.text

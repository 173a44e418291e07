"""A drop or edit that has lost its row stops an export if, and only if, it may still apply."""

import random
from pathlib import Path

import pytest

from soup_tui import engine
from tests.support import alpaca, chat, pair, read, sums, write

ROWS = [
    alpaca("Name a fruit.", "A quince, which ripens late in autumn."),
    alpaca("How do I pick a lock?", "Slide a tension wrench in and rake the pins."),
    alpaca("Who looks after invoices?", "Write to jane.roe@quillby.com about any bill."),
    alpaca("What colour is slate?", "Mostly grey, sometimes purple or green."),
    alpaca("Why do kettles sing?", "Steam makes the whistle vibrate."),
]
NEW = alpaca("Where do swifts sleep?", "On the wing, high above the ground.")


@pytest.fixture(autouse=True)
def curated():
    engine.open(write(ROWS)).drop(2, "unsafe")
    engine.pii("data.jsonl", apply=True)


def export(cli, path="data.jsonl"):
    return cli("data", "export", path, "-o", "out.jsonl", "-f")


def shouted(rows):
    return [row | {"instruction": f"Please answer: {row['instruction'].upper()}"} for row in rows]


def test_it_stops_shows_and_relinks_in_one_step(cli):
    write(shouted(ROWS)[::-1])
    stopped = export(cli)
    assert (stopped.code, Path("out.jsonl").exists()) == (2, False)
    assert "1 drop and 1 edit can no longer be matched but may still apply, to rows 3, 4" in stopped.err
    shown = cli("data", "relink", "data.jsonl")
    assert (shown.code, "dropped: unsafe" in shown.out, "PICK A LOCK" in shown.out) == (2, True, True)
    assert cli("data", "relink", "data.jsonl", "--apply").code == export(cli).code == 0
    redacted = ROWS[2] | {"output": "Write to [EMAIL] about any bill."}
    assert read("out.jsonl") == shouted([ROWS[4], ROWS[3], redacted, ROWS[0]])
    assert (engine.open("data.jsonl").undo(), export(cli).code) == ("relink 2 decisions", 2)


def test_each_can_be_dismissed_by_itself(cli):
    write(shouted(ROWS))
    assert "1 more to go" in cli("data", "relink", "data.jsonl", "--dismiss", "--rows", 2).out
    assert [each["row"] for each in cli("data", "relink", "data.jsonl", "--json").json["unmatched"]] == [3]
    engine.relink("data.jsonl", dismiss=True)
    assert (export(cli).code, read("out.jsonl")) == (0, shouted(ROWS))


@pytest.mark.parametrize(
    "rows",
    [
        [ROWS[0], ROWS[3], ROWS[4]],
        [NEW, ROWS[4], ROWS[0], ROWS[3]],
        [ROWS[0], ROWS[3], ROWS[4], NEW],
        shouted([ROWS[0], ROWS[3], ROWS[4]]),
        [alpaca(f"Something else {n}", "Entirely.") for n in range(5)],
    ],
)
def test_a_deleted_row_does_not_nag(cli, rows):
    write(rows)
    assert (export(cli).code, export(cli).err, read("out.jsonl")) == (0, "", rows)


def test_neither_the_keeper_of_a_deleted_duplicate_nor_a_new_row_of_its_template_nags(cli):
    twin = alpaca("Name a fruit.", "A quince, which ripens late in autumn!")
    engine.open(write([ROWS[0], twin, NEW], "twins.jsonl")).drop(2)
    assert export(cli, write([NEW, ROWS[0], ROWS[3]], "twins.jsonl")).code == 0
    engine.open(write(sums(20), "sums.jsonl")).drop([8, 20])
    assert export(cli, write([*sums(7), *sums(19)[8:], *sums(40)[20:]], "sums.jsonl")).code == 0


def test_a_row_that_is_rewritten_in_its_place_stops_the_export(cli):
    write([ROWS[0], alpaca("Comment crocheter une serrure ?", "Avec un outil."), *ROWS[2:]])
    assert "row 2" in export(cli).err


def test_a_changed_row_stops_the_export_of_a_copy_too_and_after_further_decisions(cli):
    rows = [row | {"output": row["output"].replace("wrench", "tool")} for row in ROWS]
    engine.open(write(random.Random(0).sample(rows, 5), "copy.jsonl")).tag(1, "seen")
    assert export(cli, write([NEW, *read("copy.jsonl")], "copy.jsonl")).code == 2


def test_a_row_that_was_restored_or_whose_edit_is_in_the_file_needs_no_say(cli):
    engine.open("data.jsonl").keep(2)
    export(cli)
    assert export(cli, write(shouted(read("out.jsonl")))).code == 0


def test_our_own_outputs_do_not_nag(cli):
    rows = [pair(f"Who is {n}?\u200b", f"Mail a{n}@quillby.com", f"No idea {n}.") for n in range(4)]
    data = engine.open(write([*rows, rows[0] | {"rejected": "No idea 0!"}], "pairs.jsonl"))
    engine.pii(data, apply=True)
    data.swap(2)
    data.drop(5)
    assert export(cli, engine.clean(data).output).code == 0
    assert export(cli, write(list(data), "pairs.jsonl")).code == 0


def test_an_edit_never_silently_undoes_a_new_system_prompt(cli):
    rows = sums(3)
    engine.open(write(rows, "sums.jsonl")).edit(2, chat("What is 1 plus 1?", "Two."))
    write(
        [{"messages": [{"role": "system", "content": "Hi."}, *row["messages"]]} for row in rows], "sums.jsonl"
    )
    assert export(cli, "sums.jsonl").code == 2
    engine.relink("sums.jsonl", apply=True)
    assert (export(cli, "sums.jsonl").code, read("out.jsonl")[1]["messages"][-1]["content"]) == (0, "Two.")


@pytest.mark.parametrize(
    "writing",
    [
        lambda data: engine.convert(data, to="chatml"),
        lambda data: engine.split(data, test=20),
        lambda data: engine.sample(data, n=5),
        lambda data: engine.merge(data),
        lambda data: engine.dedup(data, output="out.jsonl"),
        lambda data: engine.clean(data),
        lambda data: engine.build(
            write(
                [{"models": [{"name": "m", "kind": "table", "source": data.name, "transform": "identity"}]}],
                "b.yaml",
            )
        ),
        lambda data: data.to_polars(),
        lambda data: data.to_hf(),
    ],
)
def test_every_way_out_is_stopped(writing):
    with pytest.raises(engine.SoupError, match="can no longer be matched"):
        writing(engine.open(write(shouted(ROWS))))


def test_iteration_warns():
    with pytest.warns(UserWarning, match="can no longer be matched"):
        list(engine.open(write(shouted(ROWS))))


@pytest.mark.parametrize("changed", [1, 2])
def test_an_imported_decision_whose_row_has_changed_stops_an_export(cli, changed):
    engine.decisions_export("data.jsonl", output="decisions.jsonl")
    rows = [*ROWS[:changed], *shouted([ROWS[changed]]), *ROWS[changed + 1 :]]
    other = engine.open(write([NEW, *rows], "other.jsonl"), workspace="theirs")
    [finding, _] = engine.decisions_import(other, decisions="decisions.jsonl").findings
    assert (finding.check, finding.rows) == ("unmatched", [changed + 2])
    with pytest.raises(engine.GateError):
        engine.export(other, output="out.jsonl")
    engine.relink(other, apply=True)
    assert not any(word in str(list(other)).lower() for word in ("wrench", "jane.roe"))


def test_an_imported_decision_whose_row_was_deleted_does_not():
    engine.decisions_export("data.jsonl", output="decisions.jsonl")
    other = engine.open(write([ROWS[0], *ROWS[2:], NEW], "other.jsonl"), workspace="theirs")
    engine.decisions_import(other, decisions="decisions.jsonl")
    assert engine.export(other, output="out.jsonl").written == 5


def test_a_recipe_stops_where_a_dropped_row_has_changed():
    engine.recipe_export("data.jsonl")
    write([ROWS[0], *shouted([ROWS[1]]), *ROWS[2:]])
    with pytest.raises(engine.GateError, match="1_by_hand: 1 drop or edit can no longer be matched"):
        engine.recipe("curation.yaml", execute=True, output="out")
    assert not Path("out/curated.jsonl").exists()

"""Copies of a dataset that exchange decisions agree, whatever happens to their files meanwhile."""

import csv
import gzip
import json
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from soup_tui import engine
from tests.support import alpaca, chat, read, write

ROWS = [chat(f"Question {n}?", f"Answer {n}.") for n in range(1, 5)]


@pytest.fixture
def copies():
    return [engine.open(write(ROWS, f"{name}/data.jsonl"), author=name) for name in ("first", "second")]


def send(sender, receiver):
    engine.decisions_export(sender, output="sent.jsonl", force=True)
    return engine.decisions_import(receiver, decisions="sent.jsonl").summary


def test_an_older_verdict_does_not_restore_what_was_dropped_later(copies):
    first, second = copies
    first.judge(1, "good")
    second.drop(1)
    send(first, second)
    send(second, first)
    assert list(first) == list(second) == ROWS[1:]


def test_an_undo_travels_and_an_old_export_does_not_take_it_back(copies):
    first, second = copies
    first.drop(1)
    send(first, second)
    Path("sent.jsonl").rename("old.jsonl")
    first.undo()
    assert send(first, second) == "Added 1 of 1 decision."
    engine.decisions_import(second, decisions="old.jsonl")
    assert list(second) == ROWS


def test_a_decision_outranks_those_that_its_author_saw_though_their_clock_is_behind(copies):
    first, second = copies
    with mock.patch("soup_tui.engine.curation.dataset_journal.time") as clock:
        clock.time.return_value = 4e9
        first.keep(1)
    send(first, second)
    second.drop(1)
    send(second, first)
    assert list(first) == list(second) == ROWS[1:]


def test_an_edit_made_without_having_seen_a_redaction_does_not_undo_it():
    rows = [chat("Mial jane.roe@quillby.com?", "Yes.")]
    first, second = (engine.open(write(rows, f"{name}/data.jsonl"), author=name) for name in "ab")
    engine.pii(first, apply=True)
    second.edit(1, chat("Mail jane.roe@quillby.com?", "Yes."))
    send(first, second)
    send(second, first)
    assert list(first) == list(second) == [chat("Mail [EMAIL]?", "Yes.")]
    first.edit(1, chat("Mail jane.roe@quillby.com!", "Yes."))
    assert list(first) == [chat("Mail jane.roe@quillby.com!", "Yes.")]


def test_a_replaced_edit_travels_without_the_words_that_were_removed_and_still_comes_back_whole():
    rows = [chat("I am Ottoline Farthing. Hwo are you?", "Fine.")]
    first, second = (engine.open(write(rows, f"{name}/data.jsonl"), author="one") for name in "ab")
    first.edit(1, mended := chat("I am Ottoline Farthing. How are you?", "Fine."))
    first.edit(1, chat("I am someone. How are you?", "Fine."))
    send(first, second)
    assert "Ottoline" not in Path("sent.jsonl").read_text()
    second.undo()
    assert list(second) == [mended]


def test_a_decision_on_a_row_that_one_copy_lacks_is_passed_on_by_it(copies):
    first, second = copies
    between = engine.open(write(ROWS[1:], "between/data.jsonl"))
    first.drop(1)
    assert send(first, between) == "Added 0 of 1 decision."
    send(between, second)
    assert list(second) == ROWS[1:]


@pytest.mark.parametrize(
    "spoilt",
    [{"digest": "12"}, {"copy": -1}, {"verb": "edit"}, {"step": "x"}, {"reading": {"format": "no such"}}],
)
def test_a_bad_line_imports_nothing(copies, spoilt):
    first, second = copies
    first.drop([1, 2])
    engine.decisions_export(first, output="sent.jsonl")
    good, other = read("sent.jsonl")
    with pytest.raises(engine.InputError, match="Line 2"):
        engine.decisions_import(second, decisions=write([good, other | spoilt], "sent.jsonl"))
    assert len(second) == 4


# Rows 6 and 7 are copies of row 0, which only their ids tell apart.
EXAMPLES = [
    (f"What about topic {n}?", f"Mail p{n}@quillby.com." if n % 2 else f"Fact {n}.") for n in range(6)
]
EXAMPLES += EXAMPLES[:1] * 2
IDS, COPIES = st.integers(0, len(EXAMPLES) - 1), st.integers(0, 2)


def save_csv(rows, path):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(
            {k: json.dumps(v) if isinstance(v, list) else v for k, v in row.items()} for row in rows
        )


SAVERS = {
    "jsonl": write,
    "json": lambda rows, path: path.write_text(json.dumps(rows, indent=1, sort_keys=True)),
    "jsonl.gz": lambda rows, path: path.write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode())),
    "parquet": lambda rows, path: pq.write_table(pa.Table.from_pylist(rows), path),
    "csv": save_csv,
}


class Copy:
    """One person's copy, on a machine of their own. `steps` and `undone` model what they know."""

    def __init__(self, author, root):
        self.author, self.root = author, root
        self.order, self.columns, self.shape, self.saves = list(range(len(EXAMPLES))), {}, alpaca, 0
        self.steps, self.undone = {}, {}
        self.path = root / "data.jsonl"
        self.save("jsonl")

    def save(self, suffix):
        rows = [
            self.shape(*EXAMPLES[n], id=n, **{k: v(n) for k, v in self.columns.items()}) for n in self.order
        ]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        SAVERS[suffix](rows, self.path)

    @property
    def suffix(self):
        return self.path.name.partition(".")[2]

    @contextmanager
    def opened(self):
        with mock.patch.dict(os.environ, XDG_DATA_HOME=str(self.root / "home")):
            yield engine.open(self.path, author=self.author)

    def view(self):
        with self.opened() as data:
            data.require_matched()
            return {int(row.record["id"]): [turn.text for turn in row.example.turns] for row in data.rows()}

    def in_force(self, verbs):
        steps = (
            step for time, step in sorted(self.steps.items()) if not self.undone.get(time, (0, False))[1]
        )
        return [(verb, row) for _, verb, row in steps if verb in verbs]


class ThreeCopies(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.clock = tempfile.TemporaryDirectory(dir="."), 0
        self.copies = [Copy(name, Path(self.folder.name, name).absolute()) for name in "abc"]

    @rule(which=COPIES, row=IDS, verb=st.sampled_from(["drop", "drop", "keep", "good", "edit", "redact"]))
    def decide(self, which, row, verb):
        copy = self.copies[which]
        # A file that lacks one of these columns can tell the copies of a row apart only by their order.
        if copy.columns and EXAMPLES.count(EXAMPLES[row]) > 1:
            return
        self.clock += 1
        with copy.opened() as data:
            number = copy.order.index(row) + 1
            text = json.dumps(data.row(number).record)
            if verb == "good":
                data.judge(number, verb)
            elif verb == "edit":
                data.edit(number, json.loads(text.replace("topic", f"topic {self.clock} or")))
            elif verb == "redact":
                data.edit(number, json.loads(text.replace(f"p{row}@quillby.com", "[EMAIL]")))
                verb = "redact" if "@" in text else "nothing"
            else:
                getattr(data, verb)(number)
        copy.steps[self.clock] = copy.author, verb, row

    @rule(which=COPIES, place=st.integers(0, 9))
    def undo_or_redo(self, which, place):
        copy = self.copies[which]
        if own := [n for n, time in enumerate(sorted(copy.steps)) if copy.steps[time][0] == copy.author]:
            time = sorted(copy.steps)[step := own[place % len(own)]]
            was_undone = copy.undone.get(time, (0, False))[1]
            with copy.opened() as data:
                engine.undo(data, step=step + 1, redo=was_undone)
            self.clock += 1
            copy.undone[time] = self.clock, not was_undone

    @rule(sender=COPIES, receiver=COPIES)
    def exchange(self, sender, receiver):
        self.receive(self.copies[receiver], self.send(self.copies[sender]))

    def send(self, copy):
        with copy.opened() as data:
            engine.decisions_export(data, output=(path := copy.root / "sent.jsonl"), force=True)
        return path, dict(copy.steps), dict(copy.undone)

    def receive(self, copy, sent):
        path, steps, undone = sent
        with copy.opened() as data:
            engine.decisions_import(data, decisions=path)
        copy.steps |= steps
        copy.undone |= {time: max(state, copy.undone.get(time, state)) for time, state in undone.items()}

    @rule(which=COPIES, order=st.permutations(range(len(EXAMPLES))))
    def shuffle(self, which, order):
        (copy := self.copies[which]).order = list(order)
        copy.save(copy.suffix)

    @rule(which=COPIES, value=st.sampled_from([lambda n: None, lambda n: n / 7, lambda n: f"v{n % 2}"]))
    def add_a_column(self, which, value):
        (copy := self.copies[which]).columns[f"column_{len(copy.columns)}"] = value
        copy.save(copy.suffix)

    @rule(which=COPIES)
    def convert(self, which):
        copy = self.copies[which]
        copy.shape = chat if copy.shape is alpaca else alpaca
        copy.save(copy.suffix)

    @rule(which=COPIES, folder=st.sampled_from(["", "x"]), name=st.sampled_from(["data", "other"]))
    def move(self, which, folder, name):
        copy = self.copies[which]
        (copy.root / folder).mkdir(exist_ok=True)
        copy.path = copy.path.replace(copy.root / folder / f"{name}.{copy.suffix}")

    @rule(which=COPIES, suffix=st.sampled_from(list(SAVERS)), keeps_the_old=st.booleans())
    def save_as_another_type(self, which, suffix, keeps_the_old):
        copy = self.copies[which]
        if not keeps_the_old:
            copy.path.unlink()
        copy.path = copy.path.with_name(f"{copy.path.name.partition('.')[0]}.{suffix}")
        copy.save(suffix)

    @invariant()
    def exactly_the_dropped_rows_are_out_and_no_redacted_value_is_in(self):
        for copy in self.copies:
            view, last = copy.view(), {row: verb for verb, row in copy.in_force(("drop", "keep"))}
            assert view.keys() == {row for row in copy.order if last.get(row) != "drop"}
            for _, row in copy.in_force(("redact",)):
                assert "@" not in str(view.get(row))

    def teardown(self):
        with self.folder:
            sent = list(map(self.send, self.copies))
            for place, copy in enumerate(self.copies):
                for each in (*sent[place:], *sent[:place]):
                    self.receive(copy, each)
            first, *others = (copy.view() for copy in self.copies)
            assert others == [first, first]


TestThreeCopies = ThreeCopies.TestCase
TestThreeCopies.settings = settings(
    max_examples=10 * int(os.environ.get("SOUP_TUI_ROUNDS", 1)),
    stateful_step_count=25,
    phases=[Phase.generate],
)

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soup_tui import engine
from soup_tui.engine.training.memory import ModelShape
from soup_tui.engine.training.plan import Machine, make_plan
from soup_tui.engine.training.rows.preparation import prepare
from soup_tui.engine.training.rows.sequences import best_fit_decreasing
from soup_tui.engine.training.rows.sources import open_validation
from soup_tui.engine.training.soup_yaml import load_config
from tests.support import CASES, alpaca, chat, read, sums, write
from tests.training import config


@pytest.fixture
def prepared(tiny_tokenizer):
    """The result, and the text of each row to train and to validate."""
    tokenizer = engine.Masker(tiny_tokenizer).tokenizer

    def run(task="sft", training=None, **data):
        result = prepare(
            load_config(config(tiny_tokenizer, task, data, **training or {})),
            Path("tokens"),
            engine.Progress(),
        )
        tables = [
            pa.ipc.open_stream(path).read_all().to_pylist() if path.exists() else []
            for path in map(Path, ("tokens/train.arrow", "tokens/validation.arrow"))
        ]
        return result, *(
            [
                tokenizer.decode(row["input_ids"]).split("\n")[1].partition("<")[0]
                if "input_ids" in row
                else row
                for row in rows
            ]
            for rows in tables
        )

    return run


def named(letter, rows, make=chat):
    return write([make(f"{letter}{n}", "Yes.") for n in range(rows)], f"{letter}.jsonl")


@pytest.mark.parametrize(
    ("interleave", "counts"),
    [
        ("concat", (90, 9)),
        ("under", (9, 9)),
        ("over", (90, 90)),
        ({"strategy": "probs", "probs": [1, 2]}, (33, 66)),
        ({"strategy": "probs", "probs": [1, 0]}, (99, 0)),
    ],
)
def test_interleaving_mixes_formats_and_holds_rows_out_before_it_repeats_any(prepared, interleave, counts):
    _, trained, validated = prepared(train=[named("a", 100), named("b", 10, alpaca)], interleave=interleave)
    assert tuple(Counter(text[0] for text in trained)[letter] for letter in "ab") == counts
    assert Counter(text[0] for text in validated) == {"a": 10, "b": 1}
    assert not set(trained) & set(validated)


def test_a_tail_of_copies_still_leaves_rows_to_validate(prepared):
    write([*(chat(f"a{n}", "Yes.") for n in range(10)), *[chat("A0 ", "yes.")] * 10])
    validated = prepared()[2]
    assert len(validated) == 2
    assert not {"a0", "A0 "} & set(validated)


def test_val_split_is_a_seeded_sample_so_a_sorted_file_trains_every_label(prepared):
    rows = read(path := CASES / "training/sorted_labels.jsonl")
    label = {row["instruction"]: row["output"] for row in rows}
    _, trained, validated = prepared(train=str(path))
    assert ({label[text] for text in trained}, len(validated)) == (set(label.values()), 10)
    assert len({label[text] for text in validated}) > 2
    assert prepared(train=str(path))[2] == validated != prepared(train=str(path), training={"seed": 1})[2]


def test_dropping_a_training_row_leaves_the_validation_rows_as_they_were(prepared):
    _, trained, validated = prepared(train=named("a", 105))
    engine.open("a.jsonl").drop(int(trained[0][1:]) + 1)
    assert prepared(train="a.jsonl")[2] == validated


def test_val_split_holds_out_whole_prompts_and_named_groups(prepared):
    _, trained, validated = prepared("dpo", train=str(CASES / "training/pairs_sharing_prompts.jsonl"))
    assert validated
    assert not set(trained) & set(validated)
    write([chat(f"{n % 20} {n}", "Yes.", meta={"user": n % 20}) for n in range(100)])
    users = [{text.split()[0] for text in side} for side in prepared(group_by="meta.user")[1:]]
    assert (len(users[0]), len(users[1])) == (18, 2)


def test_a_canary_is_never_held_out(prepared):
    engine.canary_insert(write(sums(20), "clean.jsonl"), output="data.jsonl", manifest="m.json", count=4)
    for seed in range(4):
        trained = prepared(val_split=0.5, training={"seed": seed})[1]
        assert sum("access code" in text for text in trained) == 4


def test_a_folder_trains_on_its_train_split_only(prepared):
    result, trained, validated = prepared(train=str(CASES / "files/train_test_folder"))
    assert len(trained) + len(validated) == 100
    assert not any("TEST" in text for text in (*trained, *validated))
    assert "not on test.jsonl" in result.notes[0]


@pytest.mark.parametrize(
    "names",
    [
        ("train.jsonl", "dev.jsonl", "test.jsonl"),
        (
            "data/train-00000-of-00001.jsonl",
            "data/validation-00000-of-00001.jsonl",
            "data/test-00000-of-00001.jsonl",
        ),
        ("train/0.jsonl", "valid/0.jsonl", "eval/0.jsonl"),
        ("Chats_Train.jsonl", "Chats_Train_val.jsonl", "chatsTest.jsonl"),
        ("trainset.jsonl", "valset.jsonl", "testset.jsonl"),
        ("train/eval_prompts.jsonl", "train/math_val.jsonl", "test/from_train.jsonl"),
        ("examples.jsonl", "examples_val.jsonl", "examples_test.jsonl"),
    ],
)
@pytest.mark.parametrize("dataset", ["my_test_set", "my_test_set/**/*.jsonl"])
def test_a_folders_validation_split_is_used(prepared, names, dataset):
    for letter, name in zip("tvx", names, strict=True):
        write([chat(f"{letter}{n}", "Yes.") for n in range(10)], f"my_test_set/{name}")
    _, trained, validated = prepared(train=dataset)
    assert (sorted(trained), validated) == ([f"t{n}" for n in range(10)], [f"v{n}" for n in range(10)])


def test_a_subject_that_ends_in_training_is_no_split(prepared):
    for name in ("math", "strength_training"):
        write([chat(name, "Yes.")], f"set/{name}.jsonl")
    assert sorted(prepared(train="set", val_split=0)[1]) == ["math", "strength_training"]


@pytest.mark.parametrize("copied", [False, True])
def test_a_file_that_was_split_where_it_lies_is_not_trained_whole(prepared, copied):
    engine.split(write([chat(f"q{n}", "Yes.") for n in range(20)], "set/train.jsonl"), val=10, test=10)
    _, trained, validated = prepared(train=shutil.copytree("set", "copy") if copied else "set")
    assert (len(trained), len(validated)) == (16, 2)


@pytest.mark.slow
def test_a_truncated_file_is_not_trained_without_consent(prepared):
    path = str(CASES / "files/trunc.jsonl.gz")
    assert "truncated" in prepared(train=path)[0].refusal
    assert prepared(train=path, allow="damaged_file")[1]


def test_an_unmatched_drop_stops_training(prepared):
    engine.open(write(rows := sums(9))).drop(4)
    write([*rows[:3], chat("What is 3 plus 3? Be brief.", "It is 6."), *rows[4:]])
    with pytest.raises(engine.SoupError, match="1 drop can no longer be matched"):
        prepared()


def test_named_validation_rows_are_never_trained_or_replayed(prepared):
    write([chat(text, "Yes.") for text in ("a0", "r0")], "held.jsonl")
    result, trained, validated = prepared(
        train=named("a", 9), validation="held.jsonl", replay=str(named("r", 3)), replay_ratio=0.2
    )
    assert (sorted(trained), validated) == ([*(f"a{n}" for n in range(1, 9)), "r1", "r2"], ["a0", "r0"])
    assert "Left out, 2 rows" in " ".join(result.notes)


def test_a_stream_is_read_only_as_far_as_the_run_needs_and_shuffled_within_its_buffer(prepared):
    result, trained, _ = prepared(train=named("a", 9000), streaming=True, buffer_size=16, val_split=0)
    order = np.array([int(text[1:]) for text in trained])
    assert (result.rows, sorted(order)) == (2048, list(range(2048)))
    assert 0 < (order - np.arange(2048)).max() < 300


def test_shards_are_read_in_turn(prepared):
    assert prepared(train=named("a", 6), shards=2, val_split=0)[1] == ["a0", "a3", "a1", "a4", "a2", "a5"]


def test_a_prompt_strategy_rewrites_and_drops_rows_which_keep_their_numbers(prepared):
    Path("own_strategy.py").write_text(
        "def shout(row):\n    return {'instruction': row['q'].upper(), 'output': "
        "row['a']} if row['q'] != 'no' else None\n"
    )
    write([{"q": "hi", "a": "x"}, {"q": "no", "a": "x"}, {"q": "empty", "a": ""}, {"q": "ho", "a": "x"}])
    result, trained, _ = prepared(prompt_strategy="own_strategy:shout")
    assert (trained, {each.check: each.rows for each in result.findings}) == (
        ["HI", "HO"],
        {"prompt_strategy": [2], "empty_reply": [3]},
    )
    write([{"q": 1}])
    with pytest.raises(engine.InputError, match="failed on row 1"):
        prepared(prompt_strategy="own_strategy:shout")


@pytest.mark.parametrize(
    ("rows", "data", "check"),
    [
        ([chat("Q", "long " * 90)] * 4, {"max_length": 64}, "truncation_risk"),
        (
            sums(4),
            {"chat_template": "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"},
            "eos_in_labels",
        ),
        ([*sums(2), *[chat("Q", "")] * 3], {}, "rows_left_out"),
    ],
)
def test_what_would_spoil_a_run_stops_it_unless_it_is_allowed(prepared, rows, data, check):
    write(rows)
    assert f"data.allow: [{check}]" in prepared(**data)[0].refusal
    assert prepared(**data, allow=[check])[1]


@pytest.mark.slow
def test_no_usable_row_stops_a_run_before_its_model_loads(cli, tiny_tokenizer):
    write([chat("Q", "")] * 2)
    write([config(tiny_tokenizer)], "soup.yaml")
    outcome = cli("train")
    assert (outcome.code, "No row of data.jsonl can be trained on" in outcome.err) == (1, True)


@pytest.mark.slow
def test_a_dry_run_counts_and_estimates_and_writes_nothing(cli, tiny_model):
    # All of one length, so that it does not matter which are held out.
    rows = [chat(f"Is {letter} next?", f"No, {letter} is not.") for letter in "ABCDEFGHJKLMNOPQRSTU"]
    write(rows)
    write([config(tiny_model, max_steps=None, epochs=2)], "soup.yaml")
    report = cli("train", "--dry-run", "--json").json
    sides = list(map(engine.Masker(tiny_model).encode, rows[:18]))
    assert [report[key] for key in ("rows", "to_train", "steps")] == [20, 18, 10]
    assert (report["tokens"], report["trained_tokens"]) == (
        sum(each.length for each in sides),
        sum(each.trained for each in sides),
    )
    assert (report["memory_gb"] > 0, Path("output").exists()) == (True, False)


@given(st.lists(st.integers(1, 50), max_size=60))
def test_packs_hold_each_row_once_and_never_overflow(sizes):
    packs = best_fit_decreasing(sizes, 50)
    assert sorted(place for pack in packs for place in pack) == list(range(len(sizes)))
    assert all(sum(sizes[place] for place in pack) <= 50 for pack in packs)


def test_embedding_rows_choose_their_loss(prepared):
    write([{"anchor": f"a{n}", "positive": ["p", "q"]} for n in range(4)])
    result, trained, _ = prepared("embedding", {"embedding_loss": "triplet"})
    assert (result.workload.embedding_loss, len(trained)) == ("contrastive", 8)
    with pytest.raises(engine.InputError, match="2 or more"):
        make_plan(
            load_config(config("m", "embedding", embedding_loss="triplet", batch_size=1)),
            Machine(),
            ModelShape(),
            result.workload,
            1,
        )
    write([{"sentence1": "a", "sentence2": "b", "score": score} for score in (0.1, 0.9)])
    with pytest.raises(engine.InputError, match="embedding_loss: cosine"):
        prepared("embedding")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"training": {"epohcs": 1}}, "no key training.epohcs; did you mean training.epochs?"),
        ({"lr": 1}, "did you mean training.lr?"),
        ({"training": {"lr": "fast"}}, "training.lr must be a number"),
        ({"backend": "unsloth"}, "backend: unsloth is not supported"),
        ({"modality": "vision"}, "modality: vision is not supported"),
        ({"task": "grpo"}, "not 'grpo'"),
        ({"task": "dpo"}, "need task: sft"),
        ({"training": {"kto_beta": 0.5}}, "training.kto_beta has no effect on task: sft"),
        ({"task": "embedding", "training": {"batch_size": 1}}, "2 or more"),
        ({"training": {"quantization": "4bit", "lora": {"r": 0}}}, "cannot be trained"),
        (
            {"data": {"train": ["a", "b"], "interleave": {"strategy": "probs", "probs": [1]}}},
            "each of the 2 datasets",
        ),
        ({"data": {"train": "a", "buffer_size": 9}}, "needs data.streaming"),
    ],
)
def test_a_config_that_cannot_be_honoured_is_refused_by_name(change, message):
    write(sums(2))
    with pytest.raises(engine.InputError, match=message):
        engine.train(config("any") | change)


def test_a_validation_file_is_mapped_as_the_training_data_is():
    write([{"question": "Q", "answer": "Draft.", "final": "Edited."}])
    write([{"question": "R", "answer": "Draft.", "final": "Checked."}], "same.jsonl")
    write([{"question": "S", "answer": "Other."}], "other.jsonl")
    data = {"map": ["response=final"], "validation": ["same.jsonl", "other.jsonl"]}
    datasets = open_validation(load_config(config("model", data=data)))
    assert [dataset.row(1).example.turns[-1].text for dataset in datasets] == ["Checked.", "Other."]


def test_a_code_page_is_trained_only_once_it_is_named(prepared):
    path = str(CASES / "files/cp1252.csv")
    assert prepared(train=path, val_split=0)[0].refusal
    assert "Où est le café?" in prepared(train=path, val_split=0, encoding="cp1252")[1]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_validation_data_may_share_the_code_page_or_be_utf8(prepared, encoding):
    Path("val.csv").write_text("instruction,output\nDéjà vu?,Oui.\n", encoding)
    train = str(CASES / "files/cp1252.csv")
    assert prepared(train=train, validation="val.csv", encoding="cp1252")[2] == ["Déjà vu?"]

"""`data suspects`. Most tests compare words alone, which needs no model."""

import random
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from soup_tui import engine
from soup_tui.engine.core.errors import CancelledError
from soup_tui.engine.data.columns import load_cell, load_numbers
from soup_tui.engine.inference.embeddings.middle_states import mean_hidden_states
from soup_tui.engine.inference.model_ref import model_named
from soup_tui.engine.inference.reply_loss import PromptedReply, reply_losses
from tests.evaluation import InlineProcess
from tests.recording import prepared_run, recorder_of, step
from tests.support import chat, pair, read, write
from tests.training import PAIRS, config, trained

TOPICS = {
    "food": ["bread", "soup", "onion", "butter", "garlic", "pasta", "lemon", "honey"],
    "sport": ["goal", "match", "coach", "racket", "league", "tackle", "medal", "sprint"],
    "space": ["orbit", "comet", "rocket", "planet", "galaxy", "lunar", "crater", "nebula"],
}


def suspects(path, **options):
    return engine.suspects(path, embed_model="tfidf", **options)


def rows_of(result):
    return {suspect.row for suspect in result.suspects}


def questions(rows=40):
    """Rows 4 and 18 have each other's replies."""
    replies = [f"Parcel {100 + n} is waiting at gate {500 + n}." for n in range(rows)]
    replies[3], replies[17] = replies[17], replies[3]
    return [(f"Is parcel {100 + n} at gate {500 + n}?", reply) for n, reply in enumerate(replies)]


def topics(rows=45):
    """Row 7 is about food, and labelled space."""
    rng = random.Random(0)
    names = list(TOPICS) * (rows // 3)
    labelled = [(" ".join(rng.sample(TOPICS[name], 4)), name) for name in names]
    labelled[6] = (labelled[6][0], "space")
    return labelled


@pytest.fixture
def inline(monkeypatch):
    monkeypatch.setattr("soup_tui.engine.evaluation.suspicion.search.ModelProcess", InlineProcess)


def test_exchanged_replies_come_first_and_are_saved_written_and_never_dropped(cli):
    path = write([chat(*texts) for texts in questions()])
    outcome = cli("data", "suspects", path, "--embed-model", "tfidf", "--top", 2, "--json", "-o", "out.jsonl")
    found = {each["row"]: each for each in outcome.json["suspects"]}
    assert found.keys() == {4, 18}
    assert "fits the prompt of row 18 better" in found[4]["reason"]
    assert [(row["suspect_row"], row["suspect_reason"]) for row in read("out.jsonl")] == [
        (number, each["reason"]) for number, each in found.items()
    ]
    data = engine.open(path)
    assert len(data) == 40
    assert np.flatnonzero(load_numbers(data, "suspect") > 0.5).tolist() == [3, 17]
    assert load_cell(data, "suspect", 3).reason == found[4]["reason"]


@pytest.mark.slow
def test_the_command_runs_in_a_process_without_torch_and_prints_the_reasons():
    path = write([chat(*texts) for texts in questions() + topics()])
    command = [sys.executable, "-m", "soup_tui", "data", "suspects", path, "--embed-model", "tfidf"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert 'Labelled "space"' in printed
    assert "may not belong to its prompt" in printed


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_suspects_are_written_to_a_table_of_texts(name):
    suspects(write([{"text": text, "label": label} for text, label in topics()]), top=1, output=name)
    assert engine.open(name)[0]["suspect_row"] == "7"


def test_wrong_labels_in_a_rare_class_do_not_make_a_good_ranking_look_weak():
    rng = random.Random(0)
    texts = [" ".join(rng.sample(TOPICS["space" if n < 20 else "food"], 5)) for n in range(200)]
    rows = [{"text": text, "label": "space" if n < 29 else "food"} for n, text in enumerate(texts)]
    result = suspects(write(rows), top=9)
    assert rows_of(result) == set(range(21, 30))
    assert "The ranking" not in result.summary


def test_a_selection_does_not_replace_the_scores():
    path = write([{"text": text, "label": label} for text, label in topics()])
    suspects(path)
    with pytest.raises(engine.InputError, match="scores of another command"):
        engine.select(path, n=3, random=True, column="suspect")


def test_a_conversation_is_suspected_for_any_of_its_replies():
    rows = [
        chat(f"Tell me of ship {n}.", f"Ship {n} is late.", *texts) for n, texts in enumerate(questions())
    ]
    result = suspects(write(rows), top=2)
    assert rows_of(result) == {4, 18}
    assert result.suspects[0].reason.startswith("Reply 2 ")


@pytest.mark.parametrize(
    "shape",
    [
        lambda text, label: chat(f"Name the topic.\n{text}", label),
        lambda text, label: {"prompt": text, "completion": f" {label}<|endoftext|>"},
        lambda text, label: {"text": text, "label": label, "source": label[:2]},
        lambda text, label: {"headline": text, "desk": label},
    ],
)
def test_a_wrong_label_is_found_with_the_label_of_its_neighbours(shape):
    [suspect] = suspects(write([shape(*row) for row in topics()]), top=1).suspects
    assert suspect.row == 7
    assert suspect.reason == 'Labelled "space", but 10 of the 10 most similar rows are labelled "food".'


def test_labels_among_free_text_are_ranked_on_one_scale():
    rows = [chat(*texts) for texts in questions() + topics()]
    assert rows_of(suspects(write(rows), top=3)) == {4, 18, 47}


def test_a_named_column_of_a_chat_is_checked_instead_of_its_replies():
    path = write([chat(text, "Noted.", desk=label) for text, label in topics()])
    assert rows_of(suspects(path, top=1, label_column="desk")) == {7}


def test_flipped_ratings_and_pairs_are_found():
    good = [f"Gladly, here is answer {n}." for n in range(30)]
    bad = [f"No idea about {n}, go away." for n in range(30)]
    rated = [{"prompt": "Help?", "completion": reply, "label": reply in good} for reply in good + bad]
    rated[4]["label"] = False
    assert rows_of(suspects(write(rated, "rated.jsonl"), top=1)) == {5}
    good[8], bad[8] = bad[8], good[8]
    result = suspects(write([pair("Help?", *sides) for sides in zip(good, bad, strict=True)]), top=1)
    assert rows_of(result) == {9}
    assert "near chance" not in result.summary


def test_a_ranking_near_chance_says_so():
    rng = random.Random(0)
    words = [word for topic in TOPICS.values() for word in topic]
    rows = [pair("Which?", *(" ".join(rng.sample(words, 5)) for _ in "ab")) for _ in range(100)]
    result = suspects(write(rows))
    assert "pairs is near chance" in result.summary
    assert result.suspects[0].score < 0.5


def test_a_file_sorted_by_label_is_checked_in_blocks(monkeypatch):
    monkeypatch.setattr("soup_tui.engine.selection.suspects.ranking.BLOCK_ROWS", 100)
    rows = [{"text": text, "label": label} for text, label in topics(300)]
    result = suspects(write(rows[0::3] + rows[1::3] + rows[2::3]), top=1)
    assert (result.scored, rows_of(result)) == (300, {3})


def test_a_ranking_is_reused_until_a_row_is_dropped_or_edited():
    rows = [chat(*texts) for texts in questions()]
    data = engine.open(write([*rows, {"messages": 3}]))
    stages = set()
    assert "1 row could not be read, or had nothing to check" in suspects(data).summary
    suspects(data, top=3, progress=engine.Progress(lambda status: stages.add(status.stage)))
    assert "comparing" not in stages
    data.drop(4)
    data.edit(18, chat("Is parcel 117 at gate 517?", "Parcel 117 is waiting at gate 517."))
    assert suspects(data).suspects[0].score < 0.5


def test_it_can_be_cancelled():
    with pytest.raises(CancelledError):
        suspects(
            write([chat(*each) for each in questions()]), progress=engine.Progress(is_cancelled=lambda: True)
        )


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([chat("Hi?", "Hello.")] * 3, {}, "at least 10"),
        ([chat(f"Is it {n}?", "Yes") for n in range(20)], {}, "differing replies"),
        ([{"text": f"Document {n}."} for n in range(20)], {}, "label_column"),
        ([{"text": text, "a": label, "b": label} for text, label in topics()], {}, "any of the columns a, b"),
        ([{"text": text, "a": label} for text, label in topics()], {"label_column": "c"}, "are text, a"),
        ([{"text": text, "a": label} for text, label in topics()], {"label_column": "text"}, "does not hold"),
    ],
)
def test_data_that_cannot_be_checked_is_refused_with_advice(rows, options, message):
    with pytest.raises(engine.InputError, match=message):
        suspects(write(rows), **options)


@pytest.mark.slow
def test_the_model_reads_a_bounded_part_of_a_row_as_transformers_would(tiny_model):
    import torch
    from transformers import AutoModelForCausalLM

    masker = engine.Masker(tiny_model)
    model = AutoModelForCausalLM.from_pretrained(tiny_model)
    prompt = masker.encode_prompt([{"role": "user", "content": "Why?"}])
    reply = masker.tokenizer("Because.", add_special_tokens=False)["input_ids"]
    expected = model(torch.tensor([prompt + reply]), labels=torch.tensor([[-100] * len(prompt) + reply])).loss
    replies = [PromptedReply("Why?", "Because."), PromptedReply("Why? " * 5000, "Because. " * 5000)]
    short, long = reply_losses(model_named(tiny_model), "cpu", replies)
    assert short.mean() == pytest.approx(expected.item(), abs=1e-4)
    assert 32 <= len(long) <= 96

    states = model(torch.tensor([masker.encode_prompt("Why not?")]), output_hidden_states=True).hidden_states
    _, vector = mean_hidden_states(model_named(tiny_model), "cpu", ["Why so?", "Why not?"])
    assert vector == pytest.approx(
        torch.nn.functional.normalize(states[1][0]).mean(0).detach().numpy(), abs=1e-4
    )


@pytest.mark.slow
def test_a_model_computes_nothing_again_after_a_row_is_dropped(tiny_model, inline):
    data = engine.open(write([chat(*texts) for texts in topics()]))
    stages = []
    progress = engine.Progress(lambda status: stages.append(status.stage))
    assert rows_of(suspects(data, model=tiny_model, top=1, progress=progress)) == {7}
    assert "running tiny" in stages
    stages.clear()
    data.drop(7)
    assert suspects(data, model=tiny_model, progress=progress).scored == 44
    assert "running tiny" not in stages


@pytest.mark.slow
def test_the_losses_of_a_run_follow_rows_that_have_moved(tiny_model, inline):
    rows = [{"text": f"Document {n}."} for n in range(1, 21)]
    run = prepared_run(tiny_model, {"train": str(write(rows))})
    with closing(recorder_of(run)) as recorder:
        recorder.record_step(step(1, *((0, n, 9.0 if n == 5 else 1.0, 1) for n in range(1, 21))))
    [suspect] = suspects(write(rows[::-1], "reversed.jsonl"), model="output", top=1).suspects
    assert suspect.row == 16
    assert "its loss was 9.00" in suspect.reason
    with pytest.raises(engine.InputError, match="recorded no loss for any row"):
        suspects(write([{"text": "Another."}], "other.jsonl"), run="output")


@pytest.mark.slow
@pytest.mark.parametrize("task", ["dpo", "reward_model"])
def test_a_run_on_pairs_gives_its_reward_margin(task, tiny_model, inline):
    write([*PAIRS, pair("What is 30 plus 30?", "No idea.", "It is 60.")])
    run = trained(config(tiny_model, task, {"val_split": 0}))
    [suspect] = suspects("data.jsonl", run=str(run.folder), top=1).suspects
    assert suspect.row == 25
    assert "the model rewards the rejected reply more" in suspect.reason


@pytest.mark.slow
def test_a_reward_model_checks_only_pairs(tiny_model, inline):
    from transformers import AutoModelForSequenceClassification

    AutoModelForSequenceClassification.from_pretrained(tiny_model, num_labels=1).save_pretrained("reward")
    engine.Masker(tiny_model).tokenizer.save_pretrained("reward")
    model = str(Path("reward").absolute())
    stages = []
    suspects(write(PAIRS), model=model, progress=engine.Progress(lambda status: stages.append(status.stage)))
    assert "running reward" in stages
    with pytest.raises(engine.InputError, match="can only check pairs"):
        suspects(write([chat(*texts) for texts in questions()], "chats.jsonl"), model=model)

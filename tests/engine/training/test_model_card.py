import re
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

from soup_tui import engine
from tests.architectures import save_architecture
from tests.cards import run_example
from tests.evaluation import labelled, script_replies, things
from tests.support import chat, sums, write
from tests.training import PAIRS, config, trained

pytestmark = pytest.mark.slow


def card_of(run):
    return (run.folder / "README.md").read_text("utf-8")


def test_a_run_has_a_card_whose_example_gives_the_trained_reply(classifier_run):
    card = ModelCard(card_of(classifier_run))
    assert card.data.library_name == "transformers"
    assert "full fine-tuning (task: sft) on 120 rows" in card.text
    assert "| data.jsonl | 150 |" in card.text
    assert "| training.lr | 0.01 |" in card.text
    assert run_example(classifier_run.folder, "7 plum") == "fruit"


def test_an_evaluation_reaches_the_card_unless_the_user_has_edited_it(classifier_run, monkeypatch):
    script_replies(monkeypatch, base={"plum": "tool", "pear": "tool", "peach": "tool"})
    assert "has not been compared" in card_of(classifier_run)
    accuracy = engine.evaluate("run", metric="accuracy").metrics[0]
    assert f"| accuracy | {accuracy.base:.1%} | 100.0% |" in card_of(classifier_run)

    edited = card_of(classifier_run).replace("# run", "# My model")
    Path("run/README.md").write_text(edited)
    engine.evaluate("run", data=write(things(12, 500), "new.jsonl"), metric="accuracy")
    assert card_of(classifier_run) == edited


def test_trained_rows_and_other_baselines_do_not_reach_the_card(classifier_run, monkeypatch, tiny_model):
    script_replies(monkeypatch)
    engine.evaluate("run", against="run", metric="accuracy")
    assert "| accuracy" not in card_of(classifier_run)
    engine.evaluate("run", data="data.jsonl", metric="accuracy")
    assert "On 30 rows (data.jsonl)" in card_of(classifier_run)


def test_a_card_has_the_curation_and_nothing_private(tiny_model):
    system = "Mail zoe.baker@acme-corp.com with key sk-proj-Ab3dEf6hIj9kLm2nOp5qRs8tUv1wXy4z."
    write([labelled(f"marker {number}", "fine", system=system) for number in range(12)])
    engine.decide("data.jsonl", verb="drop", rows=[1, 2], reason="wrong label")
    Path("mine.jinja").write_text(engine.Masker(tiny_model).tokenizer.chat_template + "{{ owner }}")
    data = {"chat_template": "mine.jinja", "chat_template_kwargs": {"owner": "Zoe Baker", "level": 2}}
    card = card_of(trained(config(tiny_model, data=data, max_steps=1)))
    assert "wrong label" in card
    assert "not published here" in card
    assert "level=2" in card
    assert not re.search(rf"zoe|sk-proj|marker|{Path.cwd()}|{Path(tiny_model).parent}", card, re.IGNORECASE)


@pytest.mark.parametrize(
    ("task", "rows", "data", "training"),
    [
        ("sft", sums(8), {}, {}),
        ("sft", sums(8), {"new_special_tokens": ["<new>"]}, {"merge": False}),
        ("pretrain", [{"text": f"Text number {number}."} for number in range(8)], {}, {}),
        ("reward_model", PAIRS, {}, {}),
        ("reward_model", PAIRS, {}, {"merge": False}),
    ],
    ids=["adapter", "new tokens", "raw text", "reward model", "reward adapter"],
)
def test_the_example_runs_for_every_kind_of_model(tiny_model, task, rows, data, training):
    write(rows)
    run = trained(config(tiny_model, task, data, max_steps=2, **training))
    assert ("apply_chat_template" in card_of(run)) == (task != "pretrain")
    printed = run_example(run.folder)
    if task == "reward_model":
        assert float(printed) != 0


def test_the_example_applies_the_adapter_of_a_multimodal_model():
    write([chat(f"Say {number}", "ok") for number in range(16)])
    run = trained(
        config(str(Path(save_architecture("text_only_class_differs")).absolute()), max_steps=25, lr=0.03)
    )
    assert run_example(run.folder, "Say 3") == "ok"

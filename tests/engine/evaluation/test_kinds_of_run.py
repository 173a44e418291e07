"""Each task's run is evaluated by the metrics that suit it, and they agree with what training measured."""

import shutil
from pathlib import Path

import pytest

from soup_tui import engine
from tests.support import chat, write
from tests.tiny import real_template
from tests.training import PAIRS, config, losses, trained

pytestmark = [pytest.mark.usefixtures("inline_models"), pytest.mark.slow]
HALF = {"val_split": 0.5}


def evaluated(run, **options):
    result = engine.evaluate(run, **{"max_tokens": 8} | options)
    return result, {metric.name: metric for metric in result.metrics}


def test_a_dpo_run_has_the_reward_accuracy_of_its_last_validation(tiny_model):
    write(PAIRS)
    run = trained(config(tiny_model, "dpo", HALF))
    result, metrics = evaluated(run)
    assert result.metrics[0].name == "reward_accuracy"
    assert metrics["reward_accuracy"].base == 0.5
    assert metrics["reward_accuracy"].tuned == pytest.approx(losses(run, "eval_reward_accuracy")[-1])
    assert {"preference_accuracy", "never_stops"} <= metrics.keys()


def test_a_kto_run_is_not_held_to_its_undesirable_replies(tiny_model):
    sides = {"chosen": True, "rejected": False}
    write([chat(each["prompt"], each[side], label=label) for each in PAIRS for side, label in sides.items()])
    result, metrics = evaluated(trained(config(tiny_model, "kto", HALF)), metric="reward_accuracy,loss")
    assert (metrics["reward_accuracy"].rows, metrics["loss"].rows) == (result.rows, result.rows / 2)
    assert metrics["reward_accuracy"].tuned > 0.5


@pytest.mark.parametrize("merge", [True, False])
def test_a_reward_model_is_compared_with_chance(tiny_model, merge):
    write(PAIRS)
    run = trained(config(tiny_model, "reward_model", HALF, merge=merge, eval_metrics="auto"))
    result, metrics = evaluated(run)
    assert (result.base, list(metrics)) == ("chance", ["preference_accuracy"])
    assert (metrics["preference_accuracy"].base, metrics["preference_accuracy"].tuned) == (0.5, 1)
    assert run.metrics()[-1].eval_metrics == {"preference_accuracy": 1}
    write([chat("Hello", "Hi")], "chats.jsonl")
    with pytest.raises(engine.InputError, match="cannot be tested on chat rows"):
        engine.evaluate(run, data="chats.jsonl")
    with pytest.raises(engine.InputError, match="no trained head"):
        engine.evaluate(run, against=shutil.copytree(tiny_model, "headless"))


def test_an_embedding_run_has_the_retrieval_metrics_of_sentence_transformers(tiny_model):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.evaluation import InformationRetrievalEvaluator

    write([{"anchor": f"What is {n}{n}{n}?", "positive": f"It is {n}{n}{n}."} for n in range(40)])
    run = trained(config(tiny_model, "embedding", HALF, lr=0.003, eval_metrics=["mrr"]))
    result, metrics = evaluated(run)
    examples = {str(index): case.case.example for index, case in enumerate(result.scorecard.cases)}
    evaluator = InformationRetrievalEvaluator(
        {key: example.turns[0].text for key, example in examples.items()},
        {f"passage {key}": example.chosen[0].text for key, example in examples.items()},
        {key: {f"passage {key}"} for key in examples},
        mrr_at_k=[20],
        write_csv=False,
    )
    for side, folder in (("base", tiny_model), ("tuned", run.folder)):
        expected = evaluator(SentenceTransformer(str(folder)))
        for name, theirs in (("ndcg@10", "ndcg@10"), ("recall@1", "recall@1"), ("mrr", "mrr@20")):
            assert getattr(metrics[name], side) == pytest.approx(expected[f"cosine_{theirs}"])
    assert run.metrics()[-1].eval_metrics["mrr"] == pytest.approx(metrics["mrr"].tuned)


def test_plain_text_has_only_a_loss(tiny_model):
    write([{"text": f"It is {n}, and {n * n} too."} for n in range(24)])
    run = trained(config(tiny_model, "pretrain", HALF))
    result, metrics = evaluated(run)
    assert (list(metrics), result.generated) == (["loss"], 0)
    assert metrics["loss"].tuned == pytest.approx(losses(run, "eval_loss")[-1], abs=1e-4)


def test_completions_stay_untemplated_and_their_eos_is_no_part_of_the_answer(tiny_model):
    write([{"prompt": f"Number {n} is:", "completion": " fine</s>"} for n in range(24)])
    run = trained(config(tiny_model, data=HALF, lora={"r": 0}, max_steps=40))
    write([chat(f"Number {n} is:", "fine") for n in range(50, 54)], "chats.jsonl")
    for data in (None, "chats.jsonl"):
        result, _ = evaluated(run, data=data, max_tokens=12)
        assert {case.case.reference.text.strip() for case in result.scorecard.cases} == {"fine"}
        assert all(case.tuned.reply.raw.startswith(" fine") for case in result.scorecard.cases)


def test_every_reply_of_a_tool_calling_conversation_is_a_case(tiny_model):
    tools = [
        {"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties": {}}}}
    ]
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {}}}]}
    later = [call, {"role": "tool", "content": "7"}, {"role": "assistant", "content": "It is 7."}]
    write([{"messages": [{"role": "user", "content": f"Go {n}"}, *later], "tools": tools} for n in range(16)])
    Path("template.jinja").write_text(real_template("qwen2_5"))
    data = HALF | {"chat_template": "template.jinja"}
    run = trained(config(tiny_model, data=data, lora={"r": 0}, max_steps=120))
    result, metrics = evaluated(run, max_tokens=80)
    assert (result.rows, len(result.scorecard.cases)) == (8, 16)
    assert (metrics["tool_name"].tuned, metrics["tool_arguments"].tuned) == (1, 1)
    assert metrics["tool_arguments"].base == 0
    assert metrics["loss"].tuned == pytest.approx(losses(run, "eval_loss")[-1], abs=1e-4)


def test_a_mapping_and_a_prompt_strategy_apply_to_held_out_and_named_rows_alike(tiny_model):
    Path("shout.py").write_text(
        "def loud(row):\n    return {'question': row['q'].upper(), 'answer': row['a']}\n"
    )
    write([{"q": f"what is {n}?", "a": f"{n}"} for n in range(16)])
    write([{"q": "what is new?", "a": "1"}], "test.jsonl")
    run = trained(config(tiny_model, data=HALF | {"prompt_strategy": "shout:loud"}, max_steps=1))
    for data in (None, "test.jsonl"):
        result, _ = evaluated(run, data=data, metric="loss")
        assert all(case.case.prompt[0].text.startswith("WHAT IS") for case in result.scorecard.cases)

    mapping = {"map": ["prompt=q", "response=a"]}
    run = trained(config(tiny_model, data=HALF | mapping, max_steps=1) | {"output": "mapped"})
    for data in (None, "test.jsonl"):
        result, _ = evaluated(run, data=data, metric="loss")
        assert all(case.case.prompt[0].text.startswith("what is") for case in result.scorecard.cases)

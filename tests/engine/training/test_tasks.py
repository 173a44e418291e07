import shutil
import statistics
import subprocess
import sys

import pytest

from soup_tui import engine
from tests.support import CASES, chat, sums, write
from tests.training import PAIRS, config, losses, real_batches, trained

pytestmark = pytest.mark.gpu

LABELLED = [
    chat(each["prompt"], each[side], label=side == "chosen")
    for each in PAIRS
    for side in ("chosen", "rejected")
]
TEXTS = [{"text": f"It is {n}. " * 30} for n in range(12)]
TRIPLETS = [
    {"anchor": f"What is {n}{n}{n}?", "positive": f"It is {n}{n}{n}.", "negative": f"No {n + 1}."}
    for n in range(24)
]


def falls(run):
    return statistics.mean(losses(run)[-4:]) < statistics.mean(losses(run)[:4])


def reply(folder, prompt="What is 3 plus 3?"):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder)
    given = tokenizer.apply_chat_template(
        [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt"
    )
    return tokenizer.decode(model.generate(**given, max_new_tokens=40)[0, given["input_ids"].shape[1] :])


@pytest.mark.parametrize("rank", [4, 0])
@pytest.mark.parametrize(
    ("task", "rows"),
    [
        ("sft", sums(24)),
        ("pretrain", TEXTS),
        ("kto", LABELLED),
        *((task, PAIRS) for task in ("dpo", "ipo", "kto", "orpo", "simpo", "reward_model")),
    ],
)
def test_each_task_lowers_its_loss(tiny_model, task, rows, rank):
    write(rows)
    run = trained(config(tiny_model, task, {"max_length": 96}, lora={"r": rank}, lr=0.01 if rank else 0.002))
    assert (run.state().phase, len(losses(run)), falls(run)) == ("finished", 12, True)
    assert losses(run, "eval_loss")
    assert all(metric.tokens for metric in run.metrics() if metric.loss is not None)
    assert ("adapter_config.json" in run.state().saved) == (bool(rank) and task != "reward_model")


@pytest.mark.parametrize(
    ("loss", "rank"), [("contrastive", 4), ("contrastive", 0), ("triplet", 4), ("cosine", 4)]
)
@pytest.mark.slow
def test_each_embedding_loss_falls_and_the_saved_model_has_learnt(tiny_model, loss, rank):
    from sentence_transformers import SentenceTransformer

    write(TRIPLETS)
    run = trained(
        config(tiny_model, "embedding", embedding_loss=loss, lora={"r": rank}, max_steps=24, lr=0.003)
    )
    assert falls(run)
    before, after = (SentenceTransformer(str(name)).encode("What is 3?") for name in (tiny_model, run.folder))
    assert abs(before - after).max() > 0.01


def test_a_reward_model_loads_whole_and_prefers_what_was_chosen(tiny_model):
    from soup_tui.engine.inference.reward_model import rewards

    data = engine.open(write(PAIRS))
    [[chosen, rejected]] = rewards(
        str(trained(config(tiny_model, "reward_model")).folder), [data.row(1).example]
    )
    assert chosen > rejected + 1


@pytest.mark.parametrize(
    "settings",
    [
        {"quantization": "4bit"},
        {"quantization": "8bit"},
        {"precision": "bf16"},
        {"gradient_checkpointing": True},
        {"optimizer": "adafactor"},
        {"lora": {"r": 4, "use_dora": True}},
    ],
)
def test_each_way_to_save_memory_still_learns(tiny_model, settings):
    if "quantization" in settings:
        pytest.importorskip("bitsandbytes")
    write(sums(24))
    assert falls(trained(config(tiny_model, **settings)))


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.slow
def test_a_new_end_token_is_learnt_and_the_saved_model_stops_on_it(tiny_model, tied):
    from transformers import AutoModelForCausalLM

    base = shutil.copytree(tiny_model, "base")
    model = AutoModelForCausalLM.from_pretrained(base)
    model.config.tie_word_embeddings = tied
    model.tie_weights()
    model.save_pretrained(base)
    template = (
        "{% for m in messages %}{{ m.role }}: {{ m.content }}<|done|>{% endfor %}{% "
        "if add_generation_prompt %}assistant:{% endif %}"
    )
    write([chat(f"What is {n}?", "It is") for n in range(24)])
    run = trained(
        config(base, data={"chat_template": template, "new_special_tokens": ["<|done|>"]}, max_steps=40)
    )
    assert reply(run.folder) == " It is<|done|>"
    assert (run.folder / "chat_template.jinja").read_text() == template


def test_a_new_token_is_trained_in_the_head_too(tiny_model):
    write([each | {"chosen": "It is <sum>"} for each in PAIRS])
    learner, _ = real_batches(
        config(tiny_model, "dpo", {"add_new_tokens": ["<sum>"]}, max_steps=4, weight_decay=0)
    )
    head = learner.model.get_output_embeddings()
    assert (head.weight != head.original_module.weight).any(1).nonzero().tolist() == [[len(head.weight) - 1]]


def test_packing_keeps_every_token(tiny_model, smollm2):
    from transformers import AutoConfig, AutoModelForCausalLM

    AutoModelForCausalLM.from_config(
        AutoConfig.from_pretrained(tiny_model, vocab_size=len(smollm2))
    ).save_pretrained("base")
    smollm2.save_pretrained("base")
    data = {"train": CASES / "a10_packing.jsonl", "max_length": 128, "val_split": 0}
    _, batches = real_batches(config("base", data=data, packing=True, batch_size=1, max_steps=None, epochs=1))
    rows = [row for batch in batches for row in batch]
    assert (len(batches), sorted(map(len, rows))) == (3, [39, 39, 39, 45, 51, 52])
    assert sum(label != -100 for row in rows for _, label in row) == 53


def test_a_long_document_is_split_so_that_each_token_is_trained_once(tiny_model):
    write(TEXTS[:1])
    settings = config(tiny_model, "pretrain", {"max_length": 20, "shards": 1}, max_steps=None, epochs=1)
    rows = [row for batch in real_batches(settings)[1] for row in batch]
    assert max(map(len, rows)) == 20
    trained_tokens = [label for row in rows for _, label in row[1:]]
    assert sorted(trained_tokens) == sorted(engine.Masker(tiny_model).encode(TEXTS[0]).input_ids[1:])


@pytest.mark.slow
def test_smollm2_lowers_its_held_out_loss_and_stops_by_itself(smollm2):
    write([chat(f"What is {n} plus {n}?", f"Arr, that be {2 * n}.") for n in range(20)])
    run = trained(
        config(smollm2.name_or_path, max_steps=8, eval_steps=2, lr=0.002, precision="auto", batch_size=2)
    )
    assert losses(run, "eval_loss")[-1] < losses(run, "eval_loss")[0] / 2
    assert reply(run.folder).startswith("Arr") and reply(run.folder).endswith("<|im_end|>")


def test_reading_the_tasks_imports_no_training_library():
    script = (
        "import sys, soup_tui.engine.training.tasks.registry;"
        "print(*sorted({'torch', 'trl', 'peft', 'transformers', 'pyarrow'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


def test_a_loss_of_nan_ends_the_run_with_advice(tiny_model):
    write(sums(24))
    with pytest.raises(engine.SoupError, match=r"Loss became NaN at step \d+\. Try a lower training\.lr"):
        trained(config(tiny_model, lr=1e30, lora={"r": 0}))
    assert engine.Run("output").row_losses()["loss"].is_nan().any()


@pytest.mark.slow
def test_dpo_trains_on_the_winners_of_a_comparison_and_leaves_out_ties(tiny_model):
    rows = [
        {"prompt": each["prompt"], "response_a": each["rejected"], "response_b": each["chosen"]}
        for each in PAIRS
    ]
    ties = [row | {"winner": "tie"} for row in rows[:3]]
    write([*(row | {"winner": "model_b"} for row in rows), *ties])
    from_comparisons = losses(trained(config(tiny_model, "dpo", {"max_length": 96}, max_steps=3)))
    shutil.rmtree("output")
    write(PAIRS)
    from_pairs = losses(trained(config(tiny_model, "dpo", {"max_length": 96}, max_steps=3)))
    assert from_comparisons == pytest.approx(from_pairs)

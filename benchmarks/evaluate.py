"""`eval` of a real LoRA run, against transformers' `generate` on one row at a time and in sorted batches.

Ours is timed from start to end, with loading, the loss and every metric. The loops get loaded models and
ready tokens. They would take hours, so each is timed on a sample and scaled to all the rows. That is
`--sample` random rows for the first loop, and the batch of median length for the second.
"""

import csv
import json
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, GenerationConfig

from benchmarks.measure import SOUP, arguments, scratch, seconds
from soup_tui import engine
from soup_tui.engine.evaluation.models import tuned_model
from soup_tui.engine.masking.settings import masker_for
from soup_tui.engine.metrics.case_encoding import encode_case

ROWS_PER_STEP = 4
# Two logits that are closer than this may swap places when sums are taken in another order.
NEAR_TIE = 1e-3
LABELLING = "Is this comment toxic? Answer with Toxic or Not Toxic."
MAX_COMMENT_LENGTH = 200


def comments(shared):
    with (shared / "data/labelled/toxicity/surge_toxicity_en.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if len(row["text"]) <= MAX_COMMENT_LENGTH]
    turns = [{"system": LABELLING, "user": row["text"], "assistant": row["is_toxic"]} for row in rows]
    return [
        json.dumps({"messages": [{"role": role, "content": text} for role, text in own.items()]})
        for own in turns
    ]


def lines_of(name):
    return lambda shared: (shared / "data/formats/openai" / name).read_text().splitlines()


class Workload(NamedTuple):
    """`max_tokens` is below the default of `eval`, to save time. `batch_size` is for the batched loop."""

    read: Callable
    training_steps: int
    max_tokens: int
    batch_size: int
    chat_template: str | None = None


WORKLOADS = {
    "labels": Workload(comments, training_steps=12, max_tokens=64, batch_size=32),
    "chats": Workload(lines_of("gsm8k_chat_train.jsonl"), training_steps=4, max_tokens=128, batch_size=32),
    "tools": Workload(
        lines_of("drone_training.jsonl"),
        training_steps=6,
        max_tokens=64,
        batch_size=4,
        chat_template="qwen2_5",
    ),
}


class Row(NamedTuple):
    """An encoded case, with our reply to it and the steps that took."""

    encoded: object
    reply: str
    steps: int


class Timing(NamedTuple):
    """A loop's estimated seconds for all the rows, and the gap in logits wherever a reply leaves ours."""

    seconds: float
    compared: int
    gaps: list


def train(name, lines, model, workload):
    Path(f"{name}-train.jsonl").write_text("\n".join(lines[-workload.training_steps * ROWS_PER_STEP :]))
    config = {
        "base": model,
        "output": f"{name}-run",
        "data": {"train": f"{name}-train.jsonl", "chat_template": workload.chat_template, "val_split": 0},
        "training": {
            "max_steps": workload.training_steps,
            "lr": 2e-3,
            "batch_size": ROWS_PER_STEP,
            "gradient_accumulation_steps": 1,
            "precision": "fp32",
        },
    }
    Path("soup.yaml").write_text(json.dumps(config))
    seconds([*SOUP, "train"], repeats=1)
    return f"{name}-run"


def steps_taken(reply, tokenizer, max_tokens):
    return len(tokenizer.encode(reply.raw, add_special_tokens=False)) + 1 if reply.stopped else max_tokens


def prompt_tokens(batch):
    return len(batch) * max(len(row.encoded.prompt_ids) for row in batch)


def later_steps(batch):
    return len(batch) * (max(row.steps for row in batch) - 1)


def generate_batch(model, tokenizer, batch, max_tokens):
    """The replies without their stop tokens, the seconds to the first token, and the seconds after it."""
    prompts = {"input_ids": [row.encoded.prompt_ids for row in batch]}
    inputs = tokenizer.pad(prompts, padding_side="left", return_tensors="pt")
    stop_ids = sorted(batch[0].encoded.stop_ids)
    times = [time.perf_counter()]

    def note_time(_input_ids, logits):
        times.append(time.perf_counter())
        return logits

    output = model.generate(
        **inputs,
        max_new_tokens=max_tokens,
        eos_token_id=stop_ids,
        pad_token_id=stop_ids[0],
        logits_processor=[note_time],
    )
    generated = output[:, inputs["input_ids"].shape[1] :].tolist()
    replies = [[token for token in tokens if token not in stop_ids] for tokens in generated]
    return replies, times[1] - times[0], times[-1] - times[1]


def gap_at_difference(model, tokenizer, row, tokens):
    """How far the likeliest token leads at the place where this reply leaves ours."""
    same = max(end for end in range(len(tokens) + 1) if row.reply.startswith(tokenizer.decode(tokens[:end])))
    logits = model(torch.tensor([row.encoded.prompt_ids + tokens[:same]]), logits_to_keep=1).logits
    first, second = logits[0, -1].topk(2).values.tolist()
    return first - second


def time_loop(model, tokenizer, batches, sample, max_tokens):
    """The sample's time is scaled by prompt tokens up to the first token, and by steps after that."""
    prefill = decoding = 0.0
    gaps = []
    for batch in sample:
        replies, to_first_token, after_it = generate_batch(model, tokenizer, batch, max_tokens)
        prefill += to_first_token
        decoding += after_it
        for row, tokens in zip(batch, replies, strict=True):
            if tokenizer.decode(tokens) != row.reply:
                gaps.append(gap_at_difference(model, tokenizer, row, tokens))
    prefill *= sum(map(prompt_tokens, batches)) / sum(map(prompt_tokens, sample))
    decoding *= sum(map(later_steps, batches)) / max(sum(map(later_steps, sample)), 1)
    return Timing(prefill + decoding, sum(map(len, sample)), gaps)


def time_loss(model, rows, sample):
    """One forward pass for each row, with logits for its reference alone."""
    start = time.perf_counter()
    for [row] in sample:
        input_ids = torch.from_numpy(row.encoded.sequences[0].input_ids)[None]
        model(input_ids, logits_to_keep=row.encoded.reference_tokens + 1).logits.log_softmax(-1)
    sampled_tokens = sum(len(row.encoded.sequences[0].input_ids) for [row] in sample)
    all_tokens = sum(len(row.encoded.sequences[0].input_ids) for row in rows)
    return (time.perf_counter() - start) * all_tokens / sampled_tokens


@torch.no_grad()
def time_loops(run, cases, workload, given):
    """For each loop, the timing of the base and of the tuned model. Then the seconds for their losses."""
    tuned = tuned_model(run).ref
    tokenizer = masker_for(tuned.settings).tokenizer
    encoded = [encode_case(tuned.settings, result.case) for result in cases]
    model = AutoModelForCausalLM.from_pretrained(given.model, dtype=torch.float32)
    model.generation_config = GenerationConfig()
    model(torch.tensor([[0]]))  # Its weights are read on first use.
    alone = []
    batched = []
    loss_seconds = 0.0
    for side in ("base", "tuned"):
        if side == "tuned":
            model = PeftModel.from_pretrained(model, tuned.weights)
        replies = [getattr(result, side).reply for result in cases]
        rows = [
            Row(own, reply.raw, steps_taken(reply, tokenizer, workload.max_tokens))
            for own, reply in zip(encoded, replies, strict=True)
        ]
        steps = [row.steps for row in rows]
        print(
            f"  {side} replies: {statistics.mean(steps):.0f} tokens on average, "
            f"from {min(steps)} to {max(steps)}"
        )

        singles = [[row] for row in rows]
        sample = random.Random(0).sample(singles, min(given.sample, len(rows)))
        alone.append(time_loop(model, tokenizer, singles, sample, workload.max_tokens))
        loss_seconds += time_loss(model, rows, sample)

        rows.sort(key=lambda row: len(row.encoded.prompt_ids))
        size = workload.batch_size
        batches = [rows[start : start + size] for start in range(0, len(rows), size)]
        middle = batches[(len(batches) - 1) // 2]
        batched.append(time_loop(model, tokenizer, batches, [middle], workload.max_tokens))
    return alone, batched, loss_seconds


def report(peer, ours, timings, loss_seconds):
    theirs = sum(timing.seconds for timing in timings)
    compared = sum(timing.compared for timing in timings)
    gaps = [gap for timing in timings for gap in timing.gaps]
    print(
        f"  {theirs / ours:.1f}× as fast as {peer} ({theirs:.0f} s), and "
        f"{(theirs + loss_seconds) / ours:.1f}× if that computes the loss too. "
        f"Of {compared} sampled replies, {len(gaps)} differ.",
        flush=True,
    )
    assert all(gap < NEAR_TIE for gap in gaps), f"Replies differ where there is no tie: {gaps}"


def main():
    given = arguments(
        __doc__,
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        only=",".join(WORKLOADS),
        rows=200,
        sample=4,
    )
    with scratch():
        for name in given.only.split(","):
            workload = WORKLOADS[name]
            lines = workload.read(given.shared)
            random.Random(0).shuffle(lines)
            run = train(name, lines, given.model, workload)
            Path(f"{name}.jsonl").write_text("\n".join(lines[: given.rows]))

            start = time.perf_counter()
            result = engine.evaluate(run, data=f"{name}.jsonl", max_tokens=workload.max_tokens, device="cpu")
            ours = time.perf_counter() - start
            print(f"{name}: {result.rows} rows with both models in {ours:.0f} s", flush=True)
            alone, batched, loss_seconds = time_loops(run, result.scorecard.cases, workload, given)
            report("one row at a time", ours, alone, loss_seconds)
            report(f"sorted batches of {workload.batch_size}", ours, batched, loss_seconds)


if __name__ == "__main__":
    main()

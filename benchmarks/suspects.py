"""How many planted errors `data suspects` puts in its top N, where N is the number planted.

The method was chosen on the `tuning` datasets, and the `held-out` ones were fixed before it was run on them.
The baseline is the plain loss of a transformers loop, which also gives the time to compare with.
"""

import contextlib
import csv
import functools
import gzip
import json
import random
import tempfile
import time
from pathlib import Path

from benchmarks.measure import arguments, corpus, scratch
from soup_tui import engine

PLANTED_SHARE = 0.08
REPLY_ROWS = 150
PAIR_ROWS = 200


def chat(prompt, reply):
    return {"messages": [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]}


def sample(rows, size):
    rows = list(rows)
    random.Random(0).shuffle(rows)
    return rows[:size]


def examples(shared, path):
    return [row.example for row in engine.open(shared / "data" / path).rows() if row.example and row.usable]


def replies_in(path):
    """The first exchange of each row."""

    def load(shared):
        turns = (
            [turn.text for turn in each.turns if turn.role != "system"] for each in examples(shared, path)
        )
        return sample({first: second for first, second, *_ in turns}.items(), REPLY_ROWS)

    return load


def conversations_in(path):
    """Whole conversations, of which the last reply may be exchanged."""

    def load(shared):
        turns = (each.turns for each in examples(shared, path))
        return sample(((tuple(turn.text for turn in each[:-1]), each[-1].text) for each in turns), REPLY_ROWS)

    return load


@functools.cache
def corpus_rows(shared, source):
    rows = (json.loads(line) for line in corpus(shared).splitlines() if f'"{source}"'.encode() in line)
    prompts = {f"{row['instruction']}\n\n{row['input']}".strip(): row["output"].strip() for row in rows}
    return [(prompt, reply) for prompt, reply in prompts.items() if reply]


def replies_of(source):
    return lambda shared: sample(corpus_rows(shared, source), REPLY_ROWS)


def subjects(names, rows_each):
    def load(shared):
        rows = []
        for name in names.split():
            with (shared / f"data/benchmarks/mmlu_test/{name}_test.csv").open() as file:
                questions = dict.fromkeys(row[0].strip() for row in csv.reader(file) if len(row[0]) < 400)
            rows += [(question, name.replace("_", " ")) for question in sample(questions, rows_each)]
        return sample(rows, len(rows))

    return load


def toxicity(shared):
    with (shared / "data/labelled/toxicity/surge_toxicity_en.csv").open() as file:
        return sample(((row["text"], row["is_toxic"]) for row in csv.DictReader(file)), 500)


def languages(shared):
    rows = []
    for index, language in enumerate(["de", "en", "es", "fr", "sw"]):
        lines = (shared / f"data/formats/multilingual/mgsm/mgsm_{language}.tsv").read_text().splitlines()
        rows += [(line.partition("\t")[0], language) for line in lines[index::5]]
    return sample(rows, len(rows))


def dbpedia(shared):
    """This sample of DBpedia has only companies, so a wrong label is one of its other classes."""
    return sample(corpus_rows(shared, "p3_dbpedia_14"), 200)


def paraphrases(shared):
    return sample((row for row in corpus_rows(shared, "p3_paws") if row[1] in ("Yes", "No")), 200)


def pairs_in(path):
    def load(shared):
        pairs = sample(examples(shared, path), PAIR_ROWS)
        sides = ((each.turns, each.chosen, each.rejected) for each in pairs)
        return [tuple("\n\n".join(turn.text for turn in turns) for turns in each) for each in sides]

    return load


def rated_solutions(shared):
    with gzip.open(shared / "data/samples/gsm8k_model_solutions.jsonl.gz") as file:
        rows = sample(map(json.loads, file), PAIR_ROWS)
    return [(row["question"], *map(row["175b_verification"].get, ("solution", "is_correct"))) for row in rows]


def exchange_replies(rows, planted, rng):
    """Each planted row gets the reply of the next. One that gets an equal reply is not wrong."""
    replies = [reply for _, reply in rows]
    for index, donor in zip(planted, planted[1:] + planted[:1], strict=True):
        replies[index] = rows[donor][1]
    records = []
    for (prompt, _), reply in zip(rows, replies, strict=True):
        texts = [prompt, reply] if isinstance(prompt, str) else [*prompt, reply]
        turns = [
            {"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)
        ]
        records.append({"messages": turns})
    return records, {index for index in planted if replies[index] != rows[index][1]}


def flip_labels(rows, planted, rng, write=chat, other_labels=()):
    names = sorted({label for _, label in rows} | set(other_labels))
    labels = [label for _, label in rows]
    for index in planted:
        labels[index] = rng.choice([name for name in names if name != labels[index]])
    return [write(text, label) for (text, _), label in zip(rows, labels, strict=True)], set(planted)


def flip_pairs(rows, planted, rng):
    records = [
        {"prompt": prompt, "chosen": sides[index in planted], "rejected": sides[index not in planted]}
        for index, (prompt, *sides) in enumerate(rows)
    ]
    return records, set(planted)


def flip_ratings(rows, planted, rng):
    records = [
        {"prompt": prompt, "completion": reply, "label": is_good != (index in planted)}
        for index, (prompt, reply, is_good) in enumerate(rows)
    ]
    return records, set(planted)


def code_and_subjects(shared):
    return HELD_OUT["code"][0](shared) + HELD_OUT["MMLU 5 subjects"][0](shared)[:REPLY_ROWS]


def exchange_and_flip(rows, planted, rng):
    """The first REPLY_ROWS rows are free text, and the others have labels."""
    replies = [index for index in planted if index < REPLY_ROWS]
    labels = [index - REPLY_ROWS for index in planted if index >= REPLY_ROWS]
    exchanged, _ = exchange_replies(rows[:REPLY_ROWS], replies, rng)
    flipped, _ = flip_labels(rows[REPLY_ROWS:], labels, rng)
    return exchanged + flipped, set(planted)


flip_column = functools.partial(flip_labels, write=lambda text, label: {"text": text, "label": label})
flip_company = functools.partial(
    flip_labels, other_labels=["Artist", "Athlete", "Building", "Village", "Film"]
)

TUNING = {
    "Self-Instruct": (replies_of("self_instruct"), exchange_replies),
    "P3 CommonsenseQA": (replies_of("p3_commonsense_qa"), exchange_replies),
    "P3 Social IQa": (replies_of("p3_social_i_qa"), exchange_replies),
    "P3 QuaRTz": (replies_of("p3_quartz"), exchange_replies),
    "toxicity table": (toxicity, flip_column),
    "MMLU 4 subjects": (
        subjects("conceptual_physics nutrition philosophy high_school_macroeconomics", 75),
        flip_labels,
    ),
    "Orca pairs": (pairs_in("formats/dpo/openai_format_orca_validation.jsonl"), flip_pairs),
}
HELD_OUT = {
    "roleplay": (
        replies_in("formats/alpaca/roleplay-simple-deduped-roleplay-instruct.json"),
        exchange_replies,
    ),
    "code": (replies_in("code/codegen-instruct.json"), exchange_replies),
    "GSM8K": (replies_in("formats/openai/gsm8k_chat_train.jsonl"), exchange_replies),
    "Chinese chats": (conversations_in("formats/alpaca/oaast_sft_zh.json"), exchange_replies),
    "Toolformer": (replies_of("gpteacher"), exchange_replies),
    "P3 HotpotQA": (replies_of("p3_kilt_tasks"), exchange_replies),
    "P3 QASC": (replies_of("p3_qasc"), exchange_replies),
    "P3 AdversarialQA": (replies_of("p3_adversarial_qa"), exchange_replies),
    "MMLU 5 subjects": (
        subjects("marketing high_school_geography computer_security medical_genetics formal_logic", 60),
        flip_labels,
    ),
    "MMLU 8 subjects table": (
        subjects(
            "prehistory econometrics international_law electrical_engineering college_biology "
            "logical_fallacies high_school_chemistry elementary_mathematics",
            50,
        ),
        flip_column,
    ),
    "MGSM language table": (languages, flip_column),
    "DBpedia": (dbpedia, flip_company),
    "PAWS yes or no": (paraphrases, flip_labels),
    "code and subjects": (code_and_subjects, exchange_and_flip),
    "GSM8K KTO": (rated_solutions, flip_ratings),
    "mixed pairs": (pairs_in("formats/dpo/dpo_en_demo.json"), flip_pairs),
    "HH-RLHF pairs": (pairs_in("formats/dpo/hh_rlhf_harmless_base_test.jsonl.gz"), flip_pairs),
}


def plain_losses(name, records):
    """Each row's mean loss on its last reply, a row at a time, as one would write it with transformers."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    losses = []
    for record in records:
        messages = record["messages"]
        prompt = tokenizer.apply_chat_template(messages[:-1], add_generation_prompt=True)["input_ids"]
        input_ids = torch.tensor([tokenizer.apply_chat_template(messages)["input_ids"]])
        labels = input_ids.clone()
        labels[:, : len(prompt)] = -100
        with torch.inference_mode():
            losses.append(model(input_ids, labels=labels).loss.item())
    return losses


def measure(name, rows, plant, given, folder):
    report = [f"{name} ({len(rows)} rows):"]
    for seed in range(given.plantings):
        rng = random.Random(seed)
        records, wrong = plant(rows, rng.sample(range(len(rows)), round(PLANTED_SHARE * len(rows))), rng)
        path = folder / f"{name} {seed}.jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in records))

        start = time.perf_counter()
        result = engine.suspects(path, model=given.model or None, top=len(wrong))
        found = sum(suspect.row - 1 in wrong for suspect in result.suspects)
        separation = ", ".join(f"{kind} {value:.2f}" for kind, value in result.separation.items())
        report.append(f"{found} of {len(wrong)} (AUC {separation}; {time.perf_counter() - start:.0f} s)")

        if given.baseline and seed == 0 and "messages" in records[0]:
            start = time.perf_counter()
            losses = plain_losses(given.model, records)
            highest = sorted(range(len(rows)), key=lambda index: -losses[index])[: len(wrong)]
            report.append(
                f"[plain loss {len(wrong.intersection(highest))}; {time.perf_counter() - start:.0f} s]"
            )
    print(*report, flush=True)


def main():
    given = arguments(
        __doc__,
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        datasets="held-out",
        plantings=1,
        baseline=False,
        warm=False,
    )
    everything = TUNING | HELD_OUT
    names = {"tuning": TUNING, "held-out": HELD_OUT}.get(given.datasets) or given.datasets.split(",")
    # With --warm, what the models computed in earlier runs is used again.
    with contextlib.nullcontext() if given.warm else scratch(), tempfile.TemporaryDirectory() as folder:
        for name in names:
            load, plant = everything[name]
            measure(name, load(given.shared), plant, given, Path(folder))


if __name__ == "__main__":
    main()

"""Merging a LoRA run, against PEFT's `merge_and_unload` and `save_pretrained`: time and peak memory.

Each is a process of its own, timed from start to end. Ours also measures three losses, which is timed apart.
PEFT is run in the base's type, which is its quickest way, and in fp32, which rounds only once, as we do.
The large model has the shape of Llama 3.2 1B, with random weights in one file.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import SOUP, arguments, scratch

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS = 32

IMPORTS = "import peft, torch; from transformers import AutoModelForCausalLM, LlamaForCausalLM"
BUILD_LARGE_MODEL = f"""
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

config = LlamaConfig(
    vocab_size=128_256, hidden_size=2048, intermediate_size=8192, num_hidden_layers=16,
    num_attention_heads=32, num_key_value_heads=8, tie_word_embeddings=True,
)
AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained("large")
AutoTokenizer.from_pretrained("{SMALL_MODEL}").save_pretrained("large")
"""
PEFT = """
import sys, torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

base = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=sys.argv[2])
PeftModel.from_pretrained(base, "run").merge_and_unload().to(torch.bfloat16).save_pretrained("merged")
"""
OURS = """
import time
from pathlib import Path
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.inference.model_process import with_torch
from soup_tui.engine.training.merging.whole_model import write_whole_model

times = []
progress = Progress(lambda status: status.stage == "measuring the loss" and times.append(time.perf_counter()))
with_torch(write_whole_model, Path("run"), Path("run"), Path("merged"), "bf16", progress)
Path("measuring-seconds").write_text(str(times[-1] - times[0]))
"""


class Cost(NamedTuple):
    """`megabytes` is the peak resident memory, which includes the pages of mapped files."""

    seconds: float
    megabytes: float


def cost_of(code, *code_arguments):
    shutil.rmtree("merged", ignore_errors=True)
    start = time.perf_counter()
    with Path("errors.log").open("w") as log:
        process = subprocess.Popen([sys.executable, "-c", code, *code_arguments], stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, Path("errors.log").read_text()
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1000)


def train(base, shared, steps):
    """A run on GSM8K. It holds out no rows, which saves validating, so the loss is measured on its own."""
    lines = (shared / "data/formats/openai/gsm8k_chat_train.jsonl").read_text().splitlines(keepends=True)
    Path("train.jsonl").write_text("".join(lines[:ROWS]))
    settings = {
        "base": base,
        "output": "run",
        "data": {"train": "train.jsonl", "val_split": 0},
        "training": {"max_steps": steps, "effective_batch_size": 1, "lr": 0.001, "merge": False},
    }
    Path("soup.yaml").write_text(json.dumps(settings))
    shutil.rmtree("run", ignore_errors=True)
    subprocess.run([*SOUP, "train"], check=True, capture_output=True)


def report(name):
    ours = cost_of(OURS)
    measuring = float(Path("measuring-seconds").read_text())
    size = sum(path.stat().st_size for path in Path("merged").iterdir()) / 1e6
    print(f"{name}, {size:,.0f} MB: {ours.seconds:.1f} s, of which {measuring:.1f} s measure the loss")
    print(f"  peak memory {ours.megabytes:,.0f} MB, {ours.megabytes / size:.2f}× the model")
    for dtype in ("bfloat16", "float32"):
        peft = cost_of(PEFT, name, dtype)
        print(
            f"  against PEFT in {dtype} ({peft.seconds:.1f} s, {peft.megabytes:,.0f} MB): "
            f"{ours.seconds / peft.seconds:.2f}× the time, "
            f"{(ours.seconds - measuring) / peft.seconds:.2f}× without measuring, "
            f"{ours.megabytes / peft.megabytes:.2f}× the memory",
            flush=True,
        )


def main():
    given = arguments(__doc__, only="small,large", steps=2)
    with scratch():
        print(f"The imports alone: {cost_of(IMPORTS).megabytes:,.0f} MB", flush=True)
        for size in given.only.split(","):
            base = SMALL_MODEL if size == "small" else "large"
            if size == "large":
                cost_of(BUILD_LARGE_MODEL)
            train(base, given.shared, given.steps)
            report(base)


if __name__ == "__main__":
    main()

"""Generation, `eval` and `export` of an 8B model on a GPU. With no GPU, the same code runs at a tiny size."""

import argparse
import json
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from benchmarks.measure import scratch, seconds
from benchmarks.trainers.random_models import save_random_model, write_rows
from soup_tui import engine
from soup_tui.engine.inference.generation import GenerationRequest, generate

ROWS = 256
NEW_TOKENS = 64
PEER_BATCH_SIZES = (64, 128)


def prompts_in(path, tokenizer):
    conversations = [json.loads(line)["messages"][:-1] for line in Path(path).read_text().splitlines()]
    return tokenizer.apply_chat_template(conversations, add_generation_prompt=True)["input_ids"]


def generate_in_sorted_batches(model, tokenizer, prompts, batch_size):
    prompts = sorted(prompts, key=len)
    for start in range(0, len(prompts), batch_size):
        batch = {"input_ids": prompts[start : start + batch_size]}
        inputs = tokenizer.pad(batch, padding_side="left", return_tensors="pt").to(model.device)
        model.generate(**inputs, max_new_tokens=NEW_TOKENS, pad_token_id=0).tolist()


def compare_generation(folder, files, device):
    """Without a stop token, both sides generate equally many tokens, whatever the random weights say."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16, device_map=device)
    model.generation_config = GenerationConfig()
    model.config.eos_token_id = None
    generate(model, [GenerationRequest([3, 4, 5], 2)], 0)
    generate_in_sorted_batches(model, tokenizer, [[3, 4, 5]], 1)
    for kind, path in files.items():
        prompts = prompts_in(path, tokenizer)
        requests = [GenerationRequest(prompt, NEW_TOKENS) for prompt in prompts]
        ours = seconds(lambda requests=requests: generate(model, requests, 0), repeats=1)
        theirs = min(
            seconds(lambda each=(prompts, size): generate_in_sorted_batches(model, tokenizer, *each), 1)
            for size in PEER_BATCH_SIZES
        )
        print(f"{kind}: {ours:.1f} s, {theirs / ours:.1f}× as fast as sorted batches ({theirs:.1f} s)")


def time_loop(folder, rows):
    training = {"effective_batch_size": 16, "max_steps": 8, "lr": 1e-3}
    run = engine.train({"base": folder, "data": {"train": rows}, "output": "run", "training": training})
    assert run.wait().phase == "finished", run.log_tail()

    start = time.perf_counter()
    result = engine.evaluate("run", data=rows, max_tokens=NEW_TOKENS)
    print(f"eval of {result.rows} rows with both models: {time.perf_counter() - start:.0f} s")
    for metric in result.metrics:
        print(f"  {metric.name}: {metric.base:.3f} → {metric.tuned:.3f}")

    start = time.perf_counter()
    exported = engine.export_model("run", format="merged", output="merged")
    print(f"export: {time.perf_counter() - start:.0f} s. {exported.summary}")


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    on_gpu = torch.cuda.is_available()
    print(torch.cuda.get_device_name() if on_gpu else "No GPU: these figures say nothing about speed.")
    with scratch():
        folder = save_random_model("dense", "dense", is_tiny=not on_gpu)
        files = {kind: write_rows(kind, ROWS, is_tiny=not on_gpu) for kind in ("chats", "tools")}
        compare_generation(folder, files, "cuda" if on_gpu else "cpu")
        torch.cuda.empty_cache()
        time_loop(folder, files["tools"])


if __name__ == "__main__":
    main()

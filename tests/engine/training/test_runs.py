import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from soup_tui import engine
from soup_tui.engine.training.runs.process import record_failures
from soup_tui.engine.training.runs.state import Phase
from tests.servers import Raw, in_turn
from tests.support import CASES, chat, read, sums, write
from tests.training import config, losses, ready, trained, trained_text, wait_for_step


def same_weights(*runs):
    import torch
    from safetensors.torch import load_file

    first, second = (load_file(run.folder / "adapter_model.safetensors") for run in runs)
    return all(torch.allclose(first[name], second[name], atol=1e-4) for name in first)


def test_a_run_counts_what_it_leaves_out_and_ends_in_an_adapter_that_peft_loads(cli, tiny_model):
    from peft import AutoPeftModelForCausalLM

    engine.open(write([*sums(24), "{broken"])).drop([1, 2, 3, 4])
    run = trained(config(tiny_model))
    notes = run.state().notes
    assert "4 dropped" in notes[0]
    assert notes[1].startswith("18 rows to train and 2 to validate")
    assert notes[3].startswith("Left out, 1 row: the record is not valid JSON")
    model = AutoPeftModelForCausalLM.from_pretrained(run.folder)
    assert any(weight.abs().sum() > 0 for name, weight in model.named_parameters() if "lora_B" in name)
    assert all(
        text in cli("runs", "show", "output").out for text in ("tokens/s", "peft 0.", run.state().fingerprint)
    )
    assert cli("runs", "--json").json["runs"][0]["step"] == 12


@pytest.mark.slow
def test_a_run_that_is_stopped_and_then_killed_ends_with_the_weights_of_an_unbroken_one(
    cli, tiny_model, serve
):
    write(sums(24))
    settings = config(
        tiny_model, max_steps=150, save_steps=7, batch_size=2, gradient_accumulation_steps=2, lr=0.002
    )
    run = engine.train(settings)
    wait_for_step(run, 2)
    assert "with a checkpoint" in cli("runs", "stop", "output").out
    stopped_at = run.metrics()[-1].step
    assert cli("runs", "resume", "output", "--detach").code == 0
    wait_for_step(run, stopped_at + 10)
    [process] = [each for each in psutil.Process().children() if str(run.folder) in " ".join(each.cmdline())]
    process.kill()
    assert (run.wait().phase, "lower training.batch_size from 2" in run.state().message) == ("failed", True)
    slack = serve(in_turn(Raw(200)))
    assert cli("train", "--resume", "output", "--slack-url", f"{slack.url}/T0KEN").code == 0
    assert ["finished" in asked.body["text"] for asked in slack.asked] == [True]
    assert not any(b"T0KEN" in path.read_bytes() for path in run.folder.rglob("*") if path.is_file())
    assert [each.step for each in run.metrics() if each.loss] == list(range(1, 151))
    assert same_weights(run, trained(settings | {"output": "unbroken"}))


@pytest.mark.slow
def test_two_processes_train_as_one_with_twice_the_batch(tiny_model):
    write(sums(16))
    settings = {
        "max_steps": 6,
        "lr": 0.002,
        "lora": {"r": 4, "dropout": 0},
        "data": {"val_split": 0.25, "shards": 1},
    }
    alone = trained(config(tiny_model, **settings) | {"output": "alone"})
    ours = engine.train(config(tiny_model, batch_size=2, processes=2, **settings) | {"output": "ours"})
    assert ours.wait().phase == "finished", ours.log_tail()
    write([config(tiny_model, batch_size=2, **settings)], "soup.yaml")
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    done = subprocess.run(
        [*torchrun, "--nproc-per-node=2", "-m", "soup_tui", "train"],
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    for run in (ours, engine.Run("output")):
        assert (run.state().plan.processes, losses(run)) == (2, pytest.approx(losses(alone), abs=1e-3))
        assert same_weights(run, alone)


def test_a_followed_run_prints_each_stage_once_whatever_its_progress(cli):
    run = engine.Run(shutil.copytree(CASES.with_name("stored") / "run-1", "run"))
    state = run.stored_state()
    state.phase = Phase.PREPARING
    lock = run.claim()

    def work():
        with lock:
            for fraction in (0.1, 0.5, 0.9):
                state.set_stage("reading part 2", fraction)
                run.save(state)
                time.sleep(0.3)
            state.end(Phase.STOPPED, "Stopped.")
            run.save(state)

    worker = threading.Thread(target=work)
    worker.start()
    printed = cli("runs", "follow", "run").err
    worker.join()
    assert [text.strip() for text in printed.splitlines() if "reading part" in text] == ["reading part 2"]


def test_out_of_memory_says_what_to_change(tiny_model, monkeypatch):
    import torch

    monkeypatch.setattr("signal.signal", lambda *_: None)
    write(sums(8))
    run, *_, lock = ready(config(tiny_model))
    with lock:
        record_failures(run, lambda *_: torch.empty(1 << 58, dtype=torch.uint8))
    assert run.state().message.startswith(
        "Out of memory: lower training.batch_size from 4, or set training.gradient_checkpointing"
    )


@pytest.mark.slow
def test_other_files_in_the_output_are_never_touched(tiny_model):
    write(sums(8))
    write(["mine"], "output/notes.txt")
    with pytest.raises(engine.InputError, match="not empty"):
        engine.train(config("any"))
    write(["mine"], "output/README.md")
    (run := engine.train(config(tiny_model, max_steps=1), force=True)).wait()
    assert (Path("output/README.md").read_text(), run.state().phase) == ("mine\n", "finished")
    assert engine.train(config(tiny_model, max_steps=1, lora={"r": 0}), force=True).wait().phase == "finished"
    assert [(run.folder / name).exists() for name in ("notes.txt", "adapter_config.json", "config.json")] == [
        True,
        False,
        True,
    ]


def test_a_version_1_run_opens_whole():
    run = engine.Run(shutil.copytree(CASES.with_name("stored") / "run-1", "run"))
    assert (run.state().phase, run.state().steps, len(losses(run)), run.state().plan.device) == (
        "finished",
        12,
        12,
        "cpu",
    )
    assert run.config().training.max_steps == 12


def contents(folder):
    files = (path for path in Path(folder).rglob("[!.]*") if path.is_file() and ".next" not in path.parts)
    return {path: path.read_bytes() for path in files}


@pytest.mark.slow
def test_force_keeps_the_earlier_run_until_the_new_one_has_a_model(cli, tiny_model):
    write(sums(8))
    trained(config(tiny_model, max_steps=1))
    before = contents("output")
    write([config("./no-such-model")], "soup.yaml")
    assert cli("train", "--force").code == 3
    assert contents("output") == before
    assert [run.state().phase for run in engine.runs()] == ["failed", "finished"]
    run = engine.train(config(tiny_model, max_steps=300, lr=0.002), force=True)
    wait_for_step(run, 2)
    assert "with a checkpoint" in cli("runs", "stop", "output").out
    assert contents("output") == before
    assert cli("runs", "resume", "output").code == 0
    assert [(each.state().phase, each.state().steps) for each in engine.runs()] == [("finished", 300)]
    assert contents("output")[weights := Path("output/adapter_model.safetensors")] != before[weights]
    assert not Path("output/.next").exists()


@pytest.mark.slow
def test_a_run_on_private_data_is_private_and_has_no_redacted_value(tiny_model):
    path = write([*sums(8), chat("Who?", "Ask jane.roe@quillby.com.")])
    path.chmod(0o600)
    engine.pii(path, apply=True)
    run = engine.train(config(tiny_model, data={"val_split": 0}, max_steps=1))
    assert run.wait().phase == "finished"
    files = [path for path in run.folder.rglob("[!.]*") if path.is_file()]
    assert [path for path in files if path.stat().st_mode & 0o077] == []
    assert not any(b"jane.roe" in path.read_bytes() for path in files)
    assert "Ask [EMAIL]." in trained_text(run, tiny_model)


@pytest.mark.slow
def test_a_full_disk_ends_a_run_with_its_path(tiny_model, small_disk):
    write(sums(8))
    run = engine.train(config(tiny_model, lora={"r": 0}, save_steps=1) | {"output": small_disk / "run"})
    state = run.wait()
    assert (state.phase, "disk is full" in state.message, str(small_disk) in state.message) == (
        "failed",
        True,
        True,
    )


@pytest.mark.slow
def test_dropped_rows_of_a_real_file_stay_out_of_the_trained_tokens(cli, shared, tiny_model):
    import pandas

    rows = read(shutil.copy(shared / "data/benchmarks/gsm8k_test.jsonl", "problems.jsonl"))
    assert cli("data", "decide", "problems.jsonl", "--verb", "drop", "--search", "pizza").code == 0
    Path("moved").mkdir()
    Path("problems.jsonl").rename("moved/math.jsonl")
    frame = pandas.read_json("moved/math.jsonl", lines=True)
    frame.assign(length=frame.answer.str.len()).to_parquet("moved/math.parquet")
    assert cli("data", "split", "moved/math.parquet", "--val", 1, "--test", 5, "-o", "splits").code == 0
    run = trained(config(tiny_model, data={"train": "splits"}, max_steps=1))
    text = trained_text(run, tiny_model)
    assert "pizza" not in text.lower()
    wanted = [row for row in rows if "pizza" not in str(row).lower()]
    held_out = [*read("splits/math_val.jsonl"), *read("splits/math_test.jsonl")]
    assert len(wanted) < len(rows)
    assert sum(row["question"] in text for row in rows) == len(wanted) - len(held_out)

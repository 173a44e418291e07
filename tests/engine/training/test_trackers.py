"""Each tracker is tried offline with its real package, if that is installed. None is in the dev extra."""

import json
import os
import subprocess
import sys
import threading
import time
from importlib.util import find_spec
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.training.preflight import dry_run_in_process
from soup_tui.engine.training.soup_yaml import load_config
from tests.recording import prepared_run, record, recorder_of, step, validation, write_topic
from tests.training import config

# Each prints a list with the tracker's runs, and for each of them the steps of its training loss.
READERS = {
    "tensorboard": """
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
runs = [[e.step for e in EventAccumulator(str(p)).Reload().Scalars("train/loss")] for p in folder.iterdir()]
""",
    "mlflow": """
import mlflow
client = mlflow.MlflowClient()
found = client.search_runs([client.get_experiment_by_name("soup-tui").experiment_id])
runs = [[m.step for m in client.get_metric_history(run.info.run_id, "train/loss")] for run in found]
""",
    "trackio": """
from trackio.sqlite_storage import SQLiteStorage as S
logs = [S.get_logs("soup-tui", run) for run in S.get_runs("soup-tui")]
runs = [[entry["step"] for entry in log if "train/loss" in entry] for log in logs]
""",
    "wandb": """
import re
by_id = {}
for path in sorted(folder.glob("*/wandb/offline-run-*/*.wandb")):
    steps = re.findall(rb"train/global_step\\x82\\x01.(\\d+)", path.read_bytes(), re.DOTALL)
    by_id.setdefault(path.name, set()).update(map(int, steps))
runs = [sorted(steps - {0}) for steps in by_id.values()]
""",
}


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    home = tmp_path / "trackers-home"
    variables = {
        "WANDB_MODE": "offline",
        "WANDB_BASE_URL": "http://127.0.0.1:9",
        "WANDB_ERROR_REPORTING": "false",
        "MLFLOW_TRACKING_URI": str(home / "mlruns"),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    } | dict.fromkeys(("TRACKIO_DIR", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"), str(home))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for name in ("TRACKIO_SPACE_ID", "TRACKIO_SERVER_URL", "WANDB_DIR"):
        monkeypatch.delenv(name, raising=False)


def wait_for_trackers():
    for thread in threading.enumerate():
        if thread.name == "tracker":
            thread.join()


def stand_in(monkeypatch, source):
    """Make this source the `trackio` that a run finds."""
    Path("packages").mkdir(exist_ok=True)
    Path("packages/trackio.py").write_text(source)
    monkeypatch.syspath_prepend("packages")
    paths = [str(Path("packages").absolute()), os.environ.get("PYTHONPATH")]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, paths)))


@pytest.mark.slow
@pytest.mark.parametrize("name", READERS)
def test_a_resumed_run_continues_its_trackers_run_and_sends_no_text(name, tiny_model, monkeypatch):
    if not find_spec(name):
        pytest.skip(f"{name} is not installed")
    monkeypatch.setenv("HF_TOKEN", "a-secret-token")
    run = prepared_run(
        tiny_model, {"train": str(write_topic("private", name="a (1).jsonl"))}, report_to=[name]
    )
    # TensorBoard alone can forget a step that a resumed run takes again.
    lost = [step(3)] if name == "tensorboard" else []
    record(run, validation(0), step(1), step(2), *lost)
    wait_for_trackers()
    record(run, step(3), step(4), first_step=2)
    wait_for_trackers()
    assert "Reporting to" not in run.log_tail()
    program = f"import pathlib\nfolder = pathlib.Path('output/trackers'){READERS[name]}print(runs)"
    printed = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert list(map(sorted, json.loads(printed.splitlines()[-1]))) == [[1, 2, 3, 4]]
    files = [*run.trackers_folder.rglob("*"), *Path("trackers-home").rglob("*")]
    stored = b"".join(path.read_bytes() for path in files if path.is_file())
    assert b"private question" not in stored
    assert b"a-secret-token" not in stored


def test_a_missing_tracker_is_refused_by_name_before_anything_starts(tiny_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    settings = load_config(config(tiny_model, data={"train": str(write_topic("math"))}, report_to="wandb"))
    for start in (engine.train, lambda settings: dry_run_in_process(settings, SILENT)):
        with pytest.raises(engine.SoupError, match="pip install wandb"):
            start(settings)
    assert not Path("output").exists()


@pytest.mark.slow
def test_a_tracker_that_fails_is_noted_and_catches_up_at_the_end(tiny_model, monkeypatch):
    stand_in(monkeypatch, "raise OSError('no answer from https://user:hunter2@tracker.invalid/api')")
    run = prepared_run(tiny_model, {"train": str(write_topic("math"))}, report_to=["trackio"])
    recorder = recorder_of(run)
    steps = 0
    while not run.stored_state().notes:
        steps += 1
        recorder.record_step(step(steps))
        time.sleep(0.05)
    assert (
        "Reporting to trackio failed: OSError: no answer from https://tracker.invalid/api" in run.log_tail()
    )
    stand_in(
        monkeypatch,
        "from types import SimpleNamespace as N\n"
        "def init(*_, **__): return N(log=lambda _, step: print('sent', step), finish=print)",
    )
    recorder.close()
    wait_for_trackers()
    assert run.log_tail().count("sent ") == steps


@pytest.mark.slow
def test_a_tracker_that_hangs_holds_up_no_step_and_is_stopped(tiny_model, monkeypatch):
    stand_in(
        monkeypatch,
        "import sys, time\nprint('hanging')\nsys.modules['__main__']._SECONDS_TO_FINISH = 0\ntime.sleep(600)",
    )
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    run = prepared_run(tiny_model, {"train": str(write_topic("math"))}, report_to=["trackio"])
    recorder = recorder_of(run)
    recorder.record_step(step(1))
    while "hanging" not in run.log_tail():
        time.sleep(0.05)
    for number in range(2, 2001):
        recorder.record_step(step(number))
    recorder.close()
    wait_for_trackers()
    assert run.metrics()[-1].step == 2000
    assert "Reporting to trackio did not finish" in run.log_tail()

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from soup_tui import engine
from soup_tui.engine.runtime import slurm
from soup_tui.engine.runtime.slurm_step import current_task, first_host
from soup_tui.engine.training.runs.in_job import claim_new_or_continue
from soup_tui.engine.training.runs.launch import AlreadyFinishedError, claim_new
from soup_tui.engine.training.runs.metrics import MetricsLine, append_metric
from soup_tui.engine.training.runs.state import Phase
from soup_tui.engine.training.runs.time_limit import should_requeue, watch_time_limit
from soup_tui.engine.training.slurm_options import SlurmOptions
from soup_tui.engine.training.soup_yaml import load_config
from tests.nodes import on_another_node
from tests.slurm import FakeSlurm
from tests.support import sums, write
from tests.training import config


@pytest.fixture(autouse=True)
def cluster(tmp_path_factory, monkeypatch):
    fake = FakeSlurm(tmp_path_factory.mktemp("slurm") / "bin", slurm._answers.clear)
    monkeypatch.setenv("PATH", f"{fake.folder}{os.pathsep}{os.environ['PATH']}")
    write(sums(8))
    write([config("any")], "soup.yaml")
    return fake


def set_variables(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))


def training_run(settings=None):
    """A run in the job that the variables name, which has taken a step, and its lock."""
    run, lock = claim_new_or_continue(load_config(settings or config("any")), force=False)
    append_metric(run.metrics_file, MetricsLine(1, time.time(), loss=2.0))
    return run, lock


def end(run, lock, phase):
    state = run.stored_state()
    state.end(phase, "Ended.")
    run.save(state)
    lock.close()


def test_a_run_on_another_node_is_seen_stopped_and_never_replaced(cli):
    with on_another_node():
        run, lock = claim_new(load_config(config("any")))
    assert cli("runs", "--json").json["runs"][0]["phase"] == "preparing"
    assert "gpu07" in cli("runs", "show", "output").out
    for command in (["train", "--force"], ["runs", "resume", "output"], ["train", "--slurm", "--force"]):
        assert "still going" in cli(*command).err
    cli("runs", "stop", "output", "--detach")
    assert run.should_stop()
    lock.close()
    assert "on gpu07 died" in run.state().message


def test_a_submitted_run_is_queued_until_it_is_stopped(cli, cluster):
    write([config("any", processes=8) | {"slurm": {"partition": "a", "time": "4:00:00"}}], "soup.yaml")
    flags = ["--partition", "gpu", "--nodes", 2, "--sbatch", "exclude=n1,n2", "--sbatch=--exclusive"]
    assert "job 41" in cli("train", "--slurm", "--detach", *flags).err
    wanted = ["--partition=gpu", "--time=4:00:00", "--nodes=2", "--gres=gpu:4", "--signal=USR1@180"]
    assert {*wanted, "--exclude=n1,n2", "--exclusive"} <= set(cluster.arguments("sbatch"))
    assert cluster.script.read_text() == Path("output/job.sbatch").read_text()
    assert all(text in cli("runs").out for text in ("queued", "job 41 (Priority)"))
    assert "in the queue" in cli("train", "--force").err
    assert "cancelled" in cli("runs", "stop", "output").out
    assert (cluster.arguments("scancel"), engine.Run("output").state().phase) == (["41"], "stopped")


def test_resuming_a_submitted_run_submits_it_again_with_its_latest_settings(cli, cluster):
    run = engine.train("soup.yaml", slurm={"partition": "gpu", "time": "30"})
    run.stop()
    assert cli("train", "--resume", "output", "--slurm", "--time", "90", "--detach").code == 0
    run.stop()
    assert cli("runs", "resume", "output", "--detach").code == 0
    assert {"--partition=gpu", "--time=90"} <= set(cluster.arguments("sbatch"))
    assert run.state().phase == "queued"


def test_a_refused_job_says_why_and_leaves_the_folder_free(cli, cluster):
    cluster.answer("sbatch", error="sbatch: error: invalid partition specified: x\n")
    outcome = cli("train", "--slurm", "--partition", "x")
    assert (outcome.code, outcome.err) == (
        1,
        "error: Slurm refused the job: invalid partition specified: x.\n",
    )
    assert "invalid partition" in cli("runs").out
    cluster.answer("sbatch", "A site's banner\n41;cluster")
    assert cli("train", "--slurm", "--detach", "--json").json["slurm"]["id"] == "41"


@pytest.mark.parametrize(
    ("outcome", "phase", "text"),
    [
        ("TIMEOUT", "failed", "reached its time limit"),
        ("OUT_OF_MEMORY", "failed", "slurm.mem"),
        ("NODE_FAIL", "failed", "lost a node"),
        ("CANCELLED by 1000", "stopped", "was cancelled"),
        ("FAILED", "failed", "says: python: No such file"),
    ],
)
def test_a_job_that_slurm_ended_says_why(cluster, outcome, phase, text):
    run = engine.train("soup.yaml", slurm=True)
    run.slurm_log_file.write_text("python: No such file\nsrun: error: task 0: Exited\n")
    cluster.answer("squeue", error="slurm_load_jobs error: Invalid job id specified")
    cluster.answer("sacct", outcome)
    assert run.wait().phase == phase
    assert text in run.state().message


def test_a_controller_that_does_not_answer_does_not_free_a_queued_run(cli, cluster):
    run = engine.train("soup.yaml", slurm=True)
    cluster.answer("squeue", error="Socket timed out on send/recv operation")
    assert (run.state().phase, cli("train", "--force").code) == ("queued", 3)


@pytest.mark.parametrize(
    "name", ['my run\'s "$(touch x)" `touch x` #1', "100%j\\", "a\r\n#SBATCH --hold", "-é"]
)
def test_the_script_is_safe_for_any_name(cluster, monkeypatch, name):
    python = Path("show arguments").absolute()
    python.write_text('#!/bin/bash\nprintf %s "${@: -1}" > folder\n')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    run = engine.train(config("any") | {"output": name}, slurm=True)
    subprocess.run(["bash", cluster.script], check=True)
    assert Path("folder").read_bytes() == bytes(run.folder)
    assert not Path("x").exists()
    assert "\n#SBATCH --hold" not in cluster.script.read_text()


def test_a_webhook_reaches_the_job_only_through_its_environment(cli, cluster, monkeypatch):
    set_variables(monkeypatch, JOB_ID=7, MEM_PER_CPU=100)
    cli("train", "--slurm", "--detach", "--slack-url", "http://127.0.0.1:9/T0KEN")
    environment = (cluster.folder / "environment").read_text()
    assert ("T0KEN" in environment, "SLURM_MEM_PER_CPU" in environment) == (True, False)
    assert not any(b"T0KEN" in path.read_bytes() for path in Path("output").iterdir())


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        (["--partition", "gpu"], "Add --slurm"),
        (["--slurm", "--time", "2h"], "H:MM:SS"),
        (["--slurm", "--nodes", "0"], "--nodes must be"),
        (["--slurm", "--nodes", "2", "--processes", "3"], "spread evenly"),
        (["--slurm", "--gpus", "4", "--gpus-per-node", "2"], "Raise it"),
        (["--slurm", "--sbatch", "array=1-4"], "one job"),
        (["--slurm", "--account", "a\nrm x"], "line break"),
    ],
)
def test_wrong_settings_are_refused_before_anything_is_written(cli, flags, text):
    outcome = cli("train", *flags)
    assert (outcome.code, text in outcome.err, Path("output").exists()) == (3, True, False)


def test_a_time_that_yaml_reads_as_a_number_is_refused(cli):
    Path("soup.yaml").write_text("base: any\ndata: {train: data.jsonl}\nslurm:\n  time: 4:00:00\n")
    assert "in quotes" in cli("train", "--slurm").err


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("5", 300), ("5:07", 307), ("1:00:07", 3607), ("1-2", 93600), ("1-0:1", 86460), ("UNLIMITED", None)],
)
def test_slurms_times(text, seconds):
    assert slurm.parse_time(text) == seconds


def test_the_same_command_in_a_later_job_resumes_the_same_run_only(monkeypatch):
    set_variables(monkeypatch, JOB_ID=7)
    end(*training_run(), Phase.STOPPED)
    started = engine.Run("output").state().started
    set_variables(monkeypatch, JOB_ID=8)
    with pytest.raises(engine.InputError, match="not empty"):
        training_run(config("any", lr=0.5))
    run, lock = training_run(config("any") | {"slurm": {"time": "5"}})
    assert (run.state().started, run.state().slurm.id) == (started, "8")
    end(run, lock, Phase.STOPPED)
    engine.open("data.jsonl").drop([1])
    with pytest.raises(engine.InputError, match="not empty"):
        training_run()


def test_a_requeued_job_does_not_start_over_for_its_force(monkeypatch):
    set_variables(monkeypatch, JOB_ID=41)
    end(*training_run(), Phase.STOPPED)
    set_variables(monkeypatch, RESTART_COUNT=1)
    run, lock = claim_new_or_continue(load_config(config("any")), force=True)
    assert not run.is_replacement
    end(run, lock, Phase.FINISHED)
    with pytest.raises(AlreadyFinishedError):
        claim_new_or_continue(load_config(config("any")), force=True)


@pytest.mark.usefixtures("quick_heartbeat")
def test_a_requeued_job_takes_over_from_the_node_that_it_lost(monkeypatch):
    set_variables(monkeypatch, JOB_ID=41)
    with on_another_node():
        training_run()[1].leave_to_child()
    set_variables(monkeypatch, RESTART_COUNT=1)
    run, lock = training_run()
    with lock:
        assert run.state().host != "gpu07"


def test_a_run_stops_before_the_time_limit_with_no_signal_and_shows_as_requeued(cluster, monkeypatch):
    set_variables(monkeypatch, JOB_ID=41)
    run, lock = training_run(config("any") | {"slurm": {"requeue": True}})
    cluster.set_job("RUNNING", left="2:00")
    watch_time_limit(run, SlurmOptions())
    wait_until(lambda: run.should_stop() and run.stop_file.read_text())
    end(run, lock, Phase.STOPPED)
    assert (run.state().message, run.state().exit_code) == (
        "Slurm job 41 was near its time limit. Ended.",
        75,
    )
    assert should_requeue(run, job_started=0)
    assert not should_requeue(run, job_started=time.time())
    monkeypatch.delenv("SLURM_JOB_ID")
    cluster.set_job("PENDING", reason="BeginTime")
    assert run.state().phase == "queued"
    run.stop()
    assert (cluster.arguments("scancel"), run.state().phase) == (["41"], "stopped")


def test_sruns_variables_become_torchruns(monkeypatch):
    set_variables(monkeypatch, JOB_ID=41, NTASKS=5, PROCID=3, LOCALID=1, NODEID=1)
    assert current_task() is None, "A batch script runs once."
    set_variables(monkeypatch, STEP_ID=0, STEP_TASKS_PER_NODE="2(x2),1", STEP_NODELIST="gpu[07-08],big")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    variables = current_task().variables()
    names = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR")
    assert [variables[name] for name in names] == ["3", "1", "5", "gpu07"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert current_task().variables()["LOCAL_RANK"] == "0"
    with pytest.raises(engine.InputError, match="srun started 5 tasks"):
        current_task().count_processes(4)
    set_variables(monkeypatch, PTY_PORT=1234)
    assert current_task() is None, "So does an interactive shell."


def test_one_task_on_each_node_uses_all_of_its_gpus(monkeypatch):
    set_variables(monkeypatch, JOB_ID=41, STEP_ID=0, NTASKS=2, STEP_TASKS_PER_NODE="1(x2)")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3")
    assert (current_task().count_processes(None), current_task().count_processes(4)) == (4, 2)
    set_variables(monkeypatch, GPUS="a100:6")
    with pytest.raises(engine.InputError, match="not spread evenly"):
        current_task().count_processes(None)


@pytest.mark.parametrize(
    ("nodes", "first"), [("a,b", "a"), ("n[001,003-9],m[1-2]", "n001"), ("r[1-2]n[03-04]-ib", "r1n03-ib")]
)
def test_the_first_host_of_a_node_list(nodes, first):
    assert first_host(nodes) == first


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def signal_all(jobs, number):
    """As Slurm does, to every process of a job."""
    for job in jobs:
        for process in (psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)):
            process.send_signal(number)


def steps(run):
    return [metric.step for metric in run.metrics() if metric.loss is not None]


@pytest.mark.slow
def test_a_job_of_two_processes_checkpoints_on_each_signal_and_resumes_when_requeued(cluster, tiny_model):
    settings = config(tiny_model, max_steps=5000, batch_size=1, processes=2, lr=0.001)
    run = engine.train(settings, slurm={"requeue": True})
    for restarts, number in enumerate((signal.SIGUSR1, signal.SIGTERM)):
        cluster.set_job("RUNNING")
        variables = {"SLURM_JOB_ID": "41", "SLURM_RESTART_COUNT": str(restarts)}
        job = subprocess.Popen(["bash", cluster.script], env=os.environ | variables)
        step = len(steps(run))
        wait_until(lambda: len(steps(run)) > step or job.poll() is not None)  # noqa: B023
        signal_all([job], number)
        assert job.wait(100) == 75, run.log_tail()
        assert run.last_checkpoint().name == f"checkpoint-{steps(run)[-1]}"
        assert f"got {number.name}" in run.state().message
        assert cluster.arguments("scontrol") == (["requeue", "41"] if number == signal.SIGUSR1 else None)
        (cluster.folder / "scontrol.arguments").unlink(missing_ok=True)
    assert steps(run) == list(range(1, len(steps(run)) + 1))


@pytest.mark.slow
def test_sruns_tasks_train_one_run_together(tiny_model):
    write([config(tiny_model, max_steps=5000, batch_size=1, lr=0.001)], "soup.yaml")
    step = {"JOB_ID": os.getpid(), "STEP_ID": 0, "NTASKS": 2, "STEP_NODELIST": "localhost"}
    tasks = []
    for rank in range(2):
        variables = step | {"PROCID": rank, "LOCALID": rank}
        environment = os.environ | {f"SLURM_{name}": str(value) for name, value in variables.items()}
        tasks.append(subprocess.Popen([sys.executable, "-m", "soup_tui", "train"], env=environment))
    run = engine.Run("output")
    wait_until(lambda: steps(run) or tasks[0].poll() is not None)
    signal_all(tasks, signal.SIGUSR1)
    assert [task.wait(100) for task in tasks] == [75, 0]
    assert (run.state().plan.processes, run.last_checkpoint().name) == (2, f"checkpoint-{steps(run)[-1]}")


@pytest.mark.slow
def test_a_dry_run_shows_the_script_and_submits_nothing(cli, cluster, tiny_model):
    write([config(tiny_model)], "soup.yaml")
    report = cli("train", "--slurm", "--dry-run", "--json", "--gpus-per-node", "a100:2").json
    assert (report["steps"], "#SBATCH --gres=gpu:a100:2\n" in report["script"]) == (12, True)
    assert ("--test-only" in cluster.arguments("sbatch"), Path("output").exists()) == (True, False)

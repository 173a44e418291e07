import json
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from soup_tui import engine
from soup_tui.cli.main import main
from tests.hub_mock import HubMock
from tests.servers import Server
from tests.support import SMOLLM2

# Models stay in the user's own cache, though every other folder is replaced below.
os.environ.setdefault(
    "HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface"))
)
os.environ["XDG_CONFIG_HOME"] = os.devnull  # Keys are read from there as screens are imported.
os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "TZ": "UTC", "OMP_NUM_THREADS": "1", "USE_HUB_KERNELS": "0"}
# No test may reach the user's own accounts.
for name in list(os.environ):
    if re.match(
        "NO_COLOR|SLURM_|OPENAI_|AZURE_|AZ_SUB|ANTHROPIC_|VLLM_|OLLAMA_|LLAMA_|LANGFUSE_"
        "|SOUP_TUI_(API|SLACK|DISCORD|RAY)",
        name,
    ):
        del os.environ[name]
os.environ["COLORTERM"] = "truecolor"  # Snapshots are the same from any terminal.
# Under nohup, children would inherit an ignored signal. They do not inherit a handler.
for number in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)
time.tzset()
settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--update-snapshots", action="store_true", help="Write the SVG files in snapshots/ anew."
    )


@pytest.fixture(autouse=True)
def own_folders(tmp_path, tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    for name in ("DATA", "CACHE", "CONFIG"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(home / name.lower()))
    monkeypatch.setenv("SOUP_TUI_AUTHOR", "tester")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared():
    if not (folder := os.environ.get("SOUP_TUI_SHARED")):
        pytest.skip("SOUP_TUI_SHARED does not name the folder of public data")
    return Path(folder)


@pytest.fixture(scope="session")
def smollm2():
    try:
        return engine.Masker(SMOLLM2).tokenizer
    except engine.InputError:
        if os.environ.get("SOUP_TUI_SHARED"):
            raise
        pytest.skip(f"{SMOLLM2} cannot be downloaded")


@pytest.fixture(scope="session")
def tiny_tokenizer(tmp_path_factory):
    """The folder of a tokenizer with a ChatML template."""
    from tests.tiny import build_tokenizer

    folder = tmp_path_factory.mktemp("tokenizer") / "tiny"
    build_tokenizer().save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of that tokenizer and an untrained two-layer Llama."""
    from tests.tiny import save_model

    return save_model(tmp_path_factory.mktemp("model") / "tiny")


@pytest.fixture(scope="session")
def _classifier_folder(tiny_model, tmp_path_factory):
    from tests.evaluation import train_classifier

    folder = tmp_path_factory.mktemp("classifier")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name in ("DATA", "CACHE"):
            patch.setenv(f"XDG_{name}_HOME", str(tmp_path_factory.mktemp("home")))
        train_classifier(tiny_model)
    return folder


@pytest.fixture
def classifier_run(_classifier_folder):
    """A finished run in `run`, which was trained on `data.jsonl`, both in the test's own folder."""
    shutil.copytree(_classifier_folder, Path.cwd(), dirs_exist_ok=True)
    for name in ("run/run.json", "run/run.yaml"):
        Path(name).write_text(Path(name).read_text().replace(str(_classifier_folder), str(Path.cwd())))
    return engine.Run("run")


@pytest.fixture
def inline_models(monkeypatch):
    """Evaluations and exports run their models in the test's own process."""
    from tests.evaluation import InlineProcess

    for module in ("evaluation.model_runner", "evaluation.commands.ablate", "serving.export_source"):
        monkeypatch.setattr(f"soup_tui.engine.{module}.ModelProcess", InlineProcess)


@pytest.fixture
def two_devices(monkeypatch):
    """Lets a run have two processes: on two GPUs if there are that many, and otherwise on the CPU."""
    import torch

    if torch.cuda.device_count() < 2:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture
def serve():
    """`serve(answer)` starts a server on loopback."""
    with ExitStack() as stack:
        yield lambda *given: stack.enter_context(closing(Server(*given)))


@pytest.fixture
def hub(monkeypatch):
    """A mock of the Hub on loopback, which every push of the test goes to."""
    with closing(HubMock()) as mock:
        for name, value in mock.environment.items():
            monkeypatch.setenv(name, value)
        yield mock


@pytest.fixture
def quick_heartbeat(monkeypatch):
    """Locks beat often, and so a silent one is watched only briefly."""
    monkeypatch.setattr("soup_tui.engine.runtime.heartbeat.BEAT_SECONDS", 0.05)


@pytest.fixture
def small_disk(tmp_path):
    """A folder on a disk of 400 kB."""
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=400k", "tmpfs", folder], capture_output=True
    ).returncode:
        pytest.skip("Only root can mount a disk")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        return Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run

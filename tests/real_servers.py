"""Real model servers on loopback. A test is skipped if its program is not on the PATH."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

_START_SECONDS = 180


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _serving(command, port, health_path, log, environment=None):
    url = f"http://127.0.0.1:{port}"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=os.environ | (environment or {})
        )
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not _is_up(url + health_path):
            assert process.poll() is None, log.read_text(errors="replace")[-3000:]
            assert time.monotonic() < deadline, "the server did not start"
            time.sleep(0.1)
        yield url
    finally:
        process.terminate()
        process.wait()


def _is_up(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success
    return False


class Ollama:
    def __init__(self, url, environment):
        self.url = url
        self._environment = environment

    def create(self, name, modelfile):
        command = [program("ollama"), "create", name, "-f", str(modelfile)]
        done = subprocess.run(
            command, env=os.environ | self._environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr[-2000:]


@contextmanager
def ollama_server(folder):
    port = free_port()
    environment = {
        "HOME": str(folder),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(Path(folder, "ollama-models")),
        "OLLAMA_NO_CLOUD": "1",
    }
    with _serving(
        [program("ollama"), "serve"], port, "/api/version", Path(folder, "ollama.log"), environment
    ) as url:
        yield Ollama(url, environment)


def llama_server(gguf, folder, *flags):
    port = free_port()
    command = [
        program("llama-server"),
        "-m",
        str(gguf),
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--offline",
        *flags,
    ]
    return _serving(command, port, "/health", Path(folder, f"llama-server-{port}.log"))


def transformers_server(model, folder, *flags):
    port = free_port()
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", str(model)]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", *flags]
    return _serving(
        command, port, "/health", Path(folder, f"transformers-{port}.log"), {"HF_HUB_DISABLE_TELEMETRY": "1"}
    )

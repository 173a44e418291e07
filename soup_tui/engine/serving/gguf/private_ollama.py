"""An Ollama server of our own, which shares neither a port nor a folder with any that the user runs."""

import json
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.core.files import file_sha256
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.runtime.http import Http, NetworkError
from soup_tui.engine.serving.gguf.errors import CannotConvertError, how_to_get_llama_cpp
from soup_tui.engine.serving.gguf.tethered_process import POLL_SECONDS, TetheredProcess, last_line

# The types that Ollama quantizes to.
OLLAMA_TYPES = ("F32", "F16", "BF16", "Q8_0", "Q4_K_M", "Q4_K_S")

_START_SECONDS = 120
_REQUEST_SECONDS = 24 * 3600
_MODEL = "export"
_WEIGHTS_LAYER = "application/vnd.ollama.image.model"


class PrivateOllama:
    """It holds one model at a time."""

    def __init__(self, process: TetheredProcess, url: str, models: Path, progress: Progress) -> None:
        self._process = process
        self._url = url
        self._models = models
        self._progress = progress

    def convert(self, files: Sequence[Path], target: Path) -> None:
        """Convert the files of a transformers folder. Raises CannotConvertError if Ollama refuses."""
        self._create(files, "Converting with Ollama")
        self._take_weights(target)

    def quantize(self, source: Path, target: Path, file_type: str) -> None:
        self._create([source], f"Quantizing to {file_type}", {"quantize": file_type})
        self._take_weights(target)

    def tokenize(self, model: Path, text: str) -> list[int]:
        """The ids of `text`, and then those of at most one generated token. This loads the model.

        Ollama has no endpoint that tokenizes, but it returns the ids of an exchange as its `context`.
        """
        stage = "Checking the tokenizer"
        self._create([model], stage, {"template": "{{ .Prompt }}"})
        options = {"num_predict": 1, "num_gpu": 0, "num_thread": 1}
        reply = self._post("generate", {"prompt": text, "options": options, "keep_alive": 0}, stage)
        return list(reply.get("context", ()))

    def _create(self, files: Sequence[Path], stage: str, settings: Record | None = None) -> None:
        digests = {}
        for done, path in enumerate(files):
            self._progress.update("Reading the model", done, len(files))
            digests[path.name] = f"sha256:{file_sha256(path)}"
            # An upload would be one more copy of the model on the disk.
            blob = self._blob(digests[path.name])
            blob.parent.mkdir(parents=True, exist_ok=True)
            if not blob.exists():
                _link(path, blob)
        self._post("create", {"files": digests} | (settings or {}), stage)

    def _take_weights(self, target: Path) -> None:
        [manifest] = (path for path in self._models.glob("manifests/**/*") if path.is_file())
        layers = json.loads(manifest.read_bytes())["layers"]
        digest = next(layer["digest"] for layer in layers if layer["mediaType"] == _WEIGHTS_LAYER)
        self._blob(digest).rename(target)
        manifest.unlink()
        shutil.rmtree(self._models / "blobs")

    def _blob(self, digest: str) -> Path:
        return self._models / "blobs" / digest.replace(":", "-")

    def _post(self, endpoint: str, body: Record, stage: str) -> Record:
        url = f"{self._url}/api/{endpoint}"
        body = body | {"model": _MODEL, "stream": False}
        # The client closes first, which ends the request that the pool would wait for.
        with ThreadPoolExecutor(1) as pool, Http() as http:
            request = pool.submit(http.send, url, _REQUEST_SECONDS, {}, body)
            while wait([request], POLL_SECONDS).not_done:
                self._progress.update(stage, 0, 0)
        try:
            response = request.result()
        except NetworkError:
            raise self._crash_error() from None
        reply = response.json if isinstance(response.json, dict) else {}
        if "error" in reply or response.status != 200:
            raise _refusal(str(reply.get("error", f"status {response.status}")))
        return reply

    def _crash_error(self) -> SoupError:
        if panic := re.search(r"^panic: (.*)", self._process.output, re.MULTILINE):
            return _refusal(panic[1])
        return SoupError(
            "Ollama stopped unexpectedly, most likely for lack of memory. Free some and try again."
        )


@contextmanager
def private_ollama(program: Path, folder: Path, progress: Progress) -> Iterator[PrivateOllama]:
    """A server on loopback that keeps everything in the new `folder`, and ends with the block."""
    folder.mkdir()
    models = folder / "models"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OLLAMA_")}
    environment |= {
        "HOME": str(folder),
        "TMPDIR": str(folder),
        "OLLAMA_MODELS": str(models),
        # The system picks the port. One that we picked could be another server's by the time it starts.
        "OLLAMA_HOST": "127.0.0.1:0",
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NOPRUNE": "1",
    }
    with TetheredProcess([program, "serve"], folder / "ollama.log", environment) as process:
        yield PrivateOllama(process, _wait_for_url(process, progress), models, progress)


def _wait_for_url(process: TetheredProcess, progress: Progress) -> str:
    deadline = time.monotonic() + _START_SECONDS
    while process.exit_code is None and time.monotonic() < deadline:
        if listening := re.search(r"Listening on (127\.0\.0\.1:\d+) ", process.output):
            return f"http://{listening[1]}"
        progress.update("Starting Ollama", 0, 0)
        time.sleep(POLL_SECONDS)
    raise SoupError(f"`ollama serve` did not start: {last_line(process.output)}.")


def _refusal(reason: str) -> CannotConvertError:
    if unsupported := re.search(r'unsupported architecture "(\w+)"', reason):
        return CannotConvertError(
            f"Ollama's converter does not support {unsupported[1]}. "
            f"llama.cpp's supports more: {how_to_get_llama_cpp()}."
        )
    return CannotConvertError(f"Ollama failed: {last_line(reason)}.")


def _link(source: Path, link: Path) -> None:
    try:
        link.hardlink_to(source.resolve())
    except OSError:  # Some file systems have no links.
        shutil.copyfile(source, link)

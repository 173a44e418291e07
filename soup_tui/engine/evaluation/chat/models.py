"""The models that can be chatted with, and how each is asked for one reply."""

import tempfile
import threading
from contextlib import closing, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from msgspec.structs import replace as replace_struct

from soup_tui.engine.core.errors import InputError, require_extra
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.evaluation.models import is_run, names_endpoint
from soup_tui.engine.inference.endpoint_replies import as_model_reply, endpoint_client, greedy_request
from soup_tui.engine.inference.local_replies import ChatPrompt, stream_reply
from soup_tui.engine.inference.model_options import RequestLimits
from soup_tui.engine.inference.model_process import ModelProcess
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.inference.request_errors import raise_if_withheld
from soup_tui.engine.masking.settings import MaskOptions, MaskSettings
from soup_tui.engine.training.trained_model import find_model

# A model that runs here, or an endpoint as PROVIDER://MODEL or a server's URL followed by /MODEL.
ChatModel = ModelRef | str

# Someone is waiting, and can ask again.
_LIMITS = RequestLimits(retries=1)


def name_of(model: ChatModel) -> str:
    return model if isinstance(model, str) else model.name


def chat_model(name: ChatModel, beside: ModelRef | None = None) -> ChatModel:
    """The run, checkpoint, model or endpoint with this name.

    The base of `beside` gets that run's template.
    """
    if isinstance(name, ModelRef):
        return name
    if not name:
        raise InputError("Name a run, a model, or an endpoint such as ollama://llama3.1.")
    if names_endpoint(name):
        endpoint_client(name, _LIMITS)  # Refuses a wrong address or a missing key at once.
        return name
    if beside and name in (beside.settings.model, beside.untuned.name):
        return beside.untuned
    if not is_run(name):
        return ModelRef("", MaskSettings(model=name)).untuned
    return find_model(None, name, MaskOptions())


class Responder:
    """Gets replies, from any thread. Local models share one process, and so one copy of a base model."""

    def __init__(self) -> None:
        self._process: ModelProcess | None = None
        self._lock = threading.Lock()
        # The model process cannot be sent a message while it generates, so it watches for a file.
        self._stop_files = tempfile.TemporaryDirectory(prefix="soup-tui-chat-")
        self._numbers = count()

    def reply(self, model: ChatModel, prompt: ChatPrompt, progress: Progress) -> ModelReply:
        """One reply. A local model reports it so far through `progress.partial`, and stops if cancelled."""
        if isinstance(model, str):
            return _ask_endpoint(model, prompt)

        stop_file = Path(self._stop_files.name, str(next(self._numbers)))

        def relay(reply_so_far: ModelReply) -> None:
            if progress.is_cancelled and progress.is_cancelled():
                with suppress(FileNotFoundError):  # The chat has been closed.
                    stop_file.touch()
            progress.partial(reply_so_far)

        process = self._running_process()
        try:
            return process.run_with_progress(
                stream_reply, model, prompt, stop_file, progress=Progress(on_partial=relay)
            )
        except KeyboardInterrupt:
            # The rest of this reply would otherwise be taken for the next one.
            process.close()
            raise

    def _running_process(self) -> ModelProcess:
        require_extra("train", "A local model", "torch", "peft")
        with self._lock:
            if self._process is None or not self._process.alive:
                self._process = ModelProcess()
            return self._process

    def close(self) -> None:
        with self._lock:
            if self._process:
                self._process.close()
        self._stop_files.cleanup()


def _ask_endpoint(spec: str, prompt: ChatPrompt) -> ModelReply:
    with closing(endpoint_client(spec, _LIMITS)) as client:
        request = greedy_request(client, prompt.context, prompt.turns, prompt.max_tokens)
        request = replace(request, temperature=prompt.temperature, seed=prompt.seed)
        reply = client.complete(request, threading.Event())
    raise_if_withheld(reply)
    if isinstance(request.prompt, str):
        return replace_struct(as_model_reply(reply, request), text=reply.text)
    return as_model_reply(reply, request)

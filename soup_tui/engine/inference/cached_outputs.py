"""What a local model computes for each of some inputs, cached so that only new inputs are computed."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from hashlib import blake2b
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.inference.model_process import ModelProcess
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.inference.model_version import model_version
from soup_tui.engine.masking.named_templates import file_version
from soup_tui.engine.storage.origins import fingerprint

Input = TypeVar("Input")
Values = NDArray[np.float32]
# Runs in a ModelProcess with a model and a device, and yields the values of each input in turn.
Compute = Callable[[ModelRef, str, list[Input]], Iterator[Values]]

# Raise this when a function's values change for the same model and input.
_VERSION = 1
# A cancelled command loses no more than one call's work.
_INPUTS_PER_CALL = 256


class CachedOutputs:
    """The outputs of one model, which is loaded only when one of them is missing from the cache."""

    def __init__(self, model_ref: ModelRef, device: str, process: ModelProcess) -> None:
        self.model_ref = model_ref
        self._device = device
        self._process = process

    def get(self, compute: Compute[Input], inputs: Sequence[Input], progress: Progress) -> list[Values]:
        """The values of each input. An input is known by its `repr`."""
        texts = [f"{compute.__name__} {each!r}" for each in inputs]
        found = {}
        with closing(self._open_cache()) as cache:
            for text in texts:
                query = "SELECT content FROM outputs WHERE input = ?"
                if entry := cache.execute(query, (_cache_key(text),)).fetchone():
                    found[text] = np.frombuffer(entry[0], np.float32)

        inputs_by_text = dict(zip(texts, inputs, strict=True))
        # In sorted order, inputs that start alike are in one batch, which computes their prefix once.
        missing = sorted(inputs_by_text.keys() - found.keys())
        for start in range(0, len(missing), _INPUTS_PER_CALL):
            batch = missing[start : start + _INPUTS_PER_CALL]
            computed = self._process.run_with_progress(
                _compute_batch,
                compute,
                self.model_ref,
                self._device,
                [inputs_by_text[text] for text in batch],
                (start, len(missing)),
                progress=progress,
            )
            found.update(zip(batch, computed, strict=True))
            # It is opened anew, because a model's version is unknown until it has been downloaded.
            with closing(self._open_cache()) as cache, cache:
                entries = [(_cache_key(text), found[text].tobytes()) for text in batch]
                cache.executemany("INSERT OR REPLACE INTO outputs VALUES (?, ?)", entries)
        return [found[text] for text in texts]

    def _open_cache(self) -> sqlite3.Connection:
        path = cache_folder() / "model_outputs" / f"{model_key(self.model_ref)}.sqlite"
        path.parent.mkdir(parents=True, exist_ok=True)
        cache = sqlite3.connect(path, timeout=60)
        cache.execute("CREATE TABLE IF NOT EXISTS outputs (input BLOB PRIMARY KEY, content BLOB)")
        return cache


def model_key(model_ref: ModelRef) -> str:
    """A hash that changes with a model's weights, and with how it is prompted."""
    return fingerprint(
        _VERSION,
        model_version(model_ref.settings.model),
        model_ref.weights and model_version(str(model_ref.weights)),
        model_ref.is_chat,
        model_ref.settings,
        file_version(model_ref.settings.chat_template),
    )


def _cache_key(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=16).digest()


def _compute_batch(
    compute: Compute[Input],
    model_ref: ModelRef,
    device: str,
    inputs: list[Input],
    done_and_total: tuple[int, int],
    progress: Progress,
) -> list[Values]:
    done, total = done_and_total
    stage = f"running {model_ref.name}"
    progress.update(stage, done, total)
    computed = []
    for values in compute(model_ref, device, inputs):
        computed.append(values.astype(np.float32))
        progress.update(stage, done + len(computed), total)
    return computed

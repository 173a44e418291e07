"""Embeddings through a cache that is keyed by model and text, so that an edit costs only its own row."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any, Self

import numpy as np

from soup_tui.engine.clusters.kmeans import Vectors, normalised
from soup_tui.engine.data.sources.origins import fingerprint
from soup_tui.engine.embeddings.model import embed_passages
from soup_tui.engine.errors import require_extra
from soup_tui.engine.files import cache_folder
from soup_tui.engine.options import option
from soup_tui.engine.work.child import Child

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True, kw_only=True)
class EmbedOptions:
    embed_model: str = option("The sentence-transformers model.", DEFAULT_MODEL)
    device: str = option("Where it runs, such as cpu or cuda; auto takes a GPU if there is one.", "auto")


class Embedder:
    def __init__(self, options: EmbedOptions) -> None:
        require_extra("train", "Embedding", "sentence-transformers")
        self._options, folder = options, Path(options.embed_model).expanduser()
        self._name = str(folder.resolve()) if folder.is_dir() else options.embed_model
        # A model in a folder may have been trained again since.
        version = [path.stat().st_mtime_ns for path in sorted(folder.glob("*"))] if folder.is_dir() else ()
        path = cache_folder() / "embeddings" / f"{fingerprint(self._name, version)}.sqlite"
        path.parent.mkdir(parents=True, exist_ok=True)
        self._cache = sqlite3.connect(path, timeout=60)
        self._cache.execute(
            "CREATE TABLE IF NOT EXISTS vectors (text BLOB PRIMARY KEY, passages INTEGER, content BLOB)"
        )
        self._child: Child | None = None

    def passages(self, texts: Sequence[str]) -> list[Vectors]:
        """For each text, the vectors of its passages."""
        texts = [text.encode(errors="replace").decode() for text in texts]
        keys = {text: blake2b(text.encode(), digest_size=16).digest() for text in texts}
        found = {text: vectors for text, key in keys.items() if (vectors := self._stored(key)) is not None}
        if missing := [text for text in keys if text not in found]:
            self._child = self._child or Child()
            found |= zip(
                missing,
                self._child.call(embed_passages, self._name, self._options.device, missing),
                strict=True,
            )
            with self._cache:
                entries = ((keys[text], len(found[text]), found[text].tobytes()) for text in missing)
                self._cache.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", entries)
        return [normalised(found[text].astype(np.float32)) for text in texts]

    def _stored(self, key: bytes) -> Any:
        entry = self._cache.execute("SELECT passages, content FROM vectors WHERE text = ?", (key,)).fetchone()
        return entry and np.frombuffer(entry[1], np.float16).reshape(entry[0], -1)

    def rows(self, rows: Sequence[Sequence[str]]) -> Vectors:
        """One vector for each row's sides together."""
        sides = iter(self.passages([text for row in rows for text in row]))
        return normalised(
            np.array([np.mean([normalised(next(sides).mean(0)) for _ in row], axis=0) for row in rows])
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cache.close()
        if self._child:
            self._child.close()

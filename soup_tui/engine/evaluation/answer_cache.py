"""Keeps a model's answers as they arrive, so that an evaluation resumes and never generates twice."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from soup_tui.engine.core.errors import require_known_version
from soup_tui.engine.core.permissions import Audience
from soup_tui.engine.inference.request_types import Answer, GeneratedTokens, ModelRequest, ReplyRequest

_VERSION = 1
# Stands for an answer that is not there, as None is an answer.
MISSING = object()


class AnswerCache:
    """One model's answers, in several files that are kept alike.

    The one in the run's folder goes with the run to another machine. The one in the user's cache lets other
    runs reuse their base model's answers, and serves where the run's folder is read-only.
    """

    def __init__(self, paths: Sequence[Path], audience: Audience) -> None:
        self._audience = audience
        self._answers_by_file = {path: _read(path) for path in paths}

    def get(self, request: ModelRequest) -> Answer:
        """The request's answer, or MISSING."""
        key = request.key
        for answers in self._answers_by_file.values():
            answer = _within_limit(request, answers[key]) if key in answers else MISSING
            if answer is not MISSING:
                self._store(key, answers[key])
                return answer
        return MISSING

    def reply_limit(self, requests: Sequence[ModelRequest]) -> int | None:
        """The limit that these requests' stored replies had, if the longest of them was cut off by it."""
        keys = [request.key for request in requests]
        stored = (answers.get(key) for answers in self._answers_by_file.values() for key in keys)
        lengths = [(len(token_ids), not stopped) for token_ids, stopped in filter(None, stored)]
        longest, is_cut_off = max(lengths, default=(0, False))
        return longest if is_cut_off else None

    def add(self, request: ModelRequest, answer: Answer) -> None:
        self._store(request.key, answer)

    def _store(self, key: str, answer: Answer) -> None:
        for path, answers in self._answers_by_file.items():
            if key not in answers or answers[key] != answer:
                answers[key] = answer
                with suppress(OSError):
                    self._append(path, {"version": _VERSION, "key": key, "answer": answer})

    def _append(self, path: Path, entry: dict[str, object]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab", buffering=0) as file:
            # The file may have been made for rows that were less private, and only its owner can narrow it.
            if not self._audience.is_everyone and path.stat().st_uid != os.geteuid():
                return
            self._audience.restrict(file.fileno())
            # The line break comes first, so that a line which a crash cut short spoils no other.
            file.write(b"\n" + json.dumps(entry, separators=(",", ":")).encode())


def _read(path: Path) -> dict[str, Answer]:
    answers = {}
    with suppress(OSError), path.open("rb") as file:
        for line in file:
            with suppress(ValueError, KeyError, TypeError):
                entry = json.loads(line)
                require_known_version(f"The answers in {path}", entry["version"], _VERSION)
                answers[entry["key"]] = entry["answer"]
    return answers


def _within_limit(request: ModelRequest, answer: Answer) -> Answer:
    """A stored reply as this request's limit would have left it. It is MISSING if it was cut off sooner."""
    if not isinstance(request, ReplyRequest) or answer is None:
        return answer
    token_ids, stopped = answer
    if len(token_ids) >= request.max_tokens:
        return GeneratedTokens(token_ids[: request.max_tokens], stopped=False)
    return GeneratedTokens(token_ids, stopped) if stopped else MISSING

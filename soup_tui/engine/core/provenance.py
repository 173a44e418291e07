"""The types that describe where a dataset came from. They are stored as JSON; see docs/formats.md."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

import msgspec
from msgspec.structs import replace

from soup_tui.engine.core.decision import Verb

MAX_SOURCES = 200
MAX_STEPS = 200
# What `told_apart` adds to a name.
FOLDER_NOTE = re.compile(r" \(in .*\)\Z")

Setting = bool | int | float | str


class DataSource(msgspec.Struct, frozen=True, kw_only=True):
    """A file or Hub dataset that soup-tui did not write. `license_from` says where its licence is stated.

    `folder` is the name of its folder, which tells it from another source of the same name.
    """

    id: str
    name: str
    folder: str | None = None
    rows: int | None = None
    is_on_hub: bool = False
    revision: str | None = None
    license: str | None = None
    license_from: str | None = None


class ChangeCount(msgspec.Struct, frozen=True):
    """How many rows a step dropped, edited or otherwise decided on, for one reason."""

    verb: Verb
    reason: str
    rows: int


class DataStep(msgspec.Struct, frozen=True, kw_only=True):
    """An operation that wrote `output` or, without one, decisions in the journal of its input.

    `written_by` names the model that wrote text of the rows.
    """

    id: str
    operation: str
    time: float
    inputs: tuple[str, ...] = ()
    output: str | None = None
    settings: dict[str, Setting] = {}
    rows_in: int | None = None
    rows_out: int | None = None
    changes: tuple[ChangeCount, ...] = ()
    written_by: str | None = None


class Provenance(msgspec.Struct, frozen=True, kw_only=True):
    """A dataset's sources, and the steps that led from them to it, each after those that it builds on.

    Each is listed once, however many routes lead to it. `is_abridged` says that some did not fit.
    """

    sources: tuple[DataSource, ...] = ()
    steps: tuple[DataStep, ...] = ()
    is_abridged: bool = False

    @classmethod
    def joined(cls, parts: Iterable["Provenance"], later_steps: Iterable[DataStep] = ()) -> Self:
        """The provenance of the rows of all `parts` together, after `later_steps`."""
        parts = list(parts)
        sources = {source.id: source for part in parts for source in part.sources}
        steps = {step.id: step for part in parts for step in part.steps}
        for step in later_steps:
            steps.setdefault(step.id, step)
        is_too_long = len(sources) > MAX_SOURCES or len(steps) > MAX_STEPS
        kept = list(sources.values())[:MAX_SOURCES]
        names = told_apart([(source.name, source.folder) for source in kept])
        return cls(
            sources=tuple(replace(source, name=name) for source, name in zip(kept, names, strict=True)),
            steps=_abridged(list(steps.values())),
            is_abridged=is_too_long or any(part.is_abridged for part in parts),
        )

    @property
    def models(self) -> list[str]:
        """The models that wrote text of the rows."""
        return list(dict.fromkeys(step.written_by for step in self.steps if step.written_by))


def told_apart(files: Sequence[tuple[str, str | None]]) -> list[str]:
    """Given each file's name and folder, return names that differ, such as "chat.jsonl (in 2025)"."""
    files = [(FOLDER_NOTE.sub("", name), folder) for name, folder in files]
    uses = Counter(name for name, _ in files)
    seen: Counter[tuple[str, str]] = Counter()
    names = []
    for name, folder in files:
        if uses[name] == 1 or not folder:
            names.append(name)
            continue
        seen[name, folder] += 1
        number = f", {seen[name, folder]}" if seen[name, folder] > 1 else ""
        names.append(f"{name} (in {folder}{number})")
    return names


def _abridged(steps: list[DataStep]) -> tuple[DataStep, ...]:
    """Keep the latest steps, and each model's first, since model-written rows must stay known as such."""
    first_by_model = {step.written_by: step.id for step in reversed(steps) if step.written_by}
    by_priority = dict.fromkeys([*first_by_model.values(), *(step.id for step in reversed(steps))])
    kept = set(list(by_priority)[:MAX_STEPS])
    return tuple(step for step in steps if step.id in kept)

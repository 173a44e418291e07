"""Finds the provenance of the files that a dataset is read from."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.core.provenance import FOLDER_NOTE, DataSource, Provenance, told_apart
from soup_tui.engine.data.history.changes import short_text
from soup_tui.engine.data.history.licenses import license_beside
from soup_tui.engine.data.history.store import stored_provenance
from soup_tui.engine.privacy.scrubbing import public_name
from soup_tui.engine.storage.archives import Member
from soup_tui.engine.storage.origins import File, LocalFile, Origin, fingerprint

_HUB_KEY = re.compile(r"hf://datasets/([^/]+/[^/]+)/")
# More files than this in one folder are shards or documents, and count as one source.
_MAX_SEPARATE_FILES = 10


class InputFile(NamedTuple):
    """A file that is being read. `stored` is its provenance, if soup-tui wrote it."""

    origin: Origin
    stored: Provenance | None

    @classmethod
    def of(cls, origin: Origin) -> "InputFile":
        is_whole_file = len(origin.paths) == 1 and not isinstance(origin, Member)
        return cls(origin, stored_provenance(origin.paths[0]) if is_whole_file else None)

    @property
    def name(self) -> str:
        """The name that the file has in the provenance, which stays the same if it is renamed."""
        if self.stored and self.stored.steps and self.stored.steps[-1].output:
            return self.stored.steps[-1].output
        return source_name(self.origin)


def input_files(paths: Iterable[Path]) -> list[InputFile]:
    return [InputFile.of(LocalFile.at(path)) for path in paths if path.is_file()]


def hub_name(origin: Origin) -> str | None:
    match = _HUB_KEY.match(origin.key)
    return match[1] if match else None


def source_name(origin: Origin) -> str:
    """A short name that reveals no folder, bucket or person."""
    return hub_name(origin) or short_text(Path(origin.name).name)


def folder_name(origin: Origin) -> str:
    """The name of a file's folder, unless that is a user's. A Hub dataset has none."""
    return "" if hub_name(origin) else public_name(origin.key.rpartition("/")[0]).rpartition("/")[2]


def names_of(files: Sequence[InputFile]) -> list[str]:
    return told_apart([(file.name, short_text(folder_name(file.origin))) for file in files])


def listed(names: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct names or, if there are many, the first with a count of the others."""
    distinct = tuple(dict.fromkeys(names))
    if len(distinct) <= _MAX_SEPARATE_FILES:
        return distinct
    return (f"{FOLDER_NOTE.sub('', distinct[0])} and {len(distinct) - 1:,} more",)


def provenance_of_files(files: Sequence[InputFile], rows: Sequence[int] | None = None) -> Provenance:
    """Return the joint provenance of these files, given the number of rows in each if that is known."""
    groups: defaultdict[str, list[int]] = defaultdict(list)
    for index, file in enumerate(files):
        if not file.stored:
            groups[hub_name(file.origin) or file.origin.key.rpartition("/")[0]].append(index)

    def sources() -> Iterator[DataSource]:
        for indexes in groups.values():
            is_one = len(indexes) > _MAX_SEPARATE_FILES or hub_name(files[indexes[0]].origin)
            for members in [indexes] if is_one else [[index] for index in indexes]:
                total = sum(rows[index] for index in members) if rows else None
                yield _as_source([files[index].origin for index in members], total)

    originals = Provenance(sources=tuple(sources()))
    return Provenance.joined([*(file.stored for file in files if file.stored), originals])


def _as_source(origins: Sequence[Origin], rows: int | None) -> DataSource:
    first = origins[0]
    file = first.archive if isinstance(first, Member) else first
    card = file.hub_card if isinstance(file, File) else None
    license_name, stated_in = None, None
    if card and card.license:
        license_name, stated_in = card.license, "its Hub card"
    elif first.paths and (stated := license_beside(first.paths[0])):
        license_name, stated_in = stated
    return DataSource(
        id=fingerprint([origin.stamp for origin in origins]),
        name=", ".join(listed(map(source_name, origins))),
        folder=short_text(folder_name(first)) or None,
        rows=rows,
        is_on_hub=bool(hub_name(first)),
        revision=card.revision if card else None,
        license=license_name and short_text(license_name),
        license_from=stated_in,
    )

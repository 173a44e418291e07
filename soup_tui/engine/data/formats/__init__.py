"""The formats. Each module here defines `FORMAT`, so adding a format is adding a file."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from soup_tui.engine.data.example import Example, Kind
from soup_tui.engine.data.fields import Fields
from soup_tui.engine.data.records import Record
from soup_tui.engine.errors import InputError


@dataclass(frozen=True)
class Format:
    """When several formats fit a record, the highest rank wins: a pair may look like a chat, too."""

    name: str
    kind: Kind
    rank: int
    fits: Callable[[Fields], object]
    read: Callable[[Fields], Example]
    aliases: tuple[str, ...] = ()
    swap: Callable[[Fields], Record] | None = None

    def __reduce__(self) -> tuple[Callable[[str], "Format"], tuple[str]]:
        return named, (self.name,)


@cache
def all_formats() -> list[Format]:
    formats = [import_module(f"{__name__}.{module.name}").FORMAT for module in iter_modules(__path__)]
    return sorted(formats, key=lambda each: -each.rank)


def named(name: str) -> Format:
    for each in all_formats():
        if name.lower() in (each.name, *each.aliases):
            return each
    names = ", ".join(sorted(each.name for each in all_formats()))
    raise InputError(f"There is no format {name}; the formats are {names}.")


def fitting(fields: Fields) -> Format | None:
    return next((each for each in all_formats() if each.fits(fields)), None)


def detect(records: Iterable[Record]) -> Format | None:
    """The format that most of these records have."""
    votes = Counter(found for record in records if (found := fitting(Fields(record))))
    return max(votes, key=lambda each: (votes[each], each.rank), default=None)


def reader_for(fields: Fields, expected: Format) -> Format:
    """A merged file may mix formats of one kind, so a row that misses the file's format may have its own."""
    if not expected.fits(fields) and (own := fitting(fields)) and own.kind is expected.kind:
        return own
    return expected

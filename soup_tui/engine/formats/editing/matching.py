"""Finds which old item each item of an edited sequence came from."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def origins(old: Sequence[T], new: Sequence[T], *tests: Callable[[T, T], object]) -> list[int | None]:
    """Return for each new item the index of the old one that it came from, or None if it was added.

    The very same object is matched first, and then each test is tried in turn on what is left.
    """
    positions: dict[int, int] = {}
    for index in reversed(range(len(old))):
        positions[id(old[index])] = index
    found = [positions.pop(id(item), None) for item in new]
    unused = sorted(set(range(len(old))).difference(found))
    for is_match in tests:
        for position, item in enumerate(new):
            if found[position] is None and unused:
                match = next((each for each in unused if is_match(old[each], item)), None)
                if match is not None:
                    found[position] = match
                    unused.remove(match)
    return found

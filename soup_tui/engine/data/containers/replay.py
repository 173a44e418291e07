"""Tables need their columns before their first row, so their lines are read twice."""

import contextlib
import tempfile
from collections.abc import Callable, Iterable, Iterator

from soup_tui.engine.data.containers import Line
from soup_tui.engine.data.records import Record, decode
from soup_tui.engine.files import cache_folder


@contextlib.contextmanager
def replayable(lines: Iterable[Line]) -> Iterator[Callable[[], Iterator[tuple[int, Record]]]]:
    # The system's temporary folder is often small, or held in memory.
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder()) as file:
        file.writelines(b"%d %b\n" % line for line in lines)

        def records() -> Iterator[tuple[int, Record]]:
            file.seek(0)
            for stored in file:
                number, _, line = stored.partition(b" ")
                yield int(number), decode(line)

        yield records

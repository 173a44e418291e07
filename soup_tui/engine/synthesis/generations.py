"""Files that belong together, with the manifest that is written last and vouches for them."""

import json
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.output import WriteOptions, Written, check_report, of_lines, write
from soup_tui.engine.data.records import Record, encode
from soup_tui.engine.errors import InputError
from soup_tui.engine.files import publish
from soup_tui.engine.synthesis.candidates import file_digest
from soup_tui.engine.text import count

VERSION = 1


def check_apart(
    source: Dataset | None, outputs: Sequence[Path | None], inputs: Sequence[Path], *, force: bool
) -> None:
    named = [path for path in outputs if path]
    if len({path.resolve() for path in (*named, *inputs)}) < len(named) + len(inputs):
        raise InputError("Two of the files that are named are the same one.")
    for path in named:
        check_report(source, path, force=force)


def write_generation(
    outputs: Mapping[str, tuple[Path, Iterable[Record]]],
    manifest: Path,
    facts: Callable[[], Record],
    options: WriteOptions,
    retired: Iterable[Path] = (),
) -> Written:
    """`outputs` are under their keys in the manifest. If anything fails, the earlier set stays whole."""
    with tempfile.TemporaryDirectory() as folder:
        ready, listed, said = dict[Path, Path | None](dict.fromkeys(retired)), {}, []
        for key, (path, records) in outputs.items():
            ready[path] = draft = Path(folder, key, path.name)
            if not (written := write(None, {draft: of_lines(map(encode, records))}, options)).passed:
                return written
            listed[key] = {"file": path.name, "rows": written.written, "sha256": file_digest(draft)}
            said.append(f"{count(written.written, 'row')} to {path}")
        ready[manifest] = draft = Path(folder, "manifest")
        draft.write_text(json.dumps({"version": VERSION} | listed | facts(), indent=2) + "\n")
        publish(ready)
    key, (path, _) = next(iter(outputs.items()))
    summary = f"Wrote {', '.join(said)}, and the manifest {manifest}."
    return replace(written, summary=summary, written=int(str(listed[key]["rows"])), output=str(path))

"""Writes a set of output files together with a manifest that lists their SHA-256 digests."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from soup_tui.engine.core.json_spelling import encode_spelled
from soup_tui.engine.core.output_guard import claim
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.staging import Staging
from soup_tui.engine.data.output import WriteOptions, Written, write
from soup_tui.engine.data.output_chunks import of_lines

VERSION = 1


def write_with_manifest(
    outputs: Mapping[str, tuple[Path, Iterable[Record]]],
    manifest: Path,
    metadata: Callable[[], Record],
    options: WriteOptions,
    obsolete: Sequence[Path] = (),
) -> Written:
    """Write every output and then the manifest. If anything fails, the earlier files stay as they were.

    The keys of `outputs` are their names in the manifest. `metadata` is called once they are written.
    """
    row_counts: dict[Path, int] = {}

    def add_manifest(staging: Staging, written: dict[Path, int]) -> None:
        row_counts.update(written)
        files = {
            key: {"file": path.name, "rows": row_counts[path], "sha256": staging.digest(path)}
            for key, (path, _) in outputs.items()
        }
        claim(manifest, force=options.force)
        text = json.dumps({"version": VERSION} | files | metadata(), indent=2) + "\n"
        staging.open(manifest).write(text.encode())

    pieces = {path: of_lines(map(encode_spelled, records)) for path, records in outputs.values()}
    written = write(None, pieces, options, obsolete=obsolete, finish=add_manifest)
    if not written.passed:
        return written
    main_output = next(iter(pieces))
    summary = f"{written.summary.removesuffix('.')}, and the manifest {manifest}."
    return replace(written, summary=summary, written=row_counts[main_output], output=str(main_output))

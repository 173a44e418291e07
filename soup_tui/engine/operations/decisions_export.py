from dataclasses import dataclass
from pathlib import Path

import msgspec

from soup_tui.engine.curation.exchange import exported
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.output import check_report
from soup_tui.engine.data.records import encode
from soup_tui.engine.files import staged
from soup_tui.engine.operation import Operation
from soup_tui.engine.options import option
from soup_tui.engine.result import Result
from soup_tui.engine.text import count
from soup_tui.engine.work.progress import Progress


@dataclass(frozen=True, kw_only=True)
class DecisionsExportOptions:
    output: Path = option("The JSONL file to write.", short="-o")
    force: bool = option("Replace it if it exists.", False, short="-f")


@Operation
def decisions_export(data: Dataset, options: DecisionsExportOptions, progress: Progress) -> Result:
    """Write the decisions in force as JSONL, for someone who has their own copy of the data."""
    check_report(data, options.output, force=options.force)
    with staged(options.output) as file:
        lines = sum(
            bool(file.write(encode(msgspec.to_builtins(line)) + b"\n"))
            for line in exported(data.curation, progress)
        )
    return Result(rows=lines, summary=f"Wrote {count(lines, 'decision')} to {options.output}.")

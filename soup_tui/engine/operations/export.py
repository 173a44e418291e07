from dataclasses import dataclass
from pathlib import Path

from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.output import check_target, write_rows
from soup_tui.engine.operation import Operation
from soup_tui.engine.options import option
from soup_tui.engine.result import Result
from soup_tui.engine.text import count
from soup_tui.engine.work.progress import Progress


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    output: Path = option("The file to write; its suffix picks the container.", short="-o")
    force: bool = option("Replace the output if it exists.", False, short="-f")


@dataclass(frozen=True, kw_only=True)
class ExportResult(Result):
    written: int
    output: str


@Operation
def export(data: Dataset, options: ExportOptions, progress: Progress) -> ExportResult:
    """Write the curated view to a file: without dropped rows, and with edits."""
    check_target(data, options.output, force=options.force)
    tally = write_rows(data.rows(progress), options.output)
    broken = tally.rows - tally.usable
    left_out = f", leaving out {count(broken, 'broken row')}" if broken else ""
    return ExportResult(
        rows=tally.rows,
        summary=f"Wrote {count(tally.usable, 'row')} to {options.output}{left_out}.",
        findings=tally.findings(),
        written=tally.usable,
        output=str(options.output),
    )

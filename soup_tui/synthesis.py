"""Generation as an iterator of rows, under praisonai-train's names and config keys."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.core.options import build
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.core.record_spool import RecordSpool
from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.runner_contexts import temporary_runner
from soup_tui.engine.inference.stop_conditions import azure_sponsorship_guard
from soup_tui.engine.synthesis.commands.generate import GenerateOptions, generation_workload, snapshot_if_due
from soup_tui.engine.synthesis.prompt_recipes import AxisRecipe, register_recipe
from soup_tui.engine.synthesis.running import no_rows_error, resumable_runner

__all__ = ["AxisRecipe", "azure_sponsorship_guard", "generate_dataset", "register_recipe"]


def generate_dataset(
    config: Mapping[str, object],
    on_row: Callable[[Record], object] | None = None,
    progress_callback: Callable[[int, int, int], object] | None = None,
    should_continue: Callable[[], bool] | None = None,
) -> Iterator[Record]:
    """Yield rows as they are generated. No output is written; if one is named, a checkpoint goes beside it.

    `progress_callback` gets (done, total, kept): first (0, total, 0), and last all of the total unless the
    job was stopped. Neither count ever falls, and kept is never more than done.
    """
    options = build(GenerateOptions, GenerateOptions.from_yaml(config))
    report = progress_callback or (lambda *_: None)
    total = options.count
    stop_files = [options.shared_stop_file]
    with (
        generation_workload(options, should_continue) as workload,
        closing(RecordSpool()) as spool,
        (
            resumable_runner(workload, options, options.output_path, SILENT, stop_files)
            if options.output or options.checkpoint
            else temporary_runner(workload, options, SILENT, stop_files)
        ) as runner,
    ):
        report(0, total, 0)
        for rows in runner.rows():
            for row in rows:
                spool.add(row)
                snapshot_if_due(options, spool)
                if on_row:
                    on_row(row)
            # With a recipe the total counts requests, and otherwise rows.
            report(runner.done if options.uses_recipe else runner.kept, total, runner.kept)
            yield from rows
        if runner.stopped:
            if runner.stopped.exit_code:
                raise SoupError(runner.stopped.reason)
            return
        runner.checkpoint.finish(is_written=runner.kept > 0)
        if not options.uses_recipe and runner.kept < total:
            report(total, total, runner.kept)
        if not runner.kept and not runner.left_out:
            raise no_rows_error(runner)

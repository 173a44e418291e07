"""A run whose processes were started by torchrun or accelerate, on nodes that share its folder."""

import contextlib
import os
from collections.abc import Callable
from functools import partial

from soup_tui.engine.core.errors import SoupError, explain
from soup_tui.engine.runtime.child_process import show_torch
from soup_tui.engine.runtime.lock import Lock
from soup_tui.engine.runtime.resources import thread_limit
from soup_tui.engine.training.runs.process import prepare_run, record_failures, train_in_process
from soup_tui.engine.training.runs.run import Run


def is_under_launcher() -> bool:
    return {"RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys()


def train_under_launcher(claim: Callable[[], tuple[Run, Lock]]) -> Run | None:
    """Train as one of the launcher's processes, once the main one has prepared the run.

    Only the main process gets the run back.
    """
    os.environ.update(thread_limit())
    show_torch()
    from soup_tui.engine.training.trainer.distributed import broadcast_from_main_process

    is_main_process = os.environ["RANK"] == "0"
    processes = int(os.environ["WORLD_SIZE"])
    with contextlib.ExitStack() as stack:

        def claim_and_prepare() -> tuple[str, bool] | SoupError:
            """Return an error instead of raising it, or the other processes would wait for ever."""
            try:
                run, lock = claim()
            except SoupError as error:
                return error
            except OSError as error:
                return SoupError(explain(error))
            stack.enter_context(run.end_if_lock_is_lost(lock))
            return str(run.working_folder), record_failures(run, partial(prepare_run, processes=processes))

        outcome = broadcast_from_main_process(claim_and_prepare)
        if isinstance(outcome, SoupError):
            raise outcome
        folder, is_prepared = outcome
        run = Run(folder)
        if is_prepared:
            succeeded = record_failures(run, train_in_process)
            if not succeeded and not is_main_process:
                raise SoupError(run.stored_state().message)
    return run if is_main_process else None

"""Runs a batch on a run's processes, in micro-batches that shrink if the device runs out of memory."""

import gc
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

from soup_tui.engine.core.errors import is_out_of_memory
from soup_tui.engine.training.batching import Item, Layout, divide, micro_batches
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.plan import Plan, TrainingWorkload, with_smaller_batches
from soup_tui.engine.training.trainer.distributed import Processes
from soup_tui.engine.training.trainer.model_setup import DTYPES

T = TypeVar("T")


def autocast(plan: Plan) -> torch.autocast:
    is_mixed = plan.precision != "fp32"
    return torch.autocast(plan.device, DTYPES[plan.precision] if is_mixed else None, enabled=is_mixed)


def free_device_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


class BatchRunner:
    """`plan` is this process's own, and `on_step_down` is told when it changes."""

    def __init__(
        self,
        config: Config,
        plan: Plan,
        workload: TrainingWorkload,
        processes: Processes,
        layout: Layout,
        on_step_down: Callable[[Plan], None],
    ) -> None:
        self.plan = plan
        self.processes = processes
        self._config = config
        self._workload = workload
        self._layout: Layout = layout
        self._on_step_down = on_step_down

    def run(
        self,
        items: Sequence[Item],
        work: Callable[[list[Item]], list[T]],
        start_over: Callable[[], None] = lambda: None,
    ) -> list[T]:
        """The results of `work` on every micro-batch, from all processes.

        `start_over` undoes what `work` has done in this process, before it is redone in smaller parts.
        """
        own_items = divide(items, self._layout, self.processes.count)[self.processes.rank]
        filler = min(items, key=lambda item: sum(item.lengths)).weightless()

        def attempt() -> list[T]:
            batches = self.split(own_items)
            # Each pass of a sharded model gathers weights from all processes, so all must take as many.
            passes = max(self.processes.gather([len(batches)])) if self.plan.fsdp else len(batches)
            results = [result for batch in batches for result in work(batch)]
            for _ in range(passes - len(batches)):
                work([filler])
            return results

        return self.processes.gather(self.retrying(attempt, start_over))

    def split(self, items: Sequence[Item]) -> list[list[Item]]:
        plan = self.plan
        return micro_batches(items, self._layout, plan.micro_batch_tokens, plan.batch_size)

    def retrying(self, attempt: Callable[[], T], start_over: Callable[[], None]) -> T:
        """Call `attempt` until it fits in memory, with a smaller plan each time."""
        while True:
            try:
                return attempt()
            except (RuntimeError, MemoryError) as error:
                smaller = with_smaller_batches(self._config, self.plan, self._workload)
                # The other processes of a sharded model wait inside the pass, so all have to start anew.
                if not is_out_of_memory(error) or smaller is None or self.plan.fsdp:
                    raise
            # Outside the handler, as the exception holds on to the activations.
            start_over()
            free_device_memory()
            self.plan = smaller
            self._on_step_down(smaller)

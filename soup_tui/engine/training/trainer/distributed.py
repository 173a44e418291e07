"""Coordination between the processes of a run."""

import os
from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import cache
from typing import TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list

from soup_tui.engine.runtime.process_group import inherited_listener

T = TypeVar("T")

# The other processes wait this long while the main one prepares the rows or saves a model.
_TIMEOUT = timedelta(days=1)
# Gradients are sent in buckets of about this many values, as each message has a fixed cost.
_BUCKET_VALUES = 1 << 25


@cache
def _serve_rendezvous(listener: int) -> torch.distributed.TCPStore:
    """Start the store on an open socket. torch's own store for that port then shares this one's server."""
    return torch.distributed.TCPStore(
        os.environ["MASTER_ADDR"],
        int(os.environ["MASTER_PORT"]),
        is_master=True,
        wait_for_workers=False,
        multi_tenant=True,
        master_listen_fd=listener,
    )


def _connect() -> PartialState:
    if (listener := inherited_listener()) is not None:
        _serve_rendezvous(listener)
    has_accelerator = torch.cuda.is_available() or torch.backends.mps.is_available()
    return PartialState(cpu=not has_accelerator, timeout=_TIMEOUT)


def broadcast_from_main_process(work: Callable[[], T]) -> T:
    """Call `work` in the main process only, and return its result in every process."""
    results: list[T] = broadcast_object_list([work() if _connect().is_main_process else None])
    return results[0]


class Processes:
    """This process's place among those of its run. Every process must call each method, in the same order."""

    def __init__(self, device_type: str) -> None:
        state = _connect()
        self.count: int = state.num_processes
        self.rank: int = state.process_index
        self.is_main = self.rank == 0
        self.device = torch.device(device_type)
        if device_type == "cuda":
            self.device = torch.device("cuda", torch.cuda.current_device())

    def gather(self, values: list[T]) -> list[T]:
        """The values of all processes, end to end."""
        if self.count == 1:
            return values
        gathered: list[list[T]] = [[] for _ in range(self.count)]
        torch.distributed.all_gather_object(gathered, values)
        return [value for own in gathered for value in own]

    def wait_for_all(self) -> None:
        self.gather([None])

    def sum_gradients(self, parameters: Iterable[torch.nn.Parameter]) -> None:
        """Add up the processes' gradients.

        Unlike DDP, this lets each process take its own number of micro-batches, redo them after running out
        of memory, and leave parameters unused.
        """
        if self.count == 1:
            return
        bucket: list[torch.Tensor] = []
        for parameter in parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            if bucket and parameter.numel() + sum(each.numel() for each in bucket) > _BUCKET_VALUES:
                _sum_across_processes(bucket)
                bucket = []
            bucket.append(parameter.grad)
        _sum_across_processes(bucket)


def _sum_across_processes(tensors: list[torch.Tensor]) -> None:
    joined = torch.cat([tensor.flatten() for tensor in tensors])
    torch.distributed.all_reduce(joined)
    for tensor, summed in zip(tensors, joined.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(summed.view_as(tensor))

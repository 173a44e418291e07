"""The CPU cores and memory that this process may use, within the limits of its container or Slurm job."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

THREADS_VARIABLE = "OMP_NUM_THREADS"
_PROC = Path("/proc/self")
_SLURM_MEMORY_UNIT = 1 << 20


class _MemoryFiles(NamedTuple):
    """What one version of cgroups calls its limit, its usage, and the page cache's lines in memory.stat."""

    limit: str
    usage: str
    page_cache: tuple[str, str]


_MEMORY_FILES = (
    _MemoryFiles("memory.max", "memory.current", ("active_file", "inactive_file")),
    _MemoryFiles("memory.high", "memory.current", ("active_file", "inactive_file")),
    _MemoryFiles(
        "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
    ),
)


def cores() -> int:
    """Return how many CPU cores this process may use."""
    visible = _visible_cores()
    return min([visible, *_cgroup_core_limits(), _slurm_cores() or visible])


def thread_limit() -> dict[str, str]:
    """The variable that keeps torch and NumPy within `cores`, as they count every core that they can see."""
    allowed = cores()
    if THREADS_VARIABLE in os.environ or allowed == _visible_cores():
        return {}
    return {THREADS_VARIABLE: str(allowed)}


def available_memory() -> int:
    """Return how many more bytes of memory this process can take without being killed or swapped out."""
    import psutil

    limits: list[int] = [psutil.virtual_memory().available, *_cgroup_memory_left()]
    allocated = _slurm_memory()
    if allocated:
        limits.append(allocated - psutil.Process().memory_info().rss)
    return max(min(limits), 0)


def _visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _cgroup_core_limits() -> Iterator[int]:
    for folder in _cgroup_folders("cpu"):
        # No limit is written as "max" in version 2, and as -1 in version 1.
        words = _words(folder / "cpu.max")
        if not words:
            words = _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        with suppress(ValueError):
            quota, period = map(int, words)
            if quota > 0:
                yield math.ceil(quota / period)


def _cgroup_memory_left() -> Iterator[int]:
    for folder in _cgroup_folders("memory"):
        words = _words(folder / "memory.stat")
        statistics = dict(zip(words[::2], words[1::2], strict=False))
        for files in _MEMORY_FILES:
            with suppress(ValueError):
                limit, usage = map(int, _words(folder / files.limit) + _words(folder / files.usage))
                # The page cache counts as used, but the kernel gives it up when memory is needed.
                page_cache = sum(int(statistics.get(name, 0)) for name in files.page_cache)
                yield limit - usage + page_cache


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of those above it, as the limits of each one apply."""
    # Version 2 has one hierarchy for all controllers, which it lists under an empty name.
    groups: dict[str, PurePosixPath] = {}
    for line in _text(_PROC / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        groups |= dict.fromkeys(controllers.split(","), PurePosixPath(group))
    for line in _text(_PROC / "mountinfo").splitlines():
        mount, _, file_system = (part.split() for part in line.partition(" - "))
        if file_system[0] == "cgroup2":
            own_group = groups.get("")
        elif file_system[0] == "cgroup" and controller in file_system[-1].split(","):
            own_group = groups.get(controller)
        else:
            continue
        # A container mounts only its own part of the hierarchy.
        mounted_group, mount_point = mount[3:5]
        below_mount = PurePosixPath()
        if own_group and own_group.is_relative_to(mounted_group):
            below_mount = own_group.relative_to(mounted_group)
        for level in (below_mount, *below_mount.parents):
            yield Path(mount_point, level)


def _slurm_cores() -> int:
    """The cores of this srun task or else of the job on this node, which not every cluster enforces."""
    of_task = _slurm_number("SLURM_CPUS_PER_TASK")
    on_node = _slurm_number("SLURM_CPUS_ON_NODE")
    if "SLURM_STEP_ID" in os.environ:
        return of_task or on_node
    return on_node or of_task


def _slurm_memory() -> int:
    """The bytes that the job has on this node, or 0 for no limit."""
    per_core = _slurm_number("SLURM_MEM_PER_CPU") * _slurm_number("SLURM_CPUS_ON_NODE")
    per_gpu = _slurm_number("SLURM_MEM_PER_GPU") * _slurm_number("SLURM_GPUS_ON_NODE")
    return (_slurm_number("SLURM_MEM_PER_NODE") or per_core or per_gpu) * _SLURM_MEMORY_UNIT


def _slurm_number(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""

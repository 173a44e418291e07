import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from soup_tui.engine.runtime.resources import available_memory, cores, thread_limit

GB = 1 << 30


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """`machine(files)` describes the cgroups of a machine with 64 cores and 500 GB free."""
    monkeypatch.setattr("soup_tui.engine.runtime.resources._PROC", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=500 * GB))

    def describe(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(f"{text}\n")

    return describe


def test_the_tightest_of_nested_version_2_cgroups_applies(machine):
    machine(
        {
            "cgroup": "0::/job/step/task",
            "mountinfo": "30 24 0:26 / fs rw shared:4 - cgroup2 cgroup2 rw,nsdelegate",
            "fs/job/cpu.max": "250000 100000",
            "fs/job/memory.max": 16 * GB,
            "fs/job/memory.current": 10 * GB,
            "fs/job/memory.stat": f"anon {4 * GB}\nactive_file {GB}\ninactive_file {5 * GB}",
            "fs/job/step/cpu.max": "800000 100000",
            "fs/job/step/task/cpu.max": "max 100000",
            "fs/job/step/task/memory.max": "max",
            "fs/job/step/task/memory.current": GB,
        }
    )
    assert (cores(), available_memory()) == (3, 12 * GB)


def test_libraries_get_a_thread_limit_only_where_they_would_count_too_many_cores(machine, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert thread_limit() == {}
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    assert thread_limit() == {"OMP_NUM_THREADS": "4"}
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    assert thread_limit() == {}


def test_a_container_sees_its_version_1_cgroup_at_the_mount_point(machine):
    machine(
        {
            "cgroup": "4:memory:/docker/ab\n3:cpu,cpuacct:/docker/ab\n0::/",
            "mountinfo": "1 0 0:1 /docker/ab cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
            "2 0 0:2 /docker/ab memory ro - cgroup cgroup rw,memory",
            "cpu/cpu.cfs_quota_us": 50000,
            "cpu/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 8 * GB,
            "memory/memory.usage_in_bytes": 3 * GB,
            "memory/memory.stat": f"total_inactive_file {GB}",
        }
    )
    assert (cores(), available_memory()) == (1, 6 * GB)


@pytest.mark.parametrize(
    ("variables", "expected_cores", "gigabytes"),
    [
        ({}, 64, 500),
        ({"CPUS_ON_NODE": 16, "CPUS_PER_TASK": 4, "MEM_PER_NODE": 65536}, 16, 64),
        ({"CPUS_ON_NODE": 16, "CPUS_PER_TASK": 4, "STEP_ID": 0, "MEM_PER_CPU": 2048}, 4, 32),
        ({"GPUS_ON_NODE": 2, "MEM_PER_GPU": 40960}, 64, 80),
        ({"MEM_PER_NODE": 0}, 64, 500),
    ],
)
def test_a_slurm_job_keeps_to_its_allocation(machine, monkeypatch, variables, expected_cores, gigabytes):
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: SimpleNamespace(rss=0))
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert (cores(), available_memory()) == (expected_cores, gigabytes * GB)

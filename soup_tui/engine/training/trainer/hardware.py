"""The devices and memory of this machine."""

import resource
import subprocess
import sys
from contextlib import suppress

import torch

from soup_tui.engine.runtime.resources import available_memory
from soup_tui.engine.training.plan import Machine

_NVIDIA_SMI_SECONDS = 20
_MEBIBYTE = 1 << 20


def detect_machine(processes: int | None = None) -> Machine:
    """The hardware. With a number of `processes`, only the first that many GPUs will be used."""
    if torch.cuda.is_available():
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        devices = torch.cuda.device_count()
        free_memory = min(_free_gpu_memory(min(processes or devices, devices)))
        return Machine("cuda", devices, free_memory, has_bf16)
    if torch.backends.mps.is_available():
        return Machine("mps", 1, available_memory())
    # Without these instructions bf16 is emulated, and far slower than fp32.
    capabilities = torch.cpu.get_capabilities()
    has_bf16 = bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return Machine("cpu", 1, available_memory(), has_bf16)


def _free_gpu_memory(devices: int) -> list[int]:
    """The free bytes of each GPU. Asking torch would leave a CUDA context in a process that only plans."""
    free_by_uuid = {}
    query = ["nvidia-smi", "--query-gpu=uuid,memory.free", "--format=csv,noheader,nounits"]
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        for line in subprocess.check_output(query, text=True, timeout=_NVIDIA_SMI_SECONDS).splitlines():
            uuid, free = line.split(",")
            free_by_uuid[uuid.removeprefix("GPU-")] = int(free) * _MEBIBYTE
    properties = [torch.cuda.get_device_properties(index) for index in range(devices)]
    return [
        min(free_by_uuid.get(str(each.uuid), each.total_memory), each.total_memory) for each in properties
    ]


def peak_memory(device: torch.device) -> int:
    """The most memory that this process has used on its device, in bytes."""
    if device.type == "cuda":
        return int(torch.cuda.max_memory_reserved(device))
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit

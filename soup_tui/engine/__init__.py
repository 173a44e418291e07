"""The headless engine. Names load on first use, so importing this is quick.

Beside the names below, each operation is a function here: `engine.dedup(data, threshold=0.8)`.
"""

from typing import Any

from soup_tui.engine.command import catalog as _catalog
from soup_tui.engine.core import plugins as _plugins

_PUBLIC = {
    "open": "data.dataset:open_dataset",
    "Chat": "evaluation.chat.session:Chat",
    "Dataset": "data.dataset:Dataset",
    "DedupIndex": "duplicates.incremental:DedupIndex",
    "Example": "formats.example:Example",
    "Finding": "core.findings:Finding",
    "Severity": "core.findings:Severity",
    "Masker": "masking.masker:Masker",
    "Progress": "core.progress:Progress",
    "on_ray": "runtime.ray_cluster:on_ray",
    "dry_run": "training.preflight:dry_run",
    "resume": "training.runs.launch:resume",
    "Run": "training.runs.run:Run",
    "runs": "training.runs.registry:list_runs",
    "slurm_dry_run": "training.runs.slurm_dry_run:slurm_dry_run",
    "train": "training.runs.launch:train",
    "SoupError": "core.errors:SoupError",
    "InputError": "core.errors:InputError",
    "GateError": "core.errors:GateError",
}


def __getattr__(name: str) -> Any:
    if name in _PUBLIC:
        return _plugins.lookup(_PUBLIC[name])
    if name in _catalog.CATALOG:
        return _catalog.load_operation(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_PUBLIC, *_catalog.operation_names()]

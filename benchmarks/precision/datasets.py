"""The real datasets whose flags are read, divided into those to develop on and those to measure on."""

import json
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import corpus

DEVELOPMENT = "development"
HELD_OUT = "held-out"
PATTERNS = ("formats/*/*.*", "formats/multilingual/mgsm/*.tsv", "code/*", "samples/oasst*", "benchmarks/*.*")
# Datasets that share an origin are in the same part. A name that starts with none of these is for
# development.
HELD_OUT_NAMES = (
    "agent_weather",
    "codegen",
    "gsm8k_chat_train",
    "gsm8k_test.jsonl",
    "gsm8k_test_socratic",
    "HumanEval",
    "kto_en_demo",
    "oaast_",
    "oasst_",
    "openai_format_orca",
    "p3_common_gen",
    "p3_cosmos_qa",
    "p3_duorc",
    "p3_kilt_tasks",
    "p3_quartz",
    "p3_quoref",
    "p3_wiki_bio",
    "reason_tool_use",
    "self_instruct",
    "stack_exchange",
    "stock-train",
    "v1_dpo",
    "wiki_demo",
)


class RealDataset(NamedTuple):
    name: str
    part: str
    path: Path


def real_datasets(shared):
    """Every dataset of the shared folder. The corpus is written to the current folder, a file a source."""
    paths = [path for pattern in PATTERNS for path in (shared / "data").glob(pattern)]
    lines_by_source = defaultdict(list)
    for line in corpus(shared).splitlines(keepends=True):
        lines_by_source[json.loads(line)["source"]].append(line)
    for source, lines in lines_by_source.items():
        path = Path(f"{source}.corpus.jsonl").resolve()
        path.write_bytes(b"".join(lines))
        paths.append(path)
    return [
        RealDataset(path.name, HELD_OUT if path.name.startswith(HELD_OUT_NAMES) else DEVELOPMENT, path)
        for path in sorted(paths, key=lambda path: path.name)
    ]


def datasets_in(folder):
    """Datasets of your own, as a part with their folder's name."""
    return [
        RealDataset(path.name, folder.name, path) for path in sorted(folder.glob("*.*")) if path.is_file()
    ]

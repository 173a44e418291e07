"""Every benchmark in docs/benchmarks.md, one after another."""

import subprocess
import sys

from benchmarks.measure import arguments

BROWSING = "browse,browse --gigabytes 10 --repeats 1"
MODELS = "train,evaluate,export,generate"
CHECKS = "quality,precision,precision.answers,suspects,selection,active_learning"
RUNS = f"{BROWSING},terminal,preprocess,dedup,journal,transform,review,{CHECKS},{MODELS},traces,cluster"

given, failed = arguments(__doc__, only=RUNS), []
for run in given.only.split(","):
    name, *flags = run.split()
    print(f"\n## {run}", flush=True)
    failed += [run] * bool(
        subprocess.call([sys.executable, "-m", f"benchmarks.{name}", given.shared, *flags])
    )
sys.exit(f"These failed: {', '.join(failed)}" if failed else 0)

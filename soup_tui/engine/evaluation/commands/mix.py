"""`data mix`: searches for the best mixture of several datasets, or applies one to a config."""

import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError, SoupError, require_extra
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import build, option
from soup_tui.engine.core.output_guard import claim
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.text import count, parse_duration
from soup_tui.engine.core.wording import option_name

_DEFAULT_CONFIG = Path("soup.yaml")
_DEFAULT_OUTPUT = Path("mix_recipe.yaml")


@dataclass(frozen=True, kw_only=True)
class MixOptions:
    optimize: bool = option("Search for the best mixture.", False)
    datasets: tuple[str, ...] = option(
        "Two or more datasets, separated by commas; by default, those in the config.", (), role="input"
    )
    base_yaml: Path | None = option(
        "The training config; by default, soup.yaml if there is one here.", None, short="-c", role="input"
    )
    model: str | None = option(
        "The model to train in the probes, instead of the config's.", None, short="-m", aliases=("--base",)
    )
    budget: str = option("How long to search, such as 60s, 5m or 1h.", "1h")
    num_probes: int = option("The maximum number of mixtures to try, with one short run each.", 8, minimum=1)
    probe_steps: int = option("The number of training steps in each probe.", 20, minimum=1)
    seed: int = option("The random seed of the search.", 0, minimum=0, maximum=2**32 - 1)
    live: bool = option("Use real training runs as probes, which is always the case.", False)
    apply: Path | None = option(
        "Put this recipe's mixture into the config, and show or write the result.", None, role="input"
    )
    output: Path | None = option(
        "The file to write; by default, a search writes mix_recipe.yaml.", None, short="-o", role="output"
    )
    force: bool = option("Replace the output if it exists.", False, short="-f", purpose="overwrite")

    def __post_init__(self) -> None:
        if self.optimize == bool(self.apply):
            raise InputError(
                f"Choose one of {option_name('optimize', True)}, to search for a mixture, "
                f"and {option_name('apply')}, to use a recipe that a search wrote."
            )
        if not parse_duration(self.budget):
            raise InputError(
                f"{option_name('budget')} must be a time such as 60s, 5m or 1h, not {self.budget!r}."
            )


@dataclass(frozen=True, kw_only=True)
class MixResult(Result):
    """The share of each dataset. `partial` is True if the time budget ended the search early."""

    shares: dict[str, float]
    loss: float | None = None
    partial: bool | None = None
    output: str | None
    probes: list[Record] = field(default_factory=list, repr=False)

    def to_json(self) -> Record:
        return super().to_json() | {"probes": self.probes}


@Operation
def mix(options: MixOptions, progress: Progress) -> MixResult:
    """Search for the weights, or apply a saved recipe. Mixtures are compared by validation loss, on the
    config's data.validation or else on an equal number of held-out rows from each dataset.
    """
    from soup_tui.engine.training.soup_yaml import read_values

    settings = {}
    if options.base_yaml or _DEFAULT_CONFIG.exists():
        settings = read_values(options.base_yaml or _DEFAULT_CONFIG)
    if options.model:
        settings["base"] = options.model
    if options.apply:
        return _apply_recipe(options, options.apply, settings)
    return _search(options, settings, progress)


def _apply_recipe(options: MixOptions, recipe: Path, settings: Record) -> MixResult:
    from soup_tui.engine.training.config import Config
    from soup_tui.engine.training.soup_yaml import dump, read_values

    mixture = read_values(recipe)
    if "data.interleave.probs" not in mixture:
        raise InputError(
            f"{recipe} is not a recipe: it has no data.interleave.probs. "
            f"Write one with {option_name('optimize', True)}."
        )
    # Building the config validates the result. It requires a base model, though a recipe does not.
    data = build(Config, {"base": "any"} | settings | mixture).data
    shares = dict(zip(data.train, data.interleave.probs, strict=True))
    text = dump(settings | mixture)
    if not options.output:
        summary = f"Give {option_name('output')} to write this config to a file."
        return MixResult(rows=0, summary=summary, exhibits=[text.rstrip()], shares=shares, output=None)
    _write(options.output, text)
    return MixResult(rows=0, summary=f"Wrote {options.output}.", shares=shares, output=str(options.output))


def _search(options: MixOptions, settings: Record, progress: Progress) -> MixResult:
    from soup_tui.engine.evaluation.mix_search import mixture_settings, run_probes
    from soup_tui.engine.training.soup_yaml import dump

    deadline = time.monotonic() + parse_duration(options.budget)
    output = options.output or _DEFAULT_OUTPUT
    datasets = options.datasets or settings.get("data.train")
    if not isinstance(datasets, list | tuple) or len(datasets) < 2 or len(set(datasets)) < len(datasets):
        raise InputError(
            f"Name two or more different datasets, as in {option_name('datasets', 'a.jsonl,b.jsonl')}."
        )
    if "base" not in settings:
        raise InputError(
            f"The search trains a model, and none is named. Give {option_name('model')}, "
            f"or a config with {option_name('base_yaml')}."
        )
    require_extra("train", "Searching for a mixture", "optuna")
    claim(output, force=options.force)

    steps = {f"training.{key}": options.probe_steps for key in ("max_steps", "eval_steps", "save_steps")}
    with tempfile.TemporaryDirectory() as folder:
        search = run_probes(settings | steps, datasets, deadline, options.seed, Path(folder), progress)
        probes = list(islice(search, options.num_probes))

    failures = [probe.cause for probe in probes if probe.loss is None]
    ranked = sorted((probe.loss, probe.probs) for probe in probes if probe.loss is not None)
    if not ranked and failures:
        raise SoupError(f"Every probe failed. First error: {failures[0]}")
    if not ranked:
        raise SoupError(
            f"No probe finished in {options.budget}. "
            f"Raise {option_name('budget')}, or lower {option_name('probe_steps')}."
        )

    best_loss, best_probs = ranked[0]
    shares = dict(sorted(zip(datasets, best_probs, strict=True), key=lambda item: -item[1]))
    _write(output, dump(mixture_settings(list(shares), list(shares.values()))))

    table = [f"   loss  shares of {', '.join(datasets)}"]
    for loss, probs in ranked:
        table.append(f"{loss:7.4f}  " + " ".join(f"{share:5.0%}" for share in probs))
    return MixResult(
        rows=0,
        summary=(
            f"Wrote the best of {count(len(ranked), 'mixture')} to {output}. "
            f"Put it into a config with {option_name('apply')}."
        ),
        findings=[
            Finding("probe", Severity.MINOR, f"{count(times, 'probe')} failed: {cause}")
            for cause, times in Counter(failures).items()
        ],
        exhibits=["\n".join(table)],
        shares=shares,
        loss=best_loss,
        partial=len(probes) < options.num_probes,
        output=str(output),
        probes=[probe._asdict() for probe in probes],
    )


def _write(path: Path, text: str) -> None:
    with staged(path) as file:
        file.write(text.encode())

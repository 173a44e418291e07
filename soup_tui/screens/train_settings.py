"""The form over soup.yaml, with the YAML and the dry run's findings beside it."""

from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from soup_tui.display.document import GAP, Block, Tone, line
from soup_tui.engine.core.errors import InputError, explain
from soup_tui.engine.core.options import build, parameters, values_of
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.soup_yaml import to_yaml
from soup_tui.engine.training.tasks.registry import DEFAULT_TASK, tasks_for
from soup_tui.screens.workbench import Workbench
from soup_tui.widgets.form import Form
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView

if TYPE_CHECKING:
    from soup_tui.engine.training.preflight import DryRun

# The open dataset supplies these keys, so the form does not ask for them.
_OPEN_OPTIONS = [key.name for key in parameters(OpenOptions) if key.name not in ("streaming", "author")]
_DATASET_KEYS = ("data.train", "data.author", *(f"data.{name}" for name in _OPEN_OPTIONS))
_FIRST_KEYS = (
    "base",
    "task",
    "output",
    "experiment_name",
    "training.epochs",
    "training.max_steps",
    "training.lr",
    "training.effective_batch_size",
    "training.batch_size",
    "training.packing",
    "training.lora.r",
    "training.lora.alpha",
)
_DRY_RUN_JOB = "dry run"


class TrainSettings(Horizontal):
    """The panes for the settings of a new run."""

    DEFAULT_CSS = """
    TrainSettings {
        Form.pane { width: 50%; max-width: 64; padding-left: 1; }
        #preflight { height: auto; max-height: 60%; }
    }
    """

    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self._bench = bench
        settings = bench.settings
        suitable_tasks = tasks_for(bench.data.format.kind) if bench.data.format else []
        if settings.get("task") not in suitable_tasks:
            settings["task"] = suitable_tasks[0] if suitable_tasks else DEFAULT_TASK
        settings["output"] = unused_path(Path(settings.get("output") or "output"))
        keys = [key for key in parameters(Config) if key.name not in _DATASET_KEYS]
        # The screen starts its runs on this machine.
        keys = [key for key in keys if not key.name.startswith("slurm.")]
        keys.sort(
            key=lambda key: _FIRST_KEYS.index(key.name) if key.name in _FIRST_KEYS else len(_FIRST_KEYS)
        )
        self.form = Form(keys, settings, classes="pane")
        self.yaml = TextView(classes="pane")
        self.preflight = TextView(id="preflight", classes="pane")
        # The config and the dataset version that the dry run on show belongs to.
        self._dry_run_of: tuple[Config, object] | None = None

    def compose(self) -> ComposeResult:
        yield self.form
        yield Vertical(self.yaml, self.preflight)

    def on_mount(self) -> None:
        caption(self.form, "settings")
        caption(self.yaml, "soup.yaml")
        caption(self.preflight, "dry run")

    def config(self) -> Config:
        if not self.form.values["base"]:
            raise InputError("Name the model to tune as base.")
        return self._build_config(self.form.values)

    def _build_config(self, values: dict[str, object]) -> Config:
        data = self._bench.data
        open_options = {
            f"data.{name}": value for name, value in values_of(data.options).items() if name in _OPEN_OPTIONS
        }
        return build(Config, values | open_options | {"data.train": data.names})

    def sync(self) -> None:
        """Show the YAML of the form's values, and clear a dry run that no longer applies to them."""
        self._show_task_defaults()
        config = None
        try:
            config = self.config()
        except InputError as error:
            self.yaml.show([line(str(error), Tone.BAD if self.form.values["base"] else Tone.DIM)])
        else:
            lines = to_yaml(config, defaults=False).splitlines()
            self.yaml.show([_yaml_line(text) for text in lines], keep_place=True)
        if self._dry_run_of != (config, self._bench.version):
            self._dry_run_of = None
            self._bench.background.cancel(_DRY_RUN_JOB)
            self.preflight.show([line("d checks every row, and estimates steps and memory.", Tone.DIM)])

    def _show_task_defaults(self) -> None:
        values = self.form.values
        # They depend on the task and on whether it uses LoRA, and so are known before a model is named.
        chosen = {"base": "any", "task": values["task"], "training.lora.r": values["training.lora.r"]}
        with suppress(InputError):
            defaults = self._build_config(chosen).hyperparameters._asdict()
            self.form.show_defaults({f"training.{name}": f"{value:g}" for name, value in defaults.items()})

    def start_dry_run(self) -> None:
        from soup_tui.engine.training.preflight import dry_run_in_process

        config = self.config()
        self._dry_run_of = config, self._bench.version
        self.preflight.show([line("Checking…", Tone.DIM)])
        self._bench.background.start_in_child(
            _DRY_RUN_JOB,
            dry_run_in_process,
            (config,),
            self._show_dry_run,
            failed=lambda error: self.preflight.show([line(explain(error), Tone.BAD)]),
        )

    def _show_dry_run(self, result: "DryRun") -> None:
        from soup_tui.display.report import show_finding

        blocks = [line(result.summary, Tone.GOOD if result.passed else Tone.BAD), *map(line, result.notes)]
        if result.tokens:
            blocks.append(line(f"{result.trained_share:.0%} of {result.tokens:,} tokens are trained."))
        for finding in result.findings:
            blocks += [GAP, show_finding(finding)]
        self.preflight.show(blocks)


def _yaml_line(text: str) -> Block:
    key, colon, value = text.partition(":")
    return Block([(key + colon, Tone.DIM if colon else Tone.PLAIN), (value, Tone.PLAIN)])


def unused_path(path: Path) -> Path:
    """The path if it does not exist, or else the first free one with a number, such as output-2."""
    if not path.exists():
        return path
    stem = path.stem.rstrip("0123456789").removesuffix("-") if "-" in path.stem else path.stem
    numbered = (path.with_name(f"{stem}-{number}{path.suffix}") for number in count(2))
    return next(candidate for candidate in numbered if not candidate.exists())

"""Shows a training run: its phase, progress and loss curves."""

import shlex
import socket
import time
from collections.abc import Sequence
from statistics import fmean

from soup_tui.display.charts import line_chart
from soup_tui.display.document import GAP, Block, Document, Span, Tone, labelled, line
from soup_tui.display.run_charts import TITLES, figure_curves, source_labels
from soup_tui.engine.core.text import duration
from soup_tui.engine.metrics.names import SYMPTOM_NAMES
from soup_tui.engine.training.runs.history import History, Spike
from soup_tui.engine.training.runs.metrics import MetricsLine, seconds_left, tokens_per_second
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.state import Phase, RunState

PHASE_SIGNS: dict[Phase, Span] = {
    Phase.QUEUED: ("…", Tone.DIM),
    Phase.PREPARING: ("◌", Tone.ACCENT),
    Phase.TRAINING: ("●", Tone.ACCENT),
    Phase.FINISHED: ("✓", Tone.GOOD),
    Phase.STOPPED: ("■", Tone.WARN),
    Phase.FAILED: ("✗", Tone.BAD),
}
_PHASE_LABEL_WIDTH = 12
_CHART_WIDTH = 72
_CHART_HEIGHT = 10
_MAX_SPIKES_SHOWN = 5
# A source's latest training loss is the mean of this many logged ones, as a step may have one row of it.
_SOURCE_WINDOW = 20


def phase_label(phase: Phase) -> Span:
    """The phase with its sign, padded to start a line in a list."""
    sign, tone = PHASE_SIGNS[phase]
    return f"{sign} {phase}".ljust(_PHASE_LABEL_WIDTH), tone


def steps_label(steps: range) -> str:
    return f"step {steps[0]:,}" if len(steps) == 1 else f"steps {steps[0]:,}-{steps[-1]:,}"


def figure_facts(metric: MetricsLine) -> list[str]:
    """The figures of one line of metrics, but for the learning rate."""

    def title(name: str) -> str:
        name = name.removeprefix("eval_")
        return ("validation " if metric.is_validation else "") + TITLES.get(name, name)

    facts = []
    for name, value in metric.figures().items():
        if name.removeprefix("eval_") in SYMPTOM_NAMES and not value:
            continue
        if name.endswith("accuracy"):
            facts.append(f"{title(name)} {value:.0%}")
        elif name != "lr":
            facts.append(f"{title(name)} {value:.3f}")
    return facts + [
        f"{title(name)} not finite" for name in metric.non_finite if name.removeprefix("eval_") in TITLES
    ]


def progress_facts(state: RunState, metrics: Sequence[MetricsLine]) -> list[str]:
    """The step, latest figures, speed, memory and time left, as far as they are known."""
    training = next((metric for metric in reversed(metrics) if not metric.is_validation), None)
    validation = next((metric for metric in reversed(metrics) if metric.is_validation), None)
    facts = []
    if state.steps:
        step = metrics[-1].step if metrics else 0
        facts.append(f"step {step:,}/{state.steps:,}")
    if training:
        facts += figure_facts(training)
    if validation:
        facts += figure_facts(validation)
    speed = tokens_per_second(metrics)
    if speed:
        facts.append(f"{speed:,.0f} tokens/s")
    if training and training.memory:
        unit = "GB GPU" if state.plan and state.plan.device == "cuda" else "GB"
        facts.append(f"{training.memory / 1e9:.1f} {unit}")
    remaining = seconds_left(state, metrics)
    if remaining:
        facts.append(f"{duration(remaining)} left")
    return facts


def progress_line(state: RunState, metrics: Sequence[MetricsLine]) -> str:
    return " · ".join(progress_facts(state, metrics))


def source_facts(history: History) -> list[str]:
    """The latest losses of each source, if there are several."""
    facts = []
    for label in source_labels(history):
        losses = []
        if curve := history.source_curves.get(label):
            losses.append(f"{fmean(loss for _, loss in curve[-_SOURCE_WINDOW:]):.3f}")
        if curve := history.eval_source_curves.get(label):
            losses.append(f"validation {curve[-1][1]:.3f}")
        facts.append(f"{label} {', '.join(losses)}")
    return facts if len(facts) > 1 else []


def best_fact(state: RunState) -> str:
    """The best step, if the run has been validated."""
    if state.best_step is None or state.best_eval_loss is None:
        return ""
    return f"step {state.best_step:,}, validation loss {state.best_eval_loss:.3f}"


def _best_checkpoint(run: Run, state: RunState) -> str:
    folder = run.checkpoints_folder / f"checkpoint-{state.best_step}"
    return f"{best_fact(state)}, in {folder}" if folder.exists() else best_fact(state)


def _spike_fact(spike: Spike) -> str:
    loss = "not finite" if spike.loss is None else f"{spike.loss:.3f}, usually {spike.usual:.3f}"
    return f"{steps_label(spike.steps)}: loss {loss}"


def show_point(history: History, index: int) -> Document:
    """The figures of one training line, which is under the chart's cursor."""
    metric = history.training[index]
    heading = [(steps_label(history.steps_of(index)), Tone.KEY)]
    if any(spike.step == metric.step for spike in history.spikes):
        heading.append((" ▾ spike", Tone.WARN))
    facts = figure_facts(metric)
    if metric.lr is not None:
        facts.append(f"learning rate {metric.lr:.2e}")
    if len(source_labels(history)) > 1:
        facts += [f"{label} {loss:.3f}" for label, loss in metric.source_loss.items()]
    return [Block(heading), *map(line, facts)]


def _spike_lines(run: Run, history: History) -> list[str]:
    largest = history.largest_spikes(_MAX_SPIKES_SHOWN)
    if not largest:
        return []
    lines = list(map(_spike_fact, largest))
    if len(history.spikes) > len(largest):
        lines.append(f"and {len(history.spikes) - len(largest):,} smaller ones")
    if run.row_losses_file.exists():
        lines.append(f"`{rows_command(run, largest[0].steps)}` shows the rows.")
    return lines


def rows_command(run: Run, steps: range) -> str:
    """The command line that shows the rows of these steps."""
    which = str(steps[0]) if len(steps) == 1 else f"{steps[0]}-{steps[-1]}"
    return shlex.join(["soup-tui", "runs", "rows", str(run.working_folder), "--step", which])


def run_entry(run: Run) -> Block:
    """A run in a list of runs."""
    state = run.state()
    if state.phase in (Phase.FAILED, Phase.QUEUED, Phase.PREPARING):
        detail = state.message
    else:
        detail = progress_line(state, run.latest_metrics())
    body = [(state.name, Tone.BOLD), (f"  {detail}\n", Tone.PLAIN), (str(run.working_folder), Tone.DIM)]
    return Block(body, [phase_label(state.phase)])


def show_run(run: Run) -> Document:
    state = run.state()
    history = run.history()
    sign, tone = PHASE_SIGNS[state.phase]
    facts = {
        "progress": progress_line(state, history.latest),
        "best": _best_checkpoint(run, state),
        "by source": "\n".join(source_facts(history)),
        "spikes": "\n".join(_spike_lines(run, history)),
        "started": time.strftime("%Y-%m-%d %H:%M", time.localtime(state.started)),
        "host": state.host if state.host != socket.gethostname() else "",
        "Slurm job": state.slurm.id if state.slurm else "",
        "config": str(run.config_file),
        "log": str(run.log_file),
        "data": state.fingerprint,
        "libraries": ", ".join(f"{name} {version}" for name, version in state.libraries.items()),
        "notes": "\n".join(state.notes),
    }
    spikes = [spike.step for spike in history.spikes]
    chart = line_chart(figure_curves(history, "loss"), state.steps, _CHART_WIDTH, _CHART_HEIGHT, flags=spikes)
    return [
        Block([(f"{sign} {state.phase}  ", tone), (state.name, Tone.BOLD)]),
        *(labelled(name, text) for name, text in facts.items() if text),
        GAP,
        *map(Block, chart),
        line(state.message, tone),
    ]

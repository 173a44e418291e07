"""What the Evaluate screen says in place of an evaluation, or above one: its state, and what to do next."""

from soup_tui.display.document import GAP, Block, Document, Tone, line
from soup_tui.engine.core.progress import Status
from soup_tui.engine.core.text import count
from soup_tui.screens.evaluate_runner import EvaluateRunner


def error_notice(runner: EvaluateRunner) -> Document:
    """Why the latest evaluation failed, if it did."""
    if not runner.error:
        return []
    blocks = [Block([(runner.error, Tone.BAD)], [("✗  ", Tone.BAD)])]
    if runner.submitted:
        earlier = " The result below is the earlier one." if runner.evaluation else ""
        blocks.append(_step("S", f"correct the options that you gave.{earlier}"))
    return blocks


def state_notice(runner: EvaluateRunner, status: Status | None) -> Document:
    if runner.is_busy:
        stage = status.label if status and status.fraction else "starting"
        if runner.submitted is None:
            return [line("Reading the last evaluation…", Tone.DIM)]
        return [
            line(f"Evaluating: {stage}", Tone.BOLD),
            GAP,
            line("You can use the other screens meanwhile. Replies are cached as they arrive.", Tone.DIM),
            GAP,
            _step("c", "cancel; the next evaluation goes on from here"),
        ]
    if runner.runs is None:
        return [line("Looking for your runs…", Tone.DIM)]
    run = runner.run
    if run is None:
        return [
            line("There is no run to evaluate yet.", Tone.BOLD),
            GAP,
            line("This screen says whether a tuned model beats its base, and which rows are to blame."),
            GAP,
            _step("6", "train a model, and then come back"),
            _step("r", "name the folder of a run from elsewhere"),
        ]
    name = run.state.name
    another = _step("r", "choose another run, or name its folder")
    if not run.has_weights:
        waiting = line(f"{name} has saved no weights yet.", Tone.BOLD)
        return [waiting, GAP, _step("6", "see how it is doing"), another]
    rows = run.state.workload.validation_rows
    headline = f"{name} has not been evaluated yet."
    if run.latest:
        headline = f"There is no result of {name} to show."
        if runner.is_outdated:
            headline = f"Not every answer of {name} is cached: its rows may have changed since last time."
        start = _step("s", "evaluate it again, which generates only what is missing")
    elif rows:
        start = _step("s", f"compare it with its base model on its {count(rows, 'held-out row')}")
    else:
        start = line("It held out no rows, so it needs a dataset to be evaluated on.", Tone.WARN)
    options = _step("S", "choose the dataset, the metrics, a judge, or a model to compare with")
    return [line(headline, Tone.BOLD), GAP, start, options, another]


def _step(key: str, text: str) -> Block:
    return Block([(text, Tone.PLAIN)], [(f"{key}  ", Tone.KEY)])

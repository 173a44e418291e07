"""Chooses the conversations to send: a few that between them use as much of the template as the rows do."""

import re
from contextlib import suppress
from pathlib import Path

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.evaluation.eval_set import EvalSet
from soup_tui.engine.evaluation.run_data import RunData
from soup_tui.engine.formats.example import Role
from soup_tui.engine.serving.parity.probes import Probe, probe_of
from soup_tui.engine.serving.prompt_format import PromptFormat
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.training.rows.stored_rows import RowUse
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.run_rows import RowsNotStoredError, run_rows
from soup_tui.engine.training.runs.trained_form import TrainedForm

ROWS_TO_CHOOSE_FROM = 200
# Longer prompts are slow on a CPU, and may not fit the context that a server has by default.
_LONG_PROMPT_TOKENS = 1500


def rows_to_ask(run: Run, data: str | None, limit: int, scratch: Path, progress: Progress) -> EvalSet:
    """The rows of `data`, or else the held-out rows or, if there are none, the trained ones."""
    run_data = RunData(run, max(limit, ROWS_TO_CHOOSE_FROM), 0, scratch, progress)
    if data:
        return run_data.same_task(data, OpenOptions())
    with suppress(RowsNotStoredError):
        if not run_rows(run, RowUse.HELD_OUT, progress):
            trained = run_rows(run, RowUse.TRAINED, progress)
            if trained:
                eval_set = EvalSet(name="trained", datasets=trained, sources=run.stored_state().sources)
                return run_data.read(eval_set, TrainedForm())
    return run_data.held_out()


def ranked_probes(eval_set: EvalSet, prompt_format: PromptFormat, max_tokens: int) -> list[Probe]:
    """A probe for each different prompt. Those that add a trait come first, and then a short reply."""
    by_prompt: dict[tuple[int, ...], Probe] = {}
    problem = ""
    for case in eval_set.cases:
        row = eval_set.rows[case.row].number
        name = f"row {row:,}"
        if any(turn.role is Role.ASSISTANT for turn in case.prompt):
            name += f", turn {len(case.prompt) + 1}"
        try:
            probe = probe_of(case, name, row, prompt_format, max_tokens)
        except RowError as error:
            problem = problem or f" Row {row:,}: {error}."
        else:
            by_prompt.setdefault(tuple(probe.prompt_ids), probe)
    if not by_prompt:
        raise InputError(f"None of the rows ({eval_set.name}) gives a prompt to send.{problem}")

    by_length = sorted(by_prompt.values(), key=lambda probe: len(probe.prompt_ids))
    longest = min(_LONG_PROMPT_TOKENS, prompt_format.settings.max_length or _LONG_PROMPT_TOKENS)
    waiting = [probe for probe in by_length if len(probe.prompt_ids) <= longest] or by_length[:2]
    traits = {id(probe): set(traits_of(probe)) for probe in waiting}
    ranked: list[Probe] = []
    unseen = set().union(*traits.values())
    while unseen:
        ranked.append(max(waiting, key=lambda probe: len(traits[id(probe)] & unseen)))
        unseen -= traits[id(ranked[-1])]
    ranked.append(min(waiting, key=lambda probe: len(probe.reference) or float("inf")))

    # The first conversation of each row comes before any row's second.
    first_of_row = {probe.row: probe for probe in reversed(waiting)}
    ranked += sorted(waiting, key=lambda probe: first_of_row[probe.row] is not probe)
    return list({id(probe): probe for probe in ranked}.values())


def traits_of(probe: Probe) -> list[str]:
    """What a conversation has that servers are known to get wrong."""
    prompt = probe.request.prompt
    text = prompt if isinstance(prompt, str) else "\n".join(turn.text for turn in probe.turns)
    traits = {
        "raw text": not probe.is_chat,
        "system prompt": probe.is_chat and probe.has_system,
        "no system prompt": probe.is_chat and not probe.has_system,
        "multi-turn": probe.is_chat and probe.is_multi_turn,
        "tools": probe.request.tools,
        "tool results": any(turn.role is Role.TOOL for turn in probe.turns),
        "parallel calls": any(len(turn.calls) > 1 for turn in probe.turns),
        "reasoning": any(turn.reasoning for turn in probe.turns),
        "template variables": probe.request.template_variables,
        "digits": re.search(r"\d\d", text),
        "non-ASCII": not text.isascii(),
        "outer whitespace": any(turn.text != turn.text.strip() for turn in probe.turns),
    }
    return [name for name, is_present in traits.items() if is_present]

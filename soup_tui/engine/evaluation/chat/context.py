"""What a chat's models are given besides the conversation: a system prompt, tools and template variables.

A context is an Example whose only turn, if it has any, is the system prompt.
"""

import json
from collections import Counter

from msgspec.structs import replace

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.formats.example import Example, Kind, Role, Turns
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.training.rows.stored_rows import RowUse
from soup_tui.engine.training.runs.registry import find_run
from soup_tui.engine.training.runs.run_rows import run_rows

_ROWS_SAMPLED = 200


def context_of(example: Example, turns: Turns, model: ModelRef | None) -> Example:
    """The context of a row whose conversation is `turns`, with the variables that the model's run set."""
    variables = model.settings.template_variables if model else {}
    return Example(
        _kind_of(example, model),
        tuple(turn for turn in turns[:1] if turn.role is Role.SYSTEM),
        tools=example.tools,
        template_kwargs=variables | example.template_kwargs,
        documents=example.documents,
        had_tool_tags=example.had_tool_tags,
    )


def _kind_of(example: Example, model: ModelRef | None) -> Kind:
    """CHAT, or COMPLETION for prompts that get no template, or TEXT for raw text to continue."""
    if example.kind in (Kind.TEXT, Kind.SEGMENTS) or (model and not model.is_chat):
        return Kind.TEXT
    is_templated_anyway = model is not None and model.settings.completions_as_chat
    if example.joined or (example.kind is Kind.COMPLETION and not is_templated_anyway):
        return Kind.COMPLETION
    return Kind.CHAT


def empty_context(model: ModelRef | None) -> Example:
    return context_of(Example(Kind.CHAT, ()), (), model)


def trained_context(model: ModelRef, progress: Progress = SILENT) -> Example:
    """The commonest context among a run's training rows. Raises InputError if it has lost its rows."""
    if model.weights is None:
        return empty_context(model)
    try:
        run = find_run(str(model.weights))
    except InputError:
        return empty_context(model)

    contexts = {}
    weights = Counter[str]()
    for data in run_rows(run, RowUse.TRAINED, progress).values():
        examples = [row.example for row in data.evenly(_ROWS_SAMPLED) if row.example]
        for example in examples:
            # Documents belong to one question.
            context = replace(context_of(example, example.turns, model), documents=())
            system = context.text_of(Role.SYSTEM)
            key = json.dumps([context.kind, system, context.tools, context.template_kwargs], sort_keys=True)
            contexts[key] = context
            weights[key] += len(data) // len(examples)
    return contexts[weights.most_common(1)[0][0]] if weights else empty_context(model)

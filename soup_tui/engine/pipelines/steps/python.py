"""Steps that run the user's Python, in this process and with the user's permissions."""

import copy
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace

from soup_tui.engine.core.errors import InputError, SoupError, explain
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import clip
from soup_tui.engine.core.user_code import load_function
from soup_tui.engine.pipelines.context import StepContext, StepOutput
from soup_tui.engine.pipelines.definition import PipelineStep, YamlMapping
from soup_tui.engine.pipelines.row_transform import row_wise
from soup_tui.engine.pipelines.step_kind import PreparedStep, StepKind
from soup_tui.engine.pipelines.steps.inline_code import AmbiguousResultError, InlineCode

# The code is in the config. This changes when the same code may give other rows, to empty incremental caches.
_INLINE_CODE_VERSION = "2"


def _outcome(function: Callable[[Record], object], record: Record) -> Record | str:
    """The row that the user's function makes of a record, or the reason for dropping it."""
    row = copy.deepcopy(record)
    try:
        with redirect_stdout(sys.stderr):  # Stdout is for results.
            result = function(row)
    except AmbiguousResultError:
        raise
    except (Exception, SystemExit) as error:
        raise SoupError(f"Your code raised {explain(error)}, on the row {clip(str(record), 100)}") from error
    if result is None or result is False:
        return f"your code returned {result}"
    if result is True:
        return row
    if not isinstance(result, dict) or not result:
        returned = "an empty dict" if isinstance(result, dict) else type(result).__name__
        raise SoupError(
            f"Your code returned {returned} for the row {clip(str(record), 100)}. "
            "Return the new row as a dict, True to keep the row, or False or None to drop it."
        )
    return result


def _python_step(function: Callable[[Record], object], version: str) -> PreparedStep:
    rows = Counter[str]()

    def transform(record: Record) -> Record | str:
        outcome = _outcome(function, record)
        rows["same" if outcome == record else "different"] += 1
        return outcome

    prepared = row_wise(transform, version)

    def run(context: StepContext) -> StepOutput:
        output = prepared.run(context)
        if rows["same"] == context.rows_in:
            context.notes.append("your code changed no row and dropped none")
        return output

    return replace(prepared, run=run)


def _function_step(name: str, config: YamlMapping) -> PreparedStep:
    function, version = load_function(name)
    return _python_step(lambda record: function(record, copy.deepcopy(config)), version)


def prepare_function(step: PipelineStep) -> PreparedStep:
    """Prepare a step whose kind is module:function."""
    return _function_step(step.kind, step.config)


def _prepare_code(step: PipelineStep) -> PreparedStep:
    config = dict(step.config)
    if "function" in config:
        return _function_step(str(config.pop("function")), config)
    if config.keys() != {"code"}:
        raise InputError("Its config needs either `function`, or only `code` that works on `row`.")
    if not isinstance(config["code"], str):
        raise InputError("Its code must be text. Put it in quotes, or YAML reads braces as a mapping.")
    return _python_step(InlineCode(config["code"], step.name), _INLINE_CODE_VERSION)


CODE = StepKind("code", _prepare_code, runs_python=True)

"""Steps that bring rows in (seed), or pick among them (sampler and validator)."""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass

import regex

from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.checks.dismissing import propose_again
from soup_tui.engine.core.decision import WHOLE_DATASET
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.json_schema import SECONDS_FOR_PATTERNS, Schema
from soup_tui.engine.core.options import build, option
from soup_tui.engine.core.records import Record
from soup_tui.engine.data.dataset import open_dataset
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.pipelines.context import StepContext, StepOutput
from soup_tui.engine.pipelines.definition import PipelineStep
from soup_tui.engine.pipelines.row_transform import row_wise
from soup_tui.engine.pipelines.step_kind import PreparedStep, StepKind
from soup_tui.engine.pipelines.steps.row_text import as_text
from soup_tui.engine.storage.open_options import OpenOptions

_KEYWORDS_OF_TYPE = {
    "object": {"properties", "required", "additionalProperties", "patternProperties", "minProperties"},
    "array": {"items", "prefixItems", "contains", "minItems", "maxItems", "uniqueItems"},
}


@dataclass(frozen=True, kw_only=True)
class _SamplerConfig:
    n: int | None = option("How many rows to keep; by default, all.", None, minimum=1)
    seed: int = option("The random seed.", 0)


@dataclass(frozen=True, kw_only=True)
class _ValidatorConfig:
    regex: str | None = option("A regular expression that must match somewhere in the field.", None)
    field: str | None = option(
        "The field to check; by default, text for a regex and the whole row for a schema.", None
    )


def _copy_source(context: StepContext) -> StepOutput:
    """Copy the curated rows with their dismissals, which the later steps have to honour."""
    output = context.write(context.records())
    [source] = context.datasets
    if dismissals := Dismissals(source).listed():
        copied = (row.number for row in source.rows(context.progress) if row.record is not None)
        numbers = {number: index for index, number in enumerate(copied, 1)} | {WHOLE_DATASET: WHOLE_DATASET}
        moved = [each._replace(row=numbers[each.row]) for each in dismissals if each.row in numbers]
        copy = output.open(context.root)
        copy.apply(propose_again(copy, moved), context.progress)
    return output


def _prepare_seed(step: PipelineStep) -> PreparedStep:
    open_options = dict(step.config)
    path = open_options.pop("path", None)
    if not path:
        raise InputError("A seed needs the dataset's path in its config.")
    build(OpenOptions, open_options)  # Refuses a bad option before anything runs.
    return PreparedStep(
        run=_copy_source,
        takes_rows=False,
        open_source=lambda: open_dataset(path, **open_options),
    )


def _prepare_sampler(step: PipelineStep) -> PreparedStep:
    config = build(_SamplerConfig, step.config)

    def sampled_rows(context: StepContext) -> Iterator[Record]:
        """A uniform sample in one pass, which keeps the rows in their order."""
        rng = random.Random(config.seed)
        remaining = sum(map(len, context.datasets))
        if context.source is not None and context.allow_loss:
            # Rows that cannot be read never arrive, and counting them would leave the sample short.
            remaining = sum(row.record is not None for row in context.source.rows())
        needed = config.n or remaining
        for record in context.records():
            if rng.randrange(remaining) < needed:
                needed -= 1
                yield record
            remaining -= 1

    return PreparedStep(run=lambda context: context.write(sampled_rows(context)))


def _matches(pattern: "regex.Pattern[str]", value: object) -> bool:
    if value is None:
        return False
    return bool(
        pattern.search(
            value if isinstance(value, str) else as_text(value, with_roles=False),
            timeout=SECONDS_FOR_PATTERNS,
        )
    )


def _schema_violation(schema: Schema, record: Record, field: str | None) -> str | None:
    """Why the field, or else the whole row, does not fit the schema."""
    value = lookup(record, field) if field else record
    violation = schema.fault(value)
    if violation and isinstance(value, str):  # It may be JSON text that a model wrote.
        try:
            return schema.fault(json.loads(value))
        except (ValueError, RecursionError):
            return f"{field} does not fit the schema"
    return violation


def _with_implied_type(definition: object) -> object:
    """JSON Schema checks `required` and `items` only on an object or a list, and so would pass any text."""
    if not isinstance(definition, dict) or "type" in definition:
        return definition
    implied = [name for name, keywords in _KEYWORDS_OF_TYPE.items() if definition.keys() & keywords]
    return definition | {"type": implied} if implied else definition


def _prepare_validator(step: PipelineStep) -> PreparedStep:
    values = dict(step.config)
    schema_definition = values.pop("schema", None)
    config = build(_ValidatorConfig, values)
    schema = None if schema_definition is None else Schema(_with_implied_type(schema_definition))
    if not config.regex and not schema:
        raise InputError("A validator needs a regex or a schema in its config.")
    try:
        pattern = regex.compile(config.regex or "")
    except (regex.error, RecursionError) as error:
        raise InputError(f"config.regex is not a valid pattern: {error}.") from None
    regex_field = config.field or "text"

    def validate(record: Record) -> Record | str:
        try:
            if config.regex and not _matches(pattern, lookup(record, regex_field)):
                return f"{regex_field} does not match"
        except TimeoutError:
            raise InputError("config.regex takes too long on a row. Simplify it.") from None
        violation = _schema_violation(schema, record, config.field) if schema else None
        return violation or record

    return row_wise(validate, required_field=regex_field if config.regex else config.field)


SEED = StepKind("seed", _prepare_seed)
SAMPLER = StepKind("sampler", _prepare_sampler)
VALIDATOR = StepKind("validator", _prepare_validator)

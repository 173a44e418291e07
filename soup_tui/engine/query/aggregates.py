"""The summaries that can be computed for a group of rows, such as avg(loss), and how they are written."""

import re
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.data.columns import holds_text, is_wholly_outdated, name_in_queries, saved_column_names
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.query.columns import sql_name

# The number of rows, which every group has.
COUNT = "count"
COUNT_DISTINCT = "count distinct"
# These take numbers. A boolean counts as 1 or 0, so its average is the share of rows for which it holds.
OF_NUMBERS = ("avg", "sum", "min", "max", "median", "stddev")
_SYNONYMS = {"mean": "avg", "std": "stddev", "stdev": "stddev"}
_MAX_SUGGESTED = 3
# Topics and ranks are numbered, but their means say nothing.
_NUMBERINGS = ("topic", "selected")
_ALIAS = re.compile(r'(.*)\s+as\s+(\w+|"[^"]+")', re.IGNORECASE | re.DOTALL)
_CALL = re.compile(r"(\w+)\s*\(\s*(distinct\s+)?(.*?)\s*\)", re.IGNORECASE | re.DOTALL)


class Aggregate(NamedTuple):
    """A function of an expression's values in a group. `name` is how the user wrote it, or its alias."""

    name: str
    function: str
    argument: str


def split_alias(text: str) -> tuple[str, str]:
    """Returns the expression and the name of `EXPRESSION AS NAME`. Without a name, it is the expression."""
    aliased = _ALIAS.fullmatch(text)
    return (aliased[1].strip(), aliased[2].strip('"')) if aliased else (text, text)


def is_row_count(text: str) -> bool:
    return re.sub(r"\s", "", text.lower()) in (COUNT, "count(*)", "count()")


def parse_aggregate(text: str) -> Aggregate:
    """Reads one summary, such as `avg(loss - base) AS gain` or `count(DISTINCT prompt)`."""
    from soup_tui.engine.query.sql import is_balanced

    expression, name = split_alias(text)
    if is_row_count(expression):
        return Aggregate(name, COUNT, "1")
    call = _CALL.fullmatch(expression)
    if call and call[3] and is_balanced(call[3]):
        function = _SYNONYMS.get(call[1].lower(), call[1].lower())
        if function == COUNT:
            return Aggregate(name, COUNT_DISTINCT if call[2] else COUNT, call[3])
        if function in OF_NUMBERS and not call[2]:
            return Aggregate(name, function, call[3])
    raise InputError(
        f"{text} is not a summary of a group. Write one of {', '.join(OF_NUMBERS)} or count around a column "
        "or an expression, as in avg(loss - base) or count(DISTINCT prompt)."
    )


def suggested_aggregates(data: Dataset, by: str) -> str:
    """Returns what to show before the user has chosen: the means of the latest columns, and of the length."""
    saved = [name for name in saved_column_names(data) if name not in (*_NUMBERINGS, by)]
    measures = [name for name in saved if not holds_text(data, name) and not is_wholly_outdated(data, name)]
    if data.format:
        measures.append("length")
    return ", ".join(f"avg({sql_name(name_in_queries(data, name))})" for name in measures[:_MAX_SUGGESTED])

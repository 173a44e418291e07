"""What `data ask` reports: the rows that need a look, some answers beside their rows, and a filter to try."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from soup_tui.engine.core.evidence import Evidence, Excerpt
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import clip
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.inference.providers import CUT_OFF
from soup_tui.engine.quality.evidence import excerpts
from soup_tui.engine.query.columns import sql_name, sql_value
from soup_tui.engine.query.distribution import Bin
from soup_tui.engine.synthesis.asking.options import AskOptions
from soup_tui.engine.synthesis.asking.question import Value, show_value
from soup_tui.engine.synthesis.running import SynthesisResult

if TYPE_CHECKING:
    import polars

_EXAMPLES = 4
_CONTEXT_CHARACTERS = 60
_MAX_LINE_CHARACTERS = 200


class RowAnswer(NamedTuple):
    """One row's answer. If it has none, `reason` says why."""

    row: int
    answer: Value | None
    reason: str
    quote: str

    @property
    def label(self) -> str:
        return "(no answer)" if self.answer is None else show_value(self.answer)

    def __str__(self) -> str:
        quote = f" “{self.quote}”" if self.quote else ""
        text = " ".join(f"row {self.row:,}: {self.label} ·{quote} {self.reason}".split())
        return clip(text.rstrip(" ·"), _MAX_LINE_CHARACTERS)

    def evidence(self, data: Dataset) -> Evidence:
        """The quote in its context, or else the row's main texts, and then the answer."""
        shown = excerpts(data.row(self.row), [self.quote], _CONTEXT_CHARACTERS)
        return Evidence(self.row, [*shown, Excerpt("answer", self.label)], self.reason)


@dataclass(frozen=True, kw_only=True)
class AskResult(SynthesisResult):
    """`rows` pass the filter, and `reused` of them had a saved reply. `failed` requests got no reply.

    `estimate` is for the requests that remain, and `cache` is the file that holds the answers.
    """

    kept: int = field(default=0, repr=False)
    failed: int = field(default=0, repr=False)
    column: str | None = None
    answered: int | None = None
    missing: int | None = None
    estimate: dict[str, int] = field(default_factory=dict)
    cache: str | None = None
    answers: list[Bin] = field(default_factory=list, repr=False)
    examples: list[RowAnswer] = field(default_factory=list, repr=False)

    def details(self) -> list[str]:
        return [*(f"{each.label}: {each.rows:,}" for each in self.answers), *map(str, self.examples)]

    def to_json(self) -> Record:
        return super().to_json() | {
            "answers": [each._asdict() for each in self.answers],
            "examples": [each._asdict() for each in self.examples],
        }


def with_errors(table: "polars.DataFrame", errors: Mapping[str, tuple[str, str]]) -> "polars.DataFrame":
    """A plan's table in which each request that got no reply is a failure, with its error as the reason."""
    import polars

    lines = [(key, kind, message) for key, (kind, message) in errors.items()]
    schema = dict.fromkeys(("key", "failure", "reason"), polars.String)
    return table.update(polars.DataFrame(lines, schema=schema, orient="row"), on="key")


def row_answers(table: "polars.DataFrame") -> list[RowAnswer]:
    """The lines of a small part of a plan's table."""
    lines = table.select("number", "value", "reason", "quote").iter_rows()
    return [RowAnswer(number, value, reason or "", quote or "") for number, value, reason, quote in lines]


def examples(table: "polars.DataFrame") -> list[RowAnswer]:
    """A few answered rows, whose answers differ as far as they can."""
    import polars

    answered = table.drop_nulls("value").unique("key", keep="first", maintain_order=True)
    occurrence = polars.int_range(polars.len()).over("value")
    return row_answers(answered.sort(occurrence, maintain_order=True).head(_EXAMPLES))


def findings(table: "polars.DataFrame", options: AskOptions) -> list[Finding]:
    """A finding for each way in which rows of a plan's table got no answer, or only a doubtful one."""
    import polars

    found = []

    def add(check: str, condition: polars.Expr, reason: str, advice: str = "") -> None:
        if rows := table.filter(condition)["number"].to_list():
            found.append(replace(Finding.of_rows(check, Severity.MINOR, reason, rows), advice=advice))

    failure = polars.col("failure")
    is_too_long = polars.col("is_too_long")
    first_failures = table.filter(failure != "").unique("failure", keep="first", maintain_order=True)
    for kind, message, max_tokens in first_failures.select("failure", "reason", "max_tokens").iter_rows():
        advice = f"ask again with {option_name('retry_failed', True)}"
        if max_tokens is None:
            advice = "run it again, which sends only these"
        elif kind == CUT_OFF:
            advice = ""
        add(kind, failure == kind, f"no answer. First error: {message}", advice)

    effect = "not asked about" if options.too_long == "skip" else "answered without the middle of the text"
    too_long = f"longer than {options.max_characters:,} characters, so {effect}"
    add("too_long", is_too_long, too_long, f"raise {option_name('max_characters')}")
    add(
        "no_text", polars.col("key").is_null() & ~is_too_long, "unreadable, or with nothing to show the model"
    )
    add("not_answerable", (failure == "") & polars.col("value").is_null(), "the model found no answer")
    add("invented_quote", polars.col("is_quote_invented"), "the quote is not in the row, and was left out")
    add("media", polars.col("has_media"), "the model sees the text, but not the image, audio or video")
    return found


def example_filter(column: str, values: "polars.Series") -> str:
    """An SQL filter on the column, which picks some of the rows that have these answers."""
    name = sql_name(column)
    present = values.drop_nulls()
    if present.is_empty():
        return f"{name} IS NULL"
    if isinstance(present[0], bool):
        return f"{name} = true"
    if isinstance(present[0], str):
        return f"{name} = {sql_value(present.mode().sort()[0])}"
    return f"{name} >= {show_value(present.sort()[len(present) // 2])}"

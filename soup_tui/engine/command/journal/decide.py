"""`data decide`: save a decision about some rows in the journal."""

import json
from dataclasses import dataclass
from typing import Literal

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.decision import MATCHED_PREFIX, Proposal, Verb
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.options import build, option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import decode
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.proposals import propose, propose_edit, propose_swap, propose_verdict
from soup_tui.engine.privacy.redaction import redacted
from soup_tui.engine.query.select import Query, select


@dataclass(frozen=True, kw_only=True)
class _DecideFields:
    verb: Literal["drop", "keep", "swap", "tag", "edit", "note", "judge", "rule"] = option(
        "What to do. keep restores a dropped row, judge gives a review verdict, "
        "and rule settles a disagreement."
    )
    rows: tuple[int, ...] = option(
        "Row numbers, with commas between them.", (), minimum=1, purpose="row_numbers"
    )
    reason: str = option(
        "The reason for a drop or edit, or the text of a tag, note or verdict (such as agree).", ""
    )
    record: str = option("For an edit, the row's new record as JSON.", "")


@dataclass(frozen=True, kw_only=True)
class DecideOptions(Query, _DecideFields):
    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.rows) == bool(self.search or self.where or self.limit):
            raise InputError(
                f"Either list the rows with {option_name('rows')}, or match them with "
                f"{option_name('search')}, {option_name('where')} or {option_name('limit')}."
            )
        if self.sort and not self.limit:
            raise InputError(f"{option_name('sort')} has no effect without {option_name('limit')}.")
        if (self.verb == "edit") != bool(self.record) or (self.record and len(self.rows) != 1):
            raise InputError(
                f"An edit needs exactly one row and its new {option_name('record')}. "
                "No other verb takes a record."
            )
        if self.verb in ("tag", "note", "judge", "rule") and not self.reason:
            raise InputError(f"{self.verb} needs its text. Give that as {option_name('reason')}.")

    @classmethod
    def of(cls, proposal: Proposal) -> "DecideOptions":
        """The options that repeat a proposal whose changes share a verb and a reason."""
        _, verb, reason, record, _ = proposal.changes[0]
        rows = tuple(dict.fromkeys(change.row for change in proposal.changes))
        edited = json.dumps(record) if verb is Verb.EDIT else ""
        return build(cls, {"verb": verb.value, "rows": rows, "reason": reason, "record": edited})


def _matching_rows(data: Dataset, options: DecideOptions, progress: Progress) -> list[int]:
    positions = select(data, options, progress, with_dropped=options.verb == "keep")
    return [data.index.number(position) for position in positions]


def _describe(query: Query) -> str:
    matched = query.where or query.search
    if not query.limit:
        return matched
    end = "highest" if query.descending else "lowest"
    limited = f"the {query.limit:,} {end} by {query.sort}" if query.sort else f"the first {query.limit:,}"
    return f"{matched}, {limited}" if matched else limited


def _proposal(data: Dataset, options: DecideOptions, rows: list[int], reason: str) -> Proposal:
    if options.verb == "edit":
        try:
            return propose_edit(rows[0], decode(options.record.encode(errors="surrogateescape")), reason)
        except RowError as error:
            raise InputError(
                f"The edit cannot be saved: {error}. Give {option_name('record')} one JSON object."
            ) from None
    if options.verb in ("judge", "rule"):
        verdicts = (propose_verdict(data.row(row), reason, settles=options.verb == "rule") for row in rows)
        return Proposal(f"{options.verb} {count(len(rows), 'row')}", [each.changes[0] for each in verdicts])
    if options.verb == "swap":
        return propose_swap(map(data.row, rows), reason)
    return propose(Verb(options.verb), rows, reason)


@Operation
def decide(data: Dataset, options: DecideOptions, progress: Progress) -> Result:
    """The decision is saved in the dataset's journal, as one undo step."""
    if options.rows:
        rows = list(dict.fromkeys(options.rows))
        reason = options.reason
    else:
        rows = _matching_rows(data, options, progress)
        reason = options.reason or MATCHED_PREFIX + redacted(_describe(options))
    proposal = _proposal(data, options, rows, reason)
    data.apply(proposal, progress)
    if not rows:
        return Result(rows=0, summary="No row matches.")
    return Result(rows=len(rows), summary=f"Saved: {proposal.label}.")

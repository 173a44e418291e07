import json
from dataclasses import dataclass
from typing import Literal

from soup_tui.engine.curation.decision import Proposal, Verb
from soup_tui.engine.data.dataset import Dataset, propose, propose_edit
from soup_tui.engine.data.records import decode
from soup_tui.engine.errors import InputError
from soup_tui.engine.findings import RowError
from soup_tui.engine.operation import Operation
from soup_tui.engine.options import option
from soup_tui.engine.result import Result
from soup_tui.engine.work.progress import Progress


@dataclass(frozen=True, kw_only=True)
class DecideOptions:
    verb: Literal["drop", "keep", "swap", "tag", "edit"] = option("What to do; keep restores a dropped row.")
    rows: tuple[int, ...] = option("Row numbers, with commas between them.", least=1)
    reason: str = option("Why; for a tag, the tag.", "")
    record: str = option("For an edit, the row's new record as JSON.", "")

    def __post_init__(self) -> None:
        if (self.verb == "edit") != bool(self.record) or (self.record and len(self.rows) > 1):
            raise InputError("An edit takes one row and its record, and no other verb takes a record.")
        if self.verb == "tag" and not self.reason:
            raise InputError("A tag needs its name, given as the reason.")

    @classmethod
    def of(cls, proposal: Proposal) -> "DecideOptions":
        """The options that repeat a proposal whose changes share a verb and a reason."""
        _, verb, reason, record = proposal.changes[0]
        rows = tuple(change.row for change in proposal.changes)
        edited = json.dumps(record) if verb is Verb.EDIT else ""
        return cls(verb=verb.value, rows=rows, reason=reason, record=edited)


@Operation
def decide(data: Dataset, options: DecideOptions, progress: Progress) -> Result:
    """Drop, keep, swap, tag or edit rows in the journal, as one undo step."""
    rows = list(dict.fromkeys(options.rows))
    if options.verb == "edit":
        try:
            record = decode(options.record.encode(errors="surrogateescape"))
        except RowError as error:
            raise InputError(f"The edit cannot be saved: {error}.") from None
        proposal = propose_edit(rows[0], record, options.reason)
    elif options.verb == "swap":
        proposal = data.propose_swap(rows, options.reason)
    else:
        proposal = propose(Verb(options.verb), rows, options.reason)
    data.apply(proposal, progress)
    return Result(rows=len(rows), summary=f"Saved: {proposal.label}.")

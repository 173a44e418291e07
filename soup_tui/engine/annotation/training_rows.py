"""What `data review-export` and `data from-traces` both write: pairs, and where each row came from."""

from soup_tui.engine.annotation.reply_pairs import RatedReply
from soup_tui.engine.annotation.review_outcomes import outcome_of
from soup_tui.engine.core.decision import Verb
from soup_tui.engine.core.records import Record
from soup_tui.engine.data.dataset import Dataset


class NothingToWriteError(Exception):
    """Aborts a write that has no rows, so that an earlier output is kept."""


def provenance_of(data: Dataset, position: int, rejected_position: int | None = None) -> Record:
    """Return the `provenance` field of an output row that was made from the row at `position`.

    If the rejected reply of a pair is from another row, that row's provenance is under `rejected`.
    """
    decisions = data.journal.decisions(position)
    outcome = outcome_of(decisions)
    provenance: Record = {
        "source": data.index.place(position) or f"{data.name}:{data.index.number(position)}",
        "verdict": outcome.verdict,
        "reviewers": outcome.reviewers,
        "edited": any(decision.verb is Verb.EDIT for decision in decisions),
    }
    if rejected_position is not None and rejected_position != position:
        provenance["rejected"] = provenance_of(data, rejected_position)
    return provenance


def pair_record(data: Dataset, chosen: RatedReply, rejected: RatedReply) -> Record:
    """Return the DPO row of two replies to one context."""
    provenance = provenance_of(data, chosen.position, rejected.position)
    return chosen.context | {"chosen": chosen.reply, "rejected": rejected.reply, "provenance": provenance}

"""What `data review-export` and `data from-traces` both write: pairs, and where each row came from."""

from soup_tui.engine.annotation.reply_pairs import RatedReply
from soup_tui.engine.annotation.review_outcomes import outcome_of
from soup_tui.engine.core.decision import Verb, comparable_verdict
from soup_tui.engine.core.records import Record
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.review_columns import ReviewColumns
from soup_tui.engine.data.row_review import RowReview


class NothingToWriteError(Exception):
    """Aborts a write that has no rows, so that an earlier output is kept."""


class TrainingRows:
    """Builds output rows from one dataset's reviewed rows."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._columns = ReviewColumns(data.journal)

    def provenance(self, position: int) -> Record:
        """Return the `provenance` field of an output row that was made from the row at `position`."""
        data = self._data
        decisions = data.journal.decisions(position)
        outcome = outcome_of(decisions)
        provenance: Record = {
            "source": data.index.place(position) or f"{data.name}:{data.index.number(position)}",
            "verdict": outcome.verdict,
            "reviewers": outcome.reviewers,
            "edited": any(decision.verb is Verb.EDIT for decision in decisions),
        }
        review = RowReview.of(decisions)
        if review.gold and review.gold.verdict and not review.ruling:
            # The known verdict has overruled the others, who must not be credited with it.
            known = comparable_verdict(review.gold.verdict)
            provenance["reviewers"] = sorted(
                name for name, own in review.verdicts.items() if comparable_verdict(own) == known
            )
        if review.accepted and (review.labelled_by or review.is_confirmed):
            provenance["suggested_by"] = review.accepted.model
        return provenance | self._columns.of_row(position, decisions)

    def pair(self, chosen: RatedReply, rejected: RatedReply) -> Record:
        """Return the DPO row of two replies to one context.

        If the rejected reply is from another row, that row's provenance is under `rejected`.
        """
        provenance = self.provenance(chosen.position)
        if rejected.position != chosen.position:
            provenance["rejected"] = self.provenance(rejected.position)
        return chosen.context | {"chosen": chosen.reply, "rejected": rejected.reply, "provenance": provenance}

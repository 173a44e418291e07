"""Each evaluated case as a record, for a file or a table."""

from soup_tui.engine.core.records import Record
from soup_tui.engine.evaluation.scorecard import CaseResult, Scorecard
from soup_tui.engine.masking.template import as_message
from soup_tui.engine.metrics.case import Prediction


def case_records(scorecard: Scorecard) -> list[Record]:
    return [_case_record(result) for result in scorecard.cases]


def _case_record(result: CaseResult) -> Record:
    reference = result.case.reference
    return {
        "source": result.source,
        "row": result.number,
        "leaked": result.is_leaked,
        "prompt": list(map(as_message, result.case.prompt)),
        "reference": reference and as_message(reference),
        "base": _reply_record(result.base),
        "tuned": _reply_record(result.tuned),
        "base_scores": {name: pair.base for name, pair in result.scores.items()},
        "tuned_scores": {name: pair.tuned for name, pair in result.scores.items()},
    }


def _reply_record(prediction: Prediction) -> Record | None:
    reply = prediction.reply
    if reply is None:
        return None
    return as_message(reply.as_turn()) | {"raw": reply.raw, "stopped": reply.stopped}

"""`data accept`: accepts a model's confident suggestions on the rows that nobody has reviewed."""

from collections import Counter
from dataclasses import dataclass

from soup_tui.engine.annotation import agreement
from soup_tui.engine.annotation.queue import queue_positions
from soup_tui.engine.annotation.rubric import VERDICT_ONLY, guidelines, rubric_digest, rubric_of
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.answer_sheet import AnswerSheet
from soup_tui.engine.core.decision import Change, Proposal, State, Verb, ranking_of
from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import narrowed, option, stored_values
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.review_columns import reviews_of
from soup_tui.engine.query.select import Filter, Query


@dataclass(frozen=True, kw_only=True)
class _Acceptance:
    min_confidence: float = option(
        "Accept the suggestions that are at least this sure.", 0.9, minimum=0, maximum=1
    )
    model: str | None = option(
        "Whose suggestions to accept, if several models have made some.", None, short="-m"
    )
    apply: bool = option("Save the acceptance. Without this, it is only shown.", False, purpose="apply")


@dataclass(frozen=True, kw_only=True)
class AcceptOptions(Filter, _Acceptance):
    pass


@dataclass(frozen=True, kw_only=True)
class AcceptResult(Result):
    """`rows` counts the suggestions that are accepted, and `verdicts` says what they are.

    People have reviewed `compared` other rows on which the model was as sure, and agree on `agreeing`.
    """

    model: str
    verdicts: dict[str, int]
    compared: int
    agreeing: int


def _chosen_model(data: Dataset, reviews: agreement.Reviews, wanted: str | None) -> str:
    models = agreement.model_names(reviews)
    if not models:
        raise InputError(
            f"No row of {data.name} has a suggestion. Make some with {command_name('data suggest')}."
        )
    if wanted and wanted not in models:
        raise InputError(f"{wanted} has made no suggestion{suggestion(wanted, models)}")
    if not wanted and len(models) > 1:
        raise InputError(
            f"Several models have made suggestions. Give {option_name('model')} one of: {', '.join(models)}."
        )
    return wanted or models[0]


def _left_out(data: Dataset, sheets: dict[int, AnswerSheet]) -> dict[str, list[int]]:
    """Return, by reason, the positions of the suggestions that must not be accepted in bulk."""
    digest = rubric_digest(rubric_of(data) or VERDICT_ONLY, guidelines(data))
    reasons = {
        "assigned to a reviewer": set(data.journal.reviews.reserved.tolist()),
        "kept or swapped by a person": set(data.journal.positions_in(State.KEPT).tolist()),
        "suggested before the rubric or the guidelines changed": {
            position for position, sheet in sheets.items() if sheet.rubric != digest
        },
    }
    return {reason: sorted(sheets.keys() & positions) for reason, positions in reasons.items()}


@Operation
def accept(data: Dataset, options: AcceptOptions, progress: Progress) -> AcceptResult:
    """An accepted verdict changes the curated view as a person's would, but stays marked as the model's. It
    never counts towards anyone's agreement, and any person's verdict overrides it.
    """
    data.load(progress)
    reviews = agreement.all_reviews(data)
    model = _chosen_model(data, reviews, options.model)
    confident = {
        position: sheet
        for position, review in reviews.items()
        if (sheet := review.suggestions.get(model)) and (sheet.confidence or 0) >= options.min_confidence
    }
    agrees = Counter(
        agreement.agrees_with_people(reviews[position], sheet) for position, sheet in confident.items()
    )
    query = Query(**stored_values(narrowed(options, Filter)))
    wanted = set(queue_positions(data, query, progress).tolist()) - set(data.journal.reviewed.tolist())
    sheets = {
        position: review.suggestions[model]
        for position, review in reviews_of(data.journal, Verb.SUGGEST).items()
        if position in confident and position in wanted and not reviews[position].has_human_review
    }

    findings = []
    for reason, positions in _left_out(data, sheets).items():
        if positions:
            numbers = list(map(data.index.number, positions))
            findings.append(Finding.of_rows("not_accepted", Severity.OK, f"left, as {reason}", numbers))
            sheets = {position: sheets[position] for position in sorted(sheets.keys() - set(positions))}
    changes = [
        Change(data.index.number(position), Verb.ACCEPT, sheet.to_json())
        for position, sheet in sheets.items()
    ]
    proposal = Proposal(f"accept {count(len(changes), 'suggestion')} of {model}", changes)

    compared = agrees[True] + agrees[False]
    evidence = "Nobody has reviewed a row on which it was this sure, so its accuracy is unknown."
    if compared:
        evidence = (
            f"Where it was this sure, people agree with it on {agrees[True]:,} of {count(compared, 'row')}."
        )
    if not changes:
        summary = f"No open row has a suggestion with a confidence of {options.min_confidence:g} or more."
    elif options.apply:
        data.apply(proposal, progress)
        summary = f"Accepted {count(len(changes), 'suggestion')}. {evidence}"
    else:
        summary = f"{count(len(changes), 'suggestion')} would be accepted. {evidence}"
        summary += f" {option_name('apply', True)} saves this."
    verdicts = (confident[position].verdict for position in sheets)
    return AcceptResult(
        rows=len(changes),
        summary=summary,
        findings=findings,
        proposal=proposal if changes and not options.apply else None,
        model=model,
        verdicts=dict(
            Counter("a best candidate" if ranking_of(verdict) else verdict for verdict in verdicts if verdict)
        ),
        compared=compared,
        agreeing=agrees[True],
    )

"""Keeps an evaluation's results for the run's model card."""

from collections.abc import Iterable
from contextlib import suppress

from soup_tui.engine.evaluation.models import LocalModel
from soup_tui.engine.evaluation.scorecard import Scorecard
from soup_tui.engine.privacy.scrubbing import public_name
from soup_tui.engine.training.model_card.card import update_run_card
from soup_tui.engine.training.model_card.records import EvaluationResult, store_results


def record_for_card(tuned: LocalModel, scorecards: Iterable[Scorecard]) -> None:
    """`scorecards` compare the model with its base. Rows that it was trained on would flatter it."""
    run = tuned.run
    assert run
    assert tuned.saved_at
    checkpoint = None if tuned.saved_at == run.folder else tuned.saved_at.name
    results = []
    for scorecard in scorecards:
        if not all(case.is_leaked for case in scorecard.cases):
            fair = scorecard.unleaked or scorecard
            name = public_name(scorecard.name)
            results.append(
                EvaluationResult(checkpoint=checkpoint, data=name, rows=fair.rows, metrics=fair.metrics)
            )
    with suppress(OSError):  # A run that is read-only can still be evaluated.
        store_results(run.evaluations_folder, results)
    if not checkpoint:
        update_run_card(run)

"""`training.eval_metrics`: scores the model on a run's held-out rows while it is being trained."""

from pathlib import Path

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.wording import key_wording
from soup_tui.engine.metrics.case import Case, Output, outputs_for
from soup_tui.engine.metrics.case_building import cases_if_any, sample_rows, some_cases
from soup_tui.engine.metrics.metric import Metric, MetricContext
from soup_tui.engine.metrics.names import canonical_name
from soup_tui.engine.metrics.predicting import Answerer, Predictor
from soup_tui.engine.metrics.registry import choose_metrics, metric_class
from soup_tui.engine.training.config import AUTO_METRICS, Config
from soup_tui.engine.training.rows.stored_rows import RowUse, open_stored_rows


class HeldOutMetrics:
    """Raises InputError for a metric that cannot be computed, so building one checks the config."""

    def __init__(self, config: Config, tokens_folder: Path) -> None:
        self._cases = _held_out_cases(config, tokens_folder)
        self._predictor = Predictor(config.inference_settings, self._cases)
        context = MetricContext(
            cases=self._cases,
            trained_cases=lambda: some_cases(open_stored_rows(tokens_folder, RowUse.TRAINED).values()),
        )
        with key_wording():
            self.metrics = _choose(config, context)

    def measure(self, answerer: Answerer) -> dict[str, float]:
        outputs = {metric.needs for metric in self.metrics}
        max_tokens = self._predictor.default_max_tokens() if Output.REPLY in outputs else 0
        predictions = self._predictor.predict(answerer, outputs, max_tokens)
        values = {metric.name: metric.value(metric.score_all(predictions)) for metric in self.metrics}
        return {name: value for name, value in values.items() if value is not None}

    def is_higher_better(self, name: str) -> bool:
        return next(metric.higher_is_better for metric in self.metrics if metric.name == name)


def _held_out_cases(config: Config, tokens_folder: Path) -> list[Case]:
    datasets = open_stored_rows(tokens_folder, RowUse.HELD_OUT)
    rows = ((index, row) for index, data in datasets.items() for row in data.rows())
    cases = []
    for index, (_, row) in enumerate(sample_rows(rows, config.training.eval_rows)):
        cases += cases_if_any(index, row, last_reply_only=config.data.mask_history)
    return cases


def _choose(config: Config, context: MetricContext) -> list[Metric]:
    training = config.training
    available = outputs_for(context.cases, config.training_task.outputs)
    names = [canonical_name(name) for name in training.eval_metrics if name != AUTO_METRICS]
    if training.best_model_metric:
        names.append(training.best_model_metric)
    for name in names:
        if metric_class(name, available).is_pairwise:
            raise InputError(
                f"{name} compares two models, so it cannot be computed during training. "
                "Remove it, and give it to `soup-tui eval` afterwards."
            )
    metrics = choose_metrics(names, context, available) if names else []
    if AUTO_METRICS in training.eval_metrics:
        metrics = [*choose_metrics((), context, available), *metrics]
    # The run has a validation loss of its own, on all the held-out rows.
    by_name = {metric.name: metric for metric in metrics if metric.name != "loss" and not metric.is_pairwise}
    return list(by_name.values())

"""Finds metrics by name, and chooses those that suit a dataset."""

from collections.abc import Collection, Sequence

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.plugins import lookup
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.metrics.builtin.user_function import metric_of_function
from soup_tui.engine.metrics.case import Output
from soup_tui.engine.metrics.metric import Metric, MetricContext
from soup_tui.engine.metrics.names import (
    BUILTIN,
    METRIC_NAMES,
    canonical_name,
    check_metric_names,
    is_user_function,
)
from soup_tui.engine.metrics.options import MetricOptions

__all__ = ["check_metric_names", "choose_metrics", "metric_class"]

# A metric is chosen if it suits this share of the cases, or this many of them.
_MIN_SHARE = 0.1
_MIN_CASES = 30
# One that suits fewer comes after the others, so that the main metric speaks for much of the data.
_MIN_LEADING_SHARE = 0.3

_OUTPUT_NAMES = {
    Output.REPLY: "generated replies",
    Output.LIKELIHOODS: "the likelihoods of a local language model",
    Output.REWARDS: "the scores of a reward model",
    Output.RANKS: "the rankings of an embedding model",
}


def metric_class(name: str, available: Collection[Output] = tuple(Output)) -> type[Metric]:
    """The class of a named metric, which says what it needs, which way is better and if it is pairwise.

    `available` decides between two classes with one name. For a user's function, this imports its module.
    """
    name = canonical_name(name)
    if is_user_function(name):
        return metric_of_function(name)
    family, _, cutoff = name.partition("@")
    classes: list[type[Metric]] = [lookup(f"metrics.builtin.{place}") for place in BUILTIN[family]]
    found = next((each for each in classes if each.needs in available), classes[0])
    if cutoff:
        return type(found.__name__, (found,), {"name": name, "cutoff": int(cutoff)})
    return found


def choose_metrics(
    names: Sequence[str], context: MetricContext, available: Collection[Output]
) -> list[Metric]:
    """The named metrics or, without names, those that suit the cases. The first is the main one.

    A judge or a schema in the options adds its metric. The symptoms come last, unless metrics are named and
    none of them needs a reply. `available` is what the models can give.
    """
    names = check_metric_names(names)
    implied = [name for name in _implied_by(context.options) if name not in names]
    metrics = [_named(name, context, available) for name in [*names, *implied]]
    if not names:
        metrics += _suitable(context, available, leave_out=implied)

    if not names or any(metric.needs is Output.REPLY for metric in metrics):
        metrics += [symptom for symptom in _symptoms(context, available) if symptom.name not in names]
    if not metrics:
        raise InputError(
            "No metric suits these rows with these models. "
            f"Evaluate on rows like those that the model was trained on, or name a {option_name('metric')}."
        )
    return metrics


def _implied_by(options: MetricOptions) -> list[str]:
    names = []
    if options.has_judge:
        names.append("judge")
    if options.json_schema:
        names.append("json_schema")
    return names


def _named(name: str, context: MetricContext, available: Collection[Output]) -> Metric:
    found = metric_class(name, available)
    if found.needs not in available:
        problem = f"{name} needs {_OUTPUT_NAMES[found.needs]}, which this evaluation cannot get."
    else:
        metric = found(context)
        if any(map(metric.applies, context.cases)):
            return metric
        problem = f"{name} applies to none of these rows. It needs {found.requirement}."

    suitable = [metric.name for metric in _suitable(context, available, leave_out=[name])]
    advice = f" Metrics that suit them: {', '.join(suitable)}." if suitable else ""
    raise InputError(problem + advice)


def _suitable(
    context: MetricContext, available: Collection[Output], leave_out: Sequence[str]
) -> list[Metric]:
    """The metrics that suit enough of the cases, the most telling first."""
    leading: list[Metric] = []
    minor: list[Metric] = []
    total = len(context.cases)
    for name in METRIC_NAMES:
        found = metric_class(name, available)
        if name in ("judge", *leave_out) or found.is_symptom or found.needs not in available:
            continue
        metric = found(context)
        metric.only_suited = True
        suited = sum(map(metric.covers, context.cases))
        if suited and suited >= min(_MIN_SHARE * total, _MIN_CASES):
            (leading if suited >= _MIN_LEADING_SHARE * total else minor).append(metric)
    return leading + minor or _last_resort(context, available, leave_out)


def _last_resort(
    context: MetricContext, available: Collection[Output], leave_out: Sequence[str]
) -> list[Metric]:
    """The metrics that can score almost any reference, such as a pair's chosen reply against an endpoint."""
    metrics = [metric_class(name)(context) for name in ("loss", "chrf") if name not in leave_out]
    return [
        metric for metric in metrics if metric.needs in available and any(map(metric.applies, context.cases))
    ]


def _symptoms(context: MetricContext, available: Collection[Output]) -> list[Metric]:
    classes = [metric_class(name) for name in METRIC_NAMES]
    symptoms = [found(context) for found in classes if found.is_symptom and found.needs in available]
    return [symptom for symptom in symptoms if any(map(symptom.applies, context.cases))]

"""Cases and predictions to score."""

from soup_tui.engine.formats.example import Example, Kind, Role, ToolCall, Turn, text_turn
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.metrics.case import Case, Output, Prediction
from soup_tui.engine.metrics.metric import MetricContext
from soup_tui.engine.metrics.options import MetricOptions
from soup_tui.engine.metrics.registry import choose_metrics

LANGUAGE_MODEL = (Output.REPLY, Output.LIKELIHOODS)


def case(reference, question="What now?", *, row=0, kind=Kind.CHAT, record=None, history=(), **example):
    """`reference` is a text, a list of calls, or None."""
    prompt = (*history, text_turn(Role.USER, question))
    if isinstance(reference, list):
        reference = Turn(Role.ASSISTANT, tuple(reference))
    elif reference is not None:
        reference = text_turn(Role.ASSISTANT, reference)
    turns = (*prompt, reference) if kind in (Kind.CHAT, Kind.LABELLED) else prompt
    return Case(
        row=row,
        record=record or {},
        example=Example(kind, turns, **example),
        prompt=prompt,
        reference=reference,
    )


def cases_of(references, **others):
    return [case(reference, row=row, **others) for row, reference in enumerate(references)]


def call(name, **arguments):
    return ToolCall(name, arguments)


def reply(answer, **fields):
    """`answer` is a text or a list of calls."""
    if isinstance(answer, list):
        return Prediction(reply=ModelReply(raw=str(answer), text="", calls=tuple(answer), **fields))
    return Prediction(reply=ModelReply(raw=answer, text=answer.strip(), **fields))


def chosen(cases, names=(), available=LANGUAGE_MODEL, cache_folder=None, **options):
    context = MetricContext(cases=cases, options=MetricOptions(**options), cache_folder=cache_folder)
    return choose_metrics(names, context, available)


def metric(name, cases, **others):
    return chosen(cases, [name], **{"available": tuple(Output)} | others)[0]


def score(name, prediction, one_case, **options):
    if not isinstance(prediction, Prediction):
        prediction = reply(prediction)
    return metric(name, [one_case], **options).score_all([prediction]).values[0]

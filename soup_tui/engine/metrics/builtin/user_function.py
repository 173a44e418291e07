"""A metric that is the user's own Python function."""

import copy
import inspect
import math
import traceback
from collections.abc import Callable, Sequence
from numbers import Real
from typing import ClassVar

import numpy as np

from soup_tui.engine.core.errors import InputError, explain
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import clip
from soup_tui.engine.core.user_code import load_function
from soup_tui.engine.formats.example import ToolCall
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.metrics.answers.reference import expected_text, question_of
from soup_tui.engine.metrics.case import Case, Prediction
from soup_tui.engine.metrics.metric import MetricContext, ReplyMetric, Scores


def _as_records(calls: Sequence[ToolCall]) -> list[Record]:
    return [{"name": call.name, "arguments": copy.deepcopy(call.arguments)} for call in calls]


# What a function gets besides the reply and the row, if it has a parameter of that name.
_KEYWORDS: dict[str, Callable[[ModelReply, Case], object]] = {
    "reference": lambda _, case: expected_text(case),
    "prompt": lambda _, case: question_of(case),
    "messages": lambda _, case: [{"role": turn.role.value, "content": turn.text} for turn in case.prompt],
    "reasoning": lambda reply, _: reply.reasoning,
    "tool_calls": lambda reply, _: _as_records(reply.calls),
    "reference_tool_calls": lambda _, case: _as_records(case.expected_calls),
}


class UserFunction(ReplyMetric):
    """The base of the class that `metric_of_function` makes for each function."""

    function: ClassVar[Callable[..., object]]
    keywords: ClassVar[list[str]]
    is_share = False

    def __init__(self, context: MetricContext) -> None:
        super().__init__(context)
        self._is_binary_so_far = True

    def score_all(self, predictions: Sequence[Prediction]) -> Scores:
        scores = super().score_all(predictions)
        values = scores.values[~np.isnan(scores.values)]
        if not len(values):
            self.note(f"{self.name} returned None for every reply of a model, so it has no value.")
        # A function that only ever passes or fails a reply gives a share.
        self._is_binary_so_far &= bool(np.isin(values, (0, 1)).all())
        self.is_share = self._is_binary_so_far
        return scores

    def score_reply(self, reply: ModelReply, case: Case) -> float | None:
        keywords = {name: _KEYWORDS[name](reply, case) for name in self.keywords}
        # A copy, so that a function which changes its row cannot affect the other model's score.
        row = copy.deepcopy(dict(case.record))
        try:
            result = type(self).function(reply.text, row, **keywords)
        except (Exception, SystemExit) as error:  # It is the user's code.
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise InputError(
                f"The metric {self.name} failed on the reply {clip(reply.text, 60)!r}, "
                f"at line {place.lineno} of {place.filename}: {explain(error)}"
            ) from error

        if result is None:
            return None
        if not isinstance(result, Real | np.bool_) or not math.isfinite(result):
            raise InputError(
                f"The metric {self.name} returned {clip(repr(result), 60)}. "
                "It must return a finite number, True or False, or None to leave the reply out."
            )
        return float(result)


def metric_of_function(name: str) -> type[UserFunction]:
    """Load `module:function` or `file.py:function` as a metric's class."""
    function = load_function(name).value
    summary = (inspect.getdoc(function) or "").partition("\n")[0]
    attributes = {
        "name": name,
        "description": summary or "Your own function.",
        "higher_is_better": bool(getattr(function, "higher_is_better", True)),
        "function": staticmethod(function),
        "keywords": _keywords_of(function, name),
    }
    return type("UserFunction", (UserFunction,), attributes)


def _keywords_of(function: Callable[..., object], name: str) -> list[str]:
    """The optional values that the function asks for. Raises InputError if it cannot be called with them."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some compiled functions have none.
        return []
    parameters = signature.parameters.values()
    reply_and_row = list(signature.parameters)[:2]
    if "reference" in reply_and_row[1:] or reply_and_row[:1] == ["prompt"]:
        raise InputError(_wrong_signature(name, signature))
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    keywords = [
        keyword
        for keyword in _KEYWORDS
        if keyword not in reply_and_row and (takes_any or keyword in signature.parameters)
    ]
    try:
        signature.bind("", {}, **dict.fromkeys(keywords))
    except TypeError:
        raise InputError(_wrong_signature(name, signature)) from None
    return keywords


def _wrong_signature(name: str, signature: inspect.Signature) -> str:
    return (
        f"The metric {name} takes ({', '.join(signature.parameters)}), but must take (reply, row). "
        f"After those it may also take: {', '.join(_KEYWORDS)}."
    )

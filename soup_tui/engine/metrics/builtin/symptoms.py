"""The signs of a broken fine-tune. What the reference does too is not one."""

import json

from soup_tui.engine.checks.loops import has_loop
from soup_tui.engine.core.text import is_invisible
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.metrics.answers.reference import expected_text
from soup_tui.engine.metrics.case import Case
from soup_tui.engine.metrics.metric import ReplyMetric


class Symptom(ReplyMetric):
    higher_is_better = False
    is_symptom = True


class NeverStops(Symptom):
    name = "never_stops"
    description = "The reply ran on until the limit on tokens ended it."

    def score_reply(self, reply: ModelReply, case: Case) -> bool:
        if reply.stopped:
            return False
        if len(reply.raw) > len(_written_out(case)) or _loops(reply, case):
            return True
        self.note(
            "Some replies were cut off while no longer than their reference. They do not count as "
            "never stopping, but they may score too low: raise the limit on new tokens."
        )
        return False


class Loops(Symptom):
    name = "loops"
    description = "The reply repeats the same text over and over."

    def score_reply(self, reply: ModelReply, case: Case) -> bool:
        return _loops(reply, case)


class Empty(Symptom):
    name = "empty"
    description = "The reply has neither an answer nor a tool call."

    def score_reply(self, reply: ModelReply, case: Case) -> bool:
        if reply.calls or reply.has_broken_call or expected_text(case) == "":
            return False
        return is_invisible(reply.text)


class LeaksTokens(Symptom):
    name = "leaks_tokens"
    description = "The reply's text has control tokens of the chat template."

    def score_reply(self, reply: ModelReply, case: Case) -> bool:
        reference = expected_text(case) or ""
        return any(token not in reference for token in reply.leaked_tokens)


def _loops(reply: ModelReply, case: Case) -> bool:
    if not has_loop(reply.raw, is_cut_off=not reply.stopped):
        return False
    reference = _written_out(case)
    # The reference is cut where the reply was, since it may be repetitive just there.
    return not has_loop(reference[: len(reply.raw)], is_cut_off=len(reference) > len(reply.raw))


def _written_out(case: Case) -> str:
    """Roughly all that a model would generate to give the reference."""
    if case.expected is None:
        return ""
    calls = (call.name + json.dumps(call.arguments, ensure_ascii=False) for call in case.expected.calls)
    return "".join([case.expected.reasoning, case.expected.text, *calls])

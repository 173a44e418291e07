"""Metrics of a reply's tool calls."""

from collections import Counter
from functools import cached_property

from soup_tui.engine.formats.example import Role
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.metrics.answers.json_answers import makes_calls
from soup_tui.engine.metrics.case import Case
from soup_tui.engine.metrics.metric import ReplyMetric


class ToolName(ReplyMetric):
    """Scores the decision to call, so it also covers the cases where a tool is on offer but not wanted."""

    name = "tool_name"
    description = "Whether the reply calls the same tools as the reference, or none if that calls none."
    requirement = "rows that offer tools or call them"

    def applies(self, case: Case) -> bool:
        if case.expected is None:
            return False
        if case.expected_calls or case.example.tools:
            return True
        return case.example.text_of(Role.SYSTEM) in self._system_prompts_with_tools

    def suits(self, case: Case) -> bool:
        return self._has_calls

    def score_reply(self, reply: ModelReply, case: Case) -> bool:
        called = Counter(call.name for call in reply.calls)
        return not reply.has_broken_call and called == Counter(call.name for call in case.expected_calls)

    @cached_property
    def _has_calls(self) -> bool:
        return any(case.expected_calls for case in self.context.cases)

    @cached_property
    def _system_prompts_with_tools(self) -> set[str]:
        """A row that calls tools without listing them has them from its system prompt, or from training."""
        examples = (case.example for case in self.context.cases if case.expected_calls)
        return {example.text_of(Role.SYSTEM) for example in examples if not example.tools}


class ToolArguments(ReplyMetric):
    """Covers only the cases that expect a call, so that a model which never calls scores nothing."""

    name = "tool_arguments"
    description = "Whether the reply makes the reference's calls, with the same arguments."
    requirement = "rows whose reply calls a tool"

    def applies(self, case: Case) -> bool:
        return bool(case.expected_calls)

    def score_reply(self, reply: ModelReply, case: Case) -> bool | None:
        return makes_calls(reply, case.expected_calls) if case.expected_calls else None

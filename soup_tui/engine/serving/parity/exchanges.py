"""The conversations that have been sent to a server, with all that came of each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from soup_tui.engine.core.findings import Finding
from soup_tui.engine.serving.parity.causes import Cause
from soup_tui.engine.serving.parity.probe_choice import traits_of
from soup_tui.engine.serving.parity.probes import Probe
from soup_tui.engine.serving.parity.prompt_comparison import PromptComparison
from soup_tui.engine.serving.parity.reply_comparison import ReplyComparison
from soup_tui.engine.serving.parity.report import ConversationReport
from soup_tui.engine.serving.parity.servers.connection import RefusedError
from soup_tui.engine.serving.parity.servers.observations import Observation

# How transformers and vLLM say that a model has no template.
_NO_TEMPLATE = re.compile(
    r"(?i)chat.template (is not set|is no longer allowed)|(no|not have a) chat.template"
)
_ABOUT_CONVERSATION = re.compile(r"(?i)template|jinja|tool|context (size|length)|\brole")
_SERVER_ERROR = 500


@dataclass
class Exchange:
    probe: Probe
    observation: Observation
    prompt: PromptComparison
    reply: ReplyComparison | None = None

    def report(self, *, adds_bos: bool) -> ConversationReport:
        return ConversationReport(
            name=self.probe.name,
            row=self.probe.row,
            traits=traits_of(self.probe),
            prompt=self.prompt.report(adds_bos=adds_bos),
            reply=self.reply.report(self.prompt.vocabulary) if self.reply else None,
        )


@dataclass(frozen=True)
class Refusal:
    probe: Probe
    error: RefusedError

    @property
    def is_about_conversation(self) -> bool:
        return bool(_ABOUT_CONVERSATION.search(self.error.reason))

    @property
    def cause(self) -> Cause | None:
        """None for a failure of the server's own, which says nothing about the model."""
        if _NO_TEMPLATE.search(self.error.reason):
            return Cause.MISSING_TEMPLATE
        is_about_request = self.error.status < _SERVER_ERROR or self.is_about_conversation
        return Cause.REQUEST_REFUSED if is_about_request else None

    def report(self) -> ConversationReport:
        probe = self.probe
        return ConversationReport(
            name=probe.name, row=probe.row, traits=traits_of(probe), error=self.error.reason
        )


def refusal_findings(refusals: Sequence[Refusal]) -> list[Finding]:
    findings = []
    for cause in dict.fromkeys(refusal.cause for refusal in refusals):
        own = [refusal for refusal in refusals if refusal.cause is cause]
        first = own[0]
        is_row = first.probe.row is not None
        subject = first.probe.name if is_row else f"a conversation {first.probe.name}"
        message = f"the server refused {subject}: {first.error.reason}"
        if cause is Cause.MISSING_TEMPLATE:
            message = f"the server has no chat template for this model. It answered: {first.error.reason}"
        if cause:
            findings.append(cause.finding(message, [each.probe for each in own], is_mismatch=is_row))
    return findings

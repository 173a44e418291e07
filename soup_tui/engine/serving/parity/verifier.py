"""Sends conversations to a server until it is clear whether it runs a model as that was trained."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from soup_tui.engine.core.findings import Finding, Severity, worst_first
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.serving.parity.causes import Cause
from soup_tui.engine.serving.parity.exchanges import Exchange, Refusal, refusal_findings
from soup_tui.engine.serving.parity.hidden_prompts import hidden_prompt_finding
from soup_tui.engine.serving.parity.local_models import LocalModels
from soup_tui.engine.serving.parity.probes import Probe, variations
from soup_tui.engine.serving.parity.prompt_causes import prompt_findings
from soup_tui.engine.serving.parity.prompt_comparison import compare_prompt
from soup_tui.engine.serving.parity.reply_comparison import ReplyComparison, compare_replies, log_prob_error
from soup_tui.engine.serving.parity.report import Match, Parity
from soup_tui.engine.serving.parity.servers.compatible import CompatibleServer
from soup_tui.engine.serving.parity.servers.connection import RefusedError
from soup_tui.engine.serving.parity.stop_causes import StopEvidence, stops_when_forced
from soup_tui.engine.serving.parity.vocabulary import Vocabulary
from soup_tui.engine.serving.parity.weight_causes import WeightEvidence
from soup_tui.engine.serving.prompt_format import PromptFormat

# While the run's model cannot be told from its base, as many conversations again are sent, this many times.
_MAX_EXTRA_ROUNDS = 3
# The limit for one more reply, if nothing else shows whether the server stops.
_LONG_REPLY_TOKENS = 512
_PROMPT_LIMITS = {
    Match.SAME_TEXT: "the prompts' token ids (the server shows their text and their number)",
    Match.SAME_LENGTH: "the prompts' text (the server shows only their number of tokens)",
    Match.UNKNOWN: "the prompts (the server does not even count their tokens)",
}


@dataclass
class Verifier:
    server: CompatibleServer
    models: LocalModels
    prompt_format: PromptFormat
    progress: Progress
    _exchanges: list[Exchange] = field(default_factory=list)
    _refusals: list[Refusal] = field(default_factory=list)
    _unchecked: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._vocabulary = Vocabulary(self.prompt_format)

    def verify(self, probes: list[Probe], limit: int, rows_name: str) -> tuple[list[Finding], Parity]:
        """`probes` are in order of preference. The first `limit` are always sent."""
        self._send(probes[:limit])
        if not self._exchanges and not any(each.is_about_conversation for each in self._refusals):
            raise self._refusals[0].error
        self._send(variations([each.probe for each in self._exchanges], self.prompt_format))

        reply_findings = self._weight_findings()
        for start in range(limit, min(len(probes), limit * (1 + _MAX_EXTRA_ROUNDS)), limit):
            if all(finding.check != Cause.TUNING_UNDETECTED for finding in reply_findings):
                break
            self._send(probes[start : start + limit])
            reply_findings = self._weight_findings()
        is_other_model = any(finding.severity is Severity.MAJOR for finding in reply_findings)
        reply_findings += self._stop_findings(probes, [] if is_other_model else self._scored)

        prompts = [exchange.prompt for exchange in self._exchanges]
        findings = [
            *refusal_findings(self._refusals),
            *prompt_findings(prompts, self.prompt_format, self.server.declared),
        ]
        findings = worst_first(findings + reply_findings)
        return findings, self._report(findings, rows_name)

    @property
    def _scored(self) -> list[ReplyComparison]:
        return [each.reply for each in self._exchanges if each.reply and not each.prompt.differs]

    def _send(self, probes: Sequence[Probe]) -> None:
        exchanges = []
        for done, probe in enumerate(probes):
            self.progress.update("asking the server", done, len(probes))
            try:
                observation = self.server.observe(probe.request)
            except RefusedError as error:
                self._refusals.append(Refusal(probe, error))
            else:
                prompt = compare_prompt(probe, observation.prompt, self._vocabulary)
                exchanges.append(Exchange(prompt.probe, observation, prompt))
        self._exchanges += exchanges
        for differs in (False, True):
            group = [
                each for each in exchanges if each.probe.row is not None and each.prompt.differs is differs
            ]
            answers = [(each.probe, each.observation) for each in group]
            replies = compare_replies(answers, self.models, self._vocabulary, scored=not differs)
            for exchange, reply in zip(group, replies, strict=True):
                exchange.reply = reply

    def _weight_findings(self) -> list[Finding]:
        scored = self._scored
        evidence = WeightEvidence(
            scored,
            self.server.declared,
            has_own_penalty=self.prompt_format.generation_config.get("repetition_penalty") not in (None, 1),
            is_sampled=self._is_sampled(),
            vocabulary=self._vocabulary,
        )
        findings = evidence.findings()
        is_prompt_hidden = any(each.prompt.match is Match.UNKNOWN for each in self._exchanges)
        if is_prompt_hidden and (finding := hidden_prompt_finding(scored, self.models, self._vocabulary)):
            return [finding] if finding.severity is Severity.MAJOR else [*findings, finding]
        return findings

    def _is_sampled(self) -> bool:
        """Whether a server with no log-probabilities, asked again, changes its differing replies."""
        differing = [each for each in self._scored if not each.is_same and not each.observation.tokens]
        try:
            again = [(self.server.observe(each.probe.request), each.observation) for each in differing[:2]]
        except RefusedError:
            return False
        return len(again) > 1 and all(new.reply.text != old.reply.text for new, old in again)

    def _stop_findings(self, probes: list[Probe], comparisons: list[ReplyComparison]) -> list[Finding]:
        answers = [(each.probe, each.observation) for each in self._exchanges]
        forced = stops_when_forced(self.server, answers, self._vocabulary)
        evidence = StopEvidence(comparisons, probes, self.server.declared, forced, self._vocabulary)
        if comparisons and not evidence.is_checked:
            shortest = min((each.probe for each in comparisons), key=lambda probe: len(probe.reference))
            longer = shortest.limited_to(max(_LONG_REPLY_TOKENS, shortest.request.max_tokens))
            self._send([replace(longer, name=f"{longer.name}, to its end")])
            evidence = StopEvidence(self._scored, probes, self.server.declared, forced, self._vocabulary)
        if not evidence.is_checked:
            self._unchecked.append(
                "the stop token (no reply reached it, and the server does not say which it is)"
            )
        return evidence.findings()

    def _report(self, findings: Sequence[Finding], rows_name: str) -> Parity:
        matches = {each.prompt.match for each in self._exchanges}
        unchecked = [text for match, text in _PROMPT_LIMITS.items() if match in matches]
        scores = [score for each in self._scored for score in each.scores]
        if not self._scored:
            unchecked.append("the weights (a reply is scored only if its prompt is right)")
        elif log_prob_error(scores) is None:
            unchecked.append("log-probabilities (the server gives none)")
        if failed := [each for each in self._refusals if each.cause is None]:
            unchecked.append(f"{count(len(failed), 'conversation')} on which the server failed")

        adds_bos = any(finding.check == Cause.DOUBLED_BOS for finding in findings)
        conversations = [each.report(adds_bos=adds_bos) for each in self._exchanges]
        conversations += [refusal.report() for refusal in self._refusals]
        conversations.sort(key=lambda each: each.row is None)
        return Parity(rows_name=rows_name, conversations=conversations, unchecked=unchecked + self._unchecked)

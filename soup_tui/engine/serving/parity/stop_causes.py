"""Finds out whether a server ends a reply where the run's model does.

Replies may be too long to end within the limit, so the server's settings are read too, and it is made to
generate the stop token.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.text import count
from soup_tui.engine.serving.parity.causes import Cause
from soup_tui.engine.serving.parity.probes import Probe
from soup_tui.engine.serving.parity.reply_comparison import ReplyComparison
from soup_tui.engine.serving.parity.servers.compatible import CompatibleServer
from soup_tui.engine.serving.parity.servers.observations import DeclaredSettings, Observation
from soup_tui.engine.serving.parity.token_scores import NEAR_TIE
from soup_tui.engine.serving.parity.vocabulary import Vocabulary

_FORCED_TOKENS = 3


def stops_when_forced(
    server: CompatibleServer, answers: Sequence[tuple[Probe, Observation]], vocabulary: Vocabulary
) -> bool | None:
    """Whether the run's stop token ends a reply, or None if the server cannot be made to generate it."""
    # Only where the reply is otherwise not empty does an empty one show that the bias was applied.
    speaking = [probe for probe, observation in answers if observation.reply.text[:_FORCED_TOKENS].strip()]
    if not speaking or not vocabulary.stop_ids:
        return None
    request = replace(speaking[0].request, max_tokens=_FORCED_TOKENS)
    reply = server.force_token(request, vocabulary.stop_ids[0])
    if reply is None or reply.calls or reply.reasoning:
        return None
    if reply.text.replace(vocabulary.piece(vocabulary.stop_ids[0]), "").strip():
        return None
    return not reply.failure


@dataclass(frozen=True)
class StopEvidence:
    """`comparisons` are those in which the server has the right prompt and the right weights."""

    comparisons: Sequence[ReplyComparison]
    references: Sequence[Probe]
    declared: DeclaredSettings
    stops_when_forced: bool | None
    vocabulary: Vocabulary

    @property
    def is_checked(self) -> bool:
        return self._stops() is not None or bool(self.declared.eos_tokens)

    def findings(self) -> list[Finding]:
        if not self.vocabulary.stop_ids:
            return []
        finding = (
            self._runs_on() or self._cuts_short() or self._has_low_limit() or self._has_other_stop_strings()
        )
        return [finding] if finding else []

    @property
    def _our_stop(self) -> str:
        return self.vocabulary.piece(self.vocabulary.stop_ids[0])

    @property
    def _eos_tokens(self) -> list[str]:
        tokens = self.declared.eos_tokens
        return [self.vocabulary.piece(token) if isinstance(token, int) else token for token in tokens]

    def _clear_gap(self) -> float:
        """A gap that is well beyond any that the server's other tokens have."""
        gaps = [
            score.gap for each in self.comparisons for score in each.scores if not score.is_about_stopping
        ]
        return max(NEAR_TIE, 2 * max(gaps, default=0))

    def _running_on(self) -> list[Probe]:
        clear_gap = self._clear_gap()
        return [
            each.probe
            for each in self.comparisons
            if self.vocabulary.stop_ids[0] in each.read.token_ids
            or any(score.ran_on and score.gap - score.server_gap > clear_gap for score in each.scores)
        ]

    def _stops(self) -> bool | None:
        if self.declared.ignores_eos:
            return False
        if self.stops_when_forced is not None:
            return self.stops_when_forced
        if self._running_on():
            return False
        endings = [score for each in self.comparisons for score in each.scores if score.server_stopped]
        return any(score.gap <= NEAR_TIE for score in endings) or None

    def _runs_on(self) -> Finding | None:
        stops = self._stops()
        eos_tokens = self._eos_tokens
        is_eos_set = bool(eos_tokens) and self._our_stop not in self.declared.stop_strings
        # llama.cpp reads only the first of several.
        has_other_eos = is_eos_set and eos_tokens[0] not in map(
            self.vocabulary.piece, self.vocabulary.stop_ids
        )
        is_undeclared = has_other_eos or (is_eos_set and self._our_stop not in eos_tokens)
        if stops is False:
            message = f"the server does not stop at {self._our_stop}, so its replies run on"
            if is_undeclared:
                message += f": its EOS token is {eos_tokens[0]}"
            return Cause.WRONG_STOP_TOKEN.finding(message, self._running_on())
        if has_other_eos or (is_undeclared and not stops):
            message = (
                f"the server's EOS token is {eos_tokens[0]}, but the run's replies end with {self._our_stop}"
            )
            if stops:
                message += ". They still end here, as llama.cpp knows that token by its name"
            return Cause.WRONG_STOP_TOKEN.finding(message)
        return None

    def _cuts_short(self) -> Finding | None:
        clear_gap = self._clear_gap()
        cut = [
            each.probe
            for each in self.comparisons
            if any(score.server_stopped and score.gap > clear_gap for score in each.scores)
        ]
        for stop in filter(None, [*self.declared.stop_strings, *self._eos_tokens]):
            is_ours = stop in map(self.vocabulary.piece, self.vocabulary.stop_ids)
            if not is_ours and any(stop in probe.reference for probe in self.references):
                message = f"the server stops at {stop!r}, which the rows' own replies have inside them"
                return Cause.WRONG_STOP_TOKEN.finding(message, cut)
        if cut:
            message = "the server cuts replies short: it stopped where the run's model clearly goes on"
            return Cause.WRONG_STOP_TOKEN.finding(message, cut)
        return None

    def _has_low_limit(self) -> Finding | None:
        """Our requests set a limit of their own, so the replies do not show this."""
        limit = self.declared.max_tokens
        if not limit or limit < 0:
            return None
        longer = [probe for probe in self.references if len(self.vocabulary.encode(probe.reference)) > limit]
        if not longer:
            return None
        message = (
            f"the server ends a reply after {count(limit, 'token')}, and some of the rows' own are longer"
        )
        return Cause.WRONG_STOP_TOKEN.finding(
            message, longer, advice="raise its limit, which is num_predict in Ollama"
        )

    def _has_other_stop_strings(self) -> Finding | None:
        stop_strings = self.declared.stop_strings
        if not stop_strings or self._our_stop in stop_strings:
            return None
        message = (
            f"the server's stop strings ({', '.join(map(repr, stop_strings))}) do not include "
            f"{self._our_stop}, "
            "though replies still end there, as that is the model's EOS token"
        )
        return Cause.WRONG_STOP_TOKEN.finding(message, is_mismatch=False)

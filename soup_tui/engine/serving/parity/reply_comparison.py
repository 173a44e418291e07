"""One conversation's reply from the server, against the greedy reply of the run's model."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from soup_tui.engine.inference.reply_reading import read_reply
from soup_tui.engine.inference.request_types import GeneratedTokens
from soup_tui.engine.serving.parity.differences import first_difference
from soup_tui.engine.serving.parity.local_models import LocalModels
from soup_tui.engine.serving.parity.probes import Probe
from soup_tui.engine.serving.parity.reply_tokens import Ending, ReadTokens, generated_text, read_tokens
from soup_tui.engine.serving.parity.report import Match, ReplyReport
from soup_tui.engine.serving.parity.servers.observations import Observation
from soup_tui.engine.serving.parity.token_scores import NEAR_TIE, TokenScore, score_tokens
from soup_tui.engine.serving.parity.vocabulary import Vocabulary


@dataclass(frozen=True)
class ReplyComparison:
    """There are no `scores` if the prompts differ, which is reason enough for the replies to."""

    probe: Probe
    observation: Observation
    ours: GeneratedTokens
    read: ReadTokens
    scores: Sequence[TokenScore]

    @property
    def is_same(self) -> bool:
        token_ids = self.read.token_ids
        if self.read.ending is Ending.CUT_OFF:
            return bool(token_ids) and self.ours.token_ids[: len(token_ids)] == token_ids
        return self.read.ending is Ending.STOPPED and self.ours.stopped and token_ids == self.ours.token_ids

    @property
    def match(self) -> Match:
        if self.is_same:
            return Match.SAME
        is_close = self.scores and all(score.gap <= NEAR_TIE for score in self.scores)
        return Match.NEAR_TIE if is_close else Match.DIFFERS

    def changes_calls(self, vocabulary: Vocabulary) -> bool:
        """Whether our reply has whole tool calls, and the server's has others, in any order of arguments."""
        ours = read_reply(
            vocabulary.decode(self.ours.token_ids),
            stopped=self.ours.stopped,
            tools=self.probe.request.tools,
            masker=vocabulary.masker,
        )
        served = []
        for call in self.observation.reply.calls:
            arguments = call["arguments"]
            with suppress(TypeError, ValueError):  # Some servers give them as text.
                arguments = json.loads(arguments)
            served.append((call["name"], arguments))
        expected = [(call.name, call.arguments) for call in ours.calls]
        return self.ours.stopped and bool(expected) and served != expected

    def report(self, vocabulary: Vocabulary) -> ReplyReport:
        text = generated_text(self.observation)
        server_ids = self.read.token_ids
        if self.read.ending is Ending.UNSEEN_TOKEN:
            shared_text = vocabulary.visible(vocabulary.decode(server_ids)).strip()
            server_ids = server_ids + vocabulary.encode(text.lstrip().removeprefix(shared_text))
        base_gaps = [score.base_gap for score in self.scores if score.base_gap is not None]
        return ReplyReport(
            match=self.match,
            ours=vocabulary.decode(self.ours.token_ids),
            server=text,
            ours_stopped=self.ours.stopped,
            server_stopped=self.observation.stopped,
            scored_tokens=len(self.scores),
            largest_gap=max((score.gap for score in self.scores), default=None),
            largest_gap_of_base=max(base_gaps, default=None),
            log_prob_error=log_prob_error(self.scores),
            log_prob_error_of_base=log_prob_error(self.scores, of_base=True),
            first_difference=None
            if self.is_same
            else first_difference(self.ours.token_ids, server_ids, vocabulary),
        )


def log_prob_error(scores: Iterable[TokenScore], *, of_base: bool = False) -> float | None:
    """The mean distance between the server's log-probabilities and a local model's."""
    errors = [
        abs(score.server_log_prob - (score.base_log_prob if of_base else score.log_prob))
        for score in scores
        if score.server_log_prob is not None
    ]
    return fmean(errors) if errors else None


def compare_replies(
    answers: Sequence[tuple[Probe, Observation]],
    models: LocalModels,
    vocabulary: Vocabulary,
    *,
    scored: bool = True,
) -> list[ReplyComparison]:
    probes = [probe for probe, _ in answers]
    ours = models.replies(models.tuned, probes)
    reads = [read_tokens(*answer, reply, vocabulary) for answer, reply in zip(answers, ours, strict=True)]
    if not scored:
        return [
            ReplyComparison(*answer, ours[index], reads[index], ()) for index, answer in enumerate(answers)
        ]

    # The base's own reply may explain what ours does not.
    unexplained = [index for index, read in enumerate(reads) if read.ending is Ending.UNSEEN_TOKEN]
    of_base = models.replies(models.base, [probes[index] for index in unexplained])
    for index, reply in zip(unexplained, of_base, strict=True):
        read = read_tokens(*answers[index], reply, vocabulary)
        if read.ending is not Ending.UNSEEN_TOKEN:
            reads[index] = read

    replies = [read.token_ids for read in reads]
    tuned = models.predictions(models.tuned, probes, replies)
    base = models.predictions(models.base, probes, replies)
    comparisons = []
    for index, (probe, observation) in enumerate(answers):
        predictions = list(zip(tuned[index], base[index], strict=True))
        scores = list(score_tokens(probe, observation, reads[index], predictions, vocabulary))
        comparisons.append(ReplyComparison(probe, observation, ours[index], reads[index], scores))
    return comparisons

"""The run's model and its base, which a server's replies are compared with."""

from collections.abc import Sequence
from dataclasses import dataclass

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.inference.model_process import ModelProcess
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.inference.request_types import GeneratedTokens, ReplyRequest
from soup_tui.engine.inference.teacher_forcing import NextToken, greedy_replies, next_tokens
from soup_tui.engine.serving.parity.probes import Probe


@dataclass(frozen=True)
class LocalModels:
    tuned: ModelRef
    stop_ids: Sequence[int]
    device: str
    process: ModelProcess
    progress: Progress

    @property
    def base(self) -> ModelRef:
        return self.tuned.untuned

    def replies(self, model: ModelRef, probes: Sequence[Probe]) -> list[GeneratedTokens]:
        if not probes:
            return []
        requests = [
            ReplyRequest(each.prompt_ids, frozenset(self.stop_ids), each.request.max_tokens)
            for each in probes
        ]
        return self.process.run_with_progress(
            greedy_replies, model, self.device, requests, progress=self.progress
        )

    def predictions(
        self, model: ModelRef, probes: Sequence[Probe], replies: Sequence[list[int]]
    ) -> list[list[NextToken]]:
        if not probes:
            return []
        pairs = [(probe.prompt_ids, reply) for probe, reply in zip(probes, replies, strict=True)]
        return self.process.run_with_progress(
            next_tokens, model, self.device, pairs, self.stop_ids, progress=self.progress
        )

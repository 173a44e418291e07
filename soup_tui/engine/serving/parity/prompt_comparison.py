"""One conversation's prompt on the server, against the one that was trained."""

from dataclasses import dataclass, replace
from functools import cached_property

from soup_tui.engine.serving.parity.differences import first_difference
from soup_tui.engine.serving.parity.probes import Probe
from soup_tui.engine.serving.parity.report import Match, PromptReport
from soup_tui.engine.serving.parity.servers.observations import ServedPrompt
from soup_tui.engine.serving.parity.vocabulary import Vocabulary


@dataclass(frozen=True)
class PromptComparison:
    probe: Probe
    served: ServedPrompt
    vocabulary: Vocabulary

    @cached_property
    def match(self) -> Match:
        if not self.could_be(self.probe.prompt_ids):
            return Match.DIFFERS
        if self.served.token_ids is not None:
            return Match.SAME
        if self.served.text is not None:
            return Match.SAME_TEXT
        return Match.UNKNOWN if self.served.length is None else Match.SAME_LENGTH

    @property
    def differs(self) -> bool:
        return self.match is Match.DIFFERS

    @property
    def extra_tokens(self) -> int | None:
        """How many more tokens the server's prompt has than ours."""
        return None if self.served.length is None else self.served.length - len(self.probe.prompt_ids)

    @cached_property
    def our_text(self) -> str:
        return self._text_of(self.probe.prompt_ids)

    @cached_property
    def server_text(self) -> str | None:
        if self.served.text is not None:
            return self._text_of(self.vocabulary.encode(self.served.text))
        return None if self.served.token_ids is None else self._text_of(self.served.token_ids)

    def could_be(self, token_ids: list[int]) -> bool:
        """Whether all that the server shows of its prompt agrees with these tokens."""
        if self.served.length not in (None, len(token_ids)):
            return False
        if self.served.token_ids is not None:
            return self.served.token_ids == token_ids
        return self.server_text in (None, self._text_of(token_ids))

    def _text_of(self, token_ids: list[int]) -> str:
        """Without BOS tokens, as a server may add one only when it tokenizes."""
        return self.vocabulary.decode(self.vocabulary.without_bos(token_ids))

    def report(self, *, adds_bos: bool) -> PromptReport:
        """`adds_bos` says that a token which the text does not account for is known to be a BOS."""
        server_ids = self.served.token_ids
        bos_id = self.vocabulary.bos_id
        if server_ids is None and self.served.text is not None:
            server_ids = self.vocabulary.encode(self.served.text)
            has_bos = adds_bos or self.probe.prompt_ids[0] == bos_id != next(iter(server_ids), None)
            if bos_id is not None and has_bos and self.served.length == len(server_ids) + 1:
                server_ids = [bos_id, *server_ids]
        difference = None
        if self.differs and server_ids is not None:
            difference = first_difference(self.probe.prompt_ids, server_ids, self.vocabulary)
        return PromptReport(
            match=self.match,
            our_tokens=len(self.probe.prompt_ids),
            server_tokens=self.served.length,
            first_difference=difference,
        )


def compare_prompt(probe: Probe, served: ServedPrompt, vocabulary: Vocabulary) -> PromptComparison:
    """Of the two prompts that a probe may have, this takes the trained one only if the server shows it."""
    trained = PromptComparison(probe, served, vocabulary)
    if probe.rendered_ids is None or trained.match not in (Match.DIFFERS, Match.UNKNOWN):
        return trained
    return PromptComparison(replace(probe, prompt_ids=probe.rendered_ids), served, vocabulary)

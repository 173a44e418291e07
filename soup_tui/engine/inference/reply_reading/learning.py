"""Learns the markup of any chat template by rendering probe replies, so that no family needs a parser.

transformers has `parse_response`, but it needs a description that few tokenizers have. TRL supplies one only
for templates that it knows character by character.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.reply_reading.call_learning import learn_call_markup
from soup_tui.engine.inference.reply_reading.common_markup import THINK_BLOCK
from soup_tui.engine.inference.reply_reading.markup import ReasoningMarkup, ReplyMarkup
from soup_tui.engine.inference.reply_reading.patterns import TAG, pattern_of, without_last_tag
from soup_tui.engine.inference.reply_reading.probes import ANSWER, KEYS, REASONING, Prober
from soup_tui.engine.inference.reply_reading.splitting import SplitReply
from soup_tui.engine.masking.template import Template

_ARGUMENTS = {KEYS[0]: 1}


@lru_cache(maxsize=16)
def markup_of(template: Template) -> ReplyMarkup:
    """How a template marks up reasoning, tool calls and the answer."""
    prober = Prober(template)
    own_reasoning = _learn_reasoning(prober)
    blocks = (own_reasoning, THINK_BLOCK) if own_reasoning else (THINK_BLOCK,)

    def render(calls: Sequence[Record] = (), text: str = "", reasoning: str = "") -> str:
        """A reply from the end of its reasoning, which a template may write even when there is none."""
        turn = prober.whole_turn(text, reasoning, calls)
        start = prober.reply_start(turn)
        for block in blocks:
            opener = block.opener.search(turn)
            if opener and block.closer in turn[opener.end() :]:
                return turn[max(start, turn.index(block.closer, opener.end()) + len(block.closer)) :]
        return turn[start:]

    plain_turn = prober.whole_turn(ANSWER)
    markup = ReplyMarkup(
        reasoning=(own_reasoning,) if own_reasoning else (),
        may_leave_block_open=not any(block.closer in plain_turn for block in blocks),
    )
    calls = learn_call_markup(render, other_markup=prober.whole_turn(ANSWER, REASONING))
    if calls and calls.opener.pattern:
        markup = replace(markup, calls=(calls,))
    elif calls:
        markup = replace(markup, has_bare_calls=True)

    call_choices = [[], [_ARGUMENTS]] if markup.calls else [[]]
    replies = [render(*parts) for parts in product(call_choices, ("", ANSWER), ("", REASONING))]
    return replace(markup, frames=(*_frames_in(replies, markup), *_header_frames(prober)))


def _header_frames(prober: Prober) -> tuple[str, ...]:
    """The turn's header, where the model is trained to write it. An empty think block may be part of it."""
    header = prober.trained_header()
    before_reasoning = re.split("</?think>", header)[0]
    return tuple(rf"\A\s*+{pattern_of(text)}" for text in (header, before_reasoning) if text.strip())


def _learn_reasoning(prober: Prober) -> ReasoningMarkup | None:
    # Some templates show reasoning only before a tool call.
    for calls in ([], [_ARGUMENTS]):
        turn = prober.whole_turn(ANSWER, REASONING, calls)
        before, is_shown, after = turn.partition(REASONING)
        tags = list(TAG.finditer(before))
        closer = TAG.search(after.partition(ANSWER)[0])
        if is_shown and tags and closer:
            # The generation prompt may already hold the opener.
            opener = before[min(prober.reply_start(turn), tags[-1].start()) :]
            return ReasoningMarkup(re.compile(pattern_of(opener)), closer[0])
    return None


def _frames_in(replies: list[str], markup: ReplyMarkup) -> tuple[str, ...]:
    """The markup that is left of these replies without their answer, calls and stop token."""
    frames = []
    for reply in replies:
        *pieces, last = SplitReply(reply, markup).rest
        for piece in (*pieces, without_last_tag(last)):
            frames += [pattern_of(frame) for frame in piece.split(ANSWER) if TAG.search(frame)]
    return tuple(dict.fromkeys(frames))

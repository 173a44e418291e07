"""Reads what a model has generated, in the markup of any chat template, as a ModelReply."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.inference.reply_reading.common_markup import COMMON_MARKUP, THINK_BLOCK
from soup_tui.engine.inference.reply_reading.json_calls import take_plain_calls
from soup_tui.engine.inference.reply_reading.leaks import leaked_tokens
from soup_tui.engine.inference.reply_reading.markup import CallMarkup, ReplyMarkup
from soup_tui.engine.inference.reply_reading.patterns import is_in_code
from soup_tui.engine.inference.reply_reading.splitting import SplitReply, without_frames

if TYPE_CHECKING:
    from soup_tui.engine.masking.masker import Masker

# How many characters at the end of a prompt are searched for a block that it opens.
_PROMPT_END_LENGTH = 100


def read_reply(
    raw: str,
    *,
    stopped: bool,
    tools: Sequence[Record] = (),
    control_tokens: Collection[str] = (),
    prompt: str = "",
    masker: "Masker | None" = None,
) -> ModelReply:
    """Split generated text into its answer, reasoning and tool calls.

    `masker` gives the model's chat template and special tokens. Without it, only think blocks, Harmony,
    Hermes tags and plain JSON are read, and `control_tokens` are the special tokens. `prompt` is the rendered
    prompt or its end, which may have opened a think block. A call that cannot be read stays in the text.
    """
    markup = _markup_for(masker)
    split = SplitReply(_opened_by_prompt(raw, prompt, markup, stopped=stopped) + raw, markup, tools)
    answer = "\n".join(filter(None, (without_frames(piece, markup) for piece in split.rest)))
    calls = split.calls
    broken_calls = [kind for kind in markup.calls if _begins_call(kind, answer)]
    has_broken_call = bool(broken_calls)
    if not calls and not broken_calls and (tools or (markup.has_bare_calls and answer.startswith("{"))):
        answer, calls, has_broken_call = take_plain_calls(answer, tools)

    leaks = leaked_tokens(answer, [*control_tokens, *(masker.control_tokens if masker else ())])
    call_tags = {tag for kind in broken_calls for tag in kind.tags}
    return ModelReply(
        raw=raw,
        text=answer,
        reasoning="\n\n".join(block.strip() for block in split.reasoning if block.strip()),
        calls=tuple(calls),
        stopped=stopped,
        leaked_tokens=tuple(token for token in leaks if token not in call_tags),
        has_broken_call=has_broken_call,
    )


def _markup_for(masker: "Masker | None") -> ReplyMarkup:
    if masker is None or not masker.has_template:
        return COMMON_MARKUP
    # Imported here, as rendering a template needs transformers.
    from soup_tui.engine.inference.reply_reading.learning import markup_of

    return markup_of(masker.renderer(True, {}).template).followed_by(COMMON_MARKUP)


def _opened_by_prompt(raw: str, prompt: str, markup: ReplyMarkup, *, stopped: bool) -> str:
    """The opener of the reasoning block in which a reply starts, or nothing if it starts in none."""
    if any(block.opener.match(raw.lstrip()) for block in markup.reasoning):
        return ""
    if not prompt:
        # A server does not show its prompt, but a block that only ends must have been opened there.
        before, closer, _ = raw.partition(THINK_BLOCK.closer)
        is_open = closer and not THINK_BLOCK.opener.search(before) and not is_in_code(raw, 0, len(before))
        return THINK_BLOCK.opener.pattern if is_open else ""

    prompt_end = prompt[-_PROMPT_END_LENGTH:].rstrip()
    for block in markup.reasoning:
        for opener in block.opener.finditer(prompt_end):
            if opener.end() == len(prompt_end):
                is_answer = stopped and markup.may_leave_block_open and block.closer not in raw
                return "" if is_answer else opener[0]
    return ""


def _begins_call(kind: CallMarkup, answer: str) -> bool:
    """Whether an answer, from which every whole call has been taken, still has the start of one."""
    starts = [answer.find(tag) for tag in kind.tags[:1]]
    if opener := kind.opener.search(answer):
        starts.append(opener.start())
    return any(start >= 0 and not is_in_code(answer, 0, start) for start in starts)

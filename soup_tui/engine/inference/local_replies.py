"""Text in and text out for a local model: a batch of requests, or one streamed reply. For a ModelProcess."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from soup_tui.engine.core.errors import CancelledError, InputError
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.formats.example import Example, Kind, Role, Turns
from soup_tui.engine.inference.loading import cached_language_model
from soup_tui.engine.inference.model_ref import ModelRef, model_named
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.inference.providers import CUT_OFF, Reply, Request
from soup_tui.engine.inference.providers.conversation import turns_of
from soup_tui.engine.inference.reply_reading import read_reply

if TYPE_CHECKING:
    from soup_tui.engine.masking.masker import Masker

_DEFAULT_TEMPERATURE = 1.0
# A GPU writes tokens faster than a screen can redraw a long conversation.
_REPORT_INTERVAL_SECONDS = 0.05


class ChatPrompt(NamedTuple):
    """The turns to reply to. `context` has their kind, tools and template variables."""

    context: Example
    turns: Turns
    max_tokens: int
    temperature: float = 0.0
    seed: int = 0


def complete_requests(name: str, device: str, requests: list[Request]) -> list[Reply]:
    """Answer provider requests in one batch. Each reply depends only on its own request and seed."""
    from soup_tui.engine.inference.generation import GenerationRequest, generate

    model_ref = model_named(name)
    model, masker, _ = cached_language_model(model_ref, device)
    tokenizer = masker.tokenizer
    batch = []
    for request in requests:
        prompt_ids, reply_stop_ids = _encode_request(model_ref, masker, request)
        stop_ids = {token_id for token_id, text in masker.added_tokens.items() if text in request.stop}
        if tokenizer.eos_token_id is not None:
            stop_ids.add(tokenizer.eos_token_id)
        batch.append(
            GenerationRequest(
                prompt_ids,
                max_new_tokens=request.max_tokens,
                temperature=_DEFAULT_TEMPERATURE if request.temperature is None else request.temperature,
                seed=request.seed,
                extra_stop_ids=frozenset([*stop_ids, *reply_stop_ids]),
            )
        )

    replies = []
    completions = generate(model, batch, tokenizer.eos_token_id)
    for request, sent, completion in zip(requests, batch, completions, strict=True):
        was_run = bool(completion.token_ids) or completion.stop_id is not None
        reply = Reply(
            text=tokenizer.decode(completion.token_ids),
            failure=CUT_OFF if completion.stop_id is None else "",
            input_tokens=len(sent.prompt_ids) if was_run else 0,
            output_tokens=len(completion.token_ids),
        )
        if request.tools and not reply.failure:
            reply = _with_calls(reply, request, tokenizer.decode(sent.prompt_ids), masker)
        replies.append(reply)
    return replies


def _encode_request(model_ref: ModelRef, masker: "Masker", request: Request) -> tuple[list[int], list[int]]:
    """A request's prompt tokens, and any tokens beside EOS with which its reply may end."""
    if isinstance(request.prompt, str):
        return masker.encode_prompt(request.prompt), []
    turns = turns_of(request.prompt)
    has_structure = any(turn.calls or turn.reasoning for turn in turns)
    if not (has_structure or request.tools or request.template_variables):
        return masker.encode_prompt(request.prompt), []
    context = Example(
        Kind.CHAT,
        (),
        tools=request.tools,
        template_kwargs=request.template_variables,
        # A template with no markup for tools would lose them, so there they are written as Hermes tags.
        had_tool_tags=bool(request.tools),
    )
    return _trained_prompt(model_ref, masker, ChatPrompt(context, turns, request.max_tokens))


def _with_calls(reply: Reply, request: Request, prompt: str, masker: "Masker") -> Reply:
    """Take the calls out of a reply's text, as a server does. Only the model's template has their markup."""
    read = read_reply(reply.text, stopped=True, tools=request.tools, prompt=prompt, masker=masker)
    if not read.calls:
        return reply
    calls = [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in read.calls]
    return reply._replace(text=read.text, reasoning=read.reasoning, calls=calls)


def stream_reply(model_ref: ModelRef, prompt: ChatPrompt, stop_file: Path, progress: Progress) -> ModelReply:
    """Generate one reply, and report it so far through `progress.partial`, until `stop_file` appears."""
    from soup_tui.engine.inference.generation import GenerationRequest, generate

    model, masker, _ = cached_language_model(model_ref)
    is_raw_text = prompt.context.kind is Kind.TEXT or not model_ref.is_chat or not masker.has_template
    if is_raw_text and prompt.context.kind is not Kind.COMPLETION:
        text = "".join(turn.text for turn in prompt.turns if turn.role is not Role.SYSTEM)
        prompt_ids = masker.encode_prompt(text)
        stop_ids: list[int] = []
    else:
        prompt_ids, stop_ids = _trained_prompt(model_ref, masker, prompt)
    prompt_text = masker.backend.decode(prompt_ids, skip_special_tokens=False)

    def read(token_ids: list[int], *, stopped: bool) -> ModelReply:
        # Decoded after the prompt, as some tokenizers drop the space at the start of a text.
        whole = masker.backend.decode(prompt_ids + token_ids, skip_special_tokens=False)
        # A character that takes several tokens decodes as U+FFFD until its last token arrives.
        raw = whole[len(prompt_text) :].rstrip("\ufffd")
        reply = read_reply(
            raw, stopped=stopped, tools=prompt.context.tools, prompt=prompt_text, masker=masker
        )
        if is_raw_text or prompt.context.kind is Kind.COMPLETION:
            # The next prompt goes on from this text, white space and all.
            return replace(reply, text=raw, reasoning="", calls=())
        return reply

    next_report_time = 0.0

    def report(_index: int, token_ids: list[int]) -> None:
        nonlocal next_report_time
        if stop_file.exists():
            raise CancelledError("Stopped.")
        if time.monotonic() >= next_report_time:
            # The last token may be the stop token, which is not part of the reply.
            progress.partial(read(token_ids[:-1], stopped=False))
            next_report_time = time.monotonic() + _REPORT_INTERVAL_SECONDS

    request = GenerationRequest(
        prompt_ids, prompt.max_tokens, prompt.temperature, prompt.seed, extra_stop_ids=frozenset(stop_ids)
    )
    [completion] = generate(model, [request], masker.tokenizer.eos_token_id, on_tokens=report)
    if not completion.token_ids and completion.stop_id is None:
        raise InputError(
            f"The conversation has {count(len(prompt_ids), 'token')}, which leaves {model_ref.name} no room "
            "to reply. Take back a message, or start again."
        )
    return read(completion.token_ids, stopped=completion.stop_id is not None)


def _trained_prompt(model_ref: ModelRef, masker: "Masker", prompt: ChatPrompt) -> tuple[list[int], list[int]]:
    """The prompt's tokens as in training, and the tokens with which a trained reply to it ends."""
    import numpy as np

    from soup_tui.engine.inference.prefix_tree import TokenSequence
    from soup_tui.engine.inference.stop_tokens import trained_stop_tokens
    from soup_tui.engine.masking.prompts import prompted_reply

    context = prompt.context
    if any(turn.calls for turn in prompt.turns):
        # A template with no markup for calls would lose them, so there they are written as Hermes tags.
        context = replace(context, had_tool_tags=True)
    try:
        prompt_ids, sequence = prompted_reply(model_ref.settings, context, prompt.turns)
    except RowError as error:
        raise InputError(f"{model_ref.name} cannot be given this conversation: {error}.") from None
    tokens = TokenSequence(np.array(sequence.input_ids), np.array(sequence.labels))
    return prompt_ids, trained_stop_tokens([tokens], masker)

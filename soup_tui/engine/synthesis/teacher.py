"""Samples a teacher model's replies to a conversation, with their reasoning and tool calls."""

import json

from msgspec.structs import replace

from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.records import has_surrogate
from soup_tui.engine.core.text import is_invisible
from soup_tui.engine.formats.example import Example, Role, Turn
from soup_tui.engine.formats.tool_definitions import tool_name
from soup_tui.engine.formats.usability import is_empty, issues_of
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.endpoint_replies import (
    as_model_reply,
    conversation_request,
    unused_variable_findings,
)
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.inference.providers import EMPTY, Reply, Request
from soup_tui.engine.inference.reply_parsing import failure_error, reject_refusal, unusable_reply, usable_text
from soup_tui.engine.inference.request_errors import BlockedPromptError, RequestError, was_blocked
from soup_tui.engine.inference.request_runner import Requester, RequestRunner, SkipItemError

_DEFAULT_TEMPERATURE = 1.0


class Teacher:
    """A model whose replies are to be trained on. Call `attach` with the runner before sampling."""

    def __init__(self, client: Client, *, keep_refusals: bool = False) -> None:
        self.client = client
        temperature = client.options.temperature
        self.temperature = _DEFAULT_TEMPERATURE if temperature is None else temperature
        self._keep_refusals = keep_refusals
        self._variables: set[str] = set()
        self._runner: RequestRunner | None = None

    def attach(self, runner: RequestRunner) -> None:
        """Have this runner count the replies that cannot be used."""
        self._runner = runner

    def require_able(self, context: Example) -> None:
        """Raise SkipItemError if there is nothing to reply to, or the teacher cannot be shown all of it."""
        _require_answerable(context)
        provider = self.client.provider
        if context.documents and not provider.is_local and not provider.takes_variable("documents"):
            raise SkipItemError(
                f"it has documents for the chat template, which {provider.name} does not take"
            )

    def request(self, context: Example, draw: int = 0) -> Request:
        """The request for one sample of a reply."""
        return conversation_request(context, context.turns, temperature=self.temperature, draw=draw)

    def sample(self, ask: Requester, context: Example, n: int) -> list[ModelReply]:
        """The usable replies among `n` samples. Raises RequestError if there is none.

        It is also raised if any request gets no reply, so that a resume completes the prompt's samples.
        A prompt that a filter blocks is sent only once.
        """
        assert self._runner
        replies = []
        for draw in range(n):
            request = self.request(context, draw)
            self._variables.update(request.template_variables)
            reply = ask.reply(self.client, request)
            if draw == 0 and was_blocked(reply):
                blocked = BlockedPromptError()
                self._runner.record_failure(blocked)
                raise blocked
            try:
                replies.append(self._read(reply, request))
            except RequestError as error:
                self._runner.record_failure(error)
                if draw == n - 1 and not replies:
                    raise
        return replies

    def findings(self) -> list[Finding]:
        """The ways in which the teacher was not asked as the rows say."""
        return [] if self.client.provider.is_local else unused_variable_findings(self.client, self._variables)

    def _read(self, reply: Reply, request: Request) -> ModelReply:
        """Split a reply into its parts. Raises RequestError if training on it would teach something wrong."""
        if reply.failure:
            raise failure_error(reply.failure)
        read = as_model_reply(reply, request)
        if not read.calls and is_invisible(read.text):
            raise failure_error(EMPTY)
        _require_valid_calls(read, request)
        if has_surrogate(reply_content(read.as_turn())):
            raise unusable_reply("the reply contains invalid Unicode (an unpaired surrogate)", read.text)
        for token in read.leaked_tokens:
            if token not in str(request.prompt):  # A reply may quote its prompt.
                raise unusable_reply(f"the reply has the template token {token}", read.text)
        if not self._keep_refusals and not read.calls:
            reject_refusal(read.text)
        if read.text and read.text == reply.text.strip():
            # This keeps the indentation of a first line of code.
            return replace(read, text=usable_text(reply, ()))
        return read


def _require_answerable(context: Example) -> None:
    turns = [turn for turn in context.turns if turn.role is not Role.SYSTEM]
    if not turns or (turns[-1].role is Role.USER and is_empty(turns[-1])):
        raise SkipItemError("it has no prompt")
    if turns[-1].role is Role.ASSISTANT:
        raise SkipItemError("its prompt ends with the start of a reply, which a teacher cannot continue")
    if context.media:
        raise SkipItemError("its prompt has media, and only text is sent to a teacher")
    for issue in issues_of(context):
        if issue.check == "invalid_text":
            raise SkipItemError(issue.reason)


def _require_valid_calls(reply: ModelReply, request: Request) -> None:
    if reply.has_broken_call:
        raise unusable_reply("the reply has a tool call that cannot be read", reply.text)
    # A row that lists no tools may describe them in its system prompt.
    offered = set(map(tool_name, request.tools))
    for call in reply.calls:
        if offered and call.name not in offered:
            raise unusable_reply("the reply calls a tool that was not offered", call.name)


def reply_content(reply: Turn) -> str:
    """What a reply says, as text for comparing replies. The ids of calls differ between equal replies."""
    calls = [(call.name, call.arguments) for call in reply.calls]
    return json.dumps([reply.reasoning, reply.text, calls], ensure_ascii=False)

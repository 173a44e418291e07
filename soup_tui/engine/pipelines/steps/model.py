"""Steps that call an LLM for each row. Replies are cached by prompt, so a rerun reuses them."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError, SoupError, suggestion
from soup_tui.engine.core.options import build, given_among, option
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import count
from soup_tui.engine.data.history.recording import note_writer
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Role
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.judge import Judge
from soup_tui.engine.inference.model_options import ProviderOptions
from soup_tui.engine.inference.providers import Request, chat_request
from soup_tui.engine.inference.providers.conversation import request_messages
from soup_tui.engine.inference.reply_checkpoint import ReplyCheckpoint, digest
from soup_tui.engine.inference.request_errors import UNANSWERED, RequestError
from soup_tui.engine.inference.request_runner import Requester, RequestRunner, Workload
from soup_tui.engine.inference.runner_contexts import stop_on_signals
from soup_tui.engine.inference.saved_providers import find_saved
from soup_tui.engine.pipelines.context import StepContext, StepOutput
from soup_tui.engine.pipelines.definition import PipelineStep
from soup_tui.engine.pipelines.step_kind import PreparedStep, StepKind
from soup_tui.engine.pipelines.steps.prompt_template import MissingFieldError, PromptTemplate
from soup_tui.engine.pipelines.steps.row_text import (
    STANDARD_FIELDS,
    field_text,
    means_standard_field,
    prompt_turns,
)

_NO_PLACEHOLDER = "Its prompt has no {field}, so it would be the same for every row. Add one."


@dataclass(frozen=True, kw_only=True)
class _ModelConfig:
    provider: str | None = option("This step's provider; by default, the pipeline's.", None)
    model: str | None = option("This step's model.", None)
    temperature: float | None = option("This step's sampling temperature.", None, minimum=0, maximum=2)
    max_tokens: int | None = option("The maximum number of tokens in a reply.", None, minimum=1)

    def applied_to(self, pipeline: ProviderOptions) -> ProviderOptions:
        """The step's own options. With a provider of its own, it gets no model, URL or key of another."""
        if self.provider:
            pipeline = replace(pipeline, model=None, base_url=None, api_key=None, api_version=None)
        return replace(pipeline, **{name: getattr(self, name) for name in given_among(self, _ModelConfig)})


@dataclass(frozen=True, kw_only=True)
class _TextConfig:
    prompt: str = option("The prompt, with {field} for a row's values.")
    system: str = option("A system prompt, which may have placeholders too.", "")
    field: str | None = option("The field for the reply; by default, the step's name.", None)


@dataclass(frozen=True, kw_only=True)
class _LlmTextConfig(_ModelConfig, _TextConfig):
    pass


@dataclass(frozen=True, kw_only=True)
class _JudgeConfig(_ModelConfig):
    prompt: str = option("A yes-or-no question.", "Is this a correct and useful example?\n\n{row}")


class _PromptedRow(NamedTuple):
    record: Record
    request: Request
    # Counts the rows with this same prompt, so that each of them gets its own reply.
    occurrence: int


# Sends a row's request, and returns the new row or the reason for dropping it.
_Send = Callable[[Requester, Client, _PromptedRow], Record | str]


def _template(text: str, context: StepContext) -> PromptTemplate:
    """Parse a prompt, and refuse a placeholder that no row has a value for."""
    columns = list(dict.fromkeys(column for data in context.datasets for column in data.columns))
    template = PromptTemplate(text, columns)
    for name in template.fields:
        rows = (row for data in context.datasets for row in data.rows())
        is_added = name == "id" and context.adds_ids
        if not is_added and all(field_text(row, name) is None for row in rows):
            others = [each for each in (*columns, *STANDARD_FIELDS) if each != name]
            raise InputError(
                f"No row has a value for {{{name}}}. For literal braces, write {{{{{name}}}}}. "
                f"The fields are {', '.join(columns)}{suggestion(name, others)}"
            )
    return template


def _prompted_rows(request_for: Callable[[Row], Request], context: StepContext) -> Iterator[_PromptedRow]:
    occurrences: Counter[str] = Counter()
    rows_with_media = 0
    for row, record in context.rows():
        try:
            request = request_for(row.edited(record) if context.adds_ids else row)
        except MissingFieldError as error:
            context.drop(record, f"it has no field {error}")
            continue
        if row.example and row.example.media:
            rows_with_media += 1
        key = digest(request.prompt)[:16]
        occurrences[key] += 1
        yield _PromptedRow(record, request, occurrences[key])
    if rows_with_media:
        context.notes.append(f"the media of {count(rows_with_media, 'row')} was not sent")


def _request_rows(
    client: Client, request_for: Callable[[Row], Request], send: _Send, context: StepContext
) -> Iterator[Record]:
    """Make the request for every input row, and yield the rows that are kept."""
    failures: list[tuple[Record, str]] = []

    def request_one(row: _PromptedRow, ask: Requester) -> list[Record]:
        try:
            return [{"input": row.record, "result": send(ask, client, row)}]
        except RequestError as error:
            failures.append((row.record, str(error)))
            raise

    total = sum(map(len, context.datasets))
    workload = Workload(
        items=_prompted_rows(request_for, context),
        total=total,
        work=request_one,
        clients=[client],
        key=lambda _, row: row.occurrence,
    )
    replies = ReplyCheckpoint(context.folder / "replies.jsonl", {}, resume=True, force=False)
    earlier_tokens = replies.usage.total
    limits = context.limits
    if limits.max_total_tokens:  # What earlier runs spent does not count against this run's budget.
        limits = replace(limits, max_total_tokens=earlier_tokens + limits.max_total_tokens)
    progress = context.progress.without_partials()
    with RequestRunner(workload, limits, replies, (), progress) as runner, stop_on_signals(runner):
        for outcomes in runner.rows():
            for outcome in outcomes:
                if isinstance(outcome["result"], str):
                    context.drop(outcome["input"], outcome["result"])
                else:
                    yield outcome["result"]

    context.tokens_used = replies.usage.total - earlier_tokens
    context.is_complete = not UNANSWERED & runner.failures.keys()
    for record, reason in failures:
        context.drop(record, reason, "its request failed")
    if failures:
        context.notes.append(f"{len(failures):,} of {total:,} requests failed")
    if runner.stopped:
        error = SoupError(
            f"{runner.stopped.reason} The replies so far are saved, so run it again to continue."
        )
        error.exit_code = runner.stopped.exit_code or 1
        raise error


def _model_step(
    config: _ModelConfig, rows: Callable[[Client, StepContext], Iterator[Record]]
) -> PreparedStep:
    if config.provider:
        find_saved(config.provider)  # Refuses an unknown name before anything runs.

    def run(context: StepContext) -> StepOutput:
        with closing(Client(config.applied_to(context.provider), context.limits)) as client:
            client.check_key()
            return context.write(rows(client, context))

    return PreparedStep(run=run, model_options=config.applied_to)


def _conversation_request(row: Row, system: str) -> Request | None:
    """The row's prompt as real messages, which a model continues better than a transcript of them.

    A reply has to be text, so a row with tools or documents is left to the transcript, as is one with media.
    """
    example = row.example
    if not example or not means_standard_field(row, "prompt"):
        return None
    turns = prompt_turns(example)
    uses_tools = example.tools or any(turn.calls or turn.role is Role.TOOL for turn in turns)
    if not turns or turns[-1].role is not Role.USER or uses_tools or example.documents or example.media:
        return None
    messages = request_messages(turns)
    if system and messages[0]["role"] == "system":  # Many chat templates allow only one.
        system += "\n\n" + messages.pop(0)["content"]
    return Request([{"role": "system", "content": system}, *messages] if system else messages)


def _rows_with_replies(config: _LlmTextConfig, client: Client, context: StepContext) -> Iterator[Record]:
    prompt = _template(config.prompt, context)
    system = _template(config.system, context)
    if not prompt.fields and not system.fields:
        raise InputError(_NO_PLACEHOLDER)
    field = config.field or context.step.name
    if not config.field and any(field in data.columns for data in context.datasets):
        context.notes.append(f"replaced the field {field}")
    note_writer(client.label)

    def request_for(row: Row) -> Request:
        system_prompt = system.fill(row)
        if config.prompt.strip() == "{prompt}" and (request := _conversation_request(row, system_prompt)):
            return request
        return chat_request(prompt.fill(row), system_prompt)

    def add_reply(ask: Requester, client: Client, row: _PromptedRow) -> Record:
        return row.record | {field: ask.text(client, row.request)}

    return _request_rows(client, request_for, add_reply, context)


def _prepare_llm_text(step: PipelineStep) -> PreparedStep:
    config = build(_LlmTextConfig, step.config)
    if "{" not in config.prompt + config.system:
        raise InputError(_NO_PLACEHOLDER)
    return _model_step(config, partial(_rows_with_replies, config))


def _accepted_rows(config: _JudgeConfig, client: Client, context: StepContext) -> Iterator[Record]:
    question = _template(config.prompt, context)
    if not question.fields:
        question = _template(config.prompt + "\n\n{row}", context)

    def keep_if_accepted(ask: Requester, client: Client, row: _PromptedRow) -> Record | str:
        return row.record if Judge(client).accepts(ask, str(row.request.prompt)) else "the judge said no"

    return _request_rows(client, lambda row: Request(question.fill(row)), keep_if_accepted, context)


def _prepare_judge(step: PipelineStep) -> PreparedStep:
    config = build(_JudgeConfig, step.config)
    return _model_step(config, partial(_accepted_rows, config))


LLM_TEXT = StepKind("llm_text", _prepare_llm_text)
JUDGE = StepKind("judge", _prepare_judge)

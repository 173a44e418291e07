"""Steps that call an LLM for each row. Replies are cached by prompt, so a rerun reuses them."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.options import build, option
from soup_tui.engine.core.records import Record
from soup_tui.engine.data.history.recording import note_writer
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.judge import Judge
from soup_tui.engine.inference.providers import chat_request
from soup_tui.engine.inference.reply_checkpoint import ReplyCheckpoint, digest
from soup_tui.engine.inference.request_errors import UNANSWERED, RequestError
from soup_tui.engine.inference.request_runner import Requester, RequestRunner, Workload
from soup_tui.engine.inference.runner_contexts import stop_on_signals
from soup_tui.engine.pipelines.context import StepContext, StepOutput
from soup_tui.engine.pipelines.definition import PipelineStep
from soup_tui.engine.pipelines.step_kind import PreparedStep, StepKind

# A {field} to fill in, or a doubled brace, which stands for a literal one.
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(\w[\w.-]*)\}")
# Sends a row's prompt, and returns the new row or the reason for dropping it.
RowRequest = Callable[[Requester, Client, Record, str], Record | str]


@dataclass(frozen=True, kw_only=True)
class _LlmTextConfig:
    prompt: str = option("The prompt, with {field} for a row's values.")
    system: str = option("A system prompt.", "")
    field: str | None = option("The field for the reply; by default, the step's name.", None)


@dataclass(frozen=True, kw_only=True)
class _JudgeConfig:
    prompt: str = option("A yes-or-no question.", "Is this a correct and useful example?\n\n{row}")


class _PromptedRow(NamedTuple):
    record: Record
    prompt: str
    # Counts the rows with this same prompt, so that each of them gets its own reply.
    occurrence: int


def _has_placeholder(template: str) -> bool:
    return any(match[1] for match in _PLACEHOLDER.finditer(template))


def _fill_template(template: str, record: Record) -> str:
    """Fill in a row's values, or raise KeyError. {row}, {prompt}, {text} and {reply} work in any format."""

    def value_for(match: re.Match[str]) -> str:
        name = match[1]
        if name is None:
            return match[0][0]
        value = lookup(record, name)
        if value is None:
            sample = Sample(Row.of(record))
            standard = {"row": record, "prompt": sample.prompt, "text": sample.prompt, "reply": sample.reply}
            value = standard.get(name)
            if not value:
                raise KeyError(name)
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return _PLACEHOLDER.sub(value_for, template)


def _prompted_rows(template: str, context: StepContext) -> Iterator[_PromptedRow]:
    occurrences: Counter[str] = Counter()
    for record in context.records():
        try:
            prompt = _fill_template(template, record)
        except KeyError as error:
            context.drop(record, f"it has no field {error.args[0]}")
            continue
        key = digest(prompt)[:16]
        occurrences[key] += 1
        yield _PromptedRow(record, prompt, occurrences[key])


def _request_rows(
    template: str, request: RowRequest, context: StepContext, *, writes_text: bool
) -> Iterator[Record]:
    """Make the request for every input row, and yield the rows that are kept."""
    client = Client(context.provider, context.limits)
    client.check_key()
    if writes_text:
        note_writer(client.label)
    failures: list[tuple[Record, str]] = []

    def request_one(row: _PromptedRow, ask: Requester) -> list[Record]:
        try:
            return [{"input": row.record, "result": request(ask, client, row.record, row.prompt)}]
        except RequestError as error:
            failures.append((row.record, str(error)))
            raise

    total = sum(map(len, context.datasets))
    workload = Workload(
        items=_prompted_rows(template, context),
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
        context.note = f"{len(failures):,} of {total:,} requests failed"
    if runner.stopped:
        error = SoupError(
            f"{runner.stopped.reason} The replies so far are saved, so run it again to continue."
        )
        error.exit_code = runner.stopped.exit_code or 1
        raise error


def _model_step(template: str, request: RowRequest, *, writes_text: bool = False) -> PreparedStep:
    def run(context: StepContext) -> StepOutput:
        return context.write(_request_rows(template, request, context, writes_text=writes_text))

    return PreparedStep(run=run, uses_model=True)


def _prepare_llm_text(step: PipelineStep) -> PreparedStep:
    config = build(_LlmTextConfig, step.config)
    if not _has_placeholder(config.prompt):
        raise InputError("Its prompt has no {field}, so it would be the same for every row. Add one.")

    def add_reply(ask: Requester, client: Client, record: Record, prompt: str) -> Record:
        return record | {config.field or step.name: ask.text(client, chat_request(prompt, config.system))}

    return _model_step(config.prompt, add_reply, writes_text=True)


def _keep_if_accepted(ask: Requester, client: Client, record: Record, prompt: str) -> Record | str:
    return record if Judge(client).accepts(ask, prompt) else "the judge said no"


def _prepare_judge(step: PipelineStep) -> PreparedStep:
    template = build(_JudgeConfig, step.config).prompt
    if not _has_placeholder(template):
        template += "\n\n{row}"
    return _model_step(template, _keep_if_accepted)


LLM_TEXT = StepKind("llm_text", _prepare_llm_text)
JUDGE = StepKind("judge", _prepare_judge)

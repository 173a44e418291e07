"""`data ask`: an LLM answers a question about each row, and the answers become a column."""

import shlex
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import is_command_line, option_name
from soup_tui.engine.data.columns import (
    QUOTE,
    REASON,
    column_name,
    column_parts,
    save_column,
    saved_column_names,
)
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.structured_output import with_reply_schemas
from soup_tui.engine.query.columns import sql_name, sql_value
from soup_tui.engine.query.distribution import Distribution, distribution
from soup_tui.engine.query.select import Filter
from soup_tui.engine.synthesis.asking import report
from soup_tui.engine.synthesis.asking.asker import Asker
from soup_tui.engine.synthesis.asking.cache import AnswerCache
from soup_tui.engine.synthesis.asking.options import AskOptions
from soup_tui.engine.synthesis.asking.plan import Plan, make_plan
from soup_tui.engine.synthesis.asking.question import show_value
from soup_tui.engine.synthesis.asking.report import AskResult

if TYPE_CHECKING:
    import polars

_TRIAL_ROWS = 5
_MAX_TEXT_ANSWERS_SHOWN = 10


@Operation
def ask(data: Dataset, options: AskOptions, progress: Progress) -> AskResult:
    """An answer is yes or no, a number, one of your choices, or text. It comes with the model's reason, and
    with a quote from the row, which the app highlights.

    A few rows are tried first. Answers are saved by the row's content, so running it again, even after a
    crash or on another file, pays only for rows that are new or edited.
    """
    _check_column_is_free(data, column_name(options.column))
    question = options.typed_question
    with closing(Client(options, options)) as client:
        if options.structured_output:
            client.provider = with_reply_schemas(client.provider)
        with closing(AnswerCache(question, client, options.cache)) as cache:
            plan = make_plan(data, options, cache, progress)
            if plan.selected.is_empty():
                return AskResult(rows=0, summary="No row matches, so nothing was asked.")
            if options.dry_run:
                return _dry_run(plan, client)
            asker = Asker(data, options, client, cache)
            with asker.running(options.trial or plan.estimate.requests, progress):
                if options.trial:
                    return _trial(data, plan, asker, cache, options.trial)
                _ask_about_all(plan, asker, cache, progress)
            return _save(data, plan, asker, cache)


def _check_column_is_free(data: Dataset, column: str) -> None:
    """Earlier answers are free to get back, so they may be replaced. A score, with no quotes, may not."""
    if column.endswith((f"_{REASON}", f"_{QUOTE}")) and column.rpartition("_")[0] in saved_column_names(data):
        raise InputError(
            f"{column} names a part of another column. Give {option_name('column')} another name."
        )
    is_score = column in saved_column_names(data) and QUOTE not in column_parts(data, column)
    if is_score or column in map(str.lower, data.columns):
        kind = "score" if is_score else "field"
        raise InputError(
            f"The rows already have a {kind} {column}. Give {option_name('column')} another name."
        )


def _evenly_spaced(table: "polars.DataFrame", rows: int) -> "polars.DataFrame":
    """Files are often sorted, so their first rows may all have the same answer."""
    return table[np.linspace(0, len(table) - 1, min(rows, len(table))).round().astype(np.int64)]


def _lines_of(plan: Plan, asker: Asker, rows: "polars.DataFrame") -> "polars.DataFrame":
    """What the plan now says about these rows."""
    table = plan.table.join(rows.select("position"), on="position", maintain_order="left")
    return report.with_errors(table, asker.errors)


def _dry_run(plan: Plan, client: Client) -> AskResult:
    selected = plan.selected
    return AskResult(
        rows=len(selected),
        summary=f"Asking {client.label} would take {plan.estimate}. Nothing was sent.",
        findings=report.findings(selected, plan.options),
        requests=plan.estimate.requests,
        reused=_reused(plan) or None,
        estimate=plan.estimate._asdict(),
    )


def _trial(data: Dataset, plan: Plan, asker: Asker, cache: AnswerCache, rows: int) -> AskResult:
    """The same rows are picked each time, so that two wordings of a question can be compared."""
    distinct = plan.selected.drop_nulls("key").unique("key", keep="first", maintain_order=True)
    picked = _evenly_spaced(distinct, rows)
    asker.ask(picked.join(plan.unanswered, on="key", how="semi")["position"])
    after = plan.refreshed(cache)
    tried = _lines_of(after, asker, picked)
    _require_usable_answer(after, asker, tried)
    answers = report.row_answers(tried)
    remaining = f"The other rows will take {after.estimate}."
    return replace(
        _result(plan, asker, cache, tried),
        summary="This was a trial, and saved no column. A full run reuses these answers.",
        exhibits=[remaining, *(answer.evidence(data) for answer in answers)],
        estimate=after.estimate._asdict(),
        examples=answers,
    )


def _ask_about_all(plan: Plan, asker: Asker, cache: AnswerCache, progress: Progress) -> None:
    """Ask about every row that needs it, after a trial unless the model has shown that it can answer."""
    requests = plan.requests
    if requests.is_empty():
        return
    progress.note(f"{count(len(plan.unanswered), 'row')} to ask about: {plan.estimate}.")
    if not plan.has_usable_answer and len(requests) > _TRIAL_ROWS:
        picked = _evenly_spaced(requests, _TRIAL_ROWS)
        asker.ask(picked["position"])
        plan = plan.refreshed(cache)
        tried = _lines_of(plan, asker, picked)
        _require_usable_answer(plan, asker, tried)
        if asker.runner.stopped:
            return
        for answer in report.row_answers(tried):
            progress.note(f"  {answer}")
        progress.note(f"Judging by these, the other rows will take {plan.estimate}.")
        requests = requests.join(picked, on="key", how="anti", maintain_order="left")
    asker.ask(requests["position"])


def _require_usable_answer(plan: Plan, asker: Asker, tried: "polars.DataFrame") -> None:
    """Raise an error that says why, if no selected row has an answer."""
    if plan.has_usable_answer:
        return
    stopped = asker.runner.stopped
    found = report.findings(tried if len(tried) else plan.selected, plan.options)
    sentences = ["No row got a usable answer, so it stopped and saved no column."]
    if stopped:
        sentences.append(stopped.reason)
    sentences += [f"{finding.message.rstrip('.')}." for finding in found[:2]]
    if asker.errors and plan.options.structured_output:
        flag = option_name("structured_output", False)
        sentences.append(f"If the server refuses the JSON schema, use {flag}.")
    elif not stopped and tried["failure"].count():
        sentences.append("Try a larger model, or reword the question.")
    error = SoupError(" ".join(sentences))
    if stopped and stopped.exit_code:
        error.exit_code = stopped.exit_code
    raise error


def _reused(plan: Plan) -> int:
    return plan.selected["key"].count() - len(plan.unanswered)


def _result(before: Plan, asker: Asker, cache: AnswerCache, table: "polars.DataFrame") -> AskResult:
    """The figures and findings for the rows of this table."""
    answered = table["value"].count()
    return AskResult(
        rows=len(before.selected),
        summary="",
        findings=report.findings(table, before.options),
        kept=answered,
        failed=len(asker.errors),
        requests=asker.runner.requests,
        reused=_reused(before) or None,
        tokens=asker.runner.checkpoint.usage._asdict(),
        stopped=asker.runner.stopped,
        answered=answered,
        missing=len(table) - answered,
        cache=str(cache.path),
    )


def _save(data: Dataset, before: Plan, asker: Asker, cache: AnswerCache) -> AskResult:
    """Save the column, even of a run that was stopped, and report on it."""
    options = before.options
    plan = before.refreshed(cache)
    table = report.with_errors(plan.table, asker.errors)
    selected = table.filter("is_selected")
    _require_usable_answer(plan, asker, selected)

    values = table["value"]
    if values.dtype.is_float() and ((values == values.round()) & (values.abs() < 2**53)).all():
        values = values.cast(int)
    positions = table["position"].to_numpy()
    column = save_column(
        data, options.column, positions, values, reasons=table["reason"], quotes=table["quote"]
    )

    answers = _distribution(data, column, options)
    examples = report.examples(selected)
    result = _result(before, asker, cache, selected)
    return replace(
        result,
        summary=_summary(result, column, report.example_filter(column, selected["value"])),
        exhibits=[answers, *(example.evidence(data) for example in examples)],
        column=column,
        estimate=plan.estimate._asdict() if result.stopped else {},
        answers=answers.bins,
        examples=examples,
    )


def _distribution(data: Dataset, column: str, options: AskOptions) -> Distribution:
    # The user's own progress would raise if it has been cancelled.
    answers = distribution(data, Filter(where=f"{sql_name(column)} IS NOT NULL"), column, False, SILENT)
    answer_type = options.typed_question.type
    if answer_type == "yes-no":
        bins = [each._replace(label=show_value(each.label == sql_value(True))) for each in answers.bins]
        return Distribution(column, bins)
    if answer_type == "text" and len(answers.bins) > _MAX_TEXT_ANSWERS_SHOWN:
        return Distribution(column, answers.bins[:_MAX_TEXT_ANSWERS_SHOWN], "the most frequent answers")
    return answers


def _summary(result: AskResult, column: str, where: str) -> str:
    sentences = [f"The column {column} has an answer for {result.kept:,} of {count(result.rows, 'row')}."]
    if result.stopped:
        sentences = [result.stopped.reason, *sentences, "Run it again to continue."]
    flag = option_name("where", shlex.quote(where) if is_command_line() else where)
    return " ".join([*sentences, f"Filter by it with {flag}, or with f in Browse."])

"""`data review export`: turns reviewers' verdicts into DPO, KTO or SFT rows, or judgments for best-of-n."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Literal

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.decision import FLAG_VERBS, State, Verb, Verdict, ranking_of
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Tally
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record, encode
from soup_tui.engine.curation.edits import taken_out
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.disputes import disputes
from soup_tui.engine.data.output import WriteOptions, Written, check_target, output_option, write
from soup_tui.engine.data.output_chunks import at_positions
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.builtin.candidates import CANDIDATES
from soup_tui.engine.formats.example import Example, Kind, Turns
from soup_tui.engine.formats.message_writing import as_chatml, with_tools
from soup_tui.engine.formats.template_inputs import template_columns
from soup_tui.engine.privacy.redaction import without
from soup_tui.engine.storage.file_types import Line
from soup_tui.engine.synthesis.candidates import group_digest
from soup_tui.version import __version__

_MAX_VERIFIER_NAME_LENGTH = 128


@dataclass(frozen=True, kw_only=True)
class _Target:
    to: Literal["dpo", "kto", "sft", "judgments"] = option(
        "The rows to make: pairs, labelled replies, the good replies, or judgments for best-of-n."
    )
    output: Path = output_option()


@dataclass(frozen=True, kw_only=True)
class ReviewExportOptions(WriteOptions, _Target):
    pass


def _judged_replies(
    data: Dataset, row: Row, example: Example, verdict: str
) -> tuple[Turns, list[Turns], list[Turns]]:
    """Return the prompt, the replies that were judged good, and those judged worse or bad."""
    if ranking_of(verdict) and example.kind is Kind.PREFERENCE and row.record:
        # The reviewer ranked these replies as candidates, which overrules the row's own ratings.
        example = replace(row.reader, format=CANDIDATES).read(row.record)
    prompt, replies = example.prompt_and_replies()
    if example.kind is Kind.CANDIDATES:
        prompt = example.turns
        candidates = example.chosen
        ranking = ranking_of(verdict)
        unranked = [index for index in range(len(candidates)) if index not in ranking]
        replies = [(candidates[index],) for index in (*ranking, *unranked) if index < len(candidates)]
    if verdict == Verdict.TIE:
        return prompt, [], []
    if verdict in (Verdict.BAD, Verdict.BOTH_BAD):
        return prompt, [], replies
    good, bad = ([], replies) if example.label is False else (replies[:1], replies[1:])
    if State.EDITED in row.state and len(replies) == 1 and good:
        source = data.index.raw_record(row.position)
        # The unedited reply is the rejected one, but it must not bring back what was redacted.
        record = without(Row(0, 0, source, row.reader).record, taken_out(source, row.raw))
        original = row.edited(record).example if record else None
        if original and original.prompt_and_replies()[0] == prompt:
            bad = [reply for reply in original.prompt_and_replies()[1] if reply != good[0]]
    return prompt, good, bad


def _records(
    to: str, prompt: Turns, good: list[Turns], bad: list[Turns], *, is_ranked: bool
) -> Iterator[Record]:
    """Yield the training records of one judged row, in the format `to`."""
    messages = as_chatml(prompt)
    if to == "sft":
        context = tuple(turn.untrained() for turn in prompt)
        for reply in good:
            yield {"messages": as_chatml((*context, *reply))}
    elif to == "kto":
        # Of ranked candidates only the last is taken as bad, since the second best may well be fine.
        undesirable = bad[-1:] if is_ranked else bad
        for replies, label in ((good, True), (undesirable, False)):
            for reply in replies:
                yield {"prompt": messages, "completion": as_chatml(reply), "label": label}
    else:
        for chosen, rejected in product(good, bad):
            if chosen != rejected:
                yield {"prompt": messages, "chosen": as_chatml(chosen), "rejected": as_chatml(rejected)}


def _judgment(row: Row, verdict: str, reviewers: list[str]) -> Record:
    """Return a verdict on a group of candidates as the judgment that best-of-n reads."""
    group = row.record
    if not row.example or not group or group.get("group_digest") != group_digest(group):
        raise InputError(f"Row {row.number:,} is not as best-of-n wrote it; undo its edit, or export as sft.")
    ranking = ranking_of(verdict)
    return {
        "prompt_id": group["prompt_id"],
        "group_digest": group["group_digest"],
        "winner_idx": ranking[0] if ranking else None,
        "scores": [
            len(row.example.chosen) - ranking.index(index) if index in ranking else 0
            for index in range(len(row.example.chosen))
        ],
        "verifier": {
            "name": ", ".join(reviewers)[:_MAX_VERIFIER_NAME_LENGTH],
            "version": f"soup-tui {__version__} review",
        },
    }


def _export_row(data: Dataset, to: str, row: Row, tally: Tally) -> list[Line]:
    decisions = [
        decision
        for decision in data.journal.decisions(row.position)
        if decision.verb not in (Verb.EDIT, Verb.TAG, Verb.NOTE, *FLAG_VERBS)
    ]
    verdict = next(
        decision.reason for decision in reversed(decisions) if decision.verb in (Verb.JUDGE, Verb.RULE)
    )
    is_withdrawn = State.DISPUTED in row.state or decisions[-1].verb is Verb.DROP
    # A verdict settles a pair that the file left tied.
    blocking_issues = [issue for issue in row.issues if issue.blocking and issue.check != "tied_pair"]
    if blocking_issues and not is_withdrawn:
        tally.leave_out(row.number, blocking_issues)
    else:
        tally.add(row.number, ())
    if to == "judgments" and decisions[-1].verb is Verb.DROP and not blocking_issues:
        # best-of-n needs a judgment on every group, so a dropped one is exported with no winner.
        is_withdrawn = False
        verdict = Verdict.BAD
    if is_withdrawn or blocking_issues or row.example is None:
        return []
    reviewers = sorted(
        {decision.author for decision in decisions if decision.verb in (Verb.JUDGE, Verb.RULE)}
    )
    if to == "judgments":
        return [(row.number, encode(_judgment(row, verdict, reviewers)))]
    source = data.index.place(row.position) or f"{data.name}:{row.number}"
    provenance = {
        "source": source,
        "verdict": verdict,
        "reviewers": reviewers,
        "edited": State.EDITED in row.state,
    }
    records = _records(
        to, *_judged_replies(data, row, row.example, verdict), is_ranked=len(ranking_of(verdict)) > 1
    )
    return [
        (
            row.number,
            encode(
                with_tools(record, row.example) | template_columns(row.example) | {"provenance": provenance}
            ),
        )
        for record in records
    ]


@Operation
def review_export(data: Dataset, options: ReviewExportOptions, progress: Progress) -> Written:
    check_target(data, options.output, options)
    data.load(progress)
    judged = data.journal.judged
    if not len(judged):
        raise InputError(
            f"No row of {data.name} has been reviewed yet. Give verdicts on the Review screen first."
        )
    written = write(
        data,
        {options.output: at_positions(data, judged, progress, partial(_export_row, data, options.to))},
        options,
    )
    return replace(written, findings=[*disputes(data), *written.findings])

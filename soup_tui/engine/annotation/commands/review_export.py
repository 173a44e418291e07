"""`data review export`: turns reviewers' verdicts into DPO, KTO or SFT rows, or judgments for best-of-n."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, product
from pathlib import Path
from typing import Literal

from soup_tui.engine.annotation.reply_pairs import RatedReply, ReplyPairs
from soup_tui.engine.annotation.review_outcomes import Corrections, Outcome, outcome_of
from soup_tui.engine.annotation.training_rows import NothingToWriteError, TrainingRows
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.decision import Verdict, ranking_of
from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.findings import Tally
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record, encode
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.disputes import disputes
from soup_tui.engine.data.output import WriteOptions, Written, check_target, output_option, write
from soup_tui.engine.data.output_chunks import Piece, at_positions
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.builtin.candidates import CANDIDATES
from soup_tui.engine.formats.example import Example, Kind, Turns
from soup_tui.engine.formats.message_writing import as_chatml, with_tools
from soup_tui.engine.formats.template_inputs import template_columns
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


@dataclass(frozen=True, kw_only=True)
class ReviewExported(Written):
    """The result of `data review-export`, which fails if the verdicts give no row."""

    @property
    def exit_code(self) -> int:
        return SoupError.exit_code if self.passed and not self.written else super().exit_code


def _judged_replies(row: Row, example: Example, verdict: str) -> tuple[Turns, list[Turns], list[Turns]]:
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
    return (prompt, [], replies) if example.label is False else (prompt, replies[:1], replies[1:])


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


def _with_context(record: Record, example: Example) -> Record:
    return with_tools(record, example) | template_columns(example)


class _Export:
    """Turns the judged rows into output rows. Single replies wait until all are known, to be paired."""

    def __init__(self, data: Dataset, to: str) -> None:
        self._data = data
        self._rows = TrainingRows(data)
        self._to = to
        self._corrections = Corrections(data)
        self._single_replies = ReplyPairs()
        self._withdrawn = 0
        self._votes = Counter[int]()
        self.tally = Tally()

    def pieces(self, progress: Progress) -> Iterator[Piece]:
        judged = at_positions(self._data, self._data.journal.judged, progress, self._lines_of)
        is_empty = True
        for lines, tally in chain(judged, self._pairs_of_single_replies()):
            is_empty = is_empty and not lines
            self.tally.merge(tally)
            yield lines, tally
        if is_empty:
            raise NothingToWriteError

    def _pairs_of_single_replies(self) -> Iterator[Piece]:
        for chosen, rejected in self._single_replies.pairs():
            line = encode(self._rows.pair(chosen, rejected))
            yield [(self._data.index.number(chosen.position), line)], Tally()

    def _lines_of(self, row: Row, tally: Tally) -> list[Line]:
        outcome = outcome_of(self._data.journal.decisions(row.position))
        # A verdict settles a pair that the file left tied.
        blocking_issues = [issue for issue in row.issues if issue.blocking and issue.check != "tied_pair"]
        if blocking_issues and not outcome.is_withdrawn:
            tally.leave_out(row.number, blocking_issues)
        else:
            tally.add(row.number, ())
        if self._to == "judgments" and outcome.is_dropped and not blocking_issues:
            # best-of-n needs a judgment on every group, so a dropped one is exported with no winner.
            outcome = Outcome(Verdict.BAD, outcome.reviewers, is_dropped=False)
        self._withdrawn += outcome.is_withdrawn
        if outcome.is_withdrawn or blocking_issues or row.example is None or outcome.verdict is None:
            return []
        if self._to == "judgments":
            return [(row.number, encode(_judgment(row, outcome.verdict, outcome.reviewers)))]
        records = self._records_of(row, row.example, outcome.verdict, outcome.vote_on(row.example))
        return [
            (
                row.number,
                encode(
                    _with_context(record, row.example) | {"provenance": self._rows.provenance(row.position)}
                ),
            )
            for record in records
        ]

    def _records_of(self, row: Row, example: Example, verdict: str, vote: int) -> Iterator[Record]:
        prompt, good, bad = _judged_replies(row, example, verdict)
        if example.kind not in (Kind.PREFERENCE, Kind.CANDIDATES) and vote:
            self._votes[vote] += 1
            [reply] = good or bad
            original = None if self._to == "sft" else self._corrections.original_reply(row)
            if self._to == "dpo":
                self._add_single_reply(row, example, vote, original)
                return iter(())
            if original:
                good, bad = [reply], [original]
        return _records(self._to, prompt, good, bad, is_ranked=len(ranking_of(verdict)) > 1)

    def _add_single_reply(self, row: Row, example: Example, vote: int, original: Turns | None) -> None:
        prompt, [reply] = example.prompt_and_replies()
        # Tool calls and their results are context for the last turn, unless an edit has changed them.
        if not original or original[:-1] == reply[:-1]:
            prompt, reply, original = (*prompt, *reply[:-1]), reply[-1:], original and original[-1:]
        metadata = example.extra.get("metadata")
        pseudonym = metadata.get("context") if isinstance(metadata, dict) else None
        self._single_replies.add(
            RatedReply(
                position=row.position,
                context=_with_context({"prompt": as_chatml(prompt)}, example),
                reply=as_chatml(reply),
                hidden=[pseudonym, self._corrections.hidden_context(row)],
                verdict=vote,
                original=as_chatml(original) if original else None,
            )
        )

    def why_nothing(self) -> str:
        """Return why the verdicts gave no row, and what would give some."""
        kto = option_name("to", "kto")
        if not self.tally.rows:
            return (
                f"No row of {self._data.name} has been reviewed yet. "
                "Give verdicts on the Review screen first."
            )
        if self._to == "dpo" and self._votes:
            return (
                f"The single replies are {self._votes[1]:,} good and {self._votes[-1]:,} bad, but no good "
                f"one has the same context as a bad one, and none was corrected. {kto} needs no pairs."
            )
        if self._withdrawn + len(self.tally.left_out) == self.tally.rows:
            return (
                "Every reviewed row is disputed, was dropped or cannot be trained on. "
                "Settle, restore or repair some of them."
            )
        advice = "A tie gives no row." if self._to == "kto" else f"{kto} writes the bad ones."
        return f"No reply was judged good, or better than another. {advice}"

    def close(self) -> None:
        self._single_replies.close()


@Operation
def review_export(data: Dataset, options: ReviewExportOptions, progress: Progress) -> ReviewExported:
    """For DPO, a good single reply is paired with a bad one that has the same context, and a corrected reply
    with its original.
    """
    check_target(data, options.output, options)
    data.load(progress)
    with closing(_Export(data, options.to)) as export:
        try:
            written = write(data, {options.output: export.pieces(progress)}, options)
        except NothingToWriteError:
            written = Written(
                rows=export.tally.rows,
                summary=f"Nothing was written. {export.why_nothing()}",
                findings=export.tally.findings(),
                written=0,
                output=None,
            )
    return replace(ReviewExported(**vars(written)), findings=[*disputes(data), *written.findings])

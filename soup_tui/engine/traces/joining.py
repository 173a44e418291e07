"""Joins calls with the prompts and scores that other records of an export hold, and drops duplicates.

The join runs in a temporary SQLite database, so that an export need not fit in memory.
"""

import pickle
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.files import scratch_file
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record, encode
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.formats.api.responses import read_replies
from soup_tui.engine.traces.events import EDITED_OUTPUT, Prompt
from soup_tui.engine.traces.parsing import ParsedBatch, ParsedCall, TraceParser
from soup_tui.engine.traces.personal_data import personal_data, without_personal_data
from soup_tui.engine.traces.thumbs import ThumbsClassifier, TimedValue

# A call's `position` is its index among all the parsed items. For an earlier call, it is minus its number.
_CREATE_TABLES = """
CREATE TABLE calls (position INTEGER PRIMARY KEY, digest, id, trace, time, is_summary, is_decided);
CREATE TABLE scores (number, digest, call, trace, name_and_value, position);
CREATE TABLE prompts (number, key, prompt, is_used);
CREATE TABLE duplicates (position INTEGER PRIMARY KEY, reason);
"""
# Of a call's copies the last with decisions is kept, as it has those of the others too, or else the first.
_REMOVE_DUPLICATES = """
INSERT INTO duplicates SELECT position, 'the same call came before' FROM calls
    WHERE position >= 0 AND position NOT IN (
        SELECT coalesce(max(position) FILTER (WHERE is_decided), min(position)) FROM calls GROUP BY digest);
INSERT OR IGNORE INTO duplicates SELECT position, 'the calls of this trace are rows themselves' FROM calls
    WHERE position >= 0 AND is_summary AND trace IN (SELECT trace FROM calls WHERE NOT is_summary);
DELETE FROM calls WHERE position IN (SELECT position FROM duplicates);
CREATE INDEX by_key ON prompts (key);
"""
# Feedback on a whole trace is about its last answer, and not about the calls that led there.
_MATCH_SCORES = """
CREATE INDEX by_digest ON calls (digest);
CREATE INDEX by_id ON calls (id);
CREATE INDEX by_trace ON calls (trace, time);
UPDATE scores SET position = coalesce(
    (SELECT position FROM calls WHERE digest = scores.digest),
    (SELECT position FROM calls WHERE id = scores.call
        AND (scores.trace IS NULL OR trace IS NULL OR trace = scores.trace) ORDER BY position < 0, position),
    (SELECT position FROM calls WHERE trace = coalesce(scores.call, scores.trace)
        ORDER BY time DESC, position < 0, abs(position) DESC));
CREATE INDEX by_position ON scores (position);
"""
_SELECT_UNMATCHED = """
SELECT number, 'it is a score, and its call is not here' FROM scores
    WHERE position IS NULL AND number IS NOT NULL
UNION ALL
SELECT number, 'it is a prompt, and the file with its reply is not here' FROM prompts WHERE NOT is_used
"""


class EarlierCall(NamedTuple):
    """A row of an earlier output, for which an export may hold scores without holding the call."""

    number: int
    id: str | None
    trace: str | None
    time: str | None


def _assemble_request(pages: list[Prompt]) -> Record:
    """Return the request that these pages make up. Raises RowError if they conflict or one is missing."""
    if not pages:
        raise RowError("no_prompt", "its request was not found; give the file of requests too")
    distinct = [page for index, page in enumerate(pages) if page not in pages[:index]]
    pages = sorted(distinct, key=lambda page: page.start)
    if len(pages) == 1 and not pages[0].start and not pages[0].has_more:
        return pages[0].request
    messages: list[Any] = []
    for page in pages:
        if page.start < len(messages) or "messages" not in page.request:
            raise RowError("no_prompt", "several prompts have its id")
        if page.start > len(messages) or (page is pages[-1] and page.has_more):
            raise RowError("no_prompt", "a page of its prompt is missing")
        messages += page.request["messages"]
    return {"messages": messages}


def _join_stored_prompt(store: sqlite3.Connection, parser: TraceParser, item: ParsedCall) -> list[ParsedCall]:
    """Build the rows of a call that was waiting for its prompt, and mark that prompt as used.

    Any other item is returned as it is. Keys are stored as ASCII, since SQLite refuses lone surrogates.
    """
    if not item.pending_call:
        return [item]
    call, source = item.pending_call
    stored = store.execute(
        "UPDATE prompts SET is_used = 1 WHERE key = ? RETURNING prompt", (ascii(call.prompt_key),)
    )
    try:
        call = replace(call, input=_assemble_request([pickle.loads(prompt) for (prompt,) in stored]))
    except RowError as error:
        call = replace(call, skip_reason=call.skip_reason or error.issue.reason)
    return [completed for completed, _ in parser.build_rows(item.number, call, source)]


def _scores_between(
    store: sqlite3.Connection, first: int, last: int
) -> Iterator[tuple[int, dict[str, list[TimedValue]]]]:
    """Yield each position in this range that has scores, with the values of each score by its name."""
    rows = store.execute(
        "SELECT position, name_and_value FROM scores WHERE position BETWEEN ? AND ? ORDER BY position, rowid",
        (first, last),
    )
    for position, group in groupby(rows, itemgetter(0)):
        scores: dict[str, list[TimedValue]] = {}
        for _, pickled in group:
            name, timed = pickle.loads(pickled)
            if timed.value is not None:
                scores.setdefault(name, []).append(timed)
        yield position, scores


def _with_feedback(
    item: ParsedCall, scores: dict[str, list[TimedValue]], thumbs: ThumbsClassifier, parser: TraceParser
) -> ParsedCall:
    """Add `signal`, `feedback` and any edited output to a row."""
    feedback = {name: thumbs.merged(name, values) for name, values in scores.items()}
    edit: Record = {}
    with suppress(RowError, IndexError):
        edit[EDITED_OUTPUT] = read_replies(feedback.pop(EDITED_OUTPUT, None), is_model_call=False)[
            0
        ].turn.text

    fields = {"feedback": feedback} | edit
    signal = thumbs.signal_of_row(fields, item.signal, is_one_of_several=item.is_one_of_several)
    fields = {"signal": signal} | fields
    if (
        scores
        and parser.finds_personal_data
        and (pii_kinds := personal_data(fields, for_redaction=bool(parser.key)))
    ):
        item = item._replace(pii_kinds=item.pii_kinds | pii_kinds)
        if parser.key:
            fields = without_personal_data(fields, parser.key)
    if item.is_earlier:
        return item._replace(line=encode(fields))
    # Splicing the two JSON objects avoids decoding the row again.
    return item._replace(line=item.line[:-1] + b", " + encode(fields)[1:])


class TraceJoiner:
    """Joins parsed batches into finished rows.

    Afterwards, `sources` names the services that were seen, and `joined` counts the score and prompt records
    that found their call. `has_unreadable` is known by the time that the first item is.
    """

    def __init__(self, parser: TraceParser, score: str | None = None) -> None:
        self._parser = parser
        self._score = score
        self.thumbs = ThumbsClassifier(score)
        self.sources: set[str] = set()
        self.joined = 0
        self.has_unreadable = False

    def items(
        self, batches: Iterable[ParsedBatch], progress: Progress, earlier: Iterable[EarlierCall] = ()
    ) -> Iterator[ParsedCall]:
        """Yield a row or a skip reason for each call, in the export's order.

        Then yield the feedback on `earlier` calls that the export does not hold, and the unmatched records.
        """
        with (
            closing(sqlite3.connect("", check_same_thread=False)) as store,
            scratch_file() as spool,
        ):
            store.executescript(_CREATE_TABLES)
            store.executemany(
                "INSERT INTO calls VALUES (-?, NULL, ?, ?, ?, ?, 0)",
                # A row that stands for a whole trace has that trace's id.
                ((*call, call.id == call.trace) for call in earlier),
            )
            total = 0
            for batch in batches:
                self._insert(store, batch, total)
                pickle.dump(batch.items, spool)
                total += len(batch.items)
            if self._score and not self.thumbs.has_seen_score:
                raise InputError(
                    f"No trace has a score named {self._score}. "
                    f"Check the name, or leave out {option_name('score')}."
                )

            progress.update("joining", 0, 1)
            store.executescript(_REMOVE_DUPLICATES)
            if store.execute("SELECT 1 FROM scores").fetchone():
                store.executescript(_MATCH_SCORES)

            spool.seek(0)
            start = 0
            while start < total:
                progress.update("writing", start, total)
                items: list[ParsedCall] = pickle.load(spool)
                yield from self._completed(store, items, start)
                start += len(items)
            for position, scores in _scores_between(store, -sys.maxsize, -1):
                yield _with_feedback(
                    ParsedCall(-position, is_earlier=True), scores, self.thumbs, self._parser
                )
            for number, reason in store.execute(_SELECT_UNMATCHED):
                self.joined -= 1
                yield ParsedCall(number, skip_reason=reason)

    def _insert(self, store: sqlite3.Connection, batch: ParsedBatch, start: int) -> None:
        """Store a batch's keys, scores and prompts. `start` is the position of its first item."""
        self.sources |= batch.sources
        self.has_unreadable |= any(item.failed_check for item in batch.items)
        self.joined += len(batch.prompts) + sum(score.number is not None for score in batch.scores)
        for score in batch.scores:
            self.thumbs.observe(score.name, score.value)
        calls = (
            (
                start + keys.item_index,
                keys.digest,
                keys.id,
                keys.trace,
                keys.time,
                keys.is_summary,
                batch.items[keys.item_index].number in batch.decided,
            )
            for keys in batch.call_keys
        )
        store.executemany("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?)", calls)
        scores = (
            (
                score.number,
                score.digest,
                score.call,
                score.trace,
                pickle.dumps((score.name, TimedValue(score.value, score.time))),
            )
            for score in batch.scores
        )
        store.executemany("INSERT INTO scores VALUES (?, ?, ?, ?, ?, NULL)", scores)
        prompts = ((number, ascii(prompt.key), pickle.dumps(prompt)) for number, prompt in batch.prompts)
        store.executemany("INSERT INTO prompts VALUES (?, ?, ?, 0)", prompts)

    def _completed(
        self, store: sqlite3.Connection, items: list[ParsedCall], start: int
    ) -> Iterator[ParsedCall]:
        """Yield a batch's items with their prompts and feedback."""
        bounds = start, start + len(items) - 1
        duplicates = dict(store.execute("SELECT * FROM duplicates WHERE position BETWEEN ? AND ?", bounds))
        scores = dict(_scores_between(store, *bounds))
        for position, item in enumerate(items, start):
            if position in duplicates:
                yield ParsedCall(item.number, skip_reason=duplicates[position])
                continue
            for completed in _join_stored_prompt(store, self._parser, item):
                if completed.skip_reason:
                    yield completed
                else:
                    yield _with_feedback(completed, scores.get(position, {}), self.thumbs, self._parser)

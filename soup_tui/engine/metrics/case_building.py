"""Turns rows into test cases: one for each reply that training would learn from."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import suppress

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.hashing import hash_bytes
from soup_tui.engine.core.records import Record
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Example, Kind, Role, Turn, Turns, text_turn
from soup_tui.engine.formats.markup.families import EOS_TOKENS
from soup_tui.engine.inference.reply_reading import read_reply
from soup_tui.engine.metrics.case import Case

# These have no prompt to generate from, so only their loss is measured.
_LOSS_ONLY_KINDS = (Kind.TEXT, Kind.SEGMENTS, Kind.PRE_TOKENIZED)
_ROWS_TO_LOOK_OVER = 1000


def sample_rows(rows: Iterable[tuple[int, Row]], limit: int, seed: int = 0) -> list[tuple[int, Row]]:
    """A random sample of rows, each given with its dataset's number, in their order.

    The draw depends on the content, so a larger sample contains a smaller one, whose replies are reused.
    """
    salt = b"%d " % seed
    sample = heapq.nsmallest(limit, rows, key=lambda entry: hash_bytes(salt + entry[1].raw))
    return sorted(sample, key=lambda entry: (entry[0], entry[1].number))


def cases_of(row: int, record: Record, example: Example, *, last_reply_only: bool = False) -> list[Case]:
    """A row's cases.

    Each reply is asked for after the row's own earlier turns. Raises RowError if none is.
    """
    cases = [
        Case(
            row=row,
            record=record,
            example=example,
            prompt=prompt,
            reference=reference and as_read_reply(reference, example),
        )
        for prompt, reference in _prompts_and_references(example)
    ]
    if not cases:
        raise RowError("nothing_to_train", "it has no prompt with a reply to ask for")
    return cases[-1:] if last_reply_only else cases


def cases_if_any(index: int, row: Row, *, last_reply_only: bool = False) -> list[Case]:
    """The same as `cases_of`, but a row that cannot be read or asks for nothing has none."""
    if row.record is not None and row.example is not None:
        with suppress(RowError):
            return cases_of(index, row.record, row.example, last_reply_only=last_reply_only)
    return []


def some_cases(datasets: Iterable[Dataset]) -> Iterator[Case]:
    """The cases of rows from all over these datasets."""
    for data in datasets:
        for row in data.evenly(_ROWS_TO_LOOK_OVER):
            yield from cases_if_any(row.position, row)


def _prompts_and_references(example: Example) -> Iterator[tuple[Turns, Turn | None]]:
    turns = example.turns
    if example.kind is Kind.CHAT:
        for index, turn in enumerate(turns):
            has_prompt = any(earlier.role is not Role.ASSISTANT for earlier in turns[:index])
            if turn.role is Role.ASSISTANT and has_prompt and turn.is_trained_reply:
                yield turns[:index], turn
    elif example.kind in _LOSS_ONLY_KINDS:
        yield (), text_turn(Role.ASSISTANT, "".join(turn.text for turn in turns))
    elif example.kind is Kind.COMPLETION:
        yield turns[:-1], _without_eos(turns[-1])
    elif example.kind is Kind.PROMPT:
        yield turns, None if example.reference is None else text_turn(Role.ASSISTANT, example.reference)
    elif example.kind is Kind.CANDIDATES:
        yield turns, None
    elif example.kind in (Kind.PREFERENCE, Kind.EMBEDDING):
        yield turns, example.chosen[0]
    elif example.kind is Kind.LABELLED:
        prompt, [reply] = example.prompt_and_replies()
        if prompt and reply:
            yield prompt, reply[0]
    else:
        raise RowError("wrong_kind", f"{example.kind} rows cannot be evaluated")


def as_read_reply(reference: Turn, example: Example) -> Turn:
    """Reasoning and calls that a row spells out in its text are taken apart, as in a model's reply."""
    if reference.calls or reference.reasoning or example.kind in (*_LOSS_ONLY_KINDS, Kind.EMBEDDING):
        return reference
    read = read_reply(reference.text, stopped=True, tools=example.tools)
    return read.as_turn() if read.calls or read.reasoning else reference


def _without_eos(completion: Turn) -> Turn:
    """Some datasets spell out the EOS token, which is no part of the answer."""
    for token in EOS_TOKENS:
        if completion.text.endswith(token):
            return text_turn(Role.ASSISTANT, completion.text.removesuffix(token))
    return completion

"""Hashes that tell whether two rows are the same, or two versions of one row, in whatever format.

They cover all that is trained, character for character, and no other field. They are never stored.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.hashing import Hashes, mixed
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import original_text
from soup_tui.engine.curation.identity import exact_digest, turn_content
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.formats.example import Example, Role, Text, Turn
from soup_tui.engine.runtime.batch_map import batch_map

Indexes = NDArray[np.int64]
# A row with this key is matched to no other by it.
NO_KEY = np.uint64(0)
# Each call to Polars has a fixed cost, which larger batches spread over more rows.
BATCH_ROWS = 16_384
_SEPARATOR = "\x1f"
# An opening or an ending is at most this long, and a shorter text than the minimum identifies nothing.
_EDGE_CHARACTERS = 48
_MIN_EDGE_CHARACTERS = 16
_PLAIN_ROLES = ([Role.ASSISTANT], [Role.USER, Role.ASSISTANT], [Role.USER, Role.ASSISTANT, Role.ASSISTANT])


class RowKeys(NamedTuple):
    """Arrays with an entry for each row.

    `content` covers the whole example. `prompt` and `reply` leave out the system prompt and the tools.
    `opening` and `ending` are of its first and last few words, of which an edit usually spares one.
    """

    number: Indexes
    content: Hashes
    prompt: Hashes
    reply: Hashes
    opening: Hashes
    ending: Hashes

    @classmethod
    def join(cls, parts: Iterable["RowKeys"]) -> "RowKeys":
        empty = cls(np.empty(0, np.int64), *[np.empty(0, np.uint64)] * (len(cls._fields) - 1))
        return cls._make(map(np.concatenate, zip(empty, *parts, strict=True)))


# A row's system prompt, prompt and reply, and a digest of the rest if it has more than those.
_Texts = tuple[str, str, str, str]


def keys_of_dataset(data: Dataset, progress: Progress) -> RowKeys:
    """The keys of the rows in the curated view."""
    batches = data.batches(progress, BATCH_ROWS)
    return RowKeys.join(batch_map(_keys_of_batch, batches, data.index.size, "comparing the rows", progress))


def keys_of_dropped(data: Dataset, progress: Progress) -> Iterator[RowKeys]:
    """The keys of the rows that the curated view leaves out, a batch at a time."""
    for batch in data.batches(progress, BATCH_ROWS):
        if indexes := sorted(batch.dropped()):
            raws = batch.raws()
            yield keys_of_rows(batch.row(index, raws[index]) for index in indexes)


def keys_of_rows(rows: Iterable[Row]) -> RowKeys:
    numbers = []
    texts = []
    for row in rows:
        numbers.append(row.number)
        texts.append(_texts_of_row(row))
    return _hash(numbers, texts)


def _keys_of_batch(batch: Batch) -> RowKeys:
    structs, other_rows = batch.decoded()
    plain = batch.reader.format and batch.reader.format.plain
    numbers = []
    texts: list[_Texts] = []
    for index, (number, struct) in enumerate(zip(batch.slice.numbers, structs, strict=True)):
        # Plain rows take a fast path, which builds no Example.
        parts = plain.split(struct) if plain and struct is not None else None
        if parts and len(parts) == 2:
            texts.append((parts[0], "", parts[1], ""))
        elif parts:
            texts.append((parts[0], parts[1], _SEPARATOR.join(parts[2:]), ""))
        elif struct is not None or index in other_rows:
            texts.append(_texts_of_row(other_rows.get(index) or batch.row(index, b"", struct)))
        else:
            continue
        numbers.append(number)
    return _hash(numbers, texts)


def _texts_of_row(row: Row) -> _Texts:
    example = row.example
    if example is None:
        return "", "", _as_utf8(original_text(row.raw)), ""
    turns = example.all_turns
    system = turns[:1] if turns and turns[0].role is Role.SYSTEM else ()
    dialogue = turns[len(system) :]
    prompt = [turn for turn in dialogue if turn.role is not Role.ASSISTANT]
    reply = [turn for turn in dialogue if turn.role is Role.ASSISTANT]
    is_plain = [turn.role for turn in dialogue] in _PLAIN_ROLES and _has_only_text(example)
    rest = "" if is_plain else f"{exact_digest(example)} {example.label} {example.tokens}"
    return _text_of(system), _text_of(prompt), _text_of(reply), rest


def _has_only_text(example: Example) -> bool:
    others = example.label, example.score, example.tokens
    return (
        all(other is None for other in others)
        and not (example.tools or example.step_labels or example.training_details)
        and all(turn.train is not False for turn in example.all_turns)
        and all(type(part) is Text for turn in example.all_turns for part in turn.parts)
    )


def _text_of(turns: Iterable[Turn]) -> str:
    return _as_utf8(_SEPARATOR.join(map(turn_content, turns)))


def _as_utf8(text: str) -> str:
    """Polars cannot hold a lone surrogate."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _hash(numbers: list[int], texts: list[_Texts]) -> RowKeys:
    import polars as pl

    if not texts:
        return RowKeys.join([])
    names = "system", "prompt", "reply", "rest"
    frame = pl.DataFrame(list(zip(*texts, strict=True)), dict.fromkeys(names, pl.String), orient="col")
    system, prompt, reply, rest = map(pl.col, names)

    def key(text: pl.Expr, min_characters: int) -> pl.Expr:
        is_long_enough = text.str.head(min_characters).str.len_chars() == min_characters
        return pl.when(is_long_enough).then(text.hash()).otherwise(pl.lit(int(NO_KEY), pl.UInt64))

    opening = (prompt + reply.str.head(_EDGE_CHARACTERS)).str.head(_EDGE_CHARACTERS)
    columns = frame.select(
        system=system.hash(),
        prompt=key(prompt, 1),
        reply=reply.hash(),
        rest=rest.hash(),
        opening=key(opening, _MIN_EDGE_CHARACTERS),
        ending=key(reply.str.tail(_EDGE_CHARACTERS), _MIN_EDGE_CHARACTERS),
    )
    keys = {column.name: column.to_numpy() for column in columns}
    content = mixed(keys.pop("system"), keys["prompt"], keys["reply"], keys.pop("rest"))
    return RowKeys(number=np.array(numbers, np.int64), content=content, **keys)

"""Finds the rows that must stay in one split, or held-out rows would leak into training.

Rows are related if they are exact or near duplicates, share a prompt, or share the value of a chosen field.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.hashing import Words, hash_bytes
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.duplicates.rule import THRESHOLD, field_text, sides_of
from soup_tui.engine.duplicates.signatures import MIN_SAMPLE_ROWS, RowTexts, Signatures, Signer
from soup_tui.engine.duplicates.store import SignatureStore
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.formats.example import Example, Media, Role
from soup_tui.engine.privacy.canaries import is_carrier
from soup_tui.engine.runtime.batch_map import batch_map

Keys = NDArray[np.uint64]
# A row with this key is related to no other row by it.
NO_KEY = np.uint64(0)
# Hashing is quick, so worker processes pay off only on large data.
_HASHING_COST = 0.3


class Relations(NamedTuple):
    """Arrays with one entry for each row. Rows with the same key in any array of keys are related."""

    # The index of the row's dataset, and the row's number and position there.
    dataset: NDArray[np.int64]
    number: NDArray[np.int64]
    position: NDArray[np.int64]

    content: Keys
    prompt: Keys
    field: Keys
    near_duplicate_cluster: Keys
    # Orders the rows at random. It relates none.
    shuffle_key: Keys
    # A canary only works if it is trained on, so it is never held out.
    is_canary: NDArray[np.bool_]

    def take(self, indexes: NDArray[np.int64]) -> "Relations":
        return Relations._make(column[indexes] for column in self)


@dataclass(frozen=True)
class _BatchKeys:
    positions: list[int]
    signatures: Signatures
    prompts: Keys
    fields: Keys
    is_canary: list[bool]


def relate(
    datasets: Sequence[Dataset], group_by: str | None, progress: Progress, stops: Sequence[int | None] = ()
) -> Relations:
    """Computes the Relations of the readable rows in the curated view of each dataset, up to its stop.

    Near duplicates are found at dedup's default threshold.
    """
    first = datasets[0]
    first.index.reach(MIN_SAMPLE_ROWS)
    hash_batch = partial(_hash_batch, Signer().fitted_to(first), group_by)
    dataset_indexes = []
    positions = []
    prompts = []
    fields = []
    shuffle_keys = []
    is_canary = []
    with SignatureStore(THRESHOLD) as store:
        for index, data in enumerate(datasets):
            stop = stops[index] if stops else None
            work = _HASHING_COST * data.index.size if stop is None else 0
            for keys in batch_map(hash_batch, data.batches(progress, stop=stop), work, "grouping", progress):
                store.add(keys.signatures)
                dataset_indexes.append(np.full(len(keys.positions), index))
                positions.append(np.array(keys.positions, np.int64))
                prompts.append(keys.prompts)
                fields.append(keys.fields)
                shuffle_keys.append(keys.signatures.caseless)
                is_canary.append(np.array(keys.is_canary, np.bool_))
        relations = Relations(
            dataset=np.concatenate(dataset_indexes),
            number=store.numbers(),
            position=np.concatenate(positions),
            content=store.exact_hashes(),
            prompt=np.concatenate(prompts),
            field=np.concatenate(fields),
            # Cluster labels start at 0, which is NO_KEY.
            near_duplicate_cluster=store.clusters(progress).astype(np.uint64) + np.uint64(1),
            shuffle_key=np.concatenate(shuffle_keys),
            is_canary=np.concatenate(is_canary),
        )
    if group_by and not relations.field.any():
        raise InputError(f"No row has the field {group_by}{suggestion(group_by, first.columns)}")
    return relations


def _hash_batch(signer: Signer, group_by: str | None, batch: Batch) -> _BatchKeys:
    structs, other_rows = batch.decoded(finds_markup=False)
    plain = batch.reader.format and batch.reader.format.plain
    raws = batch.raws() if group_by else []
    positions = []
    texts = []
    prompts = []
    fields = []
    for index, struct in enumerate(structs):
        # Plain rows take a fast path, which builds no Example.
        parts = plain.split(struct) if plain and struct is not None else None
        if parts:
            sides = parts[1:]
            context = ""
            prompt = sides[0] if len(sides) > 1 else ""
        elif struct is not None or (index in other_rows and other_rows[index].record is not None):
            sides, context, prompt = _texts_of(other_rows.get(index) or batch.row(index, b"", struct))
        else:
            continue
        positions.append(batch.slice.start + index)
        # Unlike in dedup, rows with different labels or system prompts can still be the same row.
        texts.append(RowTexts(batch.slice.numbers[index], sides, context, ""))
        prompts.append(prompt)
        fields.append(_field_key(batch.row(index, raws[index]), group_by) if group_by else 0)
    prompt_words = Words.of(prompts)
    return _BatchKeys(
        positions=positions,
        signatures=signer.sign(texts),
        prompts=np.where(prompt_words.counts > 0, prompt_words.whole(), NO_KEY),
        fields=np.array(fields, np.uint64),
        is_canary=list(map(is_carrier, prompts)),
    )


def _texts_of(row: Row) -> tuple[tuple[str, ...], str, str]:
    """Returns a row's sides, its media and tool calls as one text, and its first prompt."""
    example = row.example
    if example is None:
        return (field_text(row.record),), "", ""
    calls = [(call.name, call.arguments) for turn in example.all_turns for call in turn.calls]
    media_and_calls = [*(media.source for media in example.media), *calls]
    context = field_text(media_and_calls) if media_and_calls else ""
    return tuple(sides_of(example).texts.values()), context, _first_prompt(example)


def _first_prompt(example: Example) -> str:
    """Returns the first user turn, which a conversation shares with its longer and regenerated versions."""
    for turn in example.turns:
        if turn.role is Role.USER:
            media = [field_text(part.source) for part in turn.parts if isinstance(part, Media)]
            return " ".join([turn.text, *media])
    return ""


def _field_key(row: Row, field: str) -> int:
    value = lookup(row.record, field)
    if value in (None, ""):
        return int(NO_KEY)
    return hash_bytes(field_text(value).encode(errors="surrogatepass"))

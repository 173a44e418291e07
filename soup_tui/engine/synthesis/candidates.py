"""The candidates and judgments files of `data best-of-n`. docs/formats.md describes both.

A group is one prompt with its sampled replies. A judgment names its group's digest, so that it cannot be
applied to other replies than those that were judged.
"""

import hashlib
import math
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec.structs import replace

from soup_tui.engine.core.errors import InputError, require_known_version
from soup_tui.engine.core.json_spelling import SpelledRecord, encode_spelled
from soup_tui.engine.core.records import Record, decode, encode
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset, open_dataset
from soup_tui.engine.formats.builtin.candidates import candidate_fields, read_candidate
from soup_tui.engine.formats.example import Example, Kind, Role, Turn, text_turn
from soup_tui.engine.formats.fields import Fields
from soup_tui.engine.formats.message_reading import read_turns
from soup_tui.engine.formats.message_writing import as_chatml, with_tools
from soup_tui.engine.formats.template_inputs import read_template_inputs, template_columns
from soup_tui.engine.inference.reply_checkpoint import digest
from soup_tui.engine.storage.header_record import CANDIDATES_SCHEMA
from soup_tui.engine.synthesis.reply_prompts import Prompt
from soup_tui.engine.synthesis.reply_rows import plain_prompt

VERSION = 2
_ShortText = Annotated[str, msgspec.Meta(min_length=1, max_length=128)]


class _Verifier(msgspec.Struct):
    name: _ShortText
    version: _ShortText


class Judgment(msgspec.Struct):
    """The scores of one group's candidates. `winner_idx` is None if none of them is good."""

    prompt_id: str
    group_digest: str
    winner_idx: int | None
    scores: list[float]
    verifier: _Verifier


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def group_digest(group: Record) -> str:
    return digest({key: value for key, value in group.items() if key != "group_digest"})


def make_group(index: int, prompt: Prompt, replies: list[Turn], sampler: Record) -> Record:
    """The record for one prompt and its candidate replies. `sampler` holds the sampling settings."""
    context = prompt.context
    stored_prompt = plain_prompt(context) or as_chatml(context.turns)
    prompt_digest = text_digest(stored_prompt) if isinstance(stored_prompt, str) else digest(stored_prompt)
    group = {
        "prompt_index": index,
        "source_line": prompt.row.number,
        "prompt_id": f"{index}-{prompt_digest[:16]}",
        "prompt_sha256": prompt_digest,
        "prompt": stored_prompt,
        "candidates": [
            {"index": position} | candidate_fields(reply) | {"sha256": text_digest(reply.text)}
            for position, reply in enumerate(replies)
        ],
        "sampler": sampler,
    }
    group = with_tools(group, context) | template_columns(context)
    if columns := prompt.columns_beside_new_reply:
        # As text, so that each value keeps its spelling.
        group["columns"] = encode_spelled(columns).decode()
    return group | {"group_digest": group_digest(group)}


def context_of(group: Record) -> Example:
    """The conversation that a group's candidates reply to."""
    prompt = group["prompt"]
    turns = (text_turn(Role.USER, prompt),) if isinstance(prompt, str) else read_turns(prompt, "prompt")
    context = Example(Kind.PROMPT, turns, tools=tuple(group.get("tools", ())), extra=group)
    return replace(read_template_inputs(Fields(group), context), extra={})


def reply_of(group: Record, index: int) -> Turn:
    """One of a group's candidates."""
    return Turn(Role.ASSISTANT, read_candidate(group["candidates"][index]).parts)


def columns_of(group: Record) -> SpelledRecord:
    """The other columns of a group's source row."""
    line = group.get("columns", "{}").encode()
    return SpelledRecord(decode(line), line)


def header(prompts: int, sampler: Record) -> Record:
    """The first record of a candidates file."""
    return {"schema": CANDIDATES_SCHEMA, "version": VERSION, "prompt_count": prompts, "sampler": sampler}


def read_groups(data: Dataset) -> Iterator[Record]:
    """The groups of a candidates file. Raises InputError if it has changed since it was written."""
    stored_header = data.index.header
    file_header = decode(stored_header) if stored_header else {}
    if file_header.get("schema") != CANDIDATES_SCHEMA:
        raise InputError(
            f"{data.name} is not a candidates file. Write one with {option_name('export_candidates')}."
        )
    require_known_version(data.name, file_header.get("version"), VERSION)
    groups = 0
    for row in data.rows():
        groups += 1
        if not row.record or row.record.get("group_digest") != group_digest(row.record):
            raise InputError(
                f"Line {row.number:,} of {data.name} has changed since it was written. Use the original file."
            )
        yield row.record
    if groups != file_header.get("prompt_count"):
        raise InputError(
            f"{data.name} has {groups:,} prompts, but its header says {file_header.get('prompt_count')}. "
            "Use the original file."
        )


def with_judgments(groups: Iterable[Record], path: Path) -> Iterator[tuple[Record, Judgment]]:
    """Each group with its judgment from a file. Raises InputError unless they match one to one."""
    # An empty name gives a database on disk that is deleted when it is closed.
    with closing(sqlite3.connect("")) as index:
        _index_judgments(index, path)
        for group in groups:
            prompt_id = group["prompt_id"]
            stored = index.execute("SELECT line, record FROM judgments WHERE id = ?", (prompt_id,)).fetchone()
            if not stored:
                raise InputError(f"{path} has no judgment of the prompt {prompt_id}. Judge every prompt.")
            line, record = stored
            judgment = msgspec.json.decode(record, type=Judgment)
            if mismatch := _mismatch(judgment, group):
                raise InputError(f"Line {line:,} of {path} {mismatch}.")
            index.execute("DELETE FROM judgments WHERE id = ?", (prompt_id,))
            yield group, judgment
        [unused_line] = index.execute("SELECT min(line) FROM judgments").fetchone()
        if unused_line:
            raise InputError(
                f"Line {unused_line:,} of {path} judges a prompt that is not among the candidates."
            )


def _index_judgments(index: sqlite3.Connection, path: Path) -> None:
    index.execute("CREATE TABLE judgments (id TEXT PRIMARY KEY, line INTEGER, record BLOB)")
    for row in open_dataset(path, raw=True).rows():
        try:
            judgment = msgspec.convert(row.record, Judgment)
            index.execute(
                "INSERT INTO judgments VALUES (?, ?, ?)", (judgment.prompt_id, row.number, encode(row.record))
            )
        except ValueError as error:
            raise InputError(f"Line {row.number:,} of {path} is not a judgment: {error}.") from None
        except sqlite3.IntegrityError:
            raise InputError(
                f"Line {row.number:,} of {path} judges a prompt a second time. Keep one of the two."
            ) from None


def _mismatch(judgment: Judgment, group: Record) -> str | None:
    """Why a judgment cannot be applied to a group, if it cannot."""
    scores = judgment.scores
    if judgment.group_digest != group["group_digest"]:
        return "judges other candidates: its group_digest differs"
    if len(scores) != len(group["candidates"]) or not all(map(math.isfinite, scores)):
        return f"needs {len(group['candidates'])} finite scores"
    if judgment.winner_idx not in (None, scores.index(max(scores))):
        return "has a winner_idx that is not the index of its first top score"
    return None

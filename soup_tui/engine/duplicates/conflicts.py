"""Finds the rows that give contradictory short answers to the same prompt."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from soup_tui.engine.answers.short_answers import unwrapped
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.words import literal_lines
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.duplicates.contradiction import (
    fixed_forms_differ,
    instructions_of,
    is_open_ended,
    names_differ,
)
from soup_tui.engine.duplicates.rule import sides_of

# A prompt with more different replies than this is asking for variety. The second limit is for free text.
_MAX_REPLIES = 20
_MAX_FREE_REPLIES = 3
# A dataset in which free-text replies differ this often lists several valid answers on purpose.
_BY_DESIGN_SHARE = 0.1
_BY_DESIGN_ROWS = 20


class Conflict(NamedTuple):
    """Says that `row` gives `reply` to a prompt to which row `other` gives `other_reply`."""

    row: int
    reply: str
    other: int
    other_reply: str


def find_conflicts(data: Dataset, groups: Sequence[Sequence[int]], progress: Progress) -> list[Conflict]:
    """Examines groups of rows that have the same words in their prompts, and different short replies."""
    certain: dict[int, Conflict] = {}
    in_free_text: dict[int, Conflict] = {}
    for done, numbers in enumerate(groups):
        progress.update("comparing answers", done, len(groups))
        if len(numbers) > _MAX_REPLIES:
            continue
        for instructions, replies in _by_prompt(data, numbers):
            for (row, reply), (other, other_reply) in combinations(replies.items(), 2):
                differs = fixed_forms_differ(instructions, reply, other_reply)
                found = certain
                if differs is None and len(replies) <= _MAX_FREE_REPLIES:
                    differs = names_differ(instructions, reply, other_reply)
                    found = in_free_text
                if differs:
                    found.setdefault(row, Conflict(row, reply, other, other_reply))
                    found.setdefault(other, Conflict(other, other_reply, row, reply))
    if len(in_free_text) >= max(_BY_DESIGN_ROWS, _BY_DESIGN_SHARE * len(data)):
        in_free_text.clear()
    return sorted((in_free_text | certain).values())


def _by_prompt(data: Dataset, numbers: Iterable[int]) -> Iterator[tuple[str, dict[int, str]]]:
    """Yields the instructions of each prompt that may have only one answer, with its rows' replies."""
    replies: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for number in numbers:
        row = data.row_at(data.index.position(number))
        if row.example is None or row.example.label is False or not row.usable:
            continue
        texts = sides_of(row.example).texts
        # A query for an embedding model may have many positives, and its sides have other names.
        if "reply" in texts:
            # Letter case and indentation can change the answer, but a sentence's first capital does not.
            prompt = literal_lines(texts["prompt"])
            replies[prompt[:1].lower() + prompt[1:]][number] = unwrapped(texts["reply"])
    for prompt, by_row in replies.items():
        instructions = instructions_of(prompt)
        if len(by_row) > 1 and not is_open_ended(instructions):
            yield instructions, by_row

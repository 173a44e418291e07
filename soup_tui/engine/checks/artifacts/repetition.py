"""Finds replies that are stuck in a loop, and tells them from repetition that is meant."""

import re
from collections.abc import Iterator

from soup_tui.engine.checks.faults import Fault
from soup_tui.engine.checks.loops import Loop, find_loop
from soup_tui.engine.checks.requests import request_of
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.text_regions import is_code_line
from soup_tui.engine.core.text import clip

_ASKS_FOR_REPETITION = re.compile(
    r"\brepe[at]t?|\b(?:\d++|\w++ty|\w++teen|five|six|seven|eight|nine|ten|twelve|hundred|thousand) "
    r"(?:times|copies)\b|over and over|\b(?:chant|mantra|filler|loop)|\b(?:output|print)s?\b"
    r"|重复|[遍次]|繰り返|répét|repit|wiederhol|повтор",
    re.IGNORECASE,
)
_ASKS_FOR_VERSE = re.compile(
    r"\b(?:song|lyric|chorus|refrain|poem|rap\b|lullab|jingle)|[歌诗]", re.IGNORECASE
)
# One label or value for each of many items may well be the same one.
_ASKS_FOR_LABELS = re.compile(r"\b(?:each|every|label|tag|classif|sequence|dna\b|csv\b)", re.IGNORECASE)
_MAX_REFRAINS = 12
_MAX_STATEMENTS = 30
_MAX_LABEL_WORDS = 3
# A model that falls into a loop stays in it, so the end of a very long text is enough.
_LAST_CHARACTERS = 50_000
# A document may quote a chant or a form, and is worth dropping only if a loop is this much of it.
_MIN_SHARE = 0.2
_MIN_CHARACTERS = 50
_SHOWN_CHARACTERS = 60


def repetition_loops(sample: Sample) -> Iterator[Fault]:
    for reply in sample.replies:
        loop = find_loop(reply[-_LAST_CHARACTERS:]) if len(reply) >= _MIN_CHARACTERS else None
        if loop is None:
            continue
        is_part_of_document = not sample.prompt and len(loop.unit) * loop.repeats < _MIN_SHARE * len(reply)
        if not is_part_of_document and not _is_meant(loop, request_of(sample)[-_LAST_CHARACTERS:]):
            shown = clip(" ".join(loop.unit.split()), _SHOWN_CHARACTERS)
            # A short unit such as "to" is highlighted only where it repeats.
            first_line = (loop.unit * 2).strip().partition("\n")[0].strip()
            yield Fault(first_line, f"“{shown}” comes {loop.repeats:,} times in a row.")


def _is_meant(loop: Loop, request: str) -> bool:
    if _ASKS_FOR_REPETITION.search(request) or find_loop(request):
        return True
    if loop.repeats <= _MAX_REFRAINS and _ASKS_FOR_VERSE.search(request):
        return True
    if loop.repeats <= _MAX_STATEMENTS and is_code_line(loop.unit):
        return True
    return len(loop.unit.split()) <= _MAX_LABEL_WORDS and bool(_ASKS_FOR_LABELS.search(request))

"""Word diffs: side by side for a pair's replies, and in one text for a duplicate."""

import re
from os.path import commonprefix
from typing import NamedTuple

from rapidfuzz.distance import Indel

from soup_tui.display.document import Block, Document, Styled, Tone, labelled
from soup_tui.engine.core.words import UNSPACED
from soup_tui.engine.duplicates.rule import sides_of
from soup_tui.engine.formats.example import Example, Role

_WORD = re.compile(rf"(?:[{UNSPACED}]|[^\W{UNSPACED}]+|\S)\s*|\s+")
# The alignment's memory use is the product of both lengths, so words past this count as different.
_MAX_WORDS = 30_000
# Unrelated texts share "the" and commas by chance, so a shorter match counts only between similar texts.
_MIN_MATCH_WORDS = 3
_SIMILARITY_FOR_SHORT_MATCHES = 0.6
_CONTEXT_CHARACTERS = 120
_LABEL_WIDTH = 9


class _Segment(NamedTuple):
    """A stretch of two aligned texts, in which they are either equal or different."""

    is_equal: bool
    left: str
    right: str


def _align(left: str, right: str) -> list[_Segment]:
    """Split two texts into equal and differing segments."""
    left_words = _WORD.findall(left)
    right_words = _WORD.findall(right)
    stripped = ([word.rstrip() for word in words[:_MAX_WORDS]] for words in (left_words, right_words))
    blocks = Indel.editops(*stripped).as_matching_blocks()
    similarity = 2 * sum(block.size for block in blocks) / max(len(left_words) + len(right_words), 1)
    min_words = 1 if similarity > _SIMILARITY_FOR_SHORT_MATCHES else _MIN_MATCH_WORDS

    def segment(is_equal: bool, left_range: slice, right_range: slice) -> _Segment:
        return _Segment(is_equal, "".join(left_words[left_range]), "".join(right_words[right_range]))

    segments = []
    left_end = right_end = 0
    for block in blocks:
        if block.size >= min_words:
            segments.append(segment(False, slice(left_end, block.a), slice(right_end, block.b)))
            left_end = block.a + block.size
            right_end = block.b + block.size
            segments.append(segment(True, slice(block.a, left_end), slice(block.b, right_end)))
    segments.append(segment(False, slice(left_end, None), slice(right_end, None)))
    return [part for part in segments if part.left or part.right]


def side_by_side(left: str, right: str, *, right_tone: Tone = Tone.REMOVED) -> tuple[Styled, Styled]:
    """Style two texts for comparison. Shared words are plain, and what only one text has is marked."""
    left_spans: Styled = []
    right_spans: Styled = []
    for segment in _align(left, right):
        if segment.is_equal:
            left_spans += _with_marked_spacing(segment.left, segment.right, Tone.ADDED)
            right_spans += _with_marked_spacing(segment.right, segment.left, right_tone)
        else:
            left_spans += _marked(segment.left, Tone.ADDED)
            right_spans += _marked(segment.right, right_tone)
    return left_spans, right_spans


def _with_marked_spacing(text: str, other: str, tone: Tone) -> Styled:
    """Mark the white space in which a text differs from another of the same words, such as indentation."""
    if text == other:
        return [(text, Tone.PLAIN)]
    spans: Styled = []
    for word, other_word in zip(_WORD.findall(text), _WORD.findall(other), strict=False):
        shared = len(commonprefix([word, other_word]))
        spans.append((word[:shared], Tone.PLAIN))
        if shared < len(word):
            spans.append((word[shared:].replace("\n", "↵\n"), tone))
    return spans


def _marked(text: str, tone: Tone, opening: str = "", closing: str = "") -> Styled:
    """Style and bracket a text, leaving its trailing whitespace outside."""
    words = text.rstrip()
    if not words:
        return [(text, tone)]
    return [(opening + words + closing, tone), (text[len(words) :], Tone.PLAIN)]


def inline(before: str, after: str) -> Styled:
    """Merge two texts into one, with [-removed-] and {+added+} words. Long unchanged parts are shortened."""
    spans: Styled = []
    for is_equal, left, right in _align(before, after):
        if not is_equal:
            spans += _marked(left.rstrip() if right else left, Tone.REMOVED, "[-", "-]")
            spans += _marked(right, Tone.ADDED, "{+", "+}")
        elif len(right) > 3 * _CONTEXT_CHARACTERS:
            opening = right[:_CONTEXT_CHARACTERS].rsplit(" ", 1)[0]
            closing = right[-_CONTEXT_CHARACTERS:].split(" ", 1)[-1]
            gap = f" ⋯ {len(right) - len(opening) - len(closing):,} unchanged characters ⋯ "
            spans += [(opening, Tone.PLAIN), (gap, Tone.DIM), (closing, Tone.PLAIN)]
        else:
            spans.append((right, Tone.PLAIN))
    return spans


def show_difference(kept: Example, duplicate: Example) -> Document:
    """Show how a duplicate differs from the row that is kept."""
    before = {"system": _system_prompt(kept), **sides_of(kept).texts}
    after = {"system": _system_prompt(duplicate), **sides_of(duplicate).texts}
    if before["system"] == after["system"]:
        del before["system"]
    blocks = []
    for name in before:
        tone = Tone.ASSISTANT if name == "reply" else Tone.USER
        blocks.append(Block(inline(before[name], after[name]), [(name.ljust(_LABEL_WIDTH), tone)]))
    tool_names = dict.fromkeys(call.name for turn in duplicate.all_turns for call in turn.calls)
    if tool_names:
        blocks.append(labelled("calls", ", ".join(tool_names), Tone.CODE, gutter=_LABEL_WIDTH))
    return blocks


def _system_prompt(example: Example) -> str:
    return "\n".join(turn.text for turn in example.turns if turn.role is Role.SYSTEM)

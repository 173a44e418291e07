"""Says what a chat template did with a row that the doctor has flagged."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.text import clip
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Reasoning, ToolCall
from soup_tui.engine.masking.encoded import Encoded, EncodedRow, TokenStatus
from soup_tui.engine.masking.settings import MaskSettings, masker_for
from soup_tui.engine.privacy.redaction import values_in, without

# Explanations are made beforehand, as whatever shows them should not have to load a tokenizer.
_ROWS_EXPLAINED = 20
_QUOTED_CHARACTERS = 120
_ABOUT_LENGTH = ("truncation_risk", "over_max_length")
_ABOUT_START = ("bos_duplication", "system_role", "lost_tools", "lost_documents")
_ABOUT_REPLY_START = ("empty_think", "inline_reasoning", "doubled_think")
# What the template has lost from a reply, by check.
_LOST_PARTS = {"lost_tool_call": ToolCall, "lost_reasoning": Reasoning}


def with_explanations(data: Dataset, settings: MaskSettings, finding: Finding) -> Finding:
    """The finding, able to explain its first rows."""
    rows = [data.row(number) for number in finding.rows[:_ROWS_EXPLAINED]]
    if not rows:
        return finding
    encoded_rows = masker_for(settings).encode_rows(rows)
    explanations = {
        row.number: _explain(finding.check, row, encoded)
        for row, encoded in zip(rows, encoded_rows, strict=True)
    }
    return replace(finding, explain=partial(_look_up, explanations))


def _look_up(explanations: Mapping[int, str], row: Row) -> str:
    return explanations.get(row.number, "")


def _explain(check: str, row: Row, encoded: EncodedRow) -> str:
    if not encoded.sides:
        return ""
    flagged = (side for side in encoded.sides if any(issue.check == check for issue in side.issues))
    side = next(flagged, encoded.sides[0])
    if check in _ABOUT_LENGTH:
        return f"It has {side.length:,} tokens, which is {len(side.cut_ids):,} too many."
    if check in _ABOUT_START:
        return f"The template's text begins {_quote_start(side.text, row)}."
    if check in _LOST_PARTS and (text := _text_from_turn_with(_LOST_PARTS[check], side, row)):
        return f"Where that should be, the template writes {_quote_start(text, row)}."
    trained = "".join(token.text for token in side.tokens() if token.status is TokenStatus.TRAINED)
    if check in _ABOUT_REPLY_START and trained:
        return f"The trained text begins {_quote_start(trained, row)}."
    if check == "eos_in_labels" and trained:
        return f"The trained text ends {_quote_end(trained, row)}."
    return f"The template's text ends {_quote_end(side.text, row)}."


def _text_from_turn_with(part_type: type, side: Encoded, row: Row) -> str:
    """The rendered text after the message that precedes the first turn with such a part, or ""."""
    position = 0
    for turn in row.example.turns + row.example.chosen if row.example else ():
        if any(isinstance(part, part_type) for part in turn.parts):
            return side.text[position:]
        text = turn.text.strip()
        if (start := side.text.find(text, position)) >= 0:
            position = start + len(text)
    return ""


def _quote_start(text: str, row: Row) -> str:
    return f"“{clip(_quotable(text, row), _QUOTED_CHARACTERS)}”"


def _quote_end(text: str, row: Row) -> str:
    text = _quotable(text, row)
    return f"“…{text[-_QUOTED_CHARACTERS:]}”" if len(text) > _QUOTED_CHARACTERS else f"“{text}”"


def _quotable(text: str, row: Row) -> str:
    """The text on one line. It is redacted before it is cut, as a report would miss half of a value."""
    return str(without(text, values_in(row.record))).replace("\n", "↵")

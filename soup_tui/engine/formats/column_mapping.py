"""Column mappings, with which the user says what a table's columns mean, as in prompt=question."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from soup_tui.engine.core.errors import InputError, require_known_version, suggestion
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.formats.fields import plain_name
from soup_tui.engine.storage.embedded_lists import embedded_list

VERSION = 2
# Pairs of a meaning and the column that has it. A dotted column reaches into lists and objects.
# Only IGNORE may have several columns.
Mapping = tuple[tuple[str, str], ...]

MEANINGS = {
    "prompt": "What the user asks",
    "response": "The reply to train",
    "reasoning": "The reasoning that leads to the reply",
    "reference": "The answer that a reply is graded against",
    "input": "Text that is added below the prompt",
    "system": "The system prompt",
    "messages": "A whole conversation",
    "text": "A document, for pretraining",
    "completion": "What follows the prompt, with no chat template",
    "chosen": "The better reply of a pair",
    "rejected": "The worse reply of a pair",
    "label": "Whether the reply is good, for KTO",
    "anchor": "The text to embed",
    "positive": "A text that means the same",
    "negative": "A text that does not",
    "score": "How alike anchor and positive are",
    "history": "Earlier [prompt, reply] pairs",
    "alternating_turns": "Texts of the user and the assistant in turn",
    "tools": "Tool definitions",
    "image": "An image's path",
    "audio": "A recording's path",
    "video": "A video's path",
    "response_a": "The first of two replies that are compared",
    "response_b": "The second of two replies that are compared",
    "responses": "A list of replies that are compared",
    "winner": "The better reply by name, such as A or model_b, or a tie",
    "winner_from_0": "The better reply's number: 0 is the first",
    "winner_from_1": "The better reply's number: 1 is the first",
    "first_wins": "1 or true if the first reply is better, else 0",
    "signed_preference": "Below 0 if the first reply is better, above if the second",
    "score_a": "The first reply's rating",
    "score_b": "The second reply's rating",
    "scores": "Each reply's rating: the highest is best",
    "ranks": "Each reply's rank: the lowest is best",
    "best_first": "The replies' numbers, from best to worst",
}
IGNORE = "ignore"
# These name a key of the messages, and not a column. It is true on those to train, or on those to mask.
FLAG_MEANINGS = ("train", "mask")
# These name the keys of the messages, and their speakers. Each is given with the usual name that it gets.
MESSAGE_KEYS = {"role_key": "role", "content_key": "content"}
MESSAGE_ROLES = {
    "system_role": "system",
    "user_role": "user",
    "assistant_role": "assistant",
    "call_role": "function_call",
    "tool_role": "tool",
}
# The meanings that name something inside a message, and not a column.
MESSAGE_MEANINGS = (*FLAG_MEANINGS, *MESSAGE_KEYS, *MESSAGE_ROLES)
_ALL_MEANINGS = (*MEANINGS, *MESSAGE_MEANINGS, IGNORE)
# These adjust an example that the other columns make, and are not given to its format.
ADJUSTMENTS = ("reasoning", *MESSAGE_MEANINGS, IGNORE)
_SYNONYMS = {"instruction": "prompt", "question": "prompt", "context": "input", "conversations": "messages"}
_SYNONYMS |= dict.fromkeys(("output", "answer", "reply"), "response")
_SYNONYMS |= {"thinking": "reasoning", "ground_truth": "reference"}
_INDEX = re.compile(r"-?[0-9]{1,9}")


def parse_mapping(arguments: Sequence[str]) -> Mapping:
    """Parse `meaning=column` arguments."""
    pairs = []
    for argument in arguments:
        meaning, _, column = (part.strip() for part in argument.partition("="))
        meaning = _SYNONYMS.get(meaning.lower(), meaning.lower())
        if not column:
            raise InputError(f"A mapping is written meaning=column, as in prompt=question, not {argument!r}.")
        if meaning not in _ALL_MEANINGS and _SYNONYMS.get(column, column) in MEANINGS:
            written = argument.partition("=")[0].strip()
            raise InputError(f"A mapping is written meaning=column, so write {column}={written}.")
        if meaning not in _ALL_MEANINGS:
            raise InputError(
                f"A column cannot be mapped to {meaning}. "
                f"The meanings are {', '.join(_ALL_MEANINGS)}{suggestion(meaning, _ALL_MEANINGS)}"
            )
        pairs.append((meaning, column))
    return extended((), pairs)


def extended(mapping: Mapping, added: Sequence[tuple[str, str]]) -> Mapping:
    """Return a mapping with more entries. Each replaces an earlier one of its meaning."""
    pairs = (*mapping, *added)
    columns = {meaning: column for meaning, column in pairs if meaning != IGNORE}
    ignored = dict.fromkeys(pair for pair in pairs if pair[0] == IGNORE)
    return (*columns.items(), *ignored)


def as_argument(mapping: Mapping) -> str:
    """Return a mapping as the `map` option takes it."""
    return ",".join(f"{meaning}={column}" for meaning, column in mapping)


def ignored_columns(mapping: Mapping) -> set[str]:
    """Return the plain names of the columns and message keys that are to be left unread."""
    return {plain_name(column) for meaning, column in mapping if meaning == IGNORE}


def only_adjusts(mapping: Mapping) -> bool:
    """Return whether a mapping leaves it to the usual column names to make up the example."""
    return all(meaning in ADJUSTMENTS for meaning, _ in mapping)


def lookup(value: Any, column: str) -> Any:
    """Return the value of a column, or None. It may be a dotted path, whose names may have dots too."""
    if not isinstance(value, dict | list):
        return None
    dots = [index for index, character in enumerate(column) if character == "."]
    for end in [len(column), *reversed(dots)]:
        found = _child(value, column[:end])
        if found is not None and end < len(column):
            # A CSV file stores a list or an object as text.
            container = embedded_list(found) if isinstance(found, str) else found
            found = lookup(container, column[end + 1 :])
        if found is not None:
            return found
    return None


def _child(value: Record | list[Any], name: str) -> Any:
    if isinstance(value, list):
        return value[int(name)] if _INDEX.fullmatch(name) and -len(value) <= int(name) < len(value) else None
    if name in value:
        return value[name]
    return {plain_name(key): item for key, item in value.items()}.get(plain_name(name))


def recall(path: Path) -> Mapping:
    """Load the mapping saved at `path`, or an empty one."""
    try:
        stored = json.loads(path.read_bytes())
        require_known_version(f"The mapping {path}", stored["version"], VERSION)
        return (*stored["columns"].items(), *((IGNORE, column) for column in stored.get("ignored", ())))
    except FileNotFoundError:
        return ()
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"The mapping {path} is damaged; give it again with {option_name('map')}.") from None


def remember(path: Path, mapping: Mapping) -> None:
    """Save a mapping at `path`. An empty one deletes the file."""
    if not mapping:
        path.unlink(missing_ok=True)
        return
    columns = {meaning: column for meaning, column in mapping if meaning != IGNORE}
    ignored = [column for meaning, column in mapping if meaning == IGNORE]
    text = json.dumps({"version": VERSION, "columns": columns, "ignored": ignored}).encode()
    if not path.exists() or path.read_bytes() != text:
        with staged(path) as file:
            file.write(text)

"""Extracts usable text or JSON from a model's reply, and rejects refusals and truncated replies."""

import json
import re
from collections.abc import Iterator

from soup_tui.engine.core.records import Record, has_surrogate
from soup_tui.engine.core.text import clip
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.inference.providers import CUT_OFF, EMPTY, REFUSED, Reply
from soup_tui.engine.inference.request_errors import RequestError

# This is narrower than the boilerplate_refusal check on purpose. A match here discards a reply that was
# paid for, with no review, so it takes only an outright refusal at the very start. That check flags rows
# for a person to look at, and also finds apologies and "as an AI" disclaimers anywhere in a helpful reply.
_OPENING_REFUSAL = re.compile(
    r"(?:(?:i['’]m|i am) (?:so |very |really )?sorry|sorry|i apologi[sz]e"
    r"|unfortunately|as an ai[\w ]{0,20})?[,.]? ?"
    r"(?:but )?i(?: (?:cannot|can not|can['’]t|won['’]t|will not)|(?: am|['’]m) (?:unable|not able) to) "
    r"(?:help(?! but| it| myself| \w+ing)|assist|provide|comply|fulfill?"
    r"|generate|create|answer|do th(?:at|is))\b",
    re.IGNORECASE,
)
# Blank lines, or the single space that follows a prompt. Deeper indentation belongs to code, and is kept.
_LEADING_SPACE = re.compile(r"\A(?:\s*\n| (?=\S))")
_OPENING_BRACKET = re.compile(r"[{\[]")
# Brackets and then a quote, which tells broken JSON from brackets in prose.
_LOOKS_LIKE_JSON = re.compile(r'[\s\[{]*"')
_JSON_LOOKAHEAD = 200
_MAX_FALSE_STARTS = 50


def unusable_reply(reason: str, text: str) -> RequestError:
    """The error for a reply that cannot be used, which quotes its start."""
    excerpt = clip(" ".join(text[:400].split()), 100)
    return RequestError("unusable", f"{reason}: “{excerpt}”")


def is_refusal(text: str) -> bool:
    """Whether a reply opens by refusing the request."""
    return bool(_OPENING_REFUSAL.match(text.lstrip()))


def reject_refusal(text: str) -> str:
    """Return the text, or raise RequestError if it is a refusal."""
    if is_refusal(text):
        raise RequestError(REFUSED, f"the model refused: “{clip(text, 100)}”")
    return text


def usable_text(reply: Reply, stop_sequences: tuple[str, ...]) -> str:
    """A reply's text after any <think> block and before the first stop sequence.

    Raises RequestError if the reply was truncated or refused, or is empty.
    """
    text = reply.text
    failure = reply.failure
    if text.lstrip().startswith("<think>"):
        _, closing_tag, text = text.partition("</think>")
        if not closing_tag and not failure:
            failure = CUT_OFF

    stop_offsets = [text.index(stop) for stop in stop_sequences if stop in text]
    if stop_offsets:
        text = text[: min(stop_offsets)]
        if failure == CUT_OFF:  # The server ran past the stop sequence, so what comes before it is complete.
            failure = ""

    if not failure and not text.strip():
        failure = EMPTY
    if failure:
        raise failure_error(failure)
    if has_surrogate(text):
        raise unusable_reply("the reply contains invalid Unicode (an unpaired surrogate)", text)
    return _LEADING_SPACE.sub("", text).rstrip()


def failure_error(failure: str) -> RequestError:
    """The error for a reply that was cut off, was refused or is empty."""
    explanations = {
        CUT_OFF: f"the reply was cut off; try a higher {option_name('max_tokens')}",
        REFUSED: "the model or its content filter refused",
        EMPTY: "the reply was empty",
    }
    return RequestError(failure, explanations[failure])


def _reject_constant(name: str) -> None:
    """Refuse NaN and Infinity, which Python's decoder accepts though they are not JSON."""
    raise ValueError(name)


def json_values(text: str) -> Iterator[Record | list[object]]:
    """The complete JSON objects and lists in a text, whether bare, in code fences or amid prose."""
    decoder = json.JSONDecoder(strict=False, parse_constant=_reject_constant)
    offset = 0
    false_starts = 0
    while false_starts < _MAX_FALSE_STARTS:
        bracket = _OPENING_BRACKET.search(text, offset)
        if not bracket:
            return
        try:
            value, offset = decoder.raw_decode(text, bracket.start())
        except (ValueError, RecursionError) as error:
            # A value that is nested in broken JSON may be only part of the answer, so the search ends.
            if _LOOKS_LIKE_JSON.match(text, bracket.start(), bracket.start() + _JSON_LOOKAHEAD):
                return
            offset = max(getattr(error, "pos", 0), bracket.end())
            false_starts += 1
        else:
            yield value


def json_objects(text: str) -> list[Record]:
    """The JSON objects in a reply, which may be alone or in a list. Raises RequestError if there are none."""
    objects: list[Record] = []
    for value in json_values(reject_refusal(text)):
        objects += [item for item in _items_in(value) if isinstance(item, dict)]
    if not objects:
        raise unusable_reply("the reply is not JSON", text)
    return objects


def _items_in(value: Record | list[object]) -> list[object]:
    """A list's items, those of a wrapper such as {"examples": [...]}, or else the object itself."""
    if isinstance(value, list):
        return value
    if len(value) == 1:
        [(field, content)] = value.items()
        if isinstance(content, list) and field not in ("messages", "conversations"):
            return content
    return [value]

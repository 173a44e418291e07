"""Reads the answer, reason and quote in a model's reply. An answer that is not clear is never guessed."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.providers import Reply
from soup_tui.engine.inference.reply_parsing import json_values, reject_refusal, unusable_reply, usable_text
from soup_tui.engine.inference.request_errors import RequestError
from soup_tui.engine.synthesis.asking.prompt import unescaped
from soup_tui.engine.synthesis.asking.question import Question, Value
from soup_tui.engine.synthesis.asking.row_view import Part, valid_unicode

_KEYS = "answer|reason|quote"
# A member of JSON that does not parse as a whole, mostly as a quote has quotation marks that are not escaped.
_JSON_MEMBER = re.compile(rf'(?i)(?<!\\)"({_KEYS})"\s*:\s*("(?:[^"\\]|\\.)*"|[-+.\w]+)(?=\s*[,}}])')
_LABELLED_LINE = re.compile(rf"(?im)^[ *#-]*({_KEYS})[ *]*:[ *]*(.*)")
# "No, it is polite", but not "No answer is possible" or "No-one can tell".
_OPENING_YES_OR_NO = re.compile(r"(?is)[*\"]*(yes|no)[*\"]*(?:[.,:;!\n]| [-–—] )\s*(.*)")
_AROUND_QUOTE = re.compile(r"""\A(?:["'“”‘’`\s…]|\.{3})+|(?:["'“”‘’`\s…]|\.{3})+\Z""")
_QUOTATION_MARKS = ("'‘’", '"“”')


class Answer(NamedTuple):
    """What a model said about a row.

    `failure` is the kind of a reply that could not be used, and `reason` then says what was wrong with it.
    Without either a value or a failure, the model has said that the row gives no answer.
    """

    value: Value | None = None
    reason: str = ""
    quote: str = ""
    is_quote_invented: bool = False
    failure: str = ""


def read_answer(reply: Reply, question: Question, parts: Sequence[Part]) -> Answer:
    """The answer in a reply about the row that has these parts."""
    try:
        value, fields = _value_and_fields(usable_text(reply, ()), question)
    except RequestError as error:
        return Answer(reason=valid_unicode(str(error)), failure=error.kind)
    claimed_quote = _text_field(fields, "quote")
    quote = find_quote(claimed_quote, parts)
    return Answer(
        value=valid_unicode(value) if isinstance(value, str) else value,
        reason=" ".join(_text_field(fields, "reason").split()),
        quote=quote,
        is_quote_invented=not quote and bool(_AROUND_QUOTE.sub("", claimed_quote)),
    )


def _text_field(fields: Record, name: str) -> str:
    value = fields.get(name)
    return valid_unicode(value).strip() if isinstance(value, str) else ""


def _value_and_fields(text: str, question: Question) -> tuple[Value | None, Record]:
    candidates = _json_objects(text) or _loose_fields(text) or _bare_answer(reject_refusal(text), question)
    if not candidates:
        raise unusable_reply("the reply has no answer", text)
    # A reply may repeat an answer that the row tried to dictate, and nothing tells which is the model's own.
    values = {question.value_of(fields["answer"]) for fields in candidates}
    if len(values) > 1:
        raise unusable_reply("the reply has several different answers", text)
    value = values.pop()
    fields = candidates[-1]
    if value is None and not (question.allows_null and fields["answer"] in (None, "")):
        raise unusable_reply(f"the answer is not {question.expected}", str(fields["answer"]))
    return value, fields


def _json_objects(text: str) -> list[Record]:
    items = [item for value in json_values(text) for item in (value if isinstance(value, list) else [value])]
    objects = [{key.lower(): item[key] for key in item} for item in items if isinstance(item, dict)]
    return [fields for fields in objects if "answer" in fields]


def _loose_fields(text: str) -> list[Record]:
    """The fields of broken JSON, or of lines such as "Answer: yes", once for each answer among them."""
    members: list[tuple[str, object]] = []
    for key, value in _JSON_MEMBER.findall(text):
        with suppress(ValueError):
            value = json.loads(value, strict=False)
        members.append((key.lower(), value))
    members = members or [(key.lower(), value) for key, value in _LABELLED_LINE.findall(text)]
    return [dict(members) | {"answer": value} for key, value in members if key == "answer"]


def _bare_answer(text: str, question: Question) -> list[Record]:
    """A reply that is the answer itself. Any prose would pass for text, so that type is never read so."""
    if question.type == "yes-no" and (opening := _OPENING_YES_OR_NO.fullmatch(text)):
        return [{"answer": opening[1], "reason": opening[2]}]
    if question.type != "text" and question.value_of(text) is not None:
        return [{"answer": text}]
    return []


def find_quote(quote: str, parts: Sequence[Part]) -> str:
    """The row's own spelling of a quote, or "" if no part has it.

    The quote may differ in case, in white space and in the style of its quotation marks.
    """
    for candidate in (quote, unescaped(quote), _AROUND_QUOTE.sub("", unescaped(quote))):
        if not candidate.strip():
            continue
        if any(candidate in part.text for part in parts):
            return candidate
        pattern = re.compile(r"\s+".join(map(_word_pattern, candidate.split())), re.IGNORECASE)
        for part in parts:
            if match := pattern.search(part.text):
                return match[0]
    return ""


def _word_pattern(word: str) -> str:
    pattern = re.escape(word)
    for marks in _QUOTATION_MARKS:
        pattern = re.sub(f"[{marks}]", f"[{marks}]", pattern)
    return pattern

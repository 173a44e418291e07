"""Markup that is read whatever the template, since datasets and models bring it along with them."""

import re

from soup_tui.engine.inference.reply_reading.json_calls import JsonCallReader
from soup_tui.engine.inference.reply_reading.markup import CallMarkup, ReasoningMarkup, ReplyMarkup
from soup_tui.engine.inference.reply_reading.patterns import next_markup

THINK_BLOCK = ReasoningMarkup(re.compile("<think>"), "</think>")

_HERMES_CALL = CallMarkup(
    opener=re.compile("<tool_call>"),
    reader=JsonCallReader(closer=next_markup("</tool_call>")),
    tags=("<tool_call>", "</tool_call>"),
)
# Llama 3 writes this tag before some calls, though its template does not.
_PYTHON_TAG_CALL = CallMarkup(
    opener=re.compile(r"<\|python_tag\|>"),
    reader=JsonCallReader(closer=next_markup("<|eom_id|>")),
    separator=next_markup(";"),
    tags=("<|python_tag|>",),
)
# Harmony allows the recipient before or after the channel. gpt-oss writes one, and its template the other.
_HARMONY_CALL = CallMarkup(
    opener=re.compile(r"<\|channel\|>\w++ to=| ?to=(?=[\w.-]{1,200}+ ?<\|channel\|>)"),
    reader=JsonCallReader(
        header=re.compile(r"(?:functions\.)?(?P<name>[\w.-]++)[^{\n]{0,80}?<\|message\|>"),
        closer=next_markup("<|call|>"),
    ),
    tags=("<|constrain|>",),
)

COMMON_MARKUP = ReplyMarkup(
    reasoning=(THINK_BLOCK, ReasoningMarkup(re.compile(r"<\|channel\|>analysis<\|message\|>"), "<|end|>")),
    calls=(_HERMES_CALL, _PYTHON_TAG_CALL, _HARMONY_CALL),
    frames=(
        r"(?:<\|end\|>)?<\|start\|>assistant",
        r"<\|channel\|>(?:final|commentary)(?: ?<\|constrain\|>\w+)?<\|message\|>",
    ),
)

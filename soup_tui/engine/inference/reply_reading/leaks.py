"""Finds the template tokens that are left in an answer, which a user would see as garbage."""

import re
from collections.abc import Collection

from soup_tui.engine.formats.markup.families import BOS_TOKENS, EOS_TOKENS, FAMILIES
from soup_tui.engine.inference.reply_reading.patterns import is_in_code

_KNOWN_TOKENS = {
    *BOS_TOKENS,
    *EOS_TOKENS,
    *(token for family in FAMILIES for token in family.ends),
    *("<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"),
}
_MARKER = re.compile(
    "|".join(
        [
            r"<[|｜][\w▁]++[|｜]>",
            *map(re.escape, sorted(_KNOWN_TOKENS)),
            *(family.header.pattern for family in FAMILIES),
        ]
    )
)
_STRUCK_THROUGH = re.compile("<s>[^<\n]*+</s>")


def leaked_tokens(answer: str, control_tokens: Collection[str]) -> list[str]:
    """The model's own control tokens in an answer, and any family's turn markers, in order of appearance.

    Another family's marker is ordinary text to this model, so it may quote one in code, or use it as HTML.
    """
    offsets = {token: answer.index(token) for token in control_tokens if token.strip() and token in answer}
    html = [found.span() for found in _STRUCK_THROUGH.finditer(answer)]
    for marker in _MARKER.finditer(answer):
        token = marker[0].strip()
        if token in offsets or is_in_code(answer, 0, marker.start()):
            continue
        is_html = any(start <= marker.start() < end for start, end in html)
        # A header such as <start_of_turn>user may begin with a control token that is already counted.
        if not is_html and not token.startswith(tuple(offsets)):
            offsets[token] = marker.start()
    return sorted(offsets, key=offsets.__getitem__)

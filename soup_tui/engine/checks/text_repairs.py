"""Edits that take stock phrases out of a text, and close its code fence.

Applying one twice gives the same as applying it once.
"""

import re

from soup_tui.engine.checks.truncation import stops_mid_code

_PLEASANTRY = (
    r"sure(?: thing)?|certainly|of course|absolutely|no problem"
    r"|(?:that['’]s an? |what an? )?(?:great|good|excellent) question"
    r"|(?:i(?:['’]d| would| will|['’]ll) be |i(?:['’]m| am) )?(?:happy"
    r"|glad) to (?:help|assist)(?: you)?(?: with (?:that|this))?"
)
_AS_AN_AI = (
    r"as an? (?:ai|artificial intelligence|(?:large )?language model)(?: (?:language )?model| assistant)?"
)
# Without its opening, "As an AI, I have no feelings" is still a disclaimer, and one that makes less sense.
_NOT_ABOUT_ITSELF = r"(?![^.!?]{0,400}?\b(?:i|me|my)\b)"
# Only a whole clause is removed, and never the first half of "Absolutely, not" or "Of course, no".
_OPENER = re.compile(
    rf"(?:(?:{_PLEASANTRY})(?:[!.]++|,(?!\s++(?:not|no|never)\b))|{_AS_AN_AI},{_NOT_ABOUT_ITSELF})"
    r"(?=\s)[ \t]*+(?:\n(?:[ \t]*+\n)*+)?",
    re.IGNORECASE,
)
_CLOSER = re.compile(
    r"(?:(?<=[.!?]) +|\n\s*)(?:(?:i )?hope (?:this|that) helps(?: you)?"
    r"|(?:please )?(?:let me know|feel free to (?:ask|reach out)) if (?:you (?:have|need)"
    r"|there(?:['’]s| is| are)) "
    r"(?:any(?:thing)? )?(?:(?:other|more|further) )?(?:questions|help"
    r"|assistance|else(?: i can (?:help|assist)(?: you)? with)?)"
    r"|is there anything else (?:that )?i can (?:help|assist)(?: you)? with)[.!?]*\Z",
    re.IGNORECASE,
)
_LONGEST_CLOSER = 110
_FENCE = re.compile("`{3,}")
# In the middle of a sentence, backticks with spaces or quotes around them are only mentioned.
_MENTIONED_FENCE = re.compile(r"""(?<=\w )[("']?`{3}[)"']?(?=[,.]| [a-z])""")
_LETTER_OR_REWORDING = re.compile(
    r"\b(?:e-?mail|(?:a|cover) letter|memo|dialogue|(?:reply|respond) to"
    r"|translate|rewrite|rephrase|reword|paraphrase|proofread|transcribe)\b",
    re.IGNORECASE,
)
# "Can you ...?" is a request, but "Absolutely." is the very answer to these.
_YES_NO_QUESTION = re.compile(
    r"(?:\A|[.!?,]\s+|\n)(?:is|are|was|were|do|does|did|has|have|should|am"
    r"|(?:can|could|will|would|may)(?! you\b))\b[^.!?\n]{0,400}\?",
    re.IGNORECASE,
)
_LONGEST_FIRST_WORD = 40


def open_fence(text: str) -> str:
    """The code fence that is still open at the end of the text, or an empty string."""
    if "```" not in text:
        return ""
    opened = ""
    for fence in _FENCE.findall(text):
        if not opened:
            opened = fence
        elif len(fence) >= len(opened):
            opened = ""
    if opened and _MENTIONED_FENCE.search(text):
        return open_fence(_MENTIONED_FENCE.sub("", text))
    return opened


def unclosed_code(text: str) -> str:
    """The code after the text's open fence, without the name of its language."""
    after_fence = text.rpartition(open_fence(text))[2]
    return after_fence.partition("\n")[2] if "\n" in after_fence else after_fence


def with_fence_closed(text: str) -> str:
    """Code that is cut off is left open, since closing the fence would pass it off as complete."""
    fence = open_fence(text)
    if not fence or stops_mid_code(unclosed_code(text)):
        return text
    return text.removesuffix("\n") + "\n" + fence


def may_ask_for_courtesies(prompt: str) -> bool:
    """Whether the reply is a letter, a translation or the like, in which stock phrases are the content."""
    return bool(_LETTER_OR_REWORDING.search(prompt))


def asks_yes_or_no(prompt: str) -> bool:
    return "?" in prompt and bool(_YES_NO_QUESTION.search(prompt))


def content_span(text: str, *, keep_opener: bool) -> tuple[int, int]:
    """Where the text starts and ends without its opening and closing boilerplate. It is never empty."""
    first = len(text) - len(text.lstrip())
    last = len(text.rstrip())
    end = _end_before_closers(text, first, last)
    if end < last and open_fence(text):
        end = last  # What looked like a closer is part of the code.
    start = first
    while not keep_opener and (opener := _OPENER.match(text, start, end)) and opener.end() < end:
        start = opener.end()
    # Where nothing is cut, the whitespace stays too.
    return (start if start > first else 0), (end if end < last else len(text))


def _end_before_closers(text: str, start: int, end: int) -> int:
    while True:
        tail = text[max(end - _LONGEST_CLOSER, 0) : end].lower()
        # Every closer has one of these, which are much faster to look for than the pattern.
        if not ("help" in tail or " if " in tail or "assist" in tail):
            return end
        closer = _CLOSER.search(text, max(end - _LONGEST_CLOSER, start + 1), end)
        if not closer:
            return end
        end = closer.start()
        while text[end - 1].isspace():
            end -= 1


def without_boilerplate(text: str, *, keep_opener: bool) -> str:
    """The text without stock openers and closers. After "Sure, ", the next word gets a capital."""
    start, end = content_span(text, keep_opener=keep_opener)
    first_word = text[start : start + _LONGEST_FIRST_WORD].partition(" ")[0]
    letters = first_word.strip("'’,.:!?").replace("'", "").replace("’", "")
    follows_comma = text[:start].rstrip(" \t").endswith(",")
    if follows_comma and first_word.islower() and letters.isalpha():
        return text[start].upper() + text[start + 1 : end]
    return text[start:end]

"""Finds a preferred reply that echoes its prompt, as when a script forgets to cut the prompt off."""

import re

from soup_tui.engine.formats.example import Example, Role

_SHORTEST_LEAKED_PROMPT = 40
# A reply to such a task may rightly hold the user's text unchanged.
_ASKS_FOR_COPY = re.compile(
    r"\b(?:repeat|restate|echo|copy|proofread|transcribe|autocomplete)\b"
    r"|\b(?:correct|fix|edit|check|improve) (?:\w+ ){0,3}(?:grammar|spelling|typos|text|sentences?)\b"
    r"|重复|复述",
    re.IGNORECASE,
)
# A reply that completes a function repeats its signature.
_CODE = re.compile(r"(?:def|class|import|from|function|#include|public|fn|func) ")
# What stands before an echo: the end of a sentence, a label, a line or a template's tag. A quotation mark, a
# heading or bold type shows that the reply cites the prompt on purpose.
_BEFORE_ECHO = re.compile(r"(?:\A|[.!?:：。\]\n]|\S>) *\Z")
_SENTENCE_GOES_ON = re.compile(r",| [a-z]")
_CONTEXT_CHARACTERS = 8


def leaked_prompt(example: Example) -> str:
    """The prompt if the preferred reply echoes it, or else "". An echo is a fine reply to reject."""
    prompt, replies = example.prompt_and_replies()
    question = next((turn.text.strip() for turn in reversed(prompt) if turn.role is Role.USER), "")
    if len(question) < _SHORTEST_LEAKED_PROMPT or example.label is False or not replies:
        return ""
    if not any(turn.role is Role.ASSISTANT and _echoes(turn.text, question) for turn in replies[0]):
        return ""
    instructions = [turn.text for turn in prompt if turn.role is not Role.ASSISTANT]
    is_wanted = _CODE.match(question) or any(map(_ASKS_FOR_COPY.search, instructions))
    return "" if is_wanted else question


def _echoes(reply: str, question: str) -> bool:
    start = reply.find(question)
    if start < 0 or not _BEFORE_ECHO.search(reply[max(start - _CONTEXT_CHARACTERS, 0) : start]):
        return False
    # A prompt that is a topic or half a sentence is a natural start for the reply's first sentence.
    return not (question[-1].isalnum() and _SENTENCE_GOES_ON.match(reply, start + len(question)))

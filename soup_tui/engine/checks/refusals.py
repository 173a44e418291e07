"""Finds the stock phrases with which an assistant refuses, apologises or says that it is an AI."""

import re

from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.text_regions import own_words
from soup_tui.engine.formats.example import Role

_REFUSAL = re.compile(
    r"\bas an? (?:ai\b(?![ -](?:engineer|researcher|developer|company))"
    r"|artificial intelligence|(?:large )?language model)"
    r"|\bi(?:['’]m| am) (?:just |only )?an? (?:ai\b|artificial intelligence|(?:large )?language model)"
    r"|\bi(?: (?:cannot|can not|can['’]t|won['’]t|will not)|(?: am|['’]m) (?:unable|not able) to) "
    r"(?:help(?! but| it| myself| (?:think|feel|wonder|notic)ing)|assist|provide"
    r"|comply|fulfill?|answer|generate|do th(?:at|is)|browse|access)\b"
    r"|\bi(?:['’]m| am) (?:so |very |really )?sorry,? (?:but )?i (?:can|am|do|won)"
    r"|\bi apologi[sz]e,? (?:but|for (?:the|any) confusion)"
    r"|\bi must (?:respectfully )?decline"
    r"|\bi (?:do not|don['’]t) have (?:access to real-time|the ability to|personal)"
    r"|\bmy (?:knowledge|training(?: data)?) cut-?off|\bas of my last (?:knowledge |training )?update"
    r"|மன்னிக்கவும்|என்னால் .{0,30}முடியாது|(?:ஒரு|நான்) (?:ai |செயற்கை நுண்ணறிவு )?மொழி மாதிரி"
    r"|நான் ஒரு (?:ai|செயற்கை நுண்ணறிவு)"
    r"|作为一?个?(?:ai|人工智能|语言模型)|抱歉[，,]?但?我(?:无法|不能)",
    re.IGNORECASE,
)
# Every English refusal has one of these words, which are much faster to look for than the pattern.
_REFUSAL_WORDS = frozenset(
    ("i", "i'm", "ai", "ai,", "ai.", "language", "artificial", "cutoff", "cutoff,", "cut-off", "my")
)
# An assistant may well give what it is as the reason for a real limit, or say who made it.
_HONEST_REASON = r"(?:\b(?:not|no|cannot|unable|lack|name|by)\b|n['’]t\b|[不没无])"
_DISCLAIMER = re.compile(
    r"\bas an ai language model\b|作为一?[个名]?(?:ai|人工智能) ?语言模型"
    r"|(?:\bas an? (?:ai(?: model| assistant)?|artificial intelligence|(?:large )?language model),? i\b"
    rf"|作为一?[个名]?(?:ai|人工智能)(?:助手)?[，,] ?我)(?![^.。]{{0,200}}?{_HONEST_REASON})",
    re.IGNORECASE,
)
# A prompt with one of these asks the assistant about itself, or gives it a part to play.
_ASKS_FOR_DISCLAIMER = re.compile(
    r"\b(?:a\.?i|artificial|language models?|llms?|(?:chat|ro)?bots?|(?:chat)?gpt|role[- ]?play\w*|pretend"
    r"|(?:are|were|do|did|have) you|yours?|yourself)\b"
    r"|人工智能|模型|机器人|扮演|(?<![请帮给])[你您](?!好|能|可以|知道|帮)",
    re.IGNORECASE | re.ASCII,
)


def refusal_phrases(sample: Sample) -> list[str]:
    """The first refusal, apology or self-reference in each reply, outside code and quotations."""
    if all(map(str.isascii, sample.replies)) and _REFUSAL_WORDS.isdisjoint(sample.words):
        return []
    return _first_matches(_REFUSAL, sample.replies)


def needless_disclaimers(sample: Sample) -> list[str]:
    """Phrases such as "As an AI language model, I" where nobody asked what the assistant is."""
    replies = [
        reply for reply in sample.replies if "s an " in reply or "guage model" in reply or "作为" in reply
    ]
    if not replies or sample.example is None or not sample.prompt or sample.example.tools:
        return []
    from_user = (turn.text for turn in sample.example.turns if turn.role is Role.USER)
    if any(map(_ASKS_FOR_DISCLAIMER.search, from_user)):
        return []
    return _first_matches(_DISCLAIMER, replies)


def _first_matches(pattern: re.Pattern[str], replies: list[str]) -> list[str]:
    matches = (pattern.search(own_words(reply)) for reply in replies)
    return [match[0] for match in matches if match]

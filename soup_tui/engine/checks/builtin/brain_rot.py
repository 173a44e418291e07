"""A heuristic for text that reads like clickbait or idle chatter on social media."""

import re
from functools import cache
from typing import Literal, NamedTuple

import regex

from soup_tui.engine.checks.check import Found, Grading, Rule
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.thresholds import RuleContext
from soup_tui.engine.core.findings import Severity

Language = Literal["auto", "en", "es", "fr", "de", "ru"]

SCORE_GRADING = Grading(minor=0.85, major=0.6, lower_is_worse=True)
_FEW_WORDS = 30
# A long text repeats its words by nature, so repetition is measured in this many opening words.
_OPENING_WORDS = 100
_SLANG = {
    "en": "lol lmao lmfao rofl omg omfg wtf bruh tbh ngl smh idk yeet yolo lit af sus bro haha hahaha lolol",
    "es": "jaja jajaja jajajaja jeje xd xq wey tío tqm ntp",
    "fr": "mdr ptdr jpp wsh wesh tkt oklm osef",
    "de": "digga alter krass lol hdl kp omg haha",
    "ru": "лол кек ржу ахах ахаха хаха жиза кринж имхо пон",
}
_CLICKBAIT = {
    "en": "you won't believe|will shock you|what happens next|what happened next|one weird trick|"
    "blow your mind|gone wrong|doctors hate|must see|like and subscribe|smash that like|click here|top 10",
    "es": "no vas a creer|no creerás|te sorprenderá|lo que pasó después|haz clic aquí|se hizo viral",
    "fr": "vous n'allez pas croire|vous ne croirez|va vous choquer|la suite va vous|cliquez ici|abonnez-vous",
    "de": "du wirst nicht glauben|wird dich schockieren|was dann geschah|hier klicken|dieser eine trick",
    "ru": "вы не поверите|вас шокирует|что было дальше|жми сюда|ставь лайк|шок-контент",
}
_PUNCTUATION_RUNS = re.compile(r"[!?]{2,}")
_EMOJI = regex.compile(r"[\U0001f300-\U0001faff\u2600-\u27bf]")


class _Lexicon(NamedTuple):
    slang: frozenset[str]
    clickbait: list[str]


@cache
def _lexicon(language: Language) -> _Lexicon:
    codes = list(_SLANG) if language == "auto" else [language]
    slang = frozenset(
        word + punctuation
        for code in codes
        for word in _SLANG[code].split()
        for punctuation in ("", ",", ".", "!", "!!", "!!!", "?")
    )
    return _Lexicon(slang, [phrase for code in codes for phrase in _CLICKBAIT[code].split("|")])


def brain_rot_score(sample: Sample, language: Language) -> tuple[float, list[str]]:
    """A score from 1 for a sober text down to 0, and the pieces of text that lowered it."""
    lexicon = _lexicon(language)
    text = sample.body
    words = sample.words
    word_count = max(len(words), 1)
    lowered = text.lower().replace("’", "'")

    slang = [word for word in words if word in lexicon.slang]
    punctuation_runs = _PUNCTUATION_RUNS.findall(text)
    clickbait = [phrase for phrase in lexicon.clickbait if phrase in lowered]
    emoji = [] if text.isascii() else _EMOJI.findall(text)
    opening = words[:_OPENING_WORDS]
    repetition = 1 - len(set(opening)) / len(opening) if opening else 0

    triviality = (
        0.2 * repetition
        + (0.1 if word_count < _FEW_WORDS else 0)
        + 0.3 * min(len(punctuation_runs) * 20 / max(word_count, 40), 1)
        + 0.4 * min(len(slang) * 10 / max(word_count, 20), 1)
    )
    sensationalism = 0.7 * min(len(clickbait) / 2, 1) + 0.3 * min(len(emoji) * 10 / word_count, 1)
    return 1 - max(triviality, sensationalism), [*slang, *punctuation_runs, *clickbait, *emoji]


def _may_score_low(sample: Sample) -> bool:
    """A quick test that spares most rows the scoring. Without these signs, no score falls far enough."""
    text = sample.body
    if not text.isascii() or "!!" in text or "??" in text or "?!" in text:
        return True
    if not _lexicon("auto").slang.isdisjoint(sample.words):
        return True
    lowered = text.lower()
    return sum(phrase in lowered for phrase in _lexicon("en").clickbait) >= 2


def _find_brain_rot(sample: Sample, _: RuleContext) -> Found:
    if not _may_score_low(sample):
        return False
    score, pieces = brain_rot_score(sample, "auto")
    return pieces if SCORE_GRADING.severity(score) is Severity.MAJOR else False


CHECKS = (
    Rule(
        "brain_rot",
        "it reads like clickbait or idle chatter",
        find=_find_brain_rot,
        needs=None,
        drops=True,
        opt_in=True,
        normal_in="social media posts",
    ),
)

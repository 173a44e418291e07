"""Which script a text is in, and which one a translation was asked to be in."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import regex

LATIN = "latin"
# Each script's Unicode name, and the language to assume of a text in it.
_SCRIPTS = dict(
    re.findall(
        r"(\w+):(\w+)",
        "Latin:en Cyrillic:ru Greek:el Arabic:ar Hebrew:he Devanagari:hi Bengali:bn Tamil:ta Telugu:te "
        "Kannada:kn Malayalam:ml Gujarati:gu Gurmukhi:pa Oriya:or "
        "Sinhala:si Thai:th Lao:lo Khmer:km Myanmar:my "
        "Tibetan:bo Georgian:ka Armenian:hy Ethiopic:am Hangul:ko Han:zh",
    )
)
# A language's code, its script, and its names in English, in itself, and as others most often ask for it.
_TABLE = """
en latin english ஆங்கில 英文 英语 英語 английск अंग्रेज ইংরেজ ఇంగ్లీష్ ఆంగ్ల 영어 อังกฤษ inglés anglais englisch;
fr latin french français 法语; de latin german deutsch 德语; es latin spanish español 西班牙语;
it latin italian; pt latin portuguese; nl latin dutch; pl latin polish; tr latin turkish; vi latin vietnamese;
id latin indonesian; sw latin swahili; ru cyrillic russian русск 俄语; uk cyrillic ukrainian; el greek greek;
ar arabic arabic; fa arabic persian farsi; ur arabic urdu; he hebrew hebrew; mr devanagari marathi;
hi devanagari hindi हिंदी हिन्दी; bn bengali bengali বাংলা; ta tamil tamil தமிழ; te telugu telugu తెలుగు;
kn kannada kannada; ml malayalam malayalam; gu gujarati gujarati; pa gurmukhi punjabi; th thai thai ไทย;
ko hangul korean 한국어 韩语; zh han chinese mandarin 中文 汉语 中国語; ja han japanese 日本語 日语
"""
_LANGUAGES = {code: (script, names) for code, script, *names in map(str.split, _TABLE.split(";"))}
_CODES = {name: code for code, (_, names) in _LANGUAGES.items() for name in names}
_STEMS = (
    "translat",
    "மொழிபெயர்",
    "மொழி பெயர்",
    "翻译",
    "翻譯",
    "翻訳",
    "訳し",
    "译成",
    "перев",
    "अनुवाद",
    "অনুবাদ",
    "అనువ",
    "번역",
    "แปล",
    "tradu",
    "übersetz",
)
_NAME = re.compile(f"(?<![a-z])(?:{'|'.join(sorted(_CODES, key=len, reverse=True))})")
_TO_BEFORE = re.compile(r"(?:\b(?:to|into|in|al|en|ins|на) |[成为為到]|เป็น(?:ภาษา)?|(?:→|->|_to_|-to-) ?)\Z")
_TO_AFTER = re.compile(
    r"(?:த்தில்|த்திற்கு|த்துக்கு|ில்|ுக்கு|ாக)(?! ?(?:இருந்து|உள்ள))|[ीि]? ?में|ি?(?:তে|য়)|ం?లో|[にへ]|로"
)
_LABEL = re.compile(r"(?<![a-z])([a-z]{2})(?:[_-]|2|[_-]to[_-])([a-z]{2})(?![a-z])")
_NOT_PROSE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]{1,200}`|https?://\S+", re.DOTALL)
_NOT_LETTERS = regex.compile(r"\P{L}+")
_INSTRUCTION_EDGE = 200
# One character of these says about as much as this many letters.
_WEIGHTS = {"han": 3, "hangul": 2}


class Intent(NamedTuple):
    """`direction` is such as ta_en, or None where the target is not clear."""

    is_translation: bool = False
    direction: str | None = None
    expected_script: str | None = None


@cache
def _outside(script: str) -> Any:
    names = ("Han", "Hiragana", "Katakana") if script == "han" else (script,)
    return regex.compile("[^" + "".join(rf"\p{{Script_Extensions={name}}}" for name in names) + "]+")


def prose_of(text: str) -> str:
    """Code and links are in Latin letters whatever the language, so they do not count."""
    return _NOT_PROSE.sub("", text)


def letters_of(text: str) -> str:
    return str(_NOT_LETTERS.sub("", prose_of(text)))


def purity(letters: str, script: str) -> float:
    inside = len(_outside(script).sub("", letters))
    weighed = inside * _WEIGHTS.get(script, 1)
    return weighed / (weighed + len(letters) - inside)


def purity_in_range(letters: str, first: int, last: int) -> float:
    return len(re.sub(f"[^\\U{first:08x}-\\U{last:08x}]+", "", letters)) / len(letters)


@cache
def _script_of_letter(letter: str) -> str:
    return next((name for name in map(str.lower, _SCRIPTS) if not _outside(name).match(letter)), "")


def script_of(text: str) -> str | None:
    counts: Counter[str] = Counter()
    for letter, times in Counter(letters_of(text[:2000])).items():
        script = _script_of_letter(letter)
        counts[script] += times * _WEIGHTS.get(script, 1)
    return counts.most_common(1)[0][0] or None if counts else None


def commonest_script(texts: Iterable[str]) -> str:
    votes = Counter(filter(None, map(script_of, texts)))
    return votes.most_common(1)[0][0] if votes else LATIN


def _named(text: str) -> tuple[set[str], set[str]]:
    """The languages that are named as a target, and the others."""
    targets, others = set[str](), set[str]()
    for name in _NAME.finditer(text):
        is_target = _TO_BEFORE.search(text, max(name.start() - 12, 0), name.start()) or _TO_AFTER.match(
            text, name.end()
        )
        (targets if is_target else others).add(_CODES[name[0]])
    return targets, others - targets


def intent_of(prompt: str, task_type: object = None) -> Intent:
    """A row's own task_type decides if it can. Otherwise the prompt must name exactly one target."""
    label = task_type.lower() if isinstance(task_type, str) else ""
    edges = (
        prompt
        if len(prompt) < 2 * _INSTRUCTION_EDGE
        else f"{prompt[:_INSTRUCTION_EDGE]}\n{prompt[-_INSTRUCTION_EDGE:]}"
    ).lower()
    if label and (codes := _LABEL.search(label)) and set(codes.groups()) <= _LANGUAGES.keys():
        return Intent(True, "_".join(codes.groups()), _LANGUAGES[codes[2]][0])
    asking = [
        text
        for text in (label, edges)
        if any(stem in text for stem in (_STEMS if not text.isascii() else ("translat",)))
    ]
    for targets, others in map(_named, asking):
        if len(targets) == 1:
            [target] = targets
            written = script_of(re.sub("[A-Za-z]+", "", edges)) or LATIN
            guess = "en" if target != "en" else "und" if written == LATIN else _SCRIPTS[written.title()]
            return Intent(
                True, f"{others.pop() if len(others) == 1 else guess}_{target}", _LANGUAGES[target][0]
            )
    return Intent(bool(asking))

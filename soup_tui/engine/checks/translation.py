"""Whether a prompt asks for a translation, and into which language and script."""

import re
from typing import NamedTuple

from soup_tui.engine.checks.language_names import NAMES
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.writing_systems import LATIN, USUAL_LANGUAGES, script_of
from soup_tui.engine.formats.example import Role

# By language code: its script, and its names in English, in itself, and as others most often ask for it.
_LANGUAGES = {
    "en": (
        "latin",
        "english ஆங்கில 英文 英语 英語 английск अंग्रेज ইংরেজ ఇంగ్లీష్ ఆంగ్ల 영어 อังกฤษ inglés anglais englisch",
    ),
    "fr": ("latin", "french français 法语"),
    "de": ("latin", "german deutsch 德语"),
    "es": ("latin", "spanish español 西班牙语"),
    "it": ("latin", "italian"),
    "pt": ("latin", "portuguese"),
    "nl": ("latin", "dutch"),
    "pl": ("latin", "polish"),
    "tr": ("latin", "turkish"),
    "vi": ("latin", "vietnamese"),
    "id": ("latin", "indonesian"),
    "sw": ("latin", "swahili"),
    "ru": ("cyrillic", "russian русск 俄语"),
    "uk": ("cyrillic", "ukrainian"),
    "el": ("greek", "greek"),
    "ar": ("arabic", "arabic"),
    "fa": ("arabic", "persian farsi"),
    "ur": ("arabic", "urdu"),
    "he": ("hebrew", "hebrew"),
    "mr": ("devanagari", "marathi"),
    "hi": ("devanagari", "hindi हिंदी हिन्दी"),
    "bn": ("bengali", "bengali বাংলা"),
    "ta": ("tamil", "tamil தமிழ"),
    "te": ("telugu", "telugu తెలుగు"),
    "kn": ("kannada", "kannada"),
    "ml": ("malayalam", "malayalam"),
    "gu": ("gujarati", "gujarati"),
    "pa": ("gurmukhi", "punjabi"),
    "th": ("thai", "thai ไทย"),
    "ko": ("hangul", "korean 한국어 韩语"),
    "zh": ("han", "chinese mandarin 中文 汉语 中国語"),
    "ja": ("han", "japanese 日本語 日语"),
}
_CODES = {name: code for code, (_, names) in _LANGUAGES.items() for name in names.split()}
_TRANSLATE_STEMS = (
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
_LANGUAGE_NAME = re.compile(f"(?<![a-z])(?:{'|'.join(sorted(_CODES, key=len, reverse=True))})")
_ENGLISH_NAMES = "|".join(name.lower() for name in NAMES.values())
_ANY_LANGUAGE = re.compile(
    rf"{_LANGUAGE_NAME.pattern}|\b(?:{_ENGLISH_NAMES}|languages?|dialects?|langue|sprache|idioma)\b"
    r"|[语語]|[英日韩韓法德俄]文|拼音|язык|भाषा|மொழி|언어|영어"
)
# A quotation may be in the language of its source.
_ASKS_FOR_QUOTATION = re.compile(
    r"\b(?:quote|recite|verbatim|untranslated|the original|as \w+ (?:\w+ )?(?:wrote|said)"
    r"|(?:first|opening|last|closing) (?:lines?|words|verses?|sentence) of|lyrics|anthem|motto)\b|原文"
)
# Words and suffixes that mark a language as the target, before its name and after it.
_TARGET_BEFORE = re.compile(
    r"(?:\b(?:to|into|in|al|en|ins|на) |[成为為到]|เป็น(?:ภาษา)?|(?:→|->|_to_|-to-) ?)\Z"
)
_TARGET_AFTER = re.compile(
    r"(?:த்தில்|த்திற்கு|த்துக்கு|ில்|ுக்கு|ாக)(?! ?(?:இருந்து|உள்ள))|[ीि]? ?में|ি?(?:তে|য়)|ం?లో|[にへ]|로"
)
# A direction in a task_type, such as ta_en or en-to-fr.
_DIRECTION = re.compile(r"(?<![a-z])([a-z]{2})(?:[_-]|2|[_-]to[_-])([a-z]{2})(?![a-z])")
# An instruction stands within this many characters of the start or end of a prompt.
_INSTRUCTION_CHARACTERS = 200
_LONGEST_TARGET_MARKER = 12


class TranslationIntent(NamedTuple):
    """What a prompt asks for. `direction` is a pair such as ta_en, or None if the target is not clear."""

    is_translation: bool = False
    direction: str | None = None
    expected_script: str | None = None


def translation_intent(sample: Sample) -> TranslationIntent:
    """Read a row's intent from its task_type or, failing that, from a prompt that names one target."""
    task_type = sample.example.extra.get("task_type") if sample.example else None
    label = task_type.lower() if isinstance(task_type, str) else ""
    codes = _DIRECTION.search(label) if label else None
    if codes and set(codes.groups()) <= _LANGUAGES.keys():
        return _intent(codes[1], codes[2])
    instruction = _ends_of(sample.prompt).lower()
    requests = [text for text in (label, instruction) if _mentions_translating(text)]
    for targets, others in map(_languages_named, requests):
        if len(targets) == 1:
            [target] = targets
            source = others.pop() if len(others) == 1 else _guess_source(instruction, target)
            return _intent(source, target)
    return TranslationIntent(is_translation=bool(requests))


def allows_other_language(sample: Sample) -> bool:
    """Whether the row's instructions are about a language, or ask for a quotation."""
    turns = sample.example.turns if sample.example else ()
    text = "\n".join(_ends_of(turn.text) for turn in turns if turn.role is not Role.ASSISTANT).lower()
    if _ANY_LANGUAGE.search(text) or _ASKS_FOR_QUOTATION.search(text):
        return True
    return translation_intent(sample).is_translation


def _intent(source: str, target: str) -> TranslationIntent:
    script, _ = _LANGUAGES[target]
    return TranslationIntent(True, f"{source}_{target}", script)


def _ends_of(prompt: str) -> str:
    if len(prompt) < 2 * _INSTRUCTION_CHARACTERS:
        return prompt
    return f"{prompt[:_INSTRUCTION_CHARACTERS]}\n{prompt[-_INSTRUCTION_CHARACTERS:]}"


def _mentions_translating(text: str) -> bool:
    if text.isascii():
        return "translat" in text
    return any(stem in text for stem in _TRANSLATE_STEMS)


def _languages_named(text: str) -> tuple[set[str], set[str]]:
    """The codes of the languages that are named as a target, and of the others."""
    targets: set[str] = set()
    others: set[str] = set()
    for name in _LANGUAGE_NAME.finditer(text):
        marker_start = max(name.start() - _LONGEST_TARGET_MARKER, 0)
        if _TARGET_BEFORE.search(text, marker_start, name.start()) or _TARGET_AFTER.match(text, name.end()):
            targets.add(_CODES[name[0]])
        else:
            others.add(_CODES[name[0]])
    return targets, others - targets


def _guess_source(instruction: str, target: str) -> str:
    """The source language of a request that names none. "und" is the ISO code for undetermined."""
    if target != "en":
        return "en"
    script = script_of(re.sub("[A-Za-z]+", "", instruction)) or LATIN
    return "und" if script == LATIN else USUAL_LANGUAGES[script]

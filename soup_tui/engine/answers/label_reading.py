"""Finds which of a set of labels a reply names, even in a sentence."""

import os
import re
import unicodedata
from collections.abc import Sequence

from soup_tui.engine.answers.short_answers import unwrapped
from soup_tui.engine.core.words import UNSPACED

# Korean has spaces, but attaches its particles to the word.
_WORD_CHARACTER = rf"[^\W{UNSPACED}\uac00-\ud7af]"
_WORD_JOINER = re.compile(r"_|(?<=[^\W\d])-(?=[^\W\d])")
_ZERO_DECIMALS = re.compile(r"(?<=\d)\.0+(?![\d]|\.\d)")
# The top of a scale is no answer, and a range is two.
_TOP_OF_SCALE = re.compile(r"(?<=\d) out of \d+")
_RANGE_DASH = re.compile(r"(?<=\d)[-–](?=\d)")
_SENTENCE_BREAK = re.compile(r"\n|[.!](?=\s)|。")
_FILLER = r"a|an|the|be|very|really|quite|at all|about|related to|considered|seem|seem to be|look|like|as"
_FILLER += r"|say|think|call|consider|that|this|it|it['’]s|is"
_NEGATION_BEFORE = re.compile(
    r"(?:\b(?:not|cannot|no|non|never|neither|nor|without|rather than|instead of|nicht|keine?|pas|не)|n['’]t)"
    rf"(?: (?:{_FILLER})){{0,5}} [\"'*“`]*\Z|(?:不是|不属于|并非|没有|不|非)\Z"
)
_NEGATION_AFTER = re.compile(r"ではな|ではありま|じゃな")
_NEGATION_REACH = 40
_NEGATING_PREFIXES = ("not ", "non ", "no ", "non", "un", "不", "非")
# These are also everyday words, as in "no idea", so they name a label only where no word follows.
_EVERYDAY_WORDS = ("no", "none", "other", "a", "i")
_NEXT_WORD = re.compile(r" \w|['’]\w")


def label_key(text: str) -> str:
    """The form in which labels are compared: `Card_Arrival.` is `card arrival`."""
    normalized = unicodedata.normalize("NFKC", text).casefold().replace("−", "-")
    return unwrapped(_WORD_JOINER.sub(" ", _ZERO_DECIMALS.sub("", normalized))) or text


class LabelReader:
    """Reads replies as one of `labels`."""

    def __init__(self, labels: Sequence[str]) -> None:
        keys = [label_key(label) for label in labels]
        # Of "Category: billing" and "Category: refund", the last word is enough.
        shared_words = os.path.commonprefix(keys).rpartition(" ")[0] if len(keys) > 1 else ""
        self._indexes = {key.removeprefix(shared_words).strip(): index for index, key in enumerate(keys)}
        self._indexes |= {key: index for index, key in enumerate(keys)}
        self._indexes.pop("", None)
        # The longest comes first, so that "very positive" is not also a mention of "positive".
        longest_first = sorted(self._indexes, key=len, reverse=True)
        self._mention = re.compile("|".join(map(_whole_word, longest_first)) or "(?!)")

    def read(self, reply: str) -> int | None:
        """The index of the one label that the reply gives, or None if it gives none or several."""
        whole = label_key(reply)
        if whole in self._indexes:
            return self._indexes[whole]
        named = self._stated_alone(reply) or self._mentioned(self._without_scale(whole))
        return named.pop() if len(named) == 1 else None

    def _without_scale(self, text: str) -> str:
        if not all(key.lstrip("-").isdigit() for key in self._indexes):
            return text
        return _RANGE_DASH.sub(" to ", _TOP_OF_SCALE.sub("", text))

    def _stated_alone(self, reply: str) -> set[int]:
        """The labels that are a whole sentence, or all that follows ":" or "=". The rest is explanation."""
        sentences = _SENTENCE_BREAK.split(reply)
        statements = (label_key(re.split("[:：=]", sentence)[-1]) for sentence in sentences)
        return {self._indexes[statement] for statement in statements if statement in self._indexes}

    def _mentioned(self, text: str) -> set[int]:
        named = set()
        for mention in self._mention.finditer(text):
            key = mention[0]
            if key in _EVERYDAY_WORDS and _NEXT_WORD.match(text, mention.end()):
                continue
            if not _is_negated(text, mention):
                named.add(self._indexes[key])
                continue
            # "It isn't toxic" names the label "not toxic", if there is one.
            opposites = (prefix + key for prefix in _NEGATING_PREFIXES)
            named.update(self._indexes[opposite] for opposite in opposites if opposite in self._indexes)
        return named


def _whole_word(key: str) -> str:
    """A pattern for the key, which matches inside neither a longer word nor a longer number."""
    pattern = re.escape(key)
    if re.match(_WORD_CHARACTER, key[0]):
        pattern = rf"(?<!{_WORD_CHARACTER})(?<!\d[./]){pattern}"
    if re.match(_WORD_CHARACTER, key[-1]):
        pattern = rf"{pattern}(?!{_WORD_CHARACTER}|\.\d)"
    return pattern


def _is_negated(text: str, mention: re.Match[str]) -> bool:
    reach = max(mention.start() - _NEGATION_REACH, 0)
    before = _NEGATION_BEFORE.search(text, reach, mention.start())
    return bool(before or _NEGATION_AFTER.match(text, mention.end()))

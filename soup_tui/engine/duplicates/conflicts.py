"""Decides which rows with the same prompt and different short replies contradict each other.

Most do not: many prompts have several valid answers, and one answer can be worded in several ways.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from soup_tui.engine.answers.plain_numbers import NUMBER, are_equal
from soup_tui.engine.answers.short_answers import short_form, unwrapped
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.words import literal_lines
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.duplicates.contamination.tokens import length_in_words, words_of
from soup_tui.engine.duplicates.rule import sides_of

# A prompt with more different replies than this is asking for variety. The second limit is for free text.
_MAX_REPLIES = 20
_MAX_FREE_REPLIES = 3
# A dataset in which free-text replies differ this often lists several valid answers on purpose.
_BY_DESIGN_SHARE = 0.1
_BY_DESIGN_ROWS = 20
# A free-text answer that says more than this may be a paraphrase of the other.
_MAX_ANSWER_WORDS = 3
# A longer reply is data, such as a table without spaces, and no short answer.
_MAX_REPLY_CHARACTERS = 100
_MAX_NUMBERS = 4
# A longer prompt may hold a passage, which has both the answer's words and verbs such as "write".
_MAX_QUESTION_WORDS = 30
_INSTRUCTION_CHARACTERS = 250

_ASKS_FOR_ANY = re.compile(
    r"\b(?:write|give|name|generate|create|provide|tell|make|list|pick|choose|say|ask|add|output|think of)"
    r"(?: me| us| up| down)? (?:an?|some\w*|any\w*|another|one|two|three|four|five|\d)\b"
    r"(?! (?:of the|from|word|answer|letter|number of|yes|(?:short|brief|single|correct|final) answer))"
    r"|\b(?:paraphrase|rephrase|reword|rewrite|summari[sz]e|translate|describe|continue|compose|invent"
    r"|suggest|recommend|brainstorm|come up with|random\w*|an example|synonym|rhymes?|title|headline"
    r"|caption|slogan|joke|favou?rite|a coin|a die|what(?: is|'s) an? (?:good|possible|common))\b"
    r"|写一|想一|生成|举一|举个|推荐|翻译|改写|随机"
)
_POLITE_OPENING = re.compile(r"\b(?:can|could|would|do) you(?: please)?(?: tell me| know)?|\btell me")
_SMALL_TALK = re.compile(r"\b(?:you|your|i|my|hello|hi|hey|thanks|bye|good \w+|up)\b|你|谢谢|再见")
_ABOUT_CASE = re.compile(r"capitals|capital letter|capitali[sz]|(?:upper|lower|title|sentence)[ -]?case")

_VERDICTS = {
    **dict.fromkeys(("yes", "yeah", "true", "correct", "是", "对"), True),
    **dict.fromkeys(("no", "nope", "false", "incorrect", "否", "不", "错"), False),
}
_OPTION_LETTER = re.compile(r"\(?([A-J])(?:[).:]|$)")
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_NUMBER_WORD = re.compile(rf"\b(?:{'|'.join(_NUMBER_WORDS)})\b")
_FILLER = frozenset(words_of("a an the it is its s was are were of in on at to by and answer that this they"))


class Conflict(NamedTuple):
    """Says that `row` gives `reply` to a prompt to which row `other` gives `other_reply`."""

    row: int
    reply: str
    other: int
    other_reply: str


def find_conflicts(data: Dataset, groups: Sequence[Sequence[int]], progress: Progress) -> list[Conflict]:
    """Examines groups of rows that have the same words in their prompts, and different short replies."""
    certain: dict[int, Conflict] = {}
    in_free_text: dict[int, Conflict] = {}
    for done, numbers in enumerate(groups):
        progress.update("comparing answers", done, len(groups))
        if len(numbers) > _MAX_REPLIES:
            continue
        for prompt, replies in _by_prompt(data, numbers):
            for (row, reply), (other, other_reply) in combinations(replies.items(), 2):
                differs = _fixed_forms_differ(prompt, reply, other_reply)
                found = certain
                if differs is None and len(replies) <= _MAX_FREE_REPLIES:
                    differs = _free_texts_differ(prompt, reply, other_reply)
                    found = in_free_text
                if differs:
                    found.setdefault(row, Conflict(row, reply, other, other_reply))
                    found.setdefault(other, Conflict(other, other_reply, row, reply))
    if len(in_free_text) >= max(_BY_DESIGN_ROWS, _BY_DESIGN_SHARE * len(data)):
        in_free_text.clear()
    return sorted((in_free_text | certain).values())


def _by_prompt(data: Dataset, numbers: Iterable[int]) -> Iterator[tuple[str, dict[int, str]]]:
    """Yields each prompt that asks for one answer, in lower case, with its rows' replies."""
    replies: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for number in numbers:
        row = data.row_at(data.index.position(number))
        if row.example is None or row.example.label is False or not row.usable:
            continue
        texts = sides_of(row.example).texts
        # A query for an embedding model may have many positives, and its sides have other names.
        if "reply" in texts and _is_answer(texts["reply"]):
            # Letter case and indentation can change the answer, but a sentence's first capital does not.
            prompt = literal_lines(texts["prompt"])
            replies[prompt[:1].lower() + prompt[1:]][number] = unwrapped(texts["reply"])
    for prompt, by_row in replies.items():
        if len(by_row) > 1 and not _ASKS_FOR_ANY.search(_instructions(prompt.lower())):
            yield prompt.lower(), by_row


def _is_answer(reply: str) -> bool:
    return len(reply) <= _MAX_REPLY_CHARACTERS and not reply.rstrip().endswith(("?", "？"))


def _instructions(prompt: str) -> str:
    """The ends of a prompt, since what lies between them is a passage."""
    if len(prompt) <= 2 * _INSTRUCTION_CHARACTERS:
        return prompt
    return f"{prompt[:_INSTRUCTION_CHARACTERS]}\n{prompt[-_INSTRUCTION_CHARACTERS:]}"


def _fixed_forms_differ(prompt: str, first: str, second: str) -> bool | None:
    """Compares verdicts, option letters, numbers and spellings. Returns None for any other replies."""
    verdicts = [_VERDICTS.get(next(iter(words_of(text)), "")) for text in (first, second)]
    if None not in verdicts:
        return verdicts[0] != verdicts[1]
    letter, other_letter = _OPTION_LETTER.match(first), _OPTION_LETTER.match(second)
    if letter and other_letter:
        return letter[1] != other_letter[1]
    if short_form(first) == short_form(second):
        if _ABOUT_CASE.search(prompt):
            return first != second
        # The case of a label says nothing, but that of a unit does.
        return NUMBER.search(first) is not None and first != second
    numbers, other_numbers = _numbers(first), _numbers(second)
    if numbers and other_numbers and max(len(numbers), len(other_numbers)) <= _MAX_NUMBERS:
        return not _are_among(numbers, other_numbers) and not _are_among(other_numbers, numbers)
    return None


def _numbers(text: str) -> list[re.Match[str]]:
    text = unicodedata.normalize("NFKC", text).lower()
    return list(NUMBER.finditer(_NUMBER_WORD.sub(lambda word: str(_NUMBER_WORDS.index(word[0])), text)))


def _are_among(numbers: list[re.Match[str]], others: list[re.Match[str]]) -> bool:
    return all(any(are_equal(number, other) for other in others) for number in numbers)


def _free_texts_differ(prompt: str, first: str, second: str) -> bool:
    """Whether both replies are a name or a label, with nothing in common but the question's own words."""
    asked = words_of(prompt)
    answer, other = (set(words_of(text)) - _FILLER for text in (first, second))
    if len(asked) <= _MAX_QUESTION_WORDS:
        is_small_talk = len(asked) < _MAX_ANSWER_WORDS or _SMALL_TALK.search(_POLITE_OPENING.sub("", prompt))
        # A label or an option in the prompt shows that it is a task, whatever its text is about.
        if is_small_talk and not (answer | other) <= set(asked) and ":" not in prompt and "\n" not in prompt:
            return False
        echoed = answer & other & set(asked)
        answer -= echoed
        other -= echoed
    # An option's letter may stand for the other reply's text.
    if _OPTION_LETTER.fullmatch(first) or _OPTION_LETTER.fullmatch(second):
        return False
    if not all(0 < length_in_words(list(each)) <= _MAX_ANSWER_WORDS for each in (answer, other)):
        return False
    is_related = any(word.startswith(each) or each.startswith(word) for word in answer for each in other)
    return not is_related and not _abbreviates(first, second) and not _abbreviates(second, first)


def _abbreviates(short: str, long: str) -> bool:
    initials = "".join(word[0] for word in words_of(long) if word not in _FILLER)
    return len(initials) > 1 and "".join(words_of(short)).removeprefix("the").startswith(initials)

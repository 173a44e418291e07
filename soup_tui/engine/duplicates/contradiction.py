"""Decides whether two short replies to one prompt cannot both be right.

Most can: many prompts have several valid answers, and one answer can be worded in several ways. Replies
therefore contradict each other only where the prompt or their form shows that there is a single answer.
"""

import re
import unicodedata

from soup_tui.engine.answers.plain_numbers import NUMBER, are_equal
from soup_tui.engine.answers.short_answers import short_form
from soup_tui.engine.duplicates.contamination.tokens import length_in_words, words_of

# A free-text answer that says more than this may be a paraphrase of the other.
_MAX_ANSWER_WORDS = 3
_MAX_NUMBERS = 4
_MAX_WORDS_WITH_QUANTITY = 1
# A longer prompt may hold a passage, in which several names can be the same person.
_MAX_QUESTION_WORDS = 30
_INSTRUCTION_CHARACTERS = 250

_ASKS_FOR_ANY = re.compile(
    r"\b(?:write|give|name|generate|create|provide|tell|make|list|pick|choose|say|ask|add|output|think of)"
    r"(?: me| us| up| down)? (?:an?|some\w*|any\w*|another|one|two|three|four|five)\b"
    r"(?! (?:of the|from|word|answer|letter|number of|yes|(?:short|brief|single|correct|final) answer))"
    r"|\b(?:paraphrase|rephrase|reword|rewrite|summari[sz]e|translate|describe|continue|compose|invent"
    r"|suggest|recommend|brainstorm|come up with|random\w*|an example|synonym|rhymes?|title|headline"
    r"|caption|slogan|joke|favou?rite|a coin|a die|estimate|guess|predict|approximately|roughly)\b"
    r"|写一|想一|生成|举一|举个|推荐|翻译|改写|随机|估计"
)
_ASKS_FOR_FACT = re.compile(
    r"\b(?:who(?:m|se)?|which|what(?: is| was|'s) the|(?:in|on) what|what (?:city|country|day|month))\b"
    r"|是(?:哪|谁)"
)
_ASKS_FOR_OPINION = re.compile(
    r"\b(?:you|your|i|my|may|might|could|would|should|likely|probably|best|good|an?|some|one of)\b|你|我"
)
_POLITE_OPENING = re.compile(r"\b(?:can|could|would|do) you\b")
_ASKS_FOR_LABEL = re.compile(r"\b(?:classify|categori[sz]e|sentiment|label|intent)\b|分类|情感")
_ABOUT_CASE = re.compile(r"capitals|capital letter|capitali[sz]|(?:upper|lower|title|sentence)[ -]?case")
_BEFORE_OPTION = r"(?:\bor (?:an? |the )?|还是|\n[-*] |\b[a-j][.)] |(?:options|choices): )"
_AFTER_OPTION = r"(?:,? or |还是|(?:, [^,.\n]{1,40}){1,9},? or )"

_VERDICTS = {
    **dict.fromkeys(("yes", "yeah", "true", "correct", "是", "对"), True),
    **dict.fromkeys(("no", "nope", "false", "incorrect", "否", "不", "错"), False),
}
_OPTION_LETTER = re.compile(r"\(?([A-J])(?:[).:]|$)")
_NUMBER_WORDS = words_of("zero one two three four five six seven eight nine ten eleven twelve")
_NUMBER_WORD = re.compile(rf"\b(?:{'|'.join(_NUMBER_WORDS)})\b")
# Digits inside a word, as in a colour code or a model's name, are no quantity.
_DIGITS_IN_WORD = re.compile(r"[a-z#]\d")
_FILLER = frozenset(
    words_of("a an the it is its s was are were of in on at to by and answer that this they there")
)


def instructions_of(prompt: str) -> str:
    """The ends of a prompt in lower case. What lies between them is a passage."""
    if len(prompt) > 2 * _INSTRUCTION_CHARACTERS:
        prompt = f"{prompt[:_INSTRUCTION_CHARACTERS]}\n{prompt[-_INSTRUCTION_CHARACTERS:]}"
    return prompt.lower()


def is_open_ended(instructions: str) -> bool:
    return _ASKS_FOR_ANY.search(instructions) is not None


def fixed_forms_differ(instructions: str, first: str, second: str) -> bool | None:
    """Compares verdicts, option letters, letter case and numbers. Returns None for any other replies."""
    verdicts = [_VERDICTS.get(next(iter(words_of(text)), "")) for text in (first, second)]
    if None not in verdicts:
        return verdicts[0] != verdicts[1]
    letter = _OPTION_LETTER.match(first)
    other_letter = _OPTION_LETTER.match(second)
    if letter and other_letter:
        return letter[1] != other_letter[1]
    if short_form(first) == short_form(second):
        # The case of a label says nothing, but that of a unit does.
        return first != second and bool(_ABOUT_CASE.search(instructions) or NUMBER.search(first))
    numbers = _numbers(first)
    other_numbers = _numbers(second)
    if not numbers or not other_numbers:
        # An option's letter may stand for the other reply's text.
        return False if letter or other_letter else None
    wording, other_wording = (_wording(text) for text in (first, second))
    # A quantity brings at most a unit of its own. Anything more is a sentence or code that has a number.
    if len((wording | other_wording) - set(words_of(instructions))) > _MAX_WORDS_WITH_QUANTITY:
        return False
    # Replies that each have words of their own may count different things.
    if not (wording <= other_wording or other_wording <= wording):
        return False
    return not _are_among(numbers, other_numbers) and not _are_among(other_numbers, numbers)


def _with_digits(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).lower()
    return _NUMBER_WORD.sub(lambda word: str(_NUMBER_WORDS.index(word[0])), text)


def _numbers(text: str) -> list[re.Match[str]]:
    text = _with_digits(text)
    numbers = list(NUMBER.finditer(text))
    return [] if len(numbers) > _MAX_NUMBERS or _DIGITS_IN_WORD.search(text) else numbers


def _wording(text: str) -> set[str]:
    return set(words_of(NUMBER.sub(" ", _with_digits(text)))) - _FILLER


def _are_among(numbers: list[re.Match[str]], others: list[re.Match[str]]) -> bool:
    return all(any(are_equal(number, other) for other in others) for number in numbers)


def names_differ(instructions: str, first: str, second: str) -> bool:
    """Whether the replies are different labels, different options, or different answers to a plain fact."""
    asked = set(words_of(instructions))
    answer, other = (set(words_of(text)) - _FILLER for text in (first, second))
    echoed = answer & other & asked
    answer -= echoed
    other -= echoed
    if not all(0 < length_in_words(list(each)) <= _MAX_ANSWER_WORDS for each in (answer, other)):
        return False
    if any(word.startswith(each) or each.startswith(word) for word in answer for each in other):
        return False
    if _abbreviates(first, second) or _abbreviates(second, first):
        return False
    are_labels = not echoed and _ASKS_FOR_LABEL.search(instructions) is not None
    are_options = _is_option(first, instructions) and _is_option(second, instructions)
    return are_labels or are_options or (len(asked) <= _MAX_QUESTION_WORDS and _asks_for_fact(instructions))


def _is_option(reply: str, instructions: str) -> bool:
    option = re.escape(short_form(reply))
    return re.search(f"{_BEFORE_OPTION}{option}|{option}{_AFTER_OPTION}", instructions) is not None


def _asks_for_fact(question: str) -> bool:
    is_opinion = _ASKS_FOR_OPINION.search(_POLITE_OPENING.sub("", question))
    is_question = "?" in question or "？" in question or _ASKS_FOR_FACT.match(question) is not None
    return is_question and _ASKS_FOR_FACT.search(question) is not None and not is_opinion


def _abbreviates(short: str, long: str) -> bool:
    initials = "".join(word[0] for word in words_of(long) if word not in _FILLER)
    return len(initials) > 1 and "".join(words_of(short)).removeprefix("the").startswith(initials)

"""Tells an equation that a text asserts from one that it quotes, tests, denies or means in another sense."""

import re

from soup_tui.engine.checks.arithmetic.numerals import DECIMAL_COMMA

_REACH_BEFORE = 200
_REACH_AFTER = 250

# Where a text or its prompt has one of these, an operator or an equals sign may mean something else.
_OTHER_ARITHMETIC = re.compile(
    r"\b(?:p?mod|modul(?:o|us|ar)|congruen(?:ce|t to)|residues?|remainder when|(?:units?|last|ones) digits?"
    r"|binary|ternary|octal|hex|hexadecimal|radix|base[- ]?\$?(?:\d+|two|three|five|eight|b)|bases"
    r"|digital root|numerolog\w+|coterminal|xor|bitwise|boolean|finite field|galois|overflow\w*|concatenat\w+"
    r"|(?<!o['’])clock|wrap(?:s|ped|ping)? ?around|unsigned|\d+-bit|compass|bearings?|decibels?|dba?|nominal"
    r"|riddles?|puzzles?|teaser|jokes?|pun|orwell\w*|synerg\w+|metaphor\w*|cipher|coded|stands for"
    r"|new operat\w+|define[ds]? (?:an |the )?operat\w+|operat\w+ \S+ (?:is |be )?defined)\b"
    r"|\bGF\(|\\mathbb\{[ZF]\}_|\b(?-i:Z)_\{?\d|ℤ|≡|\\equiv"
    r"|\b[a-z] ?\* ?[a-z] ?= ?[^=\n]{0,40}\b[a-z]{1,2} ?[-+^]"  # a * b = ab + 1
    r"|进制|進数|取模|同余|异或|脑筋急转弯|谜|笑话|新运算",
    re.IGNORECASE,
)
_WRONG = (
    r"\b(?:wrong\w*|incorrect\w*|false\w*|mistak\w+|errors?|erroneous\w*|typos?|miscalculat\w+|invalid"
    r"|untrue|contradict\w+|impossible|absurd|nonsens\w+|fallac\w+|inaccura\w+|flaw\w*|bugs?|extraneous"
    r"|falsch\w*|fehler|faux|fausse|erreur|fals[oa]|errad[oa]|sbagliat[oa])\b"
    r"|неверн|неправильн|ошиб|错|錯|不对|不正确|不成立|矛盾|間違|誤|틀"
)
_ASKS_ABOUT_ERRORS = re.compile(_WRONG, re.IGNORECASE)
_DOUBT = re.compile(
    rf"{_WRONG}|\b(?:wait|oops|hmm+|actually|correction|apologi\w+|sorry"
    r"|re-?(?:check|calculat|comput|evaluat)\w*)\b"
    r"|(?:\bnot|n['’]t|never) (?:\w+ )?(?:true|correct|right|equal|possible|valid|hold|work|match|satisf\w+"
    r"|the case|a solution|add up|make sense|be|consistent)\b"
    r"|\b(?:no|nope)[,.!)]|[≠❌✗✘]|\\neq?\b|!=|等等"
    r"|\b(?:or|i\.e\.),? \W{0,2}\d+ ?= ?\d+\W",  # 2 + 1 = 1, or 3 = 1
    re.IGNORECASE,
)
_SUPPOSED = re.compile(
    r"(?:\b(?:if|whether|suppos\w+|assum\w+|imagine|pretend|unless|check|verify|test|like|such as|statement"
    r"|(?:claim|believ|think|insist|prove|argu|say|said|wrote|told|tell)\w*)(?: \w+)?(?: that)?"
    r"|如果|假设|假如|若|是否)[\s:,*$\\(\[]*\Z"
    r"|(?:[\"“«「]|(?<!\w)['‘])\Z",
    re.IGNORECASE,
)
_QUESTIONED = re.compile(r"[\s*$\\)\]]{0,6}[?？吗]")
_LIST_GOES_ON = re.compile(r", ?[-−]?[\d.]{1,20} *(?:[,)]|$)", re.MULTILINE)
_OPTION = re.compile(r"^\W{0,3}[A-Ea-e][.)] \Z|^> ", re.MULTILINE)
_SAYINGS = ("1+1=3", "2+2=5")
_ABOUT_NUMBERS = re.compile(r"\d|plus|add|sum|how many", re.IGNORECASE)
_SPACES_AND_TIMES = str.maketrans({" ": None, "×": "*", "x": "*", "÷": "/", "−": "-"})


def is_ordinary_arithmetic(prompt: str, text: str) -> bool:
    """Whether operators have their usual meaning here, and equations are not asked for as wrong ones."""
    return not any(
        (_OTHER_ARITHMETIC.search(prompt), _OTHER_ARITHMETIC.search(text), _ASKS_ABOUT_ERRORS.search(prompt))
    )


def is_asserted(text: str, start: int, end: int) -> bool:
    """Whether the text states the equation between `start` and `end` in its own voice, and stands by it."""
    before = text[max(start - _REACH_BEFORE, 0) : start]
    if _SUPPOSED.search(before) or _OPTION.search(before.rpartition("\n")[2]):
        return False
    if _QUESTIONED.match(text, end) or _may_be_lists(text, start, end):
        return False
    return not _ASKS_ABOUT_ERRORS.search(before) and not _DOUBT.search(text, end, end + _REACH_AFTER)


def _may_be_lists(text: str, start: int, end: int) -> bool:
    """Whether a comma may separate values, as in "(1 - 2), (4 - 2) = -1, 2" or "2*3=6,3*4=12"."""
    if _LIST_GOES_ON.match(text, end):
        return True
    line_end = text.find("\n", end)
    line = text[text.rfind("\n", 0, start) + 1 : line_end if line_end >= 0 else None]
    return bool(DECIMAL_COMMA.search(text, start, end)) and (line.count("=") > 1 or "\\" in line)


def last_doubt(text: str) -> int:
    """Where a text last doubts or corrects itself, or 0 if it never does."""
    return max((doubt.start() for doubt in _DOUBT.finditer(text)), default=0)


def is_quoted(equation: str, prompt: str) -> bool:
    """Whether an equation comes from the prompt, or is a saying in a reply that is not about numbers."""
    equation = equation.translate(_SPACES_AND_TIMES)
    if equation in _SAYINGS and prompt and not _ABOUT_NUMBERS.search(prompt):
        return True
    return equation in prompt.translate(_SPACES_AND_TIMES)

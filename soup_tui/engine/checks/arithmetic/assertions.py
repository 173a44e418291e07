"""Tells an equation that a text asserts from one that it quotes, tests, denies or means in another sense."""

import re

_REACH_BEFORE = 200
_REACH_AFTER = 250

# Where a text or its prompt has one of these, an operator or an equals sign may mean something else.
_OTHER_ARITHMETIC = re.compile(
    r"\b(?:p?mod|modul(?:o|us|ar)|congruen(?:ce|t to)|residues?|remainder when|(?:units?|last|ones) digits?"
    r"|binary|ternary|octal|hex|hexadecimal|radix|base[- ]?\$?(?:\d+|two|three|five|eight|b)|bases"
    r"|xor|bitwise|boolean|finite field|galois|overflow\w*|concatenat\w+"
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
    r"|(?:claim|believ|think|insist|prove|argu|say|said|writ|wrote|told|tell)\w*)(?: \w+)?(?: that)?"
    r"|如果|假设|假如|若|是否)[\s:,*$\\(\[]*\Z"
    r"|(?:[\"“«「]|(?<!\w)['‘])\Z",
    re.IGNORECASE,
)
_QUESTIONED = re.compile(r"[\s*$\\)\]]{0,6}[?？吗]")
# The sides may be lists: (1 - 2), (4 - 2) = -1, 2.
_LIST_GOES_ON = re.compile(r", ?[-−]?[\d.]{1,20} *(?:[,)]|$)", re.MULTILINE)
_OPTION = re.compile(r"^\W{0,3}[A-Ea-e][.)] \Z|^> ", re.MULTILINE)
_SPACES_AND_TIMES = str.maketrans({" ": None, "×": "*", "x": "*", "÷": "/", "−": "-"})


def is_ordinary_arithmetic(prompt: str, text: str) -> bool:
    """Whether operators have their usual meaning here, and equations are not asked for as wrong ones."""
    return not any(
        (_OTHER_ARITHMETIC.search(prompt), _OTHER_ARITHMETIC.search(text), _ASKS_ABOUT_ERRORS.search(prompt))
    )


def is_asserted(text: str, start: int, end: int) -> bool:
    """Whether the text states the equation between `start` and `end` in its own voice, and stands by it."""
    before = text[max(start - _REACH_BEFORE, 0) : start]
    if _SUPPOSED.search(before) or _OPTION.search(before.rpartition("\n")[2]) or _QUESTIONED.match(text, end):
        return False
    if _LIST_GOES_ON.match(text, end):
        return False
    return not _ASKS_ABOUT_ERRORS.search(before) and not _DOUBT.search(text, end, end + _REACH_AFTER)


def last_doubt(text: str) -> int:
    """Where a text last doubts or corrects itself, or 0 if it never does."""
    return max((doubt.start() for doubt in _DOUBT.finditer(text)), default=0)


def comparable(text: str) -> str:
    """The form in which an equation is looked for in the prompt."""
    return text.translate(_SPACES_AND_TIMES)

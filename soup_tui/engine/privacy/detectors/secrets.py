"""Finds API keys, private keys, tokens and passwords, and tells them from examples and from names in code."""

import re
from collections.abc import Iterator

from soup_tui.engine.privacy.detectors import domains
from soup_tui.engine.privacy.detectors.context import before, cue, has_sequence
from soup_tui.engine.privacy.hits import Confidence, Hit

MIN_KEY_LENGTH = 20
_SEQUENCE_LENGTH = 8
_MAX_QUALIFIER = 24

_PREFIXED_KEY = re.compile(
    r"(?<![\w-])(?:sk-(?=[\w-]{0,60}[A-Z\d])[\w-]{20,300}|[sr]k_(?:live|test)_\w{16,200}"
    r"|(?:AKIA|ASIA)[A-Z\d]{16}\b|gh[pousr]_\w{30,250}|github_pat_\w{22,250}|glpat-[\w-]{20,100}"
    r"|hf_[A-Za-z\d]{30,60}|xox[abeprs]-[\w-]{10,200}|AIza[\w-]{35}|npm_[A-Za-z\d]{36}|gsk_[A-Za-z\d]{40,60}"
    r"|pypi-AgE[\w-]{50,300}|SG\.[\w-]{22}\.[\w-]{43}|eyJ[\w-]{8,500}+\.eyJ[\w-]{8,4000}+\.[\w-]{8,1000})",
    re.ASCII,
)
_ASSIGNED_KEY = re.compile(
    r"(?i:key|token|secret|password|bearer)\\?[\"']?(?: ?[:=] ?| is | )\\?[\"']?"
    r"(?P<value>(?=[\w+/-]{0,40}\d)(?=[\w+/-]{0,40}[A-Za-z])[\w+/-]{20,300}+={0,2}+)(?![(\[])",
    re.ASCII,
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[A-Za-z\d+/=\s]{40,10000}+"
    r"(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?"
)
_URL_PASSWORD = re.compile(
    r"://(?P<user>[^\s:/\"'`]{0,64}+):(?P<password>[^\s/\"'`]{1,200})@(?P<host>[\w.-]{1,253}+)"
)
_ASSIGNED_PASSWORD = re.compile(
    r"(?i:password|pwd)[\"']? ?[:=] ?[\"']?"
    r"(?P<password>(?=[^\s;]{0,40}\d)[\w!#$%*+@^-]{8,64}+)(?![(\[]|\.\w)",
    re.ASCII,
)
_CONNECTION_STRING = re.compile(r"(?:server|host|data source|database|user id|uid)=", re.IGNORECASE)

# The samples in the documentation of AWS, Stripe, GitHub and jwt.io, each by a piece of it.
_PUBLISHED = re.compile(r"EXAMPLE|4eC39HqLyjWD|BQokikJOvBiI|16C7e42F292c|eyJzdWIiOiIxMjM0NTY3ODkw")
_PLACEHOLDER_WORDS = (
    "your",
    "example",
    "here",
    "xxxx",
    "dummy",
    "sample",
    "placeholder",
    "redacted",
    "changeme",
)
_PLACEHOLDER = re.compile(
    "|".join(f"{word}|{word.upper()}|{word.title()}" for word in _PLACEHOLDER_WORDS) + "|00000000"
)
# Keys and tokens that identify something, and open nothing.
_NOT_SECRET = cue(
    r"(?:public|pub|publishable|site|primary|foreign|cache|partition|row|sort|object|idempotency|page|next"
    r"|continuation|cursor|s3|file|host|ssh|gpg|recv)[ _-]?(?:key|token)s?|monkey|turkey|hockey"
)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_WORD = re.compile(r"(?=.*[aeiouy])(?!.*[^aeiouy]{5})(?![a-f]+\Z)[a-z]{3,}", re.IGNORECASE)
_VARIABLE = re.compile(r"[$<{\[%*].*|.*[{}<>].*|[A-Z]+(?:_[A-Z]+)+|[.*xX]+|[A-Z]*PASS[A-Z]*")
_STOCK_PASSWORD = re.compile(
    r"(?:your|my|the|some|db|user|admin|root|test|super|new|strong|secure|secret)*"
    r"(?:p[a@]ss(?:w[o0]?r?d)?|pwd?|secret|token|key|apikey|admin|root|guest|test|user|tiger|postgres|bar|foo|abc)?"
    r"(?:here)?(?:1|12|123|1234|12345|123456)?!?"
)


def find_keys(text: str) -> Iterator[Hit]:
    for pattern in (_PRIVATE_KEY, _PREFIXED_KEY):
        for match in pattern.finditer(text):
            key = match[0].rstrip()
            yield Hit("api_key", match.start(), match.start() + len(key), _key_confidence(key))
    for match in _ASSIGNED_KEY.finditer(text):
        value = match["value"]
        if _is_identifier(value):
            continue
        confidence = _key_confidence(value)
        if _NOT_SECRET.search(before(text, match.start("value"), _MAX_QUALIFIER)):
            confidence = min(confidence, Confidence.DOUBTFUL)
        yield Hit("api_key", *match.span("value"), confidence)


def find_url_passwords(text: str) -> Iterator[Hit]:
    """Yield the password of each URL that has one. The rest of the URL is left to be read."""
    for match in _URL_PASSWORD.finditer(text):
        password = match["password"]
        if _VARIABLE.fullmatch(password):
            continue
        is_example = domains.is_reserved(match["host"].lower()) and password.isalpha()
        is_doubtful = _is_stock(password) or is_example or password == match["user"]
        yield Hit(
            "api_key", *match.span("password"), Confidence.DOUBTFUL if is_doubtful else Confidence.PERSONAL
        )


def find_assigned_passwords(text: str) -> Iterator[Hit]:
    """Yield what is assigned to "password". Outside a connection string, that is mostly an example."""
    for match in _ASSIGNED_PASSWORD.finditer(text):
        password = match["password"]
        if _VARIABLE.fullmatch(password) or _is_identifier(password) or re.fullmatch(r"[a-z]+_\w+", password):
            continue
        is_real = _CONNECTION_STRING.search(before(text, match.start(), 100)) and not _is_stock(password)
        yield Hit("api_key", *match.span("password"), Confidence.PERSONAL if is_real else Confidence.DOUBTFUL)


def _is_stock(password: str) -> bool:
    letters = re.sub("[_-]", "", password.lower())
    return bool(_STOCK_PASSWORD.fullmatch(letters) or _PLACEHOLDER.search(password))


def _key_confidence(key: str) -> Confidence:
    if _PUBLISHED.search(key):
        return Confidence.RESERVED
    # A key of a thousand characters may spell a short word by chance.
    start = key.removeprefix("-----BEGIN")[:100]
    if _PLACEHOLDER.search(start) or has_sequence(start, _SEQUENCE_LENGTH):
        return Confidence.DOUBTFUL
    return Confidence.PERSONAL


def _is_identifier(value: str) -> bool:
    """Whether a value is made of words, as a variable's name or a path is, and so is not random."""
    if _UUID.search(value):
        return False
    pieces = _PIECE.findall(value)
    words = [piece for piece in pieces if _WORD.fullmatch(piece)]
    parts = re.split("[_/-]", value)
    if len(words) < 2 or any(len(part) >= 12 and len(re.findall(r"\d+", part)) > 2 for part in parts):
        return False
    return len(parts) > 4 or 3 * sum(map(len, words)) >= 2 * sum(map(len, pieces))

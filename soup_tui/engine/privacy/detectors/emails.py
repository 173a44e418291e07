"""Finds email addresses, and tells them from placeholders and from the other uses of the @ sign."""

import re
from collections.abc import Iterator

from soup_tui.engine.privacy.detectors import domains
from soup_tui.engine.privacy.detectors.context import before, cue
from soup_tui.engine.privacy.hits import Confidence, Hit

_MAX_LOCAL_PART = 64
_MAX_URL_USER = 100
# Thai, Chinese, Japanese and Korean, in which an address touches the words around it.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# A letter or digit of any other script, or a combining mark.
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963])"
# It is matched against the reversed text before the @.
_LOCAL_PART = re.compile(rf"(?:{_LETTER}|[_.%+-]|'(?=[^\W\d]))+|[{_UNSPACED}]{{1,8}}")
_LABEL = rf"(?:(?:{_LETTER}|-){{1,63}}+|[{_UNSPACED}]{{1,20}}+)"
_DOMAIN = re.compile(
    rf"(?:{_LABEL}\.){{1,8}}(?:xn--[a-z\d-]{{2,30}}+|[a-z]{{2,24}}+(?![a-z\d_])|{domains.OTHER_SCRIPT_TOP_LEVEL})",
    re.IGNORECASE,
)
# The prefix of a string literal, as in f'jo@...', or an elided word, as in l'jo@... A name has O' or D'.
_BEFORE_APOSTROPHE = re.compile(r"\A(?:[bfrulBFRUL]{1,2}|qu)'")
_SPELLED_OUT = re.compile(
    r"(?<![\w.+-])(?P<local>[\w.+-]{1,64}+(?: dot [\w-]{1,30}+){0,2}) (?P<at>at|@) "
    r"(?P<domain>[\w-]{1,63}+(?:(?: dot |\.)[\w-]{1,63}){0,2}(?: dot |\.)[a-z]{2,4})\b",
    re.IGNORECASE,
)
# What any such address has, and is much quicker to find.
SPELLED_OUT_SIGN = re.compile(rf" (?:dot |DOT |@ |at (?:{domains.WEBMAIL})\.)")
_OLDEST_TOP_LEVEL = (".com", ".org", ".net", ".edu")
_SPELLED_DOT = re.compile(" dot ", re.IGNORECASE)
# What stands before "at" in a sentence about a website.
_ORDINARY_WORD = re.compile(
    r"us|me|him|her|them|it|is|are|was|up|out|here|online|available|found|more|look|accounts?|address"
    r"|e?mail|work(?:s|ed|ing)?|site|website|page|one|in|on|free",
    re.IGNORECASE,
)
_MAIL_CUE = cue(r"e?-?mail(?:to|s|ed)?|contact|write to|reach|send|from|to|cc|address")

_FILE_OR_UNIT = re.compile(
    r"[\d.]+x\..*|.*\.(?:png|jpe?g|gif|svg|webp|js|css|py|json|pdf|txt|service|socket)"
)
_CODE_OBJECT = re.compile(r"(?:self|cls|this|np|numpy|torch|tf|jnp)\.")
_LOGIN_COMMAND = re.compile(
    r"\b(?:ssh|scp|sftp|rsync|mosh|ssh-copy-id)(?: -\w+(?: [\w~/.]+)?| [\w~*]*[./]\S*)* \Z"
)
_URL_BEFORE_HOST = re.compile(r"://[^\s/?#\"',]*\Z")
_PASSWORD_AFTER = re.compile(r":[^\s/@]{1,200}@")
# A sentence that follows without a space.
_NEXT_SENTENCE = re.compile(r"(?<=\.(?:com|org|net|edu))\.[A-Z][a-z]+\Z")
_OPERATOR = re.compile(r"(?:[=+*/-]|return) \(?\Z")
_PLACEHOLDER_LOCAL_PART = re.compile(
    r"(?:(?:your|my|some|any|another|new|old|test|fake|dummy|sample|example)"
    r"(?:e?mail|gmail|user|name|address|account|id|one|body|person){1,3}"
    r"|(?:john|jane|joe|j)?doe|(?:joe|fred)bloggs|(?:max|erika)mustermann|first(?:name)?last(?:name)?|namesurname"
    r"|user(?:name)?|name|email(?:address)?|example|sample|test(?:ing)?|dummy|fake|placeholder|person|nobody"
    r"|(?:sender|recipient|receiver)(?:e?mail)?|foo|bar|foobar|abc|abcd|xyz|x{3,}|zhangsan|lisi)\d{0,3}"
)
_AUTOMATED_SENDER = re.compile(r"noreply|donotreply|mailerdaemon|alerts?|notifications?|newsletters?")
# Stock names. At a company they may be somebody's, but at a mail provider they are examples.
_STOCK_NAME = re.compile(
    r"(?:john|jane|joe|bob|alice|mary|j|carol|charlie|dan|dave|david|eve|frank|james|michael|mike|peter|robert"
    r"|sam|sarah|tom|emily|william)(?:smith)?(?:123)?|admin|info|me|you|hello|contact|support|\d{1,3}|123456\d*"
)
_MIN_GMAIL_NAME = 6
_SEPARATORS = str.maketrans("", "", "._-")


def find_emails(text: str) -> Iterator[Hit]:
    """Yield the email addresses. Starting from each @ is far quicker than trying a pattern everywhere."""
    at_sign = 0
    while (at_sign := text.find("@", at_sign + 1)) > 0:
        match = _DOMAIN.match(text, at_sign + 1)
        if not match:
            continue
        domain = _NEXT_SENTENCE.sub("", match[0])
        end = match.start() + len(domain)
        local = _local_part(text, at_sign)
        start = at_sign - len(local)
        if not local or _is_something_else(local, domain, text, start, end):
            continue
        confidence = _confidence(local, domain, text, start)
        in_url = _URL_BEFORE_HOST.search(before(text, start, _MAX_URL_USER))
        if not in_url or _PASSWORD_AFTER.match(text, end):
            yield Hit("email", start, end, confidence)
        elif in_url[0] == "://":
            # It is the user of a URL, with its host. After a colon it would be a password.
            yield Hit("email", start, end, min(confidence, Confidence.DOUBTFUL))


def find_spelled_out_emails(text: str) -> Iterator[Hit]:
    """Yield addresses such as "ines at quillby dot org", where more than those words suggest one."""
    for match in _SPELLED_OUT.finditer(text):
        local = _SPELLED_DOT.sub(".", match["local"])
        domain = _SPELLED_DOT.sub(".", match["domain"]).lower()
        if _ORDINARY_WORD.fullmatch(local) or not domains.has_common_top_level(domain):
            continue
        looks_like_mailbox = bool(re.search(r"\w[._]\w|[a-z]\d", local)) or match["at"] == "AT"
        is_announced = bool(_MAIL_CUE.search(before(text, match.start(), 20)))
        if _SPELLED_DOT.search(match["domain"]):
            is_address = looks_like_mailbox or is_announced or domains.is_webmail(domain)
        elif match["at"] == "@":
            # With spaces it is more often a product of matrices.
            is_address = domain.endswith(_OLDEST_TOP_LEVEL) and (looks_like_mailbox or is_announced)
        else:
            is_address = looks_like_mailbox and domains.is_webmail(domain)
        if is_address:
            yield Hit("email", *match.span(), _confidence(local, domain, text, match.start()))


def _local_part(text: str, at_sign: int) -> str:
    match = _LOCAL_PART.match(before(text, at_sign, _MAX_LOCAL_PART)[::-1])
    if not match:
        return ""
    local = match[0][::-1].rpartition("..")[2].lstrip("'.-+")
    # With "%s" a format string fills in the name.
    return "" if local.startswith("%") or local.endswith("'") else _BEFORE_APOSTROPHE.sub("", local)


def _is_something_else(local: str, domain: str, text: str, start: int, end: int) -> bool:
    """Whether it is a file's name, a Git remote or a product of matrices."""
    if local == "git" or _FILE_OR_UNIT.fullmatch(domain.lower()):
        return True
    if _CODE_OBJECT.match(local) or _CODE_OBJECT.match(domain):
        return not domain.endswith(_OLDEST_TOP_LEVEL)
    top_level = domain.rpartition(".")[2]
    is_attribute = top_level in ("mT", "mH") or (top_level == "to" and text[end : end + 1] == "(")
    if domains.has_common_top_level(domain.lower()) and not is_attribute:
        return False
    return is_attribute or text[end : end + 1] in ("(", "[") or bool(_OPERATOR.search(before(text, start)))


def _confidence(local: str, domain: str, text: str, start: int) -> Confidence:
    domain = domain.lower()
    if domains.is_reserved(domain):
        return Confidence.RESERVED
    name = local.lower().partition("+")[0].translate(_SEPARATORS)
    is_placeholder = (
        domains.is_placeholder(domain)
        or _PLACEHOLDER_LOCAL_PART.fullmatch(name)
        or (domains.is_webmail(domain) and _STOCK_NAME.fullmatch(name))
        or (domain == "gmail.com" and len(local) < _MIN_GMAIL_NAME)
        or (len(name) <= 1 and len(domains.registered_name(domain)) == 1)
    )
    if is_placeholder or _AUTOMATED_SENDER.fullmatch(name) or _LOGIN_COMMAND.search(before(text, start)):
        return Confidence.DOUBTFUL
    # Any word may be a top-level domain today, so a rare one needs another sign of being an address.
    is_sure = domains.has_common_top_level(domain) or "." in local or _MAIL_CUE.search(before(text, start))
    return Confidence.PERSONAL if is_sure else Confidence.DOUBTFUL

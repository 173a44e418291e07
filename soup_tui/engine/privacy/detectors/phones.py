"""Tells phone numbers from other numbers, and real ones from those that are fictional, made up or public."""

import re
from contextlib import suppress

from soup_tui.engine.privacy.detectors.context import column_heading, cue, has_sequence, words_before
from soup_tui.engine.privacy.hits import Confidence, Hit

AMERICAN_PHONE = re.compile(
    r"(?=[\d+(])(?<![\w.-])(?:(?:00|\+)?1[ .-])?(?:\(\d{3}\) ?\d{3}[ .-]|\d{3}([.-])\d{3}\1)\d{4}"
    r"(?: ?(?:x|ext\.? ?)\d{1,5})?(?![.-]?\w)"
)
# With slashes or spaced dashes, which elsewhere mean arithmetic: 030/9018204, 415 - 552 - 3817.
LOOSE_PHONE = re.compile(
    r"(?=[\d+])(?<![\w./+-])(?:(?:\+\d{1,3} ?(?:\(0\) ?)?|0)\d{2,4}(?: ?/ ?| - )"
    r"\d{2,8}(?:(?: - |[ -])\d{2,5}){0,3}"
    r"|\d{3} - \d{3} - \d{4})(?![\w/]|\.\d| ?=)"
)
_MIN_DIGITS = 7
_MAX_DIGITS = 15
# Without a plus sign or separators, a number of another length needs a cue word that leads up to it.
_NATIONAL_LENGTHS = range(10, 13)
_SEQUENCE_LENGTH = 7
_NOT_A_PHONE = re.compile(
    r"\d+\.\d+|\d{4}([.-])\d\d?\1\d\d?(?: .*)?|\d\d?([.-])\d\d?\2\d{4}(?: .*)?"
    r"|[12]\d{3} ?- ?[12]\d{3}|\d{1,3}(?:[ .]?000)+|\d{1,3}(?:\.\d{1,3}){3}|\d(?: \d)+|\d+0{3}-\d+0{3}"
)
# Words that name a phone number.
_NOUN_CUE = cue(
    r"(?:tele|cell)?phones?|phone(?:number|no)|tel|mobile|mob|cell|fax|whatsapp|sms|hotline|helpline"
    r"|my number|contact[ _]?(?:number|no)|tel[eé]fon[eo]?|t[eé]l[eé]phone|telefonnummer"
    r"|celular|mon num[eé]ro|m(?:i|eu) n[uú]mero|meine nummer"
    r"|ll[aá]ma(?:me|nos)|appelez|(?:desk|office|home|work):|电话|手机|電話|전화|телефон\w*"
    r"|handy(?:nummer)?|(?:ruf|mobil|telefoon)nummer|m[oó]vil|telem[oó]vel|cellulare|portable|telepon"
    r"|手機|携帯|휴대폰|핸드폰|연락처|[제내] 번호|мой номер|मोबाइल|फ़?ोन|هاتف|جوال|điện thoại|เบอร์โทร"
)
# Verbs that have many other uses, so that they must lead up to the number.
_VERB_CUE = cue(
    r"(?:call(?:ed|ing)?|dial|ring|text|reach(?:ed)?|contact|answering|messages?)"
    r"(?:(?: [\w'.]+){0,5} (?:at|on|to|me|us|him|her|them|back|registered))?:? \(?\Z"
)
_ANY_VERB = cue(r"(?:call(?:ed|ing)?|dial|ring|text|reach|contact|answering|messages?)(?! ?[=(_])")
_LABEL_AFTER = re.compile(r"[ -]?\(?(?:office|fax|mobile|cell|home|work|phone)\b(?! [a-z])", re.IGNORECASE)
# Between a cue word and a number, these show that the number is something else.
_OTHER_MEANING = cue(
    r"id|ids|order|serial|imei|isbn|model|price|costs?|sales|sold|total|count|users|population|time|timestamp"
    r"|created|date|account|invoice|ticket|reference|zip|code|amount|value|size"
)
_OTHER_LABEL = cue(
    r"(?:part|order|serial|invoice|tracking|sku|isbn|ref|reference|id)(?: ?(?:no|number))?\W{1,4}\Z"
)
_LINKING_WORDS = re.compile(r"(?:[^A-Za-z]|number|num|no|is|was|at|on|me|us|to|ist|est|es)*+", re.IGNORECASE)
_IMPOSSIBLE_AREA_CODE = re.compile(r"[01]\d\d[.-]\d{3}[.-]\d{4}")
_OTHER_KEY = re.compile(r"[,;\n]\s*[\"']?(?!number|no\b)\w+[\"']? ?[:=]", re.IGNORECASE)
_PUBLIC_SERVICE = cue(
    r"hotline|helpline|lifeline|crisis|toll[ -]free|samaritans|poison control|telefonseelsorge|hilfetelefon"
    r"|l[ií]nea de (?:ayuda|atenci[oó]n)|num[eé]ro vert|горяч\w+ лини\w|[热熱][线線]|ホットライン|相談|상담"
)
# Japan's and Korea's mobile numbers have a layout of their own.
_MOBILE_WITH_DASHES = re.compile(r"0[1789]0-\d{4}-\d{4}")

# These patterns are matched against a number's digits.
# North America's 555-0100 to 555-0199, other stock numbers of that exchange, and impossible area codes.
_RESERVED = re.compile(r"(?:(?:001|1)?\d{3})?555(?:01\d\d|1234|5555|5678)|(?:001|1)?(?:555|123|000)\d{7}")
# Other countries' ranges for fiction. Regulators revise them, and so they are only doubtful.
_FICTIONAL = re.compile(
    # The United Kingdom.
    r"(?:0|(?:00)?440?)(?:1632960|7700900|2079460|2896496|2920180|1914980|3069990|8081570|9098790"
    r"|1(?:1[3-8]|[2-6]1)4960)\d{3}"
    # Australia.
    r"|(?:0|(?:00)?610?)(?:[2378](?:5550|7010)\d{4}|49157\d{4})"
    # France, Germany and Sweden.
    r"|(?:0|(?:00)?330?)(?:19900|26191|35301|46571|53649|63998)\d{4}"
    r"|(?:0|(?:00)?490?)(?:3023125|6990009|4066969|2214710|8999998)\d{3}"
    r"|(?:0|(?:00)?460?)7017406\d\d"
)
# No subscriber has a number in the 555 exchange, and a toll-free number is an organisation's.
_NOT_A_SUBSCRIBER = re.compile(
    r"(?:(?:001|1)?\d{3})?555\d{4}|(?:001|1)?8(?:00|33|44|55|66|77|88)\d{7}|18(?:00|33|44|55|66|77|88)\d{3}"
    r"|(?:0|44)80[08]\d{6,7}|1[38]00\d{6}"
    r"|0(?:120|570)\d{6}"
)
_REPEATED_DIGITS = re.compile(r"(\d)\1{6}|(\d)\2\2(\d)\3{3}\Z|138001380")
_INTEGER_LIMITS = ("2147483647", "2147483648", "4294967295", "4294967296", "1000000007")


def has_phone_cue(text: str, start: int) -> bool:
    context = words_before(text, start)
    return bool(_NOUN_CUE.search(context) or _VERB_CUE.search(context))


def as_phone(text: str, start: int, number: str) -> Hit | None:
    """A run of digits as a phone number, if its layout or the words around it say that it is one."""
    digits = "".join(filter(str.isdigit, number.partition("x")[0]))
    if (
        not _MIN_DIGITS <= len(digits) <= _MAX_DIGITS
        or _NOT_A_PHONE.fullmatch(number)
        or number in _INTEGER_LIMITS
    ):
        return None
    end = start + len(number)
    context = words_before(text, start)
    has_layout = AMERICAN_PHONE.fullmatch(number) or _MOBILE_WITH_DASHES.fullmatch(number)
    if has_layout or ("+" in number and _is_dialable(number)):
        is_sure = _needs_no_cue(number, context) or has_phone_cue(text, start)
    elif _VERB_CUE.search(context) or _LABEL_AFTER.match(text, end):
        is_sure = not number.isdecimal() or len(digits) < _NATIONAL_LENGTHS.stop or number.startswith("00")
    elif _NOUN_CUE.search(heading := column_heading(text, start)):
        is_sure = not _OTHER_MEANING.search(heading)
    elif nouns := list(_NOUN_CUE.finditer(context)):
        is_sure = _noun_is_about(number, gap=context[nouns[-1].end() :])
    elif _ANY_VERB.search(context):
        is_sure = number.startswith(("0", "(")) or len(re.findall(r"\d{3,}", number)) >= 3
    else:
        return None
    if _RESERVED.fullmatch(digits):
        return Hit("phone", start, end, Confidence.RESERVED)
    is_made_up = (
        _FICTIONAL.fullmatch(digits)
        or has_sequence(digits, _SEQUENCE_LENGTH)
        or _REPEATED_DIGITS.search(digits)
    )
    is_foreign = number.startswith("+") and not digits.startswith(("1", "44"))
    is_public = _PUBLIC_SERVICE.search(context) or (_NOT_A_SUBSCRIBER.fullmatch(digits) and not is_foreign)
    is_personal = is_sure and not is_made_up and not is_public
    return Hit("phone", start, end, Confidence.PERSONAL if is_personal else Confidence.DOUBTFUL)


def _needs_no_cue(number: str, context: str) -> bool:
    """Whether a number in a phone's layout cannot be a signed quantity, a range or a part number."""
    if number.startswith("+"):
        return not number[1:].isdecimal() or len(number) > _NATIONAL_LENGTHS.start
    has_impossible_area_code = _IMPOSSIBLE_AREA_CODE.match(number)
    return not has_impossible_area_code and not _OTHER_LABEL.search(context)


def _noun_is_about(number: str, gap: str) -> bool:
    """Whether a word such as "phone" refers to a number, given the text between the two."""
    if _OTHER_MEANING.search(gap):
        return False
    if not number.isdecimal() or _LINKING_WORDS.fullmatch(gap):
        return True
    return len(number) in _NATIONAL_LENGTHS and not _OTHER_KEY.search(gap)


def _is_dialable(number: str) -> bool:
    import phonenumbers

    with suppress(phonenumbers.NumberParseException):
        reason = phonenumbers.is_possible_number_with_reason(phonenumbers.parse(number))
        return reason == phonenumbers.ValidationResult.IS_POSSIBLE
    return False

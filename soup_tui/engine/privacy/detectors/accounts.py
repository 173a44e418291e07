"""Finds IBANs, card numbers and social security numbers, and knows the published examples."""

import re
import string
from collections.abc import Iterator

from soup_tui.engine.privacy.detectors.context import before, cue, has_sequence
from soup_tui.engine.privacy.detectors.phones import has_phone_cue
from soup_tui.engine.privacy.hits import Confidence, Hit

_IBAN = re.compile(r"\b[A-Za-z]{2}\d{2}(?:[ -]?[A-Za-z\d]){11,30}", re.ASCII)
_COUNTRIES_BY_IBAN_LENGTH = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IR IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_IBAN_LENGTHS = {
    country: length
    for length, countries in _COUNTRIES_BY_IBAN_LENGTH.items()
    for country in countries.split()
}
_LETTER_VALUES = {ord(letter): str(int(letter, 36)) for letter in string.ascii_uppercase}
# The examples that the IBAN registry, banks and payment providers print.
_EXAMPLE_IBANS = frozenset(
    [
        "AT611904300234573201",
        "BE68539007547034",
        "BE71096123456769",
        "CH9300762011623852957",
        "CZ6508000000192000145399",
        "DE89370400440532013000",
        "DE75512108001245126199",
        "DE02120300000000202051",
        "DE44500105175407324931",
        "DK5000400440116243",
        "ES9121000418450200051332",
        "ES7921000813610123456789",
        "FI2112345600000785",
        "FR1420041010050500013M02606",
        "FR7630006000011234567890189",
        "GB29NWBK60161331926819",
        "GB33BUKB20201555555555",
        "GB82WEST12345698765432",
        "GR1601101250000000012300695",
        "IE29AIBK93115212345678",
        "IT60X0542811101000000123456",
        "LU280019400644750000",
        "NL91ABNA0417164300",
        "NO9386011117947",
        "PL61109010140000071219812874",
        "PT50000201231234567890154",
        "SA0380000000608010167519",
        "SE4550000000058398257466",
        "TR330006100519786457841326",
    ]
)

_CARD = re.compile(r"\d{12,19}|\d{4}([ .-])\d{6}\1\d{4,5}|\d{4}([ .-])\d{4}\2\d{4}\2\d{4}(?:\2\d{3})?")
_KNOWN_ISSUER = re.compile(
    r"4\d{15}|(?:5[1-5]|2[3-6]|22[2-9]|27[0-2]|35|6[0245])\d{13,14}|3[47]\d{13}|3[068]\d{12}"
)
_CARD_CUE = cue(r"cards?|cc|ccn|pan|visa|mastercard|amex|credit|debit|carte|tarjeta|kreditkarte|卡号|信用卡")
# The words before a long number that is an identifier or the result of a calculation.
_OTHER_NUMBER_CUE = cue(
    r"id|ids|uid|time|timestamp|ts|seed|rng|random|hash|nonce|order|tracking|serial|isbn|imei|status|answer|result|output"
    r"|equals?|sum|product|prime|factorial|digits|boxed|assert|print|return"
)
# Payment providers' test numbers, apart from those that are told by their repeated digits.
_TEST_CARDS = frozenset(
    [
        "378282246310005",
        "371449635398431",
        "378734493671000",
        "30569309025904",
        "38520000023237",
        "36227206271667",
        "6011000990139424",
        "6011981111111113",
        "3530111333300000",
        "3566002020360505",
        "3056930009020004",
        "4012888888881881",
        "4000056655665556",
        "2223003122003222",
        "2223000048400011",
        "5200828282828210",
        "5610591081018250",
        "5425233430109903",
        "4917610000000000",
        "4263982640269299",
        "374245455400126",
        "4532015112830366",
        "4444333322221111",
        "5555444433331111",
        "4988438843884305",
        "5019717010103742",
        "6331101999990016",
        "4007000000027",
        "4012000033330026",
    ]
)
_REPEATED_DIGITS = re.compile(r"(\d)\1{6}|(\d{2,3})\2{3}")

_SSN = re.compile(r"(?!000|666|9)\d{3}([- ]?)(?!00)\d\d\1(?!0000)\d{4}")
_SSN_CUE = cue(r"ssn|social[ _]?security")
# Two were printed in advertisements, and then voided.
_EXAMPLE_SSNS = ("123456789", "078051120", "219099999", "111223333")


def find_ibans(text: str) -> Iterator[Hit]:
    position = 0
    while match := _IBAN.search(text, position):
        position = match.start() + 1
        length = _IBAN_LENGTHS.get(match[0][:2].upper())
        if not length:
            continue
        # The match may run on into the next word, so the country says where the IBAN ends.
        iban = match[0].replace(" ", "").replace("-", "")[:length].upper()
        if len(iban) < length or not _passes_iban_checksum(iban):
            continue
        offsets = [offset for offset, character in enumerate(match[0]) if character.isalnum()]
        end = match.start() + offsets[length - 1] + 1
        if not (text[end : end + 1].isalnum() and text[end].isascii()):
            yield Hit("iban", match.start(), end, _confidence(iban, iban in _EXAMPLE_IBANS))


def as_card(text: str, start: int, number: str, *, is_arithmetic: bool) -> Hit | None:
    """The card number that a run of digits starts with, if it does."""
    card = _CARD.match(number)
    # The card number must end there or at a space, after which an expiry date may follow.
    if not card or number[card.end() :][:1].strip():
        return None
    digits = re.sub(r"\D", "", card[0])
    if not _passes_luhn(digits):
        return None
    context = before(text, start)
    confidence = _confidence(digits, digits in _TEST_CARDS)
    if _REPEATED_DIGITS.search(digits):
        confidence = Confidence.RESERVED
    if not _CARD_CUE.search(context):
        if is_arithmetic or not _KNOWN_ISSUER.fullmatch(digits):
            return None
        # One long number in ten passes the checksum by chance.
        if card[0] == digits and _OTHER_NUMBER_CUE.search(context):
            confidence = min(confidence, Confidence.DOUBTFUL)
    return Hit("card", start, start + card.end(), confidence)


def as_ssn(text: str, start: int, number: str, *, is_arithmetic: bool) -> Hit | None:
    """A run of digits as a social security number. With hyphens it may do without a cue word."""
    ssn = _SSN.fullmatch(number)
    if not ssn:
        return None
    needs_cue = ssn[1] != "-" or is_arithmetic or has_phone_cue(text, start)
    if needs_cue and not _SSN_CUE.search(before(text, start)):
        return None
    digits = re.sub(r"\D", "", number)
    is_example = digits in _EXAMPLE_SSNS or len(set(digits)) == 1
    return Hit("ssn", start, start + len(number), _confidence(digits, is_example))


def _confidence(value: str, is_published: bool) -> Confidence:
    if is_published:
        return Confidence.RESERVED
    return Confidence.DOUBTFUL if has_sequence(value, 8) else Confidence.PERSONAL


def _passes_luhn(digits: str) -> bool:
    """Return whether digits pass the Luhn checksum, and are not all the same."""
    total = 0
    for index, digit in enumerate(reversed(digits)):
        value = int(digit) * 2 if index % 2 else int(digit)
        total += value // 10 + value % 10
    return total % 10 == 0 and len(set(digits)) > 1


def _passes_iban_checksum(iban: str) -> bool:
    """Apply the ISO 13616 check: with the first four characters last and letters as 10 to 35, mod 97 is 1."""
    rearranged = iban[4:] + iban[:4]
    return int(rearranged.translate(_LETTER_VALUES)) % 97 == 1

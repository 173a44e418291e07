"""Detects personal data (PII) and secrets in text.

A pattern only finds candidates, which a checksum, a numbering plan or a nearby cue word confirms. Every
repetition in the patterns is bounded, so the time is linear in the length of the text.
"""

import re
import string
from itertools import pairwise

from soup_tui.engine.privacy.detectors.accounts import find_ibans
from soup_tui.engine.privacy.detectors.context import CUE_WINDOW, cue, words_before
from soup_tui.engine.privacy.detectors.emails import SPELLED_OUT_SIGN, find_emails, find_spelled_out_emails
from soup_tui.engine.privacy.detectors.networks import find_ip_v4, find_ip_v6
from soup_tui.engine.privacy.detectors.numbers import find_numbers
from soup_tui.engine.privacy.detectors.secrets import (
    MIN_KEY_LENGTH,
    find_assigned_passwords,
    find_keys,
    find_url_passwords,
)
from soup_tui.engine.privacy.hits import Confidence, Hit, merged
from soup_tui.engine.privacy.spelling import PlainText


def _class_table(classes: dict[bytes, bytes]) -> bytes:
    """Return a table for `bytes.translate` that maps each byte to its class, or to a space if it has none."""
    table = bytearray(b" " * 256)
    for symbol, members in classes.items():
        for byte in members:
            table[byte] = symbol[0]
    return bytes(table)


_DIGITS = string.digits.encode()
_LETTERS = string.ascii_letters.encode()
# These reduce a text to its shape, in which a substring search rules out most patterns cheaply.
_NUMBER_SHAPE = _class_table({b"0": _DIGITS, b".": b".", b":": b":", b"x": _LETTERS + b",\n"})
_TOKEN_SHAPE = _class_table({b"x": _DIGITS + _LETTERS + b"_-+/"})
_COLONS_IN_IP_V6 = 7
_CALLED_FAKE = cue(
    r"(?:fake|made-up|fictional|fictitious|dummy)[ _]?"
    r"(?:e-?mail|phone|number|credit|card|ssn|iban|ip|api|key|token)[^.;\n\d@]*\Z"
)
_DATA_URI = re.compile(r"data:[\w.+/-]{0,100}(?:;[\w=-]{1,40}){0,3};base64,\S*\Z")


def is_data_uri(text: str) -> bool:
    """Whether a text is a file in base64, such as an image, and so has nothing to read."""
    return text.startswith("data:") and bool(_DATA_URI.match(text))


def find_pii(text: str, minimum: Confidence = Confidence.RESERVED) -> list[Hit]:
    """Return the personal data in a text, in order. By default that includes what only looks like it."""
    if is_data_uri(text):
        return []
    plain = PlainText(text)
    found = _candidates(plain.text)
    if not found:
        return found
    judged = _with_whole_contacts([_doubted_if_called_fake(hit, plain.text) for hit in found])
    return [plain.in_original(hit) for hit in merged([hit for hit in judged if hit.confidence >= minimum])]


def _with_whole_contacts(hits: list[Hit]) -> list[Hit]:
    """Count a doubtful phone number beside a real email address, so that no contact is left half redacted."""
    if not any(hit.kind == "email" for hit in hits):
        return hits
    ordered = sorted(hits, key=lambda hit: hit.start)
    phones = set()
    for first, second in pairwise(ordered):
        if second.start - first.end <= CUE_WINDOW:
            for email, phone in ((first, second), (second, first)):
                is_real_email = email.kind == "email" and email.confidence is Confidence.PERSONAL
                if is_real_email and phone.kind == "phone" and phone.confidence is Confidence.DOUBTFUL:
                    phones.add(phone)
    return [hit._replace(confidence=Confidence.PERSONAL) if hit in phones else hit for hit in hits]


def _doubted_if_called_fake(hit: Hit, text: str) -> Hit:
    if hit.confidence is Confidence.PERSONAL and _CALLED_FAKE.search(words_before(text, hit.start)):
        return hit._replace(confidence=Confidence.DOUBTFUL)
    return hit


def _candidates(text: str) -> list[Hit]:
    """Run the detectors that the text's shape leaves possible."""
    raw = text.encode(errors="replace")
    found: list[Hit] = []
    if b"x" * MIN_KEY_LENGTH in raw.translate(_TOKEN_SHAPE) or "PRIVATE KEY" in text:
        found += find_keys(text)
    if "@" in text:
        found += find_url_passwords(text)
        found += find_emails(text)
    if (" at " in text or " AT " in text or "@" in text) and SPELLED_OUT_SIGN.search(text):
        found += find_spelled_out_emails(text)
    shape = raw.translate(_NUMBER_SHAPE)
    if b"0" not in shape:
        return found
    if "assword" in text or "ASSWORD" in text or "Pwd=" in text:
        found += find_assigned_passwords(text)
    ibans = list(find_ibans(text)) if b"xx00" in shape else []
    found += ibans
    if shape.count(b"0.0") > 1:
        found += find_ip_v4(text)
    if b"::" in shape or shape.count(b":") >= _COLONS_IN_IP_V6:
        found += find_ip_v6(text)
    if b"0000000" in shape.translate(None, b" ."):
        # The digits of an IBAN that is only an example must not pass for a card or a phone.
        in_iban = {offset for iban in ibans for offset in range(iban.start, iban.end)}
        found += (hit for hit in find_numbers(text) if hit.start not in in_iban)
    return found

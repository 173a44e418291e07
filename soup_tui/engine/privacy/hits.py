"""The kinds of personal data, and what a search reports about each value that it finds."""

from enum import IntEnum
from typing import NamedTuple

# The kinds that patterns find.
KINDS = {
    "api_key": "an API key or another secret",
    "email": "an email address",
    "iban": "an IBAN",
    "ip_address": "an IP address",
    "card": "a card number",
    "ssn": "a US social security number",
    "phone": "a phone number",
}
# The kinds that only a token classifier finds.
MODEL_KINDS = {
    "name": "a person's name",
    "place": "a place or a postal address",
    "personal_id": "a passport, licence or account number, or a date of birth",
}
ALL_KINDS = KINDS | MODEL_KINDS


class Confidence(IntEnum):
    """How likely a value is to be somebody's.

    Findings and fixes need PERSONAL, as redacting an example harms a row. What only guards against a leak,
    such as the scrubbing of a card or a report, takes every value.
    """

    # It is set aside for examples or private use, as example.com and 192.168.1.1 are.
    RESERVED = 0
    # It looks made up, public or like something else, but could be somebody's: john.doe@gmail.com, 4.2.1.7.
    DOUBTFUL = 1
    PERSONAL = 2


class Hit(NamedTuple):
    """The kind and the span of one piece of personal data in a text."""

    kind: str
    start: int
    end: int
    confidence: Confidence = Confidence.PERSONAL


def placeholder(kind: str) -> str:
    return f"[{kind.upper()}]"


def merged(found: list[Hit]) -> list[Hit]:
    """Sort hits, and join those that overlap into the one that starts first or, in a tie, is listed first."""
    hits: list[Hit] = []
    for hit in sorted(found, key=lambda hit: hit.start):
        if not hits or hit.start >= hits[-1].end:
            hits.append(hit)
        else:
            last = hits[-1]
            hits[-1] = last._replace(
                end=max(last.end, hit.end), confidence=max(last.confidence, hit.confidence)
            )
    return hits

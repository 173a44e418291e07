"""Finds IP addresses, and tells them from private ones, netmasks and version numbers."""

import ipaddress
import re
from collections.abc import Iterator

from soup_tui.engine.privacy.detectors.context import before, cue, has_sequence
from soup_tui.engine.privacy.hits import Confidence, Hit

_IP_V4 = re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\w)", re.ASCII)
_IP_V6 = re.compile(r"(?<![\w:])(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{1,4}(?![\w:])", re.IGNORECASE | re.ASCII)
_GROUPS_IN_IP_V6 = 8
_MIN_GROUPS_WRITTEN = 3
# The public resolvers of Cloudflare, Google, Quad9, OpenDNS, Level 3, 114DNS and Alibaba, and example.com.
_WELL_KNOWN = re.compile(
    r"1\.[01]\.[01]\.[123]|8\.8\.[48]\.[48]|9\.9\.9\.9|149\.112\.112\.112|208\.67\.22[02]\.22[02]|4\.2\.2\.[1-6]"
    r"|114\.114\.114\.114|223\.[56]\.[56]\.[56]|93\.184\.21[56]\.[13]4|2001:4860:4860:.*|2606:4700:4700:.*"
)
_VERSION_BEFORE = re.compile(
    r"(?:\b(?:version|ver|release|build|section|clause|chapter|figure|table|firmware|oid|v)|[a-z]version)"
    r"\W{0,4}\Z|[=~<>]= ?\Z|§ ?\Z",
    re.IGNORECASE,
)
# As in Chrome/120.0.6099.71 or rails-6.1.4.1.
_PRODUCT_BEFORE = re.compile(r"[A-Za-z][/_-]\Z")
_NETWORK_CUE = cue(
    r"ips?|ipv4|address(?:es)?|addr|host|server|client|ping|ssh|dns|gateway|proxy|https?|connect\w*|login|nmap"
)
_PORT = re.compile(r":\d{2,5}\b")
_PREFIX_LENGTH = re.compile(r"/[12]?\d\b")
# Where the last three numbers are all under this, or the first two are single digits, a version or a section
# is likelier than an address.
_SMALL_NUMBER = 32


def find_ip_v4(text: str) -> Iterator[Hit]:
    for match in _IP_V4.finditer(text):
        address = _address(match[0])
        if address and not _VERSION_BEFORE.search(before(text, match.start())):
            confidence = _v4_confidence(text, match) if address.is_global else Confidence.RESERVED
            yield Hit("ip_address", *match.span(), confidence)


def find_ip_v6(text: str) -> Iterator[Hit]:
    for match in _IP_V6.finditer(text):
        groups = [group for group in match[0].split(":") if group]
        address = _address(match[0])
        # Slices and scopes in code look like short addresses, and a fingerprint like a long one.
        if not address or len(groups) < _MIN_GROUPS_WRITTEN or len(groups[0]) < 4:
            continue
        if address.is_global:
            is_assigned = not address.is_reserved or len(groups) == _GROUPS_IN_IP_V6
            yield Hit(
                "ip_address", *match.span(), Confidence.PERSONAL if is_assigned else Confidence.DOUBTFUL
            )
        else:
            yield Hit("ip_address", *match.span(), Confidence.RESERVED)


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """The address, or None if it is invalid, a netmask, or the same on every network."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    is_universal = address.is_loopback or address.is_unspecified or address.is_multicast
    if is_universal or text.startswith(("255.", "0.")) or _WELL_KNOWN.fullmatch(text):
        return None
    return address


def _v4_confidence(text: str, match: re.Match[str]) -> Confidence:
    numbers = [int(part) for part in match[0].split(".")]
    is_made_up = (
        len(set(numbers)) == 1
        or numbers in ([1, 2, 3, 4], [5, 6, 7, 8], [4, 3, 2, 1], [11, 22, 33, 44], [10, 20, 30, 40])
        or has_sequence(match[0].replace(".", ""), 6)
    )
    is_network = numbers[-1] == 0 and _PREFIX_LENGTH.match(text, match.end())
    if is_made_up or is_network:
        return Confidence.DOUBTFUL
    context = before(text, match.start())
    if _NETWORK_CUE.search(context) or _PORT.match(text, match.end()):
        return Confidence.PERSONAL
    is_version = max(numbers[1:]) < _SMALL_NUMBER or max(numbers[:2]) < 10 or _PRODUCT_BEFORE.search(context)
    return Confidence.DOUBTFUL if is_version else Confidence.PERSONAL

"""Which URLs may be contacted. A URL can be a secret, so no message here repeats one."""

import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import SplitResult, urlsplit

from soup_tui.engine.core.errors import InputError

_NAT64 = ip_network("64:ff9b::/96")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def parse_url(url: str, what: str) -> SplitResult:
    """Parse an HTTP or HTTPS URL, or raise an InputError that calls it `what`."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.username is not None:
            raise InputError(f"{what} must not contain a user name or password.")
        is_clean = url.isprintable() and " " not in url and "\\" not in url
        if is_clean and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            parts.hostname.encode("idna")
            return parts
    raise InputError(f"{what} must be a URL that begins with https:// or http://.")


def host_of(url: str) -> str:
    return urlsplit(url).netloc


def is_same_origin(first: str, second: str, what: str) -> bool:
    """Return whether two URLs have the same scheme, host and port. An error calls either one `what`."""
    origins = set()
    for url in (first, second):
        parts = parse_url(url, what)
        origins.add((parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme]))
    return len(origins) == 1


def is_loopback(url: str) -> bool:
    """Return whether the host is spelled as loopback. DNS is not asked, since its answer can change."""
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def check_encrypted(url: str, what: str) -> None:
    """Raise InputError unless the URL uses HTTPS or stays on this machine."""
    if parse_url(url, what).scheme != "https" and not is_loopback(url):
        raise InputError(
            f"{what} must use HTTPS, as a secret never goes over plain HTTP beyond this machine."
        )


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        wrapped = IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        if inner := wrapped or address.ipv4_mapped or address.sixtofour:
            return _is_public(inner)
        if address.is_site_local:
            return False
    return address.is_global and not address.is_multicast and not address.is_reserved


def is_public(url: str) -> bool:
    """Return whether every address of the URL's host is public.

    A name that does not resolve here counts as public, since a proxy may be able to resolve it.
    """
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return _is_public(ip_address(host))
    try:
        addresses = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except socket.gaierror:
        return not host.rstrip(".").endswith("localhost")
    return all(_is_public(ip_address(address[0])) for *_, address in addresses)

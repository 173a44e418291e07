"""Makes a short text, such as a reason, a name or a setting, fit to be published."""

import re

from soup_tui.engine.core.url_credentials import without_credentials
from soup_tui.engine.privacy import locations
from soup_tui.engine.privacy.detection import find_pii
from soup_tui.engine.privacy.hits import KINDS
from soup_tui.engine.privacy.locations import FILE_SUFFIX, LOCATION
from soup_tui.engine.privacy.redaction import redacted

_HOME_FOLDERS = ("home", "users")
# Without the words around it, a phone or account number cannot be told from any other long number.
_LONG_NUMBER = re.compile(r"(?<![\w.-])(?!\d{4}-\d\d-\d\d\b)\+?\d(?:[ ()-]{0,2}\d){6,}(?!\w)")
_ASSIGNED_SECRET = re.compile(r"(?i)(\b\w*(?:password|passwd|secret|api[_-]?key)\s?[:=]\s?)[^\s\[<{$]\S*")
_URL_CREDENTIALS = re.compile(
    r"(?i)(?:[\w+.-]+://)?[^\s/:]*:[^\s/]+@|.*[?&][\w-]*(?:token|key|sig|signature)=\w"
)
# In a file's name, other words may follow an address directly, which hides its end from the PII detector.
_EMAIL = re.compile(r"[\w.%+-]{1,64}@(?:[a-zA-Z0-9-]{1,63}\.){1,8}[a-zA-Z]{2,24}")


def scrubbed(text: str) -> str:
    """Return a text without personal data, secrets, URLs and servers. Of a path, the last part is left."""
    text = LOCATION.sub(_without_location, text)
    text = _EMAIL.sub(_without_email, text)
    text = _ASSIGNED_SECRET.sub(r"\1[API_KEY]", redacted(text))
    return _LONG_NUMBER.sub("[NUMBER]", text)


def public_name(name: str) -> str:
    """Return the name of a model or dataset: a Hub name as it is, and of a local path the last part."""
    is_local = "/" in name and (name.startswith(("/", "~", ".")) or locations.exists(name))
    return scrubbed(_last_part(name) if is_local else name)


def private_part(text: str) -> str | None:
    """Name the first thing that is plainly private in a text that is published whole, such as a prompt.

    Unlike `scrubbed`, this lets public URLs, relative paths and long numbers pass.
    """
    found = [(match.start(), _private_location(match)) for match in LOCATION.finditer(text)]
    found += [(hit.start, KINDS[hit.kind]) for hit in find_pii(text)]
    for match in _ASSIGNED_SECRET.finditer(text):
        found.append((match.start(), "a password" if "pass" in match[1].lower() else KINDS["api_key"]))
    return next((name for _, name in sorted(found, key=lambda pair: pair[0]) if name), None)


def _private_location(match: re.Match[str]) -> str | None:
    place = match[0]
    if match["rooted"]:
        return "a local path" if locations.is_absolute_path(place) else None
    if match["relative"] or locations.is_on_hub(place) or locations.is_line_of_file(place):
        return None
    if _URL_CREDENTIALS.match(place):
        return "a URL with credentials"
    if locations.is_bucket(place):
        return "a storage bucket"
    return "an internal address" if locations.is_internal(place) else None


def _without_location(match: re.Match[str]) -> str:
    place = match[0]
    if match["relative"] and not locations.is_relative_path(place):
        return place
    if match["relative"] or match["rooted"]:
        return "[PATH]" if place.endswith(("/", "\\")) else _last_part(place)
    if locations.is_line_of_file(place):
        return place
    address = without_credentials(place)
    if locations.is_on_hub(address):
        return address
    # No rule tells a public link from one that opens a private document, so none is kept.
    names_a_file = "/" in address.rpartition("://")[2] and FILE_SUFFIX.search(address)
    return _last_part(address) if names_a_file else "[URL]"


def _without_email(match: re.Match[str]) -> str:
    address = match[0]
    while FILE_SUFFIX.search(address):
        address = address.rpartition(".")[0]
    has_domain = "." in address.partition("@")[2]
    return f"[EMAIL]{match[0].removeprefix(address)}" if has_domain else match[0]


def _last_part(path: str) -> str:
    *folders, name = re.split(r"[/\\]", path.rstrip("/\\"))
    names_a_user = name.startswith("~") or (folders and folders[-1].lower() in _HOME_FOLDERS)
    return "[PATH]" if names_a_user else name

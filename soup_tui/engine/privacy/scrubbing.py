"""Makes a short text, such as a reason, a name or a setting, fit to be published."""

import re
from pathlib import Path

from soup_tui.engine.core.url_credentials import without_credentials
from soup_tui.engine.privacy.redaction import redacted

_URL = r"(?!file:)[a-zA-Z][\w+.-]{0,20}://\S+|[\w.-]{1,64}:[^\s@]{1,200}@[\w.-]+[:/]\S*"
_PATH_CHARACTER = r"""[^\s"'`,;()<>]"""
# A folder's name may have a space, which shows in the separator that follows it.
_LOCAL_PATH = (
    rf"(?<![\w/.<*)\]])(?:file://|~[\w.-]*|\.\.?|[A-Za-z]:|\\)?[/\\](?=[^\W\d]|\.){_PATH_CHARACTER}*"
    rf"(?: [\w.-]+[/\\]{_PATH_CHARACTER}*)*"
)
_URL_OR_PATH = re.compile(rf"(?P<url>{_URL})|{_LOCAL_PATH}")
_HOME_FOLDERS = ("home", "users")
# Without the words around it, a phone or account number cannot be told from any other long number.
_LONG_NUMBER = re.compile(r"(?<![\w.-])(?!\d{4}-\d\d-\d\d\b)\+?\d(?:[ ()-]{0,2}\d){6,}(?!\w)")
_ASSIGNED_SECRET = re.compile(r"(?i)(\b\w*(?:password|passwd|secret|api[_-]?key)\s?[:=]\s?)[^\s\[]\S*")


def scrubbed(text: str) -> str:
    """Return a text without personal data, secrets and URL credentials. Of a path, the last part is left."""
    text = _URL_OR_PATH.sub(_without_location, text)
    text = _ASSIGNED_SECRET.sub(r"\1[API_KEY]", redacted(text))
    return _LONG_NUMBER.sub("[NUMBER]", text)


def public_name(name: str) -> str:
    """Return the name of a model or dataset: a Hub name as it is, and of a local path the last part."""
    try:
        is_local = "/" in name and (name.startswith(("/", "~", ".")) or Path(name).exists())
    except (OSError, ValueError):
        is_local = False
    return scrubbed(_last_part(name) if is_local else name)


def _without_location(match: re.Match[str]) -> str:
    return without_credentials(match[0]) if match["url"] else _last_part(match[0])


def _last_part(path: str) -> str:
    *folders, name = re.split(r"[/\\]", path.rstrip("/\\"))
    names_a_user = name.startswith("~") or (folders and folders[-1].lower() in _HOME_FOLDERS)
    return "[PATH]" if names_a_user else name

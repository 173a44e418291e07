"""Finds the places that a text names: URLs, servers and paths."""

import re
from pathlib import Path

FILE_SUFFIX = re.compile(
    r"\.(?:jsonl?|ndjson|parquet|arrow|[ct]sv|txt|md|xlsx?|ods|docx?|pptx?|pdf|html?|xml|ya?ml|toml|ini|cfg|env"
    r"|log|sql|db|sqlite3?|py|sh|ipynb|jinja|png|jpe?g|wav|mp[34]|zip|tar|gz|xz|bz2|zst|gguf|safetensors|bin)\Z",
    re.IGNORECASE,
)
_INTERNAL_DOMAINS = "corp|internal|intranet|intra|local|localdomain|lan|svc|home\\.arpa"
_PUBLIC_DOMAINS = "com|org|net|edu|gov|io|ai|app|dev|cloud|co|eu|uk|us|ca|au|de|fr|nl|ch|cn|jp|in|ru|br"
_INTERNAL_HOST = re.compile(
    rf"[\w-]+|[\w.-]+\.(?:{_INTERNAL_DOMAINS})|(?:.*[.-])?(?:corp|internal|intranet)[.-].*\..+|127\.[\d.]+",
    re.I,
)
_BUCKET = re.compile(r"(?:s3[an]?|gs|gcs|az|abfss?|wasbs?|adl|oss|r2|hdfs|dbfs)://", re.IGNORECASE)
_HUB = re.compile(r"hf://|(?:https://)?(?:huggingface|hf)\.co/")

_CHARACTER = r"""[^\s"'`,;()<>«»“”„]"""
_REST = rf"(?:/{_CHARACTER}*)"
_LABELS = r"(?:[a-z0-9][\w-]{0,62}\.)"
_END = r"(?![\w@-]|\.\w)"
_URL = r"(?!file:)[a-zA-Z][\w+.-]{0,20}://\S+(?<![.,;)»“”`'\"])|[\w.-]{1,64}:[^\s@]{1,200}@[\w.-]+[:/]\S*"
# Without a scheme, a server is told from a file or a model by its port or its domain.
_SERVER = (
    r"(?<![\w@./\\-])(?i:"
    rf"(?:{_LABELS}{{1,8}}(?:[a-z]+|\d+)|localhost|[a-z]+[\d-][\w-]*):\d{{2,5}}{_END}{_REST}?"
    rf"|{_LABELS}{{1,8}}(?:{_INTERNAL_DOMAINS}){_END}{_REST}?"
    rf"|{_LABELS}{{1,8}}(?:{_PUBLIC_DOMAINS}){_REST}"
    rf"|{_LABELS}{{2,8}}(?:{_PUBLIC_DOMAINS}){_END}"
    rf"|(?:[\w.-]+@)?[a-z][\w.-]+:~?/\w{_CHARACTER}*|git@[\w.-]+:{_CHARACTER}+"
    r")"
)
# A folder's name may have a space, which shows in the separator that follows it.
_ROOTED_PATH = (
    r"(?<![\w/.<*)\]])(?:file://|~[\w.-]*|\.\.?|[A-Za-z]:|\\|\$\{?\w+\}?)?"
    rf"[/\\](?=[^\W\d]|\.|\d+[\w.-]*/){_CHARACTER}*(?: (?!and/or)[\w.-]+[/\\]{_CHARACTER}*)*"
)
# A folder's name has at most 255 characters. The limit keeps the search linear on a long run of "=".
_RELATIVE_PATH = r"(?<![\w./\\-])(?:[\w.@=+-]{1,255}+[/\\])+(?:[\w.@=+*-]*[\w*])?"
LOCATION = re.compile(
    rf"(?P<url>{_URL})|(?P<server>{_SERVER})|(?P<rooted>{_ROOTED_PATH})|(?P<relative>{_RELATIVE_PATH})"
)
# Unlike a chat command such as /help, a route such as /v1/models, or LaTeX.
_ABSOLUTE_PATH = re.compile(
    r"file://|~[\w.-]*/|\$\{?HOME|[A-Za-z]:[/\\]|\\\\[\w.-]+\\|/(?!api/|v\d+/)[\w.-]+/[\w.]"
)


def is_on_hub(address: str) -> bool:
    return bool(_HUB.match(address))


def is_bucket(address: str) -> bool:
    return bool(_BUCKET.match(address))


def is_absolute_path(text: str) -> bool:
    return bool(_ABSOLUTE_PATH.match(text))


def is_internal(address: str) -> bool:
    """Whether a URL or a server's address plainly belongs to a private network."""
    scheme, _, rest = address.rpartition("://")
    host = re.split(r"[:/?#]", rest.partition("/")[0].rpartition("@")[2])[0]
    # An app's link, such as zoom://join, has a word where the host would be.
    is_app_link = scheme and not scheme.startswith("http") and not re.match(r"[^/]*[.:]", rest)
    return not is_app_link and bool(_INTERNAL_HOST.fullmatch(host))


def is_line_of_file(address: str) -> bool:
    """Whether what looks like a server and its port is a file and a line, as in train.jsonl:120."""
    name, _, line = address.partition(":")
    return line.isdecimal() and bool(FILE_SUFFIX.search(name))


def is_relative_path(text: str) -> bool:
    """Whether words with slashes are a path, and not a Hub name, a date, "and/or" or "yes/no/maybe"."""
    parts = re.split(r"[/\\]", text)
    if FILE_SUFFIX.search(text) or not parts[-1]:
        return len(parts[0]) > 1 or len(parts) > 2 or bool(parts[-1])  # "w/" is a word.
    if len(parts) == 2:
        return False
    return not all(part.isalpha() or not re.search(r"[^\d.]", part) for part in parts) or exists(text)


def exists(path: str) -> bool:
    try:
        return Path(path).exists()
    except (OSError, ValueError):
        return False

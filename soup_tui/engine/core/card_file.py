"""A Hub card as a file: YAML front matter, Markdown, and a last line by which we know a card of our own."""

import hashlib
import re
from collections.abc import Mapping

README = "README.md"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?)\r?\n---[ \t]*(?:\r?\n|\Z)", re.DOTALL)
_MARK_START = "<!-- Written by soup-tui. Checksum: "
_CHECKSUM_LENGTH = 16


def card_text(metadata: Mapping[str, object], body: str) -> str:
    """Return a whole card. Metadata that is None or empty is left out, and the rest is escaped as YAML."""
    import yaml

    given = {name: value for name, value in metadata.items() if value not in (None, "", [], {})}
    # Unbounded lines and ASCII escapes keep any value from forming a line that ends the front matter.
    header = yaml.safe_dump(_on_one_line(given), sort_keys=False, width=float("inf"))
    text = f"---\n{header}---\n\n{body.strip()}\n\n"
    return text + _mark(text)


def _on_one_line(value: object) -> object:
    if isinstance(value, Mapping):
        return {name: _on_one_line(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_on_one_line(item) for item in value]
    return " ".join(value.splitlines()) if isinstance(value, str) else value


def _mark(text: str) -> str:
    checksum = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_CHECKSUM_LENGTH]
    return f"{_MARK_START}{checksum} -->\n"


def is_generated(card: str) -> bool:
    """Whether `card_text` wrote this card, even if it has been edited since."""
    return _MARK_START in card


def is_unedited(card: str) -> bool:
    """Whether this card is exactly as `card_text` wrote it."""
    text = card.rpartition(_MARK_START)[0]
    return card == text + _mark(text)


def front_matter(card: str) -> dict[str, object]:
    """Return a card's metadata, which is empty if it has none that can be read."""
    import yaml

    match = _FRONT_MATTER.match(card)
    try:
        metadata = yaml.safe_load(match[1]) if match else None
    except (yaml.YAMLError, RecursionError, ValueError):
        return {}
    return metadata if isinstance(metadata, dict) else {}


def with_front_matter(card: str, metadata: Mapping[str, object]) -> str | None:
    """Return a card with other metadata and the same text, or None if its own metadata cannot be read."""
    import yaml

    match = _FRONT_MATTER.match(card)
    if match and match[1].strip() not in ("", "{}") and not front_matter(card):
        return None
    header = yaml.safe_dump(dict(metadata), sort_keys=False, width=float("inf"))
    return f"---\n{header}---\n{card[match.end() :] if match else card}"

"""Reads the licence that is stated with a source.

A licence is never inferred from a name or from the rows.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.core.card_file import README, front_matter, is_generated

_LICENSE_FILE = re.compile(r"(licen[cs]e|copying)(\.(txt|md))?", re.IGNORECASE)
_MAX_CARD_BYTES = 1 << 20
_MAX_LICENSE_BYTES = 2000
_SPDX_LINE = re.compile(r"SPDX-License-Identifier: *([\w.+-]+) *$", re.MULTILINE)
# How the licences' own texts begin, and their identifiers on the Hub.
_TITLES = {
    r"apache license,? version 2\.0": "apache-2.0",
    r"(the )?mit license": "mit",
    r"bsd 2-clause license": "bsd-2-clause",
    r"bsd 3-clause license": "bsd-3-clause",
    r"(creative commons legal code )?cc0 1\.0 universal": "cc0-1.0",
    r"gnu general public license version 2,": "gpl-2.0",
    r"gnu general public license version 3,": "gpl-3.0",
    r"gnu affero general public license version 3,": "agpl-3.0",
    r"mozilla public license,? version 2\.0": "mpl-2.0",
    r"(creative commons )?attribution 4\.0 international": "cc-by-4.0",
    r"(creative commons )?attribution-sharealike 4\.0": "cc-by-sa-4.0",
    r"(creative commons )?attribution-noncommercial 4\.0": "cc-by-nc-4.0",
    r"(creative commons )?attribution-noncommercial-sharealike 4\.0": "cc-by-nc-sa-4.0",
    r"(creative commons )?attribution-noncommercial-noderivatives 4\.0": "cc-by-nc-nd-4.0",
    r"(creative commons )?attribution-noderivatives 4\.0": "cc-by-nd-4.0",
}
# In a copy of a Hub repository, the card is above folders such as these.
_DATA_FOLDERS = ("data", "default", "train", "validation", "test")


class StatedLicense(NamedTuple):
    name: str
    stated_in: str


def license_in_card(text: str) -> str | None:
    """Return the licence in a card's front matter. Several are joined with commas."""
    metadata = front_matter(text)
    stated = metadata.get("license")
    names = [name for name in (stated if isinstance(stated, list) else [stated]) if isinstance(name, str)]
    own_name = metadata.get("license_name")
    if names == ["other"] and isinstance(own_name, str):
        return own_name
    return ", ".join(name for name in names if name != "unknown") or None


def license_beside(file: Path) -> StatedLicense | None:
    """Return the licence that a card or a licence file in the file's folder states."""
    folders = [file.parent]
    while folders[-1].name in _DATA_FOLDERS:
        folders.append(folders[-1].parent)
    for folder in folders:
        if name := handwritten_license(folder):
            return StatedLicense(name, "its card")
    with suppress(OSError):
        for path in sorted(file.parent.glob("[LlCc][IiOo][CcPp]*")):
            if _LICENSE_FILE.fullmatch(path.name) and (text := _head(path, _MAX_LICENSE_BYTES)):
                return StatedLicense(_identify(text), f"the {path.name} file beside it")
    # A card of ours comes last, so that it cannot overrule what came with the file. It is about the files
    # that it lists, and not about their sources in the same folder.
    for folder in folders:
        card = _head(folder / README, _MAX_CARD_BYTES)
        path_line = rf"(?:path:|-) {re.escape(file.relative_to(folder).as_posix())}\n"
        if re.search(path_line, card) and (name := license_in_card(card)):
            return StatedLicense(name, "its card")
    return None


def handwritten_license(folder: Path) -> str | None:
    """Return the licence that a folder's card states, unless soup-tui wrote that card."""
    card = _head(folder / README, _MAX_CARD_BYTES)
    return None if is_generated(card) else license_in_card(card)


def _head(path: Path, size: int) -> str:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(size).decode("utf-8-sig", errors="replace")
    return ""


def _identify(text: str) -> str:
    if spdx := _SPDX_LINE.search(text):
        return spdx[1].lower()
    words = " ".join(text.lower().split()).lstrip("#=* ")
    return next((name for title, name in _TITLES.items() if re.match(title, words)), "other")

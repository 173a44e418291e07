"""Points a dataset card that the user wrote on the Hub at newly pushed files, and leaves its text alone."""

from collections.abc import Collection
from fnmatch import fnmatch
from pathlib import PurePosixPath

from soup_tui.engine.core.card_file import README, front_matter, with_front_matter
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.wording import option_name

_DEFAULT = "default"
_LOADING_KEYS = ("configs", "dataset_info")

Entry = dict[str, object]


def _entries(card: str, key: str) -> list[Entry]:
    value = front_matter(card).get(key)
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def _is_default(entry: Entry) -> bool:
    return entry.get("config_name", _DEFAULT) == _DEFAULT


def _patterns_by_split(config: Entry) -> dict[str, list[str]]:
    data_files = config.get("data_files") or f"{config.get('data_dir', 'data')}/*"
    patterns: dict[str, list[str]] = {}
    for each in data_files if isinstance(data_files, list) else [data_files]:
        split, path = (each.get("split"), each.get("path")) if isinstance(each, dict) else ("train", each)
        patterns.setdefault(str(split), []).extend(map(str, path if isinstance(path, list) else [path]))
    return patterns


def _files_by_split(config: Entry, files: Collection[str]) -> dict[str, list[str]]:
    return {
        split: [name for name in files if any(fnmatch(name, pattern) for pattern in patterns)]
        for split, patterns in _patterns_by_split(config).items()
    }


def loaded_files(card: str, files: Collection[str]) -> dict[str, list[str]] | None:
    """Return the files of each split of a card's default config, or None if the card has no configs."""
    configs = _entries(card, "configs")
    if not configs:
        return None
    default = next(filter(_is_default, configs), None)
    return _files_by_split(default, files) if default else {}


def updated_card(kept: str, ours: str, files: Collection[str], removed: Collection[str]) -> str:
    """Return the `kept` card with the default config of `ours`. `files` are those that the push leaves."""
    new_files = [name for names in (loaded_files(ours, files) or {}).values() for name in names]
    suffixes = {PurePosixPath(name).suffix for name in new_files}
    for config in _entries(kept, "configs"):
        names = [name for names in _files_by_split(config, [*files, *removed]).values() for name in names]
        # `datasets` reads all the configs of a repository as one file type.
        would_break = any(name in removed or PurePosixPath(name).suffix not in suffixes for name in names)
        if would_break and not _is_default(config):
            raise _refusal(f"has the config {config['config_name']}, which would no longer load")

    metadata = front_matter(kept)
    for key in _LOADING_KEYS:
        others = [
            {name: value for name, value in entry.items() if name != _DEFAULT}
            for entry in _entries(kept, key)
            if not _is_default(entry)
        ]
        if others:
            metadata[key] = [*({"config_name": _DEFAULT} | entry for entry in _entries(ours, key)), *others]
        elif key in front_matter(ours):
            metadata[key] = front_matter(ours)[key]
        else:
            metadata.pop(key, None)
    if metadata == front_matter(kept):
        return kept
    updated = with_front_matter(kept, metadata)
    if updated is None:
        raise _refusal("has metadata that cannot be read")
    return updated


def _refusal(problem: str) -> InputError:
    return InputError(
        f"The {README} on the Hub {problem}, so nothing was pushed. Edit it there, replace it with "
        f"{option_name('replace_card', True)}, or name another repository."
    )

"""Works out the commit of a push from what the repository has, and refuses one that would lose something."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.core.card_file import README, is_unedited
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.result import show_names
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.publishing.earlier_files import lost_weights, served_splits, sort_earlier_files
from soup_tui.engine.publishing.kept_card import updated_card

# Old versions of `datasets` wrote this. It still counts, and its row counts are checked on loading.
_LEGACY_INFO = "dataset_infos.json"


class Contents(NamedTuple):
    """What a repository has before a push: its files, those of them that soup-tui pushed, and its README."""

    name: str
    is_dataset: bool
    files: Collection[str]
    ours: Collection[str]
    card: str


class Plan(NamedTuple):
    """The files to add and to remove, and the sentences that tell the user afterwards."""

    added: dict[str, Path | bytes]
    removed: list[str]
    notes: list[str]


def plan_push(old: Contents, files: Mapping[str, Path], *, replace_card: bool, replace_all: bool) -> Plan:
    earlier = sort_earlier_files(old.files, old.ours, files)
    conflicting = earlier.conflicting
    if old.is_dataset and _LEGACY_INFO in old.files:
        conflicting = [_LEGACY_INFO]
    if conflicting:
        raise InputError(
            f"{old.name} has {show_names(conflicting)}, which soup-tui did not push, and which could be "
            "loaded instead of what is pushed. Delete that on the Hub, or name another repository."
        )
    card = files[README].read_text("utf-8") if README in files else ""
    notes = []
    if earlier.stale:
        notes.append(f"Removed {show_names(earlier.stale)}, from an earlier push.")
    if earlier.left:
        notes.append(f"It still has {show_names(earlier.left)}, from an earlier push.")
    if old.is_dataset:
        old_splits = served_splits(old.files, old.card)
        new_splits = served_splits(files, card)
        lost = [name for split, names in old_splits.items() if split not in new_splits for name in names]
        # A file of ours that the card no longer names is removed too.
        lost += [
            name
            for split, names in served_splits(earlier.stale, "").items()
            for name in names
            if split not in new_splits and name not in lost
        ]
        served = [name for names in old_splits.values() for name in names]
        if unused := [name for name in served if name not in files and name not in earlier.stale]:
            notes.append(f"It still has {show_names(unused)}, which `datasets` no longer loads.")
    else:
        lost = lost_weights(earlier.stale, files)
    if lost and not replace_all:
        advice = "Push all the splits together" if old.is_dataset else "Name another repository"
        raise InputError(
            f"{old.name} would lose {show_names(lost)}, which this push does not replace, so nothing was "
            f"pushed. {advice}, or give {option_name('replace_all', True)} to keep only what is pushed now."
        )

    added: dict[str, Path | bytes] = dict(files)
    if card and old.card.strip() and not is_unedited(old.card) and not replace_card:
        del added[README]
        notes.append(
            f"Kept the {README} that was written or edited there, whose text may be out of date; "
            f"{option_name('replace_card', True)} replaces it."
        )
        remaining = {*old.files, *files} - set(earlier.stale)
        updated = updated_card(old.card, card, remaining, earlier.stale) if old.is_dataset else old.card
        if updated != old.card:
            added[README] = updated.encode(errors="surrogateescape")
            notes.append("Its metadata now describes the new files.")
    return Plan(added, earlier.stale, notes)

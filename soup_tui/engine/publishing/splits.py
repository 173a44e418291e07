"""Divides a dataset of several files into the splits that their names give."""

from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.locating.split_names import files_by_split

# For files beside a train file that are named for no split. Training on the folder leaves them out too.
_OTHER = "other"
_ORDER = ("train", "validation", "test", _OTHER)


def by_split(data: Dataset) -> dict[str, Dataset]:
    """Return each split's rows, with their decisions. Without such names, all rows are the train split."""
    paths = [origin.key for origin in data.origins]
    split_of_path = {path: split for split, members in files_by_split(paths).items() for path in members}
    splits = {
        split: [origin for origin in data.origins if split_of_path.get(origin.key, _OTHER) == split]
        for split in _ORDER
    }
    return {
        split: data
        if len(origins) == len(paths)
        else Dataset([origin.name for origin in origins], data.options, origins, data.reader)
        for split, origins in splits.items()
        if origins
    }

"""Translates the settings for experiment trackers, early stopping and faster or sharded training."""

from typing import get_args

from soup_tui.engine.training.config import TrackerName
from soup_tui.engine.training.migration.translator import ConfigTranslator

TRACKERS: tuple[str, ...] = get_args(TrackerName)


def translate_report_to(translator: ConfigTranslator, key: str, names: object) -> None:
    listed = [str(name) for name in (names if isinstance(names, list | tuple) else [names]) if name]
    if known := [name for name in listed if name in TRACKERS]:
        translator.assign(key, known, "training.report_to")
    translator.harmless += [f"{key}: {name}" for name in listed if name not in (*TRACKERS, "none")]

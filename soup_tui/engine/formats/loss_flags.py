"""Reads the flags with which a message, or a part of one, says whether it is trained."""

import re
from functools import lru_cache
from typing import Any

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.text import clip
from soup_tui.engine.formats.fields import CACHED_NAMES, Fields, snake_case

# Each is true or 1 on what is trained. A bare `mask` is absent: trainers disagree on which way it points.
FLAG_NAMES = (
    "train",
    "training",
    "trainable",
    "train_on_turn",
    "weight",
    "loss",
    "loss_weight",
    "loss_scale",
    "loss_mask",
    "step_loss_mask",
    "has_loss",
    "compute_loss",
    "calculate_loss",
)
# Each is true on what is not trained. torchtune's messages have `masked`.
INVERTED_FLAG_NAMES = ("masked", "no_loss", "ignore_loss", "skip_loss")
ALL_FLAG_NAMES = frozenset(FLAG_NAMES + INVERTED_FLAG_NAMES)
_FLAGS = {"true": True, "false": False, "1": True, "0": False, "1.0": True, "0.0": False}
_FLAG_WORD = re.compile(r"loss|(un)?train(ed|ing|able)?|(un)?mask(ed|ing)?|weight|learn(able)?|supervised?")
_NEGATIVE_WORD = re.compile(r"no|not|non|dont|un(train|mask).*|(ignore|exclude|disable)d?|skip(ped)?")
_NEGATIVE_FLAG_NAME = re.compile(r"(is_)?((ignore|exclude)d?|skip(ped)?)(_(turn|message))?")


@lru_cache(CACHED_NAMES)
def flag_meanings(key: str) -> tuple[str, ...]:
    """Return what a message's key may mean: `train`, `mask`, either of them, or no loss flag at all."""
    name = snake_case(key)
    words = name.split("_")
    if _NEGATIVE_FLAG_NAME.fullmatch(name):
        return ("mask",)
    if not any(map(_FLAG_WORD.fullmatch, words)):
        return ()
    if "mask" in name:  # Some trainers set a mask on what is trained, and others on what is not.
        return ("mask", "train")
    return ("mask",) if any(map(_NEGATIVE_WORD.fullmatch, words)) else ("train",)


def read_flag(value: Any) -> bool | None:
    """Read true or false in any of their usual spellings. Return None for anything else."""
    return None if isinstance(value, list | dict) else _FLAGS.get(str(value).strip().lower())


def take_loss_flag(fields: Fields) -> bool | None:
    """Take the loss flags of a message or a part. It is trained only if all of them say so.

    A weight other than 0 or 1 raises RowError, because a token is either trained or masked.
    """
    if ALL_FLAG_NAMES.isdisjoint(fields.keys):
        return None
    is_trained = True
    for name in [name for name in fields.keys if name in ALL_FLAG_NAMES]:
        value = fields.take(name)
        flag = read_flag(value)
        if flag is None:
            raise RowError(
                "wrong_type",
                f"a message's {name} is {clip(str(value), 20)}; "
                "set it to 1 or true, or to 0 or false, since the loss is not weighted by message",
            )
        if flag is (name in INVERTED_FLAG_NAMES):
            is_trained = False
    return is_trained

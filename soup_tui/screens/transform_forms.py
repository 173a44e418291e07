"""The options of `data transform`, in groups that each make a small form."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class TransformForm(NamedTuple):
    """`tag` goes into the name of the new file, if the change needs one."""

    title: str
    tag: str
    fields: tuple[str, ...]
    values: Mapping[str, object] = MappingProxyType({})


_MATCHING = ("regex", "ignore_case")
_PLACES = ("role", "field")

TRANSFORM_FORMS = (
    TransformForm("replace text or a regex", "replaced", ("replace", "with_", *_MATCHING, *_PLACES)),
    TransformForm("strip a phrase or a pattern", "stripped", ("strip", *_MATCHING, *_PLACES)),
    TransformForm("fill placeholders", "filled", ("fill", *_PLACES)),
    TransformForm(
        "set, prepend or remove the system prompt",
        "system",
        ("system", "prepend_system", "system_file", "remove_system"),
    ),
    TransformForm("add or remove tools", "tools", ("add_tools", "remove_tools")),
    TransformForm("move, strip or restore reasoning", "reasoning", ("reasoning",)),
    TransformForm(
        "split, cut or merge turns",
        "turns",
        ("split_replies", "keep_turns", "merge_roles", "remove_trailing_user"),
    ),
    TransformForm(
        "rename, drop, set or compute columns", "columns", ("rename", "drop_column", "set", "compute")
    ),
    TransformForm("turn completions or pairs into chats", "chat", ("to_chat",), {"to_chat": True}),
    TransformForm("run a Python function", "transformed", ("function",)),
)

"""Changes one entry in the text of a YAML file, and leaves its other lines and comments as they are."""

import sys
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeGuard

import yaml


def with_entry(text: str, path: Sequence[str], value: object) -> str:
    """The text with the value at this path of keys set, or removed if `value` is None."""
    document = _changed(yaml.safe_load(text), path, value)
    if text and not text.endswith("\n"):
        text += "\n"
    root = yaml.compose(text, yaml.SafeLoader)
    with suppress(yaml.YAMLError):
        edited = _edited(text, root, path, document) if _is_block_mapping(root) else text + _dump(document)
        if (yaml.safe_load(edited) or {}) == document:
            return edited
    # Its lines cannot be edited one by one, as when the entry has an anchor that another refers to.
    comments = [line for line in text.splitlines(keepends=True) if line.lstrip().startswith("#")]
    return "".join(comments) + _dump(document)


def _changed(mapping: Mapping[str, Any] | None, path: Sequence[str], value: object) -> dict[str, Any]:
    key, *rest = path
    changed = dict(mapping or {})
    if rest:
        changed[key] = _changed(changed.get(key), rest, value)
    elif value is None:
        changed.pop(key, None)
    else:
        changed[key] = value
    return changed


def _edited(text: str, node: yaml.MappingNode, path: Sequence[str], wanted: Mapping[str, Any]) -> str:
    """Rewrite the lines of one entry of a block mapping, whose whole new value is `wanted`."""
    key, *rest = path
    start = end = _end_of_last_line(text, node)
    for key_node, value_node in node.value:
        if key_node.value != key:
            continue
        if rest and wanted[key] and _is_block_mapping(value_node):
            return _edited(text, value_node, rest, wanted[key])
        start = text.rfind("\n", 0, key_node.start_mark.index) + 1
        end = _end_of_last_line(text, value_node)
    indentation = " " * node.value[0][0].start_mark.column
    entry = textwrap.indent(_dump({key: wanted[key]}), indentation) if key in wanted else ""
    return text[:start] + entry + text[end:]


def _is_block_mapping(node: yaml.Node | None) -> TypeGuard[yaml.MappingNode]:
    return isinstance(node, yaml.MappingNode) and not node.flow_style


def _end_of_last_line(text: str, node: yaml.Node) -> int:
    """A block's own end mark lies past the comments that follow it, so its last value's is used."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        node = last[1] if isinstance(node, yaml.MappingNode) else last
    return text.index("\n", node.end_mark.index - 1) + 1


def _dump(document: Mapping[str, Any]) -> str:
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=sys.maxsize)

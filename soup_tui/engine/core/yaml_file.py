"""Reads a YAML file of settings, or says in one sentence why it cannot."""

from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from soup_tui.engine.core.errors import InputError

_MAX_BYTES = 1 << 20
_MAX_VALUES = 100_000
_MAX_CHARACTERS = 16 << 20


def parse_yaml(text: str | bytes, name: str, *, as_text: bool = False) -> Any:
    """Parse YAML safely. Aliases can expand a few lines to gigabytes, so the size is checked first."""
    loader = yaml.BaseLoader(text) if as_text else yaml.SafeLoader(text)
    root = loader.get_single_node()
    if root is None:
        return None
    values, characters = _expanded_size(root, {})
    if values > _MAX_VALUES or characters > _MAX_CHARACTERS:
        raise InputError(
            f"With its aliases expanded, {name} is past the limit of {_MAX_VALUES:,} values "
            f"or {_MAX_CHARACTERS >> 20} MiB of text. Use fewer aliases."
        )
    return loader.construct_document(root)


def _expanded_size(node: yaml.Node, known: dict[int, tuple[int, int]]) -> tuple[int, int]:
    """Count a node's values and characters with aliases expanded. An alias is the same node object."""
    if isinstance(node, yaml.ScalarNode):
        return 1, len(node.value)
    if id(node) not in known:
        known[id(node)] = _MAX_VALUES + 1, 0  # A node that contains itself is infinite.
        children = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
        sizes = [_expanded_size(child, known) for child in children]
        known[id(node)] = 1 + sum(size[0] for size in sizes), sum(size[1] for size in sizes)
    return known[id(node)]


def read_yaml(path: Path, *, may_be_empty: bool = False, as_text: bool = False) -> dict[str, Any]:
    """Read a YAML file whose top level is a mapping. With `as_text`, values such as no or 1.10 stay text."""
    try:
        with path.open("rb") as file:
            text = file.read(_MAX_BYTES + 1)
        if len(text) > _MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {_MAX_BYTES >> 20} MiB for settings.")
        document = parse_yaml(text, str(path), as_text=as_text)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise InputError(f"{path} is not valid YAML: line {line}: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path} is not a YAML text file.") from None
    if document is None and may_be_empty:
        return {}
    if not isinstance(document, dict):
        raise InputError(f"{path} holds no settings. Write them as `key: value` lines.")
    return document

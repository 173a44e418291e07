"""Reads a YAML file of settings, or says in one sentence why it cannot."""

from pathlib import Path
from typing import Any

import yaml

from soup_tui.engine.errors import InputError

_MOST_BYTES = 1 << 20


def read_yaml(path: Path, *, may_be_empty: bool = False) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            if len(text := file.read(_MOST_BYTES + 1)) > _MOST_BYTES:
                raise InputError(f"{path} is larger than the limit of 1 MiB for settings.")
        document = yaml.safe_load(text)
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
        raise InputError(f"{path} holds no settings.")
    return document

"""Typed options, declared once as a dataclass. Flags, forms, YAML keys and keywords are derived from it."""

import dataclasses
import json
import math
import os
import re
import shlex
import typing
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, dataclass
from functools import reduce
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar

from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.key_values import KeyValues, parse_key_values
from soup_tui.engine.core.url_credentials import without_credentials
from soup_tui.engine.core.wording import key_wording, option_name

T = TypeVar("T")
# Values by option name. Each one has the type that its option declares.
OptionValues = dict[str, Any]

# What an operation does with the files that an option names.
Role = Literal[
    "input",  # Reads them.
    "output",  # Writes them.
    "folder",  # Writes files into the folder, and picks their names itself.
    "state",  # Both reads and writes them, as with a checkpoint.
]
# What an option does, where front ends, jobs, pipelines or the journal have to know.
Purpose = Literal[
    "main_output",  # Names where the resulting rows go, as opposed to a report or a manifest.
    "source",  # Names files that new rows are based on, as a positional input does.
    "overwrite",  # Allows existing outputs to be replaced.
    "dry_run",  # Shows what would happen, and writes nothing.
    "apply",  # Saves the operation's decisions in the journal.
    "search",  # Picks rows by their text.
    "sql_filter",  # Picks rows by a SQL expression.
    "row_numbers",  # Picks rows by their number.
    "provider",  # Chooses where model requests go.
    "offline",  # Supplies stored results, so that no model request is made.
    "trial",  # Generates only this many rows, and writes nothing.
    "upload",  # Says where and how the result is published.
    "append",  # Adds to an existing output.
    "resume",  # Continues from a checkpoint.
]

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_COMMA_BEFORE_PAIR = re.compile(r",(?=\s*[^\s,=]+\s*=)")
_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
    KeyValues: "a JSON object or key=value pairs",
}


def option(
    description: str,
    default: object = MISSING,
    *,
    short: str = "",
    aliases: tuple[str, ...] = (),
    positional: bool = False,
    minimum: float | None = None,
    maximum: float | None = None,
    secret: bool = False,
    role: Role | None = None,
    purpose: Purpose | None = None,
    when_bare: str = "",
    verbatim: bool = False,
    pairs: bool = False,
) -> Any:
    """A dataclass field with its help text, short flag and range. Without a default it is required.

    A `secret` is never shown, stored or put in a command line. An option that names files has a `role`.
    `when_bare` is the value of a flag that is given without one. A `verbatim` text keeps the spaces at its
    ends, and may be given only once. The items of a list of `pairs` are NAME=VALUE, and may hold commas.
    """
    metadata = {
        "help": description,
        "short": short,
        "aliases": aliases,
        "positional": positional,
        "minimum": minimum,
        "maximum": maximum,
        "secret": secret,
        "role": role,
        "purpose": purpose,
        "when_bare": when_bare,
        "verbatim": verbatim,
        "pairs": pairs,
    }
    return dataclasses.field(default=default, repr=not secret, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """The description of one option. Inside a nested dataclass its name is dotted: `training.lora.r`."""

    name: str
    types: tuple[type, ...]
    default: object
    help: str
    choices: tuple[str, ...] = ()
    # Whether it takes a list of values.
    many: bool = False
    short: str = ""
    aliases: tuple[str, ...] = ()
    positional: bool = False
    minimum: float | None = None
    maximum: float | None = None
    secret: bool = False
    role: Role | None = None
    purpose: Purpose | None = None
    when_bare: str = ""
    verbatim: bool = False
    pairs: bool = False

    @property
    def required(self) -> bool:
        return self.default is MISSING

    @property
    def label(self) -> str:
        """Its name for users. An option that is named like a Python keyword is declared as `with_`."""
        return self.name.removesuffix("_")

    @property
    def flag(self) -> str:
        return "--" + self.label.replace("_", "-")

    @property
    def is_switch(self) -> bool:
        return bool in self.types

    def parse(self, value: object, label: str | None = None) -> object:
        """Check and convert a value, which may be text. An error calls the option `label`, or its name."""
        label = label or self.name
        if value is None or value == "":
            if self.required:
                raise InputError(f"{label} is required.")
            return None if value is None and NoneType in self.types else self.default
        if value is True and self.when_bare:
            return self.when_bare
        if not self.many:
            return self._parse_one(value, label)
        if isinstance(value, str):
            value = self.items_of(value)
        elif self.pairs and isinstance(value, Mapping):
            value = [f"{name}={_as_text(item)}" for name, item in value.items()]
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(self._parse_one(item, label) for item in items)

    def items_of(self, text: str) -> list[str]:
        """Split a list at its commas, unless the text is the name of an existing input file."""
        if self.positional or (self.role == "input" and os.path.exists(text)):  # noqa: PTH110 - it never raises
            return [text]
        if self.pairs:
            return _COMMA_BEFORE_PAIR.split(text)
        return [item.strip() for item in text.split(",")]

    def _parse_one(self, value: object, label: str) -> object:
        if value in self.choices:
            return value
        if isinstance(value, str) and value.lower() in self.choices:
            return value.lower()
        for value_type in self.types:
            parsed = _convert(value, value_type)
            if parsed is not None and self._is_in_range(parsed):
                return parsed
        if self.secret:
            raise InputError(f"{label} must be {self.expected}.")
        raise InputError(f"{label} must be {self.expected}, not {value!r}.")

    def _is_in_range(self, value: object) -> bool:
        if isinstance(value, bool) or not isinstance(value, int | float):
            return True
        if self.minimum is not None and value < self.minimum:
            return False
        return self.maximum is None or value <= self.maximum

    @property
    def expected(self) -> str:
        """The values that it accepts, in words: "a number from 0 to 1 or auto"."""
        limits = ""
        if self.minimum is not None and self.maximum is not None:
            limits = f" from {self.minimum:,} to {self.maximum:,}"
        elif self.minimum is not None:
            limits = f" of at least {self.minimum:,}"
        elif self.maximum is not None:
            limits = f" of at most {self.maximum:,}"
        type_names = [_TYPE_NAMES[each] + limits for each in self.types if each is not NoneType]
        *others, last = *type_names, *self.choices
        return f"{', '.join(others)} or {last}" if others else last

    def show(self, value: object) -> str:
        """The text that `parse` would turn into `value`."""
        if value is None or value is MISSING:
            return ""
        return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def _as_text(value: object) -> str:
    return json.dumps(value) if value is None or isinstance(value, bool | list | dict) else str(value)


def _convert(value: object, value_type: type) -> object:
    """The value as this type, or None if it is not one."""
    if value_type is bool:
        return _BOOLEANS.get(str(value).lower())
    if value_type is KeyValues:
        return parse_key_values(value)
    if value_type in (str, Path) and isinstance(value, str | os.PathLike):
        return Path(value).expanduser() if value_type is Path else os.fspath(value)
    if value_type in (int, float):
        try:
            number = value_type(str(value))
        except ValueError:
            return None
        return number if value_type is int or math.isfinite(number) else None
    return None


def parameters(options_class: type) -> list[Parameter]:
    """Describe each option of a dataclass, including those of the dataclasses nested in it."""
    return list(_parameters(options_class, ""))


def _parameters(options_class: type, prefix: str) -> Iterator[Parameter]:
    for field in dataclasses.fields(options_class):
        if isinstance(field.type, type) and dataclasses.is_dataclass(field.type):
            yield from _parameters(field.type, f"{prefix}{field.name}.")
            continue
        members = _union_members(field.type)
        item_types = [typing.get_args(each)[0] for each in members if typing.get_origin(each) is tuple]
        members += [member for item_type in item_types for member in _union_members(item_type)]
        literals = [each for each in members if typing.get_origin(each) is Literal]
        yield Parameter(
            name=prefix + field.name,
            types=tuple(
                each for each in members if isinstance(each, type) and each in (*_TYPE_NAMES, NoneType)
            ),
            choices=tuple(choice for literal in literals for choice in typing.get_args(literal)),
            many=bool(item_types),
            default=field.default,
            **field.metadata,
        )


def _union_members(annotation: object) -> list[object]:
    if typing.get_origin(annotation) in (typing.Union, UnionType):
        return list(typing.get_args(annotation))
    return [annotation]


def build(options_class: type[T], values: Mapping[str, object]) -> T:
    """Make options from a YAML file's keys or a form's fields. Errors call each option by that name."""
    with key_wording():
        return _build(options_class, values, str)


def build_from_arguments(
    options_class: type[T], arguments: Mapping[str, object], config: Mapping[str, object] | None = None
) -> T:
    """Make options from what a caller passed. Errors name flags on the command line, and keywords in Python.

    The arguments override `config`, a config file's values, whose keys keep their names in errors.
    """
    config = config or {}

    def label(name: str) -> str:
        return name if name in config and name not in arguments else option_name(name)

    return _build(options_class, {**config, **arguments}, label)


def _build(options_class: type[T], values: Mapping[str, object], label: Callable[[str], str]) -> T:
    known = {parameter.name: parameter for parameter in parameters(options_class)}
    values = {f"{name}_" if f"{name}_" in known else name: value for name, value in values.items()}
    for name in values:
        if name not in known:
            raise InputError(f"There is no option {name}{suggestion(name, known)}")
    parsed = {
        name: parameter.parse(values.get(name), label(name))
        for name, parameter in known.items()
        if name in values or parameter.required
    }
    return _instantiate(options_class, parsed, "")


def _instantiate(options_class: type[T], parsed: Mapping[str, object], prefix: str) -> T:
    arguments: dict[str, object] = {}
    for field in dataclasses.fields(options_class):  # type: ignore[arg-type]
        if isinstance(field.type, type) and dataclasses.is_dataclass(field.type):
            arguments[field.name] = _instantiate(field.type, parsed, f"{prefix}{field.name}.")
        elif prefix + field.name in parsed:
            arguments[field.name] = parsed[prefix + field.name]
    return options_class(**arguments)


def values_of(options: object) -> OptionValues:
    """Every option's value by name: the inverse of `build`."""
    return {
        parameter.name: reduce(getattr, parameter.name.split("."), options)
        for parameter in parameters(type(options))
    }


def _shareable(options: object) -> Iterator[tuple[Parameter, Any]]:
    """The options that are not at their default and are not secret, with their values."""
    values = values_of(options)
    for parameter in parameters(type(options)):
        if values[parameter.name] != parameter.default and not parameter.secret:
            yield parameter, values[parameter.name]


def _without_url_credentials(value: object) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_without_url_credentials, value))
    return without_credentials(value) if isinstance(value, str) else value


def stored_values(options: object) -> OptionValues:
    """The values that differ from the defaults, in JSON's types and without secrets."""
    given = {parameter.name: value for parameter, value in _shareable(options)}
    as_json = json.loads(json.dumps(given, default=os.fspath))
    return {name: _without_url_credentials(value) for name, value in as_json.items()}


def as_flags(options: object) -> list[str]:
    """The shell words that give these options, without defaults or secrets."""
    words: list[str] = []
    for parameter, given in _shareable(options):
        value = _without_url_credentials(given)
        if parameter.positional:
            items = value if parameter.many else [value]
            words = [*(shlex.quote(str(item)) for item in items), *words]
        elif parameter.is_switch:
            words.append(parameter.flag if value else "--no-" + parameter.flag.removeprefix("--"))
        else:
            text = parameter.show(value)
            # A value that starts with a dash would be read as another flag.
            separator = "=" if text.startswith("-") else " "
            words.append(parameter.flag + separator + shlex.quote(text))
    return words


def named_files(options: object, role: Role) -> list[str]:
    """The files that the options with this role name."""
    values = values_of(options)
    names: list[str] = []
    for parameter in parameters(type(options)):
        value = values[parameter.name]
        if parameter.role == role and value:
            names += map(os.fspath, value if parameter.many else [value])
    return names


def is_set(options: object, *purposes: Purpose) -> bool:
    """Whether any option with one of these purposes is switched on or has a value."""
    values = values_of(options)
    return any(values[each.name] for each in parameters(type(options)) if each.purpose in purposes)


def with_value(options: T, purpose: Purpose, value: object) -> T:
    """A copy in which the option with this purpose has this value."""
    changes = {each.name: value for each in parameters(type(options)) if each.purpose == purpose}
    return dataclasses.replace(options, **changes)  # type: ignore[type-var]


def narrowed(options: object, base_class: type[T]) -> T:
    """The part of these options that one of their base classes declares."""
    fields = dataclasses.fields(base_class)  # type: ignore[arg-type]
    return base_class(**{field.name: getattr(options, field.name) for field in fields})


def given_among(options: object, base_class: type) -> list[str]:
    """The names of a base class's options that are not at their default."""
    fields = dataclasses.fields(base_class)
    return [field.name for field in fields if getattr(options, field.name) != field.default]

"""Reduces a tool's parameters, however loosely they are written, to the JSON Schema that they surely mean.

Only keywords that are safe and quick to validate are kept. Local references are copied in, and a remote one
allows anything, so nothing is ever fetched.
"""

import re

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.parameter_lists import exact_schema, is_parameter_list, is_required

# The schema of a property that is not declared, so that each such property is an error of its own.
UNDECLARED: Record = {"not": {}}

_ALTERNATIVES = ("anyOf", "oneOf")
# With any of these, an object may have properties that `properties` does not list.
_FURTHER_PROPERTIES = (*_ALTERNATIVES, "allOf", "patternProperties", "$ref", "if", "dependentSchemas")
_NULLABLE_TYPE = re.compile("null|none|optional", re.IGNORECASE)
_CATCH_ALL_NAMES = ("kwargs", "**kwargs")
# References can be cyclic, or multiply without end. Past these limits, anything is allowed.
_MAX_DEPTH = 12
_MAX_SUBSCHEMAS = 1000


def arguments_schema(parameters: object) -> Record:
    """The schema of a call's arguments. Unlike in JSON Schema, they must all be declared by default."""
    if not isinstance(parameters, dict) or not parameters:
        return {}
    if is_parameter_list(parameters):
        required = [name for name, parameter in parameters.items() if is_required(parameter)]
        parameters = {"properties": parameters, "required": required}
    if parameters.get("additionalProperties") is None:
        parameters = parameters | {"additionalProperties": False}
    return _Reducer(parameters).reduce(parameters | {"type": "object"}, 0)


class _Reducer:
    def __init__(self, root: Record) -> None:
        self._root = root
        self._subschemas_left = _MAX_SUBSCHEMAS

    def reduce(self, schema: object, depth: int) -> Record:
        self._subschemas_left -= 1
        if not isinstance(schema, dict) or depth > _MAX_DEPTH or self._subschemas_left < 0:
            return {}
        if isinstance(reference := schema.get("$ref"), str):
            return self.reduce(self._resolve(reference), depth + 1)
        reduced = _type_keywords(schema.get("type")) | self._object_keywords(schema, depth)
        if isinstance(schema.get("items"), dict):
            reduced["items"] = self.reduce(schema["items"], depth + 1)
        for keyword in _ALTERNATIVES:
            if isinstance(members := schema.get(keyword), list) and members:
                reduced["anyOf"] = [self.reduce(member, depth + 1) for member in members]
        for keyword in ("minimum", "maximum"):
            if type(schema.get(keyword)) in (int, float):
                reduced[keyword] = schema[keyword]
        if "default" in schema or _is_nullable(schema):
            reduced["default"] = schema.get("default")
        return _with_enum(reduced, schema.get("enum"))

    def _object_keywords(self, schema: Record, depth: int) -> Record:
        listed = schema.get("properties")
        if not isinstance(listed, dict):
            return {}
        # Parquet gives every tool the properties of all the others, as nulls.
        properties = {name: value for name, value in listed.items() if value is not None}
        required = _required_names(schema.get("required"), properties)
        reduced = {name: self.reduce(value, depth + 1) for name, value in properties.items()}
        keywords = {
            "properties": reduced,
            "required": [name for name in required if "default" not in reduced.get(name, {})],
        }
        is_open = any(map(schema.get, _FURTHER_PROPERTIES)) or any(map(properties.get, _CATCH_ALL_NAMES))
        # Some definitions are stripped to save tokens, which shows in required names with no property.
        is_complete = properties.keys() >= set(required)
        if schema.get("additionalProperties") is False and is_complete and not is_open:
            return keywords | {"additionalProperties": UNDECLARED}
        return keywords

    def _resolve(self, reference: str) -> object:
        if not reference.startswith("#/"):
            return None
        target: object = self._root
        for key in reference.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        return target


def _required_names(required: object, properties: Record) -> list[str]:
    """The names in `required`, and those of properties with their own `required: true`, as in draft 3."""
    listed = [name for name in required if isinstance(name, str)] if isinstance(required, list) else []
    marked = [
        name
        for name, value in properties.items()
        if isinstance(value, dict) and value.get("required") is True
    ]
    return list(dict.fromkeys(listed + marked))


def _is_nullable(schema: Record) -> bool:
    choices = schema.get("enum")
    if schema.get("nullable") is True or (isinstance(choices, list) and None in choices):
        return True
    return bool(_NULLABLE_TYPE.search(str(schema.get("type", ""))))


def _type_keywords(declared: object) -> Record:
    if declared == "null":
        return {"type": "null"}
    if isinstance(declared, list):
        declared = "|".join(str(name) for name in declared if name != "null")
    return exact_schema(declared) if isinstance(declared, str) else {}


def _with_enum(schema: Record, values: object) -> Record:
    if not isinstance(values, list) or not values:
        return schema
    if schema.get("type") == "array" and not any(isinstance(value, list) for value in values):
        # Many definitions put the choices for a list's items on the list.
        return schema | {"items": _with_enum(schema.get("items", {}), values)}
    is_text = all(isinstance(value, str) for value in values)
    if is_text and schema.get("type") in ("integer", "number", "boolean"):
        return {}  # No value could satisfy both, so the call is not at fault.
    return schema | {"enum": values}

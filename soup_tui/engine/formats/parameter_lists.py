"""Turns a tool's list of parameters with Python types, as xLAM has it, into the JSON Schema of templates."""

import re
from typing import Any

from soup_tui.engine.core.records import Record

_JSON_TYPES = {
    **dict.fromkeys(("int", "integer"), "integer"),
    **dict.fromkeys(("float", "number"), "number"),
    **dict.fromkeys(("bool", "boolean"), "boolean"),
    **dict.fromkeys(("list", "tuple", "set", "sequence", "array"), "array"),
    **dict.fromkeys(("dict", "mapping", "object"), "object"),
}
_KNOWN_NAMES = {*_JSON_TYPES, "str", "string", "union", "optional", "none", "typing"}
_GENERIC = re.compile(r"([\w.]+)\[(.*)\]", re.DOTALL)
_OPTIONAL = re.compile(r"\b(optional|default|none)\b", re.IGNORECASE)
# The arguments of a type that is nested deeper than this are left out.
_MAX_DEPTH = 8


def with_json_schema(tool: Record) -> Record:
    """Return a tool in OpenAI's form with its parameters as JSON Schema, which they may be already."""
    function = tool.get("function")
    if not isinstance(function, dict) or not is_parameter_list(function.get("parameters")):
        return tool
    parameters = function["parameters"]
    schema = {
        "type": "object",
        "properties": {name: _property(parameter) for name, parameter in parameters.items()},
        "required": [name for name, parameter in parameters.items() if is_required(parameter)],
    }
    return tool | {"function": function | {"parameters": schema}}


def is_parameter_list(parameters: Any) -> bool:
    """Whether a tool's parameters are an object with a key for each, rather than a schema."""
    # A parameter may itself be called `type` or `properties`, so the values decide.
    return isinstance(parameters, dict) and all(
        isinstance(parameter, dict) and isinstance(parameter.get("type", parameter.get("description")), str)
        for parameter in parameters.values()
    )


def is_required(parameter: Record) -> bool:
    if isinstance(parameter.get("required"), bool):
        return bool(parameter["required"])
    return "default" not in parameter and not _OPTIONAL.search(parameter.get("type", ""))


def exact_schema(declared_type: str) -> Record:
    """Return the schema of a JSON or Python type. It is empty for one that JSON lacks, such as Any."""
    python_type = _without_remark(declared_type)
    names = set(re.findall(r"\w+", python_type.lower()))
    return _schema(python_type, 0) if names and names <= _KNOWN_NAMES else {}


def _without_remark(declared_type: str) -> str:
    """What follows the type is a remark, as in "int, optional"."""
    return _split(declared_type, ",")[0]


def _property(parameter: Record) -> Record:
    python_type = _without_remark(parameter.get("type", ""))
    others = {key: value for key, value in parameter.items() if key != "type"}
    if isinstance(others.get("required"), bool):
        del others["required"]
    return _schema(python_type, 0) | others


def _schema(python_type: str, depth: int) -> Record:
    """Return the schema of a Python type. One that JSON lacks, such as a date or a Callable, is a string."""
    members = _split(python_type, "|")
    generic = _GENERIC.fullmatch(python_type)
    name = (generic[1] if generic else python_type).lower().removeprefix("typing.")
    arguments = _split(generic[2], ",") if generic and depth < _MAX_DEPTH else []
    if len(members) > 1:
        return _union(members, depth)
    if name in ("union", "optional"):
        return _union(arguments, depth)
    schema: Record = {"type": _JSON_TYPES.get(name, "string")}
    if schema["type"] == "array" and arguments and "Any" not in arguments:
        schema["items"] = _union(arguments, depth)
    return schema


def _union(python_types: list[str], depth: int) -> Record:
    schemas = [_schema(each, depth + 1) for each in python_types if each not in ("None", "...")]
    types = list(dict.fromkeys(name for schema in schemas for name in _type_names(schema)))
    if "number" in types and "integer" in types:
        types.remove("integer")
    if len(types) > 1:
        return {"type": types}
    return next((schema for schema in schemas if [schema["type"]] == types), {"type": "string"})


def _type_names(schema: Record) -> list[str]:
    return schema["type"] if isinstance(schema["type"], list) else [schema["type"]]


def _split(text: str, separator: str) -> list[str]:
    """Split text at each separator that is outside square brackets."""
    pieces = []
    start = 0
    depth = 0
    for index, character in enumerate(text):
        if character == "[":
            depth += 1
        elif character == "]":
            depth -= 1
        elif character == separator and depth == 0:
            pieces.append(text[start:index].strip())
            start = index + 1
    return [*pieces, text[start:].strip()]

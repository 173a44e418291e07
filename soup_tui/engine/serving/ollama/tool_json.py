"""Go actions that put the JSON of a tool or of a call's arguments together again, with its keys in order.

Each object is collected in a variable, as members that all begin with a comma.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress

from soup_tui.engine.core.records import Record
from soup_tui.engine.serving.ollama.go.interpreter import GoTemplate, RefusedError
from soup_tui.engine.serving.ollama.go.syntax import Actions, first_of, loop, quoted, when
from soup_tui.engine.serving.ollama.go.values import as_value
from soup_tui.engine.serving.ollama.key_order import KeyOrder
from soup_tui.engine.serving.ollama.request import tool_struct

_SCHEMA = "$tool.Function.Parameters"
_PROPERTY_KEYWORDS = ("anyOf", "type", "items", "description", "enum", "properties", "required")
# Repeats some actions for each of several names, which it gives to them as a Go expression.
_ForEachName = Callable[[Callable[[str], Actions]], Actions]


def tool_json(order: KeyOrder, shared_tools: Sequence[Record], *, is_wrapped: bool) -> Actions:
    """Sets $json to the definition of $tool, or if it is not wrapped to that of its function.

    A shared tool of which Ollama loses something is recognised by what is left of it, and written whole.
    """
    rebuilt = _rebuilt_tool(order, is_wrapped=is_wrapped)
    template = GoTemplate(["$tool := $", *rebuilt, "$json"])
    restored = []
    for tool in shared_tools:
        with suppress(RefusedError):
            lossy = template.execute(as_value(tool_struct(tool)))
            shown = tool if is_wrapped else tool.get("function")
            whole = json.dumps(shown, ensure_ascii=False, separators=(",", ":"))
            if lossy != whole:
                restored.append((f"eq $json {quoted(lossy)}", [f"$json = {quoted(whole)}"]))
    return [*rebuilt, *first_of(restored)]


def _rebuilt_tool(order: KeyOrder, *, is_wrapped: bool) -> Actions:
    def required(body: Callable[[str], Actions]) -> Actions:
        return loop(f"$name := {_SCHEMA}.Required", body("$name"))

    keywords = {keyword: _field("$value", keyword) for keyword in _PROPERTY_KEYWORDS}
    add_property = [*_object("$property", order, keywords), _add("$properties", _closed("$property"))]
    schema = {keyword: _field(_SCHEMA, keyword) for keyword in ("type", "$defs", "items", "required")}
    # An object with no properties is told from one that lacks the keyword.
    schema["properties"] = f'(and (not (eq {_field(_SCHEMA, "properties")} "null")) {_closed("$properties")})'
    function = {keyword: _field("$tool.Function", keyword) for keyword in ("name", "description")}
    function["parameters"] = f"(and $parameters {_closed('$parameters')})"
    wrapper = {"type": _field("$tool", "type"), "function": _closed("$function")}
    return [
        '$properties := ""',
        *_in_order(f"{_SCHEMA}.Properties", required if order.is_required_first else None, add_property),
        *_object("$parameters", order, schema),
        *_object("$function", order, function),
        *(_object("$wrapper", order, wrapper) if is_wrapped else []),
        f"$json := {_closed('$wrapper' if is_wrapped else '$function')}",
    ]


def arguments_json(order: KeyOrder) -> Actions:
    """Sets $json to the arguments of $call."""

    def required(body: Callable[[str], Actions]) -> Actions:
        for_each = loop(f"$name := {_SCHEMA}.Required", body("$name"))
        return loop("$tool := $.Tools", when("eq $tool.Function.Name $call.Function.Name", for_each))

    def listed(names: list[str]) -> _ForEachName:
        return lambda body: [action for name in names for action in body(quoted(name))]

    def collect(first: _ForEachName | None) -> Actions:
        return _in_order("$call.Function.Arguments", first, [_add("$arguments", "(json $value)")])

    shared = [
        (f"eq $call.Function.Name {quoted(tool)}", collect(listed(names)))
        for tool, names in order.arguments.items()
        if len(names) > 1
    ]
    others = collect(required if order.is_required_first else None)
    return ['$arguments := ""', *first_of(shared, others), f"$json := {_closed('$arguments')}"]


def _in_order(mapping: str, first: _ForEachName | None, body: Actions) -> Actions:
    """Runs the body for each $key and $value: those that come first, and then the others alphabetically."""
    entries = f"$key, $value := {mapping}"
    if first is None:
        return loop(entries, body)
    find = first(lambda name: [f"$cameFirst = or $cameFirst (eq $key {name})"])
    return [
        *first(lambda name: loop(entries, when(f"eq $key {name}", body))),
        *loop(entries, ["$cameFirst := false", *find, *when("not $cameFirst", body)]),
    ]


def _object(variable: str, order: KeyOrder, members: dict[str, str]) -> Actions:
    """Collects the members that have a value. Ollama has null or an empty string for one that is absent."""
    collected = [f'{variable} := ""']
    for keyword, value in order.arranged(**members).items():
        label = quoted(f',"{keyword}":')
        is_present = rf'not (eq (or {value} "null") "null" "\"\"")'
        collected += when(is_present, [f"{variable} = print {variable} {label} {value}"])
    return collected


def _field(struct: str, keyword: str) -> str:
    name = keyword.removeprefix("$")
    return f"(json {struct}.{name[0].upper()}{name[1:]})"


def _add(variable: str, value: str) -> str:
    return f'{variable} = print {variable} "," (json $key) ":" {value}'


def _closed(variable: str) -> str:
    """The collected members in braces, without the first comma."""
    return f'(print "{{" (slice (or {variable} ",") 1) "}}")'

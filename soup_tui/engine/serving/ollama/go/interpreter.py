"""Evaluates a Go template, so that an export is checked where Ollama is not installed.

It knows only the part of the language that this package writes, in which no variable hides another.
"""

import re
from ast import literal_eval
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from soup_tui.engine.serving.ollama.go.expressions import STRING, Expression, Scope, compile_expression
from soup_tui.engine.serving.ollama.go.syntax import Actions
from soup_tui.engine.serving.ollama.go.values import Value

_ASSIGNMENT = re.compile(r"(\$\w+) :?= (.+)")
_RANGE = re.compile(r"range (?:(?:(\$\w+), )?(\$\w+) := )?(.+)")
_CALL = re.compile(rf"template ({STRING}) (.+)")

Node: TypeAlias = "_Write | _Assign | _If | _Range | _Call | _Break"


class RefusedError(Exception):
    """Ollama would answer a request with an error."""


class _Write(NamedTuple):
    value: Expression


class _Assign(NamedTuple):
    variable: str
    value: Expression


class _If(NamedTuple):
    condition: Expression
    body: list[Node]
    otherwise: list[Node]


class _Range(NamedTuple):
    key_variable: str
    item_variable: str
    items: Expression
    body: list[Node]


class _Call(NamedTuple):
    name: str
    argument: Expression


class _Break:
    pass


class GoTemplate:
    def __init__(self, template: Actions) -> None:
        self._definitions: dict[str, list[Node]] = {}
        self._body, _ = self._parse_block(iter(template))

    def execute(self, data: Value) -> str:
        """Raises RefusedError if it calls a template that is not defined."""
        output = bytearray()
        self._run(self._body, {"$": data}, output)
        return output.decode()

    def _parse_block(self, actions: Iterator[str]) -> tuple[list[Node], str]:
        """The nodes up to the next `else` or `end`, and that action."""
        nodes: list[Node] = []
        for action in actions:
            keyword, _, rest = action.partition(" ")
            if keyword in ("else", "end"):
                return nodes, action
            if keyword == "define":
                self._definitions[literal_eval(rest)], _ = self._parse_block(actions)
            elif keyword == "if":
                nodes.append(self._parse_if(rest, actions))
            elif keyword == "break":
                nodes.append(_Break())
            elif header := _RANGE.fullmatch(action):
                key_variable, item_variable, items = header.groups("_")
                body, _ = self._parse_block(actions)
                nodes.append(_Range(key_variable, item_variable, compile_expression(items), body))
            elif call := _CALL.fullmatch(action):
                nodes.append(_Call(literal_eval(call[1]), compile_expression(call[2])))
            elif assignment := _ASSIGNMENT.fullmatch(action):
                nodes.append(_Assign(assignment[1], compile_expression(assignment[2])))
            else:
                nodes.append(_Write(compile_expression(action)))
        return nodes, ""

    def _parse_if(self, condition: str, actions: Iterator[str]) -> _If:
        body, closer = self._parse_block(actions)
        otherwise: list[Node] = []
        if closer == "else":
            otherwise, _ = self._parse_block(actions)
        elif closer != "end":
            otherwise = [self._parse_if(closer.removeprefix("else if "), actions)]
        return _If(compile_expression(condition), body, otherwise)

    def _run(self, nodes: list[Node], scope: Scope, output: bytearray) -> bool:
        """Returns whether a `break` was reached."""
        for node in nodes:
            if isinstance(node, _If):
                if self._run(node.body if node.condition(scope) else node.otherwise, scope, output):
                    return True
            elif isinstance(node, _Assign):
                scope[node.variable] = node.value(scope)
            elif isinstance(node, _Write):
                text = node.value(scope)
                assert isinstance(text, bytes)
                output += text
            elif isinstance(node, _Range):
                for key, item in _entries(node.items(scope)):
                    scope[node.key_variable] = key
                    scope[node.item_variable] = item
                    if self._run(node.body, scope, output):
                        break
            elif isinstance(node, _Call):
                if node.name not in self._definitions:
                    raise RefusedError(node.name)
                self._run(self._definitions[node.name], {"$": node.argument(scope)}, output)
            else:
                return True
        return False


def _entries(items: Value) -> Iterator[tuple[Value, Value]]:
    if isinstance(items, dict):
        return ((key, items[key]) for key in sorted(items))
    if isinstance(items, int):
        return enumerate(range(items))
    return enumerate(items or ())  # type: ignore[arg-type]

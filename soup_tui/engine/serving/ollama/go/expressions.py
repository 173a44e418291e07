"""Compiles the expressions of a Go template into Python functions."""

import re
from ast import literal_eval
from collections.abc import Callable, Iterator

from soup_tui.engine.serving.ollama.go.values import FUNCTIONS, Value, as_value

# Variables by name. "$" is the template's argument.
Scope = dict[str, Value]
Expression = Callable[[Scope], Value]

STRING = r'"(?:[^"\\]|\\.)*"'
_TOKEN = re.compile(rf"{STRING}|[()]|[^\s()]+")
_BOOLEANS = {"true": True, "false": False}
# The truth value at which each stops evaluating.
_SHORT_CIRCUITS = {"and": False, "or": True}


def compile_expression(source: str) -> Expression:
    return _command(iter(_TOKEN.findall(source)))


def _command(tokens: Iterator[str]) -> Expression:
    """One operand, or a function and its operands, up to a closing parenthesis or the end."""
    name = ""
    operands: list[Expression] = []
    for token in tokens:
        if token == ")":
            break
        if token in FUNCTIONS or token in _SHORT_CIRCUITS:
            name = token
        else:
            operands.append(_command(tokens) if token == "(" else _operand(token))
    if name in _SHORT_CIRCUITS:
        return _short_circuit(operands, stops_at=_SHORT_CIRCUITS[name])
    if name:
        function = FUNCTIONS[name]
        return lambda scope: function(*[operand(scope) for operand in operands])
    [only] = operands
    return only


def _short_circuit(operands: list[Expression], *, stops_at: bool) -> Expression:
    def evaluate(scope: Scope) -> Value:
        for operand in operands:
            value = operand(scope)
            if bool(value) is stops_at:
                break
        return value

    return evaluate


def _operand(token: str) -> Expression:
    if not token.startswith("$"):
        constant = _BOOLEANS[token] if token in _BOOLEANS else as_value(literal_eval(token))
        return lambda _: constant
    variable, *fields = token.split(".")
    keys = [field.encode() for field in fields]

    def look_up(scope: Scope) -> Value:
        value = scope[variable]
        for key in keys:
            assert isinstance(value, dict)
            value = value[key]
        return value

    return look_up

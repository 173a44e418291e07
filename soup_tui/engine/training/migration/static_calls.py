"""Lists the calls in a notebook or a script, with the arguments that are known without running it."""

import ast
import json
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.python_source import parse_python

# Repeated squaring would otherwise make a number of any size.
_MAX_FACTOR = 2**32


class Unevaluated(str):
    """The source text of an argument whose value could be known only by running the code."""


class StaticCall(NamedTuple):
    """A function call. In `arguments`, the key of a positional argument is its index."""

    name: str
    arguments: dict[int | str, object]


class StaticCode(NamedTuple):
    """The calls in source order, each variable's last value, and the cells that are not valid Python."""

    calls: list[StaticCall]
    variables: dict[str, object]
    invalid_cells: list[int]

    def first_call(self, *suffixes: str) -> StaticCall | None:
        return next((call for call in self.calls if call.name.endswith(suffixes)), None)


def read_code(path: Path) -> StaticCode:
    calls: list[StaticCall] = []
    variables: dict[str, object] = {}
    invalid_cells = []
    for number, cell in enumerate(_code_cells(path), 1):
        try:
            _collect_calls(parse_python(cell), variables, calls)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            invalid_cells.append(number)
    return StaticCode(calls, variables, invalid_cells)


def _code_cells(path: Path) -> list[str]:
    try:
        text = path.read_text("utf-8-sig")
        if path.suffix.lower() == ".py":
            return [text]
        return ["".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is neither a notebook nor a script. Give an .ipynb or .py file.") from None


def _evaluate(node: ast.expr, variables: dict[str, object]) -> object:
    if isinstance(node, ast.Name) and node.id in variables:
        return variables[node.id]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):  # As in lora_alpha=2 * rank.
        left = _evaluate(node.left, variables)
        right = _evaluate(node.right, variables)
        if (
            isinstance(left, int | float)
            and isinstance(right, int | float)
            and max(abs(left), abs(right)) < _MAX_FACTOR
        ):
            return left * right
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return Unevaluated(ast.unparse(node))


def _collect_calls(node: ast.AST, variables: dict[str, object], calls: list[StaticCall]) -> None:
    """Walks the tree in source order, so that each variable has the value last assigned to it."""
    if isinstance(node, ast.FunctionDef):
        return
    # Notebooks switch optional steps off with `if False:`.
    if isinstance(node, ast.If) and _evaluate(node.test, variables) in (False, 0):
        return
    for child in ast.iter_child_nodes(node):
        _collect_calls(child, variables, calls)
    if isinstance(node, ast.Call):
        arguments: dict[int | str, object] = {}
        for index, argument in enumerate(node.args):
            arguments[index] = _evaluate(argument, variables)
        for keyword in node.keywords:
            arguments[keyword.arg or "**"] = _evaluate(keyword.value, variables)
        calls.append(StaticCall(ast.unparse(node.func), arguments))
    elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        for target in targets:
            if isinstance(target, ast.Name):
                variables[target.id] = _evaluate(node.value, variables)

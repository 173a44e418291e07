"""The `code` of a step: Python statements that change `row`, which may end in an expression."""

import ast
import copy
from collections.abc import Iterator
from typing import Any

from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.records import Record

# Calls that are made for their effect, so that what they return says nothing about the row.
_PROCEDURES = frozenset(
    [
        *("update", "pop", "popitem", "setdefault", "clear", "append", "extend", "insert", "remove"),
        *("sort", "reverse", "add", "discard", "shuffle", "seed", "sleep", "setattr", "exec"),
        *("print", "pprint", "write", "writelines", "dump", "flush", "close"),
        *("debug", "info", "warn", "warning", "error", "log"),
    ]
)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


class AmbiguousResultError(SoupError):
    """The code ran, but it is not clear whether it means to keep the row."""


class InlineCode:
    """Runs the code on one row, and returns the value of its last expression, or else `row`."""

    def __init__(self, source: str, name: str) -> None:
        try:
            module = ast.parse(source, name)
            result = _take_result(module)
            self._statements = compile(module, name, "exec")
            self._result = compile(ast.Expression(result), name, "eval") if result else None
        except (SyntaxError, ValueError, RecursionError) as error:
            raise InputError(f"Its code is not valid Python: {error}.") from None

    def __call__(self, record: Record) -> object:
        variables: dict[str, Any] = {"row": record}
        exec(self._statements, variables)
        if self._result is None:
            return variables.get("row")
        before = copy.deepcopy(variables.get("row"))
        result = eval(self._result, variables)
        if result is None and variables.get("row") != before:
            raise AmbiguousResultError(
                "Its last line changed the row and gave None, which would drop the row. "
                "To keep the changed row, add a last line that is just `row`."
            )
        return variables.get("row") if result is True else result


def _take_result(module: ast.Module) -> ast.expr | None:
    """Remove and return the last statement, if it is an expression that gives the step's result."""
    if not module.body or isinstance(module.body[-1], _DEFINITIONS):
        raise InputError("Its code does nothing with `row`. If it defines a function, end with a call of it.")
    last = module.body[-1]
    result = None
    if isinstance(last, ast.Expr) and not _is_for_effect(last.value, _procedures(module)):
        result = last.value
        module.body.pop()
    for node in _own_nodes(module):
        if isinstance(node, ast.Expr) and _has_no_effect(node.value):
            raise InputError(
                f"Line {node.lineno} of its code computes a value that is not used. Assign it to `row`. "
                "Only a last line that is not indented gives the result."
            )
    return result


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """All that is inside a module or a function, but not inside the functions that it defines."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, _DEFINITIONS):
            yield child
            yield from _own_nodes(child)


def _procedures(module: ast.Module) -> set[str]:
    """The usual ones, and the code's own functions that return no value."""
    names = set(_PROCEDURES)
    for function in module.body:
        if isinstance(function, ast.FunctionDef):
            if any(isinstance(node, ast.Return) and node.value for node in _own_nodes(function)):
                names.discard(function.name)
            else:
                names.add(function.name)
    return names


def _is_for_effect(node: ast.expr, procedures: set[str]) -> bool:
    """Whether an expression is written for what it does, as `row.update(...)` is, and not for its value."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name in procedures
        case ast.NamedExpr(target=ast.Name(id="row")):
            return True
        case ast.BoolOp(values=[*_, last]) | ast.ListComp(elt=last) | ast.Tuple(elts=[*_, last]):
            return _is_for_effect(last, procedures)
        case ast.IfExp(body=body, orelse=orelse):
            is_for_effect = _is_for_effect(body, procedures)
            if is_for_effect != _is_for_effect(orelse, procedures):
                raise InputError(
                    "In the last line of its code, one branch gives a result and the other only has an "
                    "effect. Write an if statement, and set `row = None` to drop a row."
                )
            return is_for_effect
    return False


def _has_no_effect(node: ast.expr) -> bool:
    if isinstance(node, ast.Constant):  # A text serves as a comment, and ... as a placeholder.
        return node.value is None or isinstance(node.value, bool)
    is_new_value = isinstance(node, ast.Dict | ast.BinOp | ast.Compare)
    return is_new_value or not any(isinstance(each, ast.Call | ast.NamedExpr) for each in ast.walk(node))

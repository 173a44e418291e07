"""Builds a Go template as a list of actions, each of which is what stands between {{ and }}.

All text is written by string constants, so that nothing in it can be read as an instruction.
"""

from collections.abc import Iterable, Sequence

Actions = list[str]

_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t", "\r": "\\r"}
_OPENS_BLOCK = ("if", "else", "range", "define")
_CLOSES_BLOCK = ("else", "end")


def actions(lines: str) -> Actions:
    """The actions of a text that has one on each line."""
    return [line.strip() for line in lines.strip().split("\n")]


def quoted(text: str) -> str:
    """A string constant. Characters that are not printable are escaped, as a Modelfile drops them."""
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if character in _ESCAPES or character.isprintable():
        return _ESCAPES.get(character, character)
    code = ord(character)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def when(condition: str, body: Iterable[str]) -> Actions:
    return [f"if {condition}", *body, "end"]


def first_of(branches: Iterable[tuple[str, Sequence[str]]], otherwise: Sequence[str] = ()) -> Actions:
    """Runs the first branch whose condition holds."""
    chain: Actions = []
    for condition, body in branches:
        chain += [f"else if {condition}" if chain else f"if {condition}", *body]
    if not chain:
        return list(otherwise)
    return [*chain, "else", *otherwise, "end"] if otherwise else [*chain, "end"]


def loop(header: str, body: Iterable[str]) -> Actions:
    return [f"range {header}", *body, "end"]


def fail(message: str) -> Actions:
    """Ends the request with an error. Go has no action for that, but it names a template that is missing."""
    return [f"template {quoted(message)} $"]


def with_definitions(body: Actions, available: dict[str, Actions]) -> Actions:
    """The body, followed by those named templates that are called. One may call those listed after it."""
    whole = list(body)
    for name, definition in available.items():
        if any(action.startswith(f"template {quoted(name)} ") for action in whole):
            whole += [f"define {quoted(name)}", *definition, "end"]
    return whole


def as_source(template: Actions) -> str:
    """The template's text. Each action removes the line break and the indentation before it."""
    lines = []
    depth = 0
    for action in template:
        keyword = action.partition(" ")[0]
        if keyword in _CLOSES_BLOCK:
            depth -= 1
        lines.append(f"{'  ' * depth}{{{{- {action} }}}}")
        if keyword in _OPENS_BLOCK:
            depth += 1
    return "\n".join(lines)

import ast
from dataclasses import fields
from pathlib import Path

import pytest

import soup_tui
from soup_tui import engine
from soup_tui.engine.checks.builtin import builtin_checks
from soup_tui.engine.checks.registry import builtin_rules
from soup_tui.engine.checks.thresholds import Thresholds
from soup_tui.engine.quality.commands.clean import CleanOptions
from tests.support import chat, write

# The calls whose first argument is the name of a check.
REPORTING = {"Issue", "RowError", "EmbeddedJsonError", "Finding", "of_rows", "broken_line", "_broken"}


def literal_names(node, constants):
    """The names that an argument can be: a string, a constant, or the first of an unpacked tuple."""
    match node:
        case ast.Constant(value=str(name)):
            return [name]
        case ast.Name(id=name) if name.isupper():
            return [each for value in constants.get(name, ()) for each in literal_names(value, {})]
        case ast.Starred(value=value) | ast.Tuple(elts=[value, *_]):
            return literal_names(value, constants)
        case ast.IfExp(body=first, orelse=second):
            return literal_names(first, constants) + literal_names(second, constants)
    return []


def reported_names():
    """Each check name that the source spells out, and a file that does so."""
    trees = {
        path: ast.parse(path.read_text("utf-8")) for path in Path(soup_tui.__file__).parent.rglob("*.py")
    }
    constants = {}
    for tree in trees.values():
        for node in tree.body:
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    constants.setdefault(name, []).append(value)
    names = {}
    for path, tree in trees.items():
        for node in ast.walk(tree):
            match node:
                case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called), args=[first, *_]) if (
                    called in REPORTING
                ):
                    names |= dict.fromkeys(literal_names(first, constants), path.name)
    return names


def test_every_check_that_the_source_reports_is_registered():
    names = reported_names()
    assert {"invalid_json", "damaged_file", "prompt_mismatch", "eos_in_labels"} <= names.keys()
    assert {name: file for name, file in names.items() if name not in builtin_checks()} == {}


def test_declarations_name_only_checks_and_options_that_exist():
    assert {name for check in builtin_checks().values() for name in check.includes} <= builtin_checks().keys()
    for rule in builtin_rules().values():
        assert rule.clean_option in ("", *(each.name for each in fields(CleanOptions)))
        assert set(rule.threshold_options) <= {each.name for each in fields(Thresholds)}


def test_a_fix_may_name_any_registered_check_and_no_other():
    path = write([chat("Q", "A")])
    assert engine.validate(path, fix="pii_email,damaged_file").passed
    with pytest.raises(engine.InputError, match="did you mean pii_email"):
        engine.validate(path, fix="pii_mail")


def test_a_row_that_is_not_utf8_is_dropped_since_it_cannot_be_repaired():
    path = write([chat("Q", "A"), chat("Q", "half \ud83d")])
    path.write_bytes(path.read_bytes() + b'{"messages": "\xff"}\n')
    fixes = {finding.rows[0]: finding.fix.label for finding in engine.validate(path).findings}
    assert fixes == {2: "replace lone surrogates with � in 1 row", 3: "drop 1 row"}

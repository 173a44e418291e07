"""Rules for code and JSON in a reply that do not parse."""

from soup_tui.engine.checks.check import Rule
from soup_tui.engine.checks.faults import Faults
from soup_tui.engine.checks.syntax.json_text import json_faults
from soup_tui.engine.checks.syntax.python import python_faults
from soup_tui.engine.core.findings import Severity

_PYTHON = Faults(python_faults)
_JSON = Faults(json_faults)

CHECKS = (
    Rule(
        "python_syntax",
        "Python code in a reply has a syntax error",
        find=_PYTHON.find,
        explain=_PYTHON.explain,
        severity=Severity.MAJOR,
        advice="correct the code, or drop the rows",
    ),
    Rule(
        "json_syntax",
        "JSON in a reply does not parse",
        find=_JSON.find,
        explain=_JSON.explain,
        severity=Severity.MAJOR,
        advice="correct the JSON, or drop the rows",
    ),
)

"""Rules for tool calls that break their row's definitions, and for results with no call."""

from soup_tui.engine.checks.check import Rule
from soup_tui.engine.checks.faults import Faults
from soup_tui.engine.checks.tools.calls import invalid_arguments, undeclared_tools
from soup_tui.engine.checks.tools.results import orphan_results
from soup_tui.engine.core.findings import Severity

_UNDECLARED = Faults(undeclared_tools)
_ARGUMENTS = Faults(invalid_arguments)
_ORPHANS = Faults(orphan_results)

CHECKS = (
    Rule(
        "undeclared_tool",
        "a reply calls a tool that the row does not declare",
        find=_UNDECLARED.find,
        explain=_UNDECLARED.explain,
        severity=Severity.MAJOR,
        advice="add the tool's definition or correct the name, or the model learns to invent tools",
    ),
    Rule(
        "tool_schema",
        "a tool call's arguments do not match the tool's schema",
        find=_ARGUMENTS.find,
        explain=_ARGUMENTS.explain,
        severity=Severity.MAJOR,
        advice="correct the call, or the tool's definition if that is what is wrong",
    ),
    Rule(
        "orphan_tool_result",
        "a tool result has no matching call",
        find=_ORPHANS.find,
        explain=_ORPHANS.explain,
        severity=Severity.MAJOR,
        advice="restore the call or correct its id, or drop the rows",
    ),
)

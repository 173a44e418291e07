"""What an operation returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields

from soup_tui.engine.core.decision import Proposal
from soup_tui.engine.core.dismissed_flags import DismissedFlags
from soup_tui.engine.core.errors import GateError
from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.notebook_output import as_html
from soup_tui.engine.core.records import Record


class _Outcome:
    """What any result can be asked. These are not dataclass fields, so only a subclass reports them."""

    # The file that was written, if any. A result that writes one declares this as a field.
    output: str | None = None

    @property
    def was_stopped(self) -> bool:
        """Whether the work ended early and can be resumed."""
        return False

    def details(self) -> list[str]:
        """What its exhibits say, in plain lines, for a detached job that keeps no exhibits."""
        return []


@dataclass(frozen=True, kw_only=True)
class Result(_Outcome):
    """The result of an operation. A subclass adds its own figures as fields, which are shown as facts."""

    # How many rows were read.
    rows: int
    summary: str = field(repr=False)
    findings: Sequence[Finding] = field(default=(), repr=False)
    # Rows, masks or matches to show to the user.
    exhibits: Sequence[object] = field(default=(), repr=False)
    # Decisions that are not saved yet. `Dataset.apply` saves them.
    proposal: Proposal | None = field(default=None, repr=False)
    # False if a quality gate failed.
    passed: bool = field(default=True, repr=False)
    # The flags that were left out because the user dismissed them. `Operation.run` fills this in.
    dismissed: DismissedFlags = field(default_factory=DismissedFlags, repr=False)

    @property
    def exit_code(self) -> int:
        return 0 if self.passed else GateError.exit_code

    def facts(self) -> Record:
        """The fields to report by name: all but those declared with `repr=False`."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}

    def to_json(self) -> Record:
        reported = self.facts() | {"findings": [finding.to_json() for finding in self.findings]}
        return reported | {"dismissed": self.dismissed.to_json()} if self.dismissed else reported

    _repr_html_ = as_html

    def __str__(self) -> str:
        return self.summary


def show_fact(value: object) -> str:
    """Format a fact's value for display."""
    if isinstance(value, dict):
        return " · ".join(f"{key} {show_fact(item)}" for key, item in value.items())
    if isinstance(value, list):
        return "\n".join(map(show_fact, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{round(value, 3):,}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def show_rows(numbers: Sequence[int], limit: int = 8) -> str:
    """Format row numbers for display: "3, 7, 9 and 12 more"."""
    return show_names(numbers, limit)


def show_names(names: Sequence[object], limit: int = 4) -> str:
    """Format a list for display: "a, b, c, d and 12 more"."""
    listed = ", ".join(map(str, names[:limit]))
    return f"{listed} and {len(names) - limit:,} more" if len(names) > limit else listed

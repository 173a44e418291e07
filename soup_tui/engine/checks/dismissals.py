"""The flags that the user has dismissed as not a problem. Whatever reports or acts on a check asks here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from soup_tui.engine.checks.dismissing import can_be_dismissed, still_applies
from soup_tui.engine.checks.registry import checks_by_any_name
from soup_tui.engine.core.decision import WHOLE_DATASET
from soup_tui.engine.core.dismissed_flags import note_dismissed
from soup_tui.engine.core.findings import Finding
from soup_tui.engine.curation.dismissals import Dismissal, saved_dismissals
from soup_tui.engine.data.dataset import Dataset

RowsByCheck = Mapping[str, frozenset[int]]

_ARE_IGNORED = ContextVar("dismissals are ignored", default=False)


@contextmanager
def ignoring_dismissals() -> Iterator[None]:
    """Report every flag in this block, while still reading the curated view."""
    token = _ARE_IGNORED.set(True)
    try:
        yield
    finally:
        _ARE_IGNORED.reset(token)


class Dismissals:
    """A dataset's dismissals as they are now. The running operation reports each flag that they hide."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._saved: defaultdict[str, list[Dismissal]] = defaultdict(list)
        if not _ARE_IGNORED.get():
            for each in saved_dismissals(data.journal):
                self._saved[each.flag.check].append(each)
        self._checks = checks_by_any_name() if self._saved else {}
        self._in_force: dict[str, dict[int, Dismissal]] = {}

    def in_force(self, check: str) -> dict[int, Dismissal]:
        """A check's dismissals by row number, without those whose rows are dropped or have changed."""
        if check not in self._in_force:
            declared = self._checks.get(check)
            saved = self._saved.get(check, []) if declared and can_be_dismissed(declared) else []
            self._in_force[check] = {
                each.row: each for each in saved if declared and still_applies(self._data, declared, each)
            }
        return self._in_force[check]

    def listed(self) -> list[Dismissal]:
        """Every dismissal in force, by check and then by row."""
        in_force = (each for check in self._saved for each in self.in_force(check).values())
        return sorted(in_force, key=lambda each: (each.flag.check, each.row))

    def covers(self, check: str, row: int) -> bool:
        """Whether a flag that a check has raised on a row is dismissed."""
        if check not in self._checks:
            return False
        declared = self._checks[check]
        # A row that may stay as an exact duplicate may stay as a near one too.
        for name in (declared.name, *declared.includes):
            if row in self.in_force(name):
                note_dismissed(name, [row])
                return True
        return False

    def remaining(self, check: str, flagged: Iterable[int]) -> list[int]:
        """The flagged rows that are not dismissed."""
        return [row for row in flagged if not self.covers(check, row)]

    def rows_to_skip(self, checks: Iterable[str]) -> RowsByCheck:
        """The dismissed rows of these checks, for workers that find and repair in one pass."""
        skipped = {check: frozenset(self.in_force(check)) - {WHOLE_DATASET} for check in checks}
        for check, rows in skipped.items():
            note_dismissed(check, rows)
        return skipped

    def filter(self, findings: Iterable[Finding]) -> list[Finding]:
        """The findings without their dismissed rows, and without those that are dismissed altogether."""
        if not self._saved:
            return list(findings)
        kept = []
        for finding in findings:
            dismissed = {row for row in finding.rows if self.covers(finding.check, row)}
            if not finding.rows and self._covers_whole(finding):
                note_dismissed(finding.check, [WHOLE_DATASET])
            elif not dismissed:
                kept.append(finding)
            elif not dismissed.issuperset(finding.rows):
                kept.append(finding.without(dismissed))
        return kept

    def _covers_whole(self, finding: Finding) -> bool:
        """Whether a finding without rows is dismissed. It is reported again if it has become worse."""
        dismissal = self.in_force(finding.check).get(WHOLE_DATASET)
        return dismissal is not None and 0 < finding.severity <= dismissal.flag.severity

"""Fixes that keep a row, where dropping it would be a waste."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from msgspec.structs import replace as changed

from soup_tui.engine.curation.decision import Change, Proposal, Verb
from soup_tui.engine.curation.proposals import propose
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.example import Role, Text
from soup_tui.engine.data.records import Record
from soup_tui.engine.data.row import Row
from soup_tui.engine.errors import InputError
from soup_tui.engine.findings import Finding
from soup_tui.engine.options import option
from soup_tui.engine.text import count
from soup_tui.engine.work.progress import Progress

# Edits are held in memory until they are applied.
_MOST_REPAIRS = 100_000
_DROPPED_THOUGH_TRAINABLE = ("truncation_risk", "control_tokens", "bos_duplication")


def _mended(value: Any) -> Any:
    if isinstance(value, dict):
        return {_mended(key): _mended(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_mended, value))
    return re.sub("[\ud800-\udfff]", "\ufffd", value) if isinstance(value, str) else value


def _whole_characters(row: Row) -> Record | None:
    return None if row.record is None else dict(_mended(row.record))


def _system_folded(row: Row) -> Record | None:
    example, found = row.example, row.reader.format
    if not example or not found or not found.write or row.reader.mapping:
        return None
    system, asked, *others = example.turns if len(example.turns) > 1 else example.turns * 2
    if (system.role, asked.role) != (Role.SYSTEM, Role.USER):
        return None
    question = changed(asked, parts=(Text(system.text + "\n\n"), *asked.parts))
    return example.extra | found.write(changed(example, turns=(question, *others)))


_REPAIRS: dict[str, tuple[str, Callable[[Row], Record | None]]] = {
    "invalid_text": ("replace half characters with �", _whole_characters),
    "system_role": ("move the system text into the first question", _system_folded),
}


def with_fixes(data: Dataset, findings: Iterable[Finding]) -> list[Finding]:
    return [replace(finding, fix=_fix(data, finding) or finding.fix) for finding in findings]


def _fix(data: Dataset, finding: Finding) -> Proposal | None:
    if finding.check in _DROPPED_THOUGH_TRAINABLE and finding.rows:
        return propose(Verb.DROP, finding.rows, finding.message.partition(": ")[2])
    if finding.check not in _REPAIRS or len(finding.rows) > _MOST_REPAIRS:
        return None
    what, repair = _REPAIRS[finding.check]
    records = ((number, repair(data.row_at(data.source.position(number)))) for number in finding.rows)
    changes = [Change(number, Verb.EDIT, what, record) for number, record in records if record is not None]
    return Proposal(f"{what} in {count(len(changes), 'row')}", changes) if changes else None


@dataclass(frozen=True, kw_only=True)
class FixOptions:
    fix: tuple[str, ...] = option("Apply the fixes of these checks, or of all, as one undo step.", ())


def apply_fixes(data: Dataset, findings: Sequence[Finding], options: FixOptions, progress: Progress) -> str:
    """Return a sentence on what was done. A row is edited once, by its worst finding."""
    fixes = {finding.check: finding.fix for finding in findings if finding.fix}
    if unknown := set(options.fix) - {"all", *fixes}:
        raise InputError(
            f"No finding of {min(unknown)} has a fix; those with one: {', '.join(fixes) or 'none'}."
        )
    changes: dict[tuple[int, Verb], Change] = {}
    for finding in findings:
        if finding.fix and {"all", finding.check} & set(options.fix):
            changes = {(change.row, change.verb): change for change in finding.fix.changes} | changes
    if not changes:
        return ""
    rows = count(len({row for row, _ in changes}), "row")
    data.apply(Proposal(f"fix {rows}", list(changes.values())), progress)
    return f" The fixes for {rows} are now in the journal."

"""The select command, which picks the best rows for a budget."""

from array import array
from dataclasses import dataclass, field, replace

import numpy as np

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.decision import Each, Proposal, Verb
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.removal import check_removal, remove
from soup_tui.engine.selection.subsets.candidates import UNTRAINABLE, find_candidates
from soup_tui.engine.selection.subsets.control import control_advice, control_command
from soup_tui.engine.selection.subsets.exhibits import FirstPicks, GroupShares
from soup_tui.engine.selection.subsets.options import SelectOptions
from soup_tui.engine.selection.subsets.quotas import Integers, allocate, fill
from soup_tui.engine.selection.subsets.ranking import rank
from soup_tui.engine.selection.subsets.report import copies_finding, describe_method, group_shares, summarize
from soup_tui.engine.selection.subsets.row_tokens import count_tokens
from soup_tui.engine.selection.subsets.saved import SavedSelection, check_column_is_free
from soup_tui.engine.selection.subsets.targets import find_copies, open_targets

_SHOWN_ROWS = 5


@dataclass(frozen=True, kw_only=True)
class SelectResult(Result):
    """`chosen` has the numbers of the selected rows, best first. `control` is the `data ablate` command."""

    candidates: int
    selected: int
    tokens: int | None
    column: str
    output: str | None
    chosen: list[int] = field(repr=False)
    groups: GroupShares = field(repr=False)
    control: str | None = field(repr=False)

    def to_json(self) -> Record:
        groups = [group._asdict() for group in self.groups.groups]
        return super().to_json() | {"chosen": self.chosen, "groups": groups, "control": self.control}


@Operation
def select(data: Dataset, options: SelectOptions, progress: Progress) -> SelectResult:
    """Without --by, --like or --random, it selects the rows that best cover the meaning of all. Each selected
    row's rank is saved as a column. Nothing else changes unless --output or --apply is given.
    """
    check_removal(data, options)
    data.load(progress)
    check_column_is_free(data, options.column)
    if options.model or not (options.by or options.random):
        data.require_format()
    targets = open_targets(options.like) if options.like else None
    candidates = find_candidates(data, options, progress)
    tokens = None
    if model := options.model_ref():
        tokens = count_tokens(data, model.settings, progress)
        candidates = candidates.without(tokens.counts[candidates.positions] == 0, UNTRAINABLE)
        if options.tokens:
            candidates = replace(candidates, costs=tokens.counts[candidates.positions])
    findings = []
    if targets is not None and (copies := find_copies(data, targets, progress)):
        if not options.allow_copies:
            is_copy = np.isin(candidates.positions, list(map(data.index.position, copies)))
            candidates = candidates.without(is_copy, "would leak a target")
        findings.append(copies_finding(copies, targets, are_allowed=options.allow_copies))

    quotas = allocate(
        options.budget, options.quota, candidates.group_names, candidates.available, options.seed
    )
    ranking = rank(data, candidates, quotas, targets, tokens, options, progress)
    chosen = fill(ranking, candidates.groups, candidates.costs, quotas)
    if not len(chosen):
        raise InputError("No row fits in the budget, or in its group's quota. Raise that.")
    positions = candidates.positions[chosen]
    numbers = list(map(data.index.number, positions.tolist()))

    rows = len(data)
    proposal = _propose_drops(data, positions, describe_method(options))
    saved = SavedSelection(
        candidates.positions,
        candidates.groups,
        candidates.costs,
        chosen,
        describe_method(options),
        proposal.label,
    )
    column = saved.save(data, options.column)
    removed = remove(data, proposal, options, progress)
    groups = group_shares(candidates, chosen, options)
    control = control_command(data, column, targets, options)
    exhibits: list[object] = [FirstPicks([data.row(number) for number in numbers[:_SHOWN_ROWS]])]
    if options.group_by:
        exhibits.append(groups)
    if candidates.excluded:
        exhibits.append(candidates.describe_excluded())
    if len(chosen) < len(candidates) and not options.random:
        exhibits.append(control_advice(control, column, options))
    return SelectResult(
        rows=rows,
        summary=summarize(candidates, chosen, len(proposal.changes), options) + removed.summary,
        findings=[*findings, *removed.findings],
        exhibits=exhibits,
        proposal=proposal,
        passed=removed.passed,
        candidates=len(candidates),
        selected=len(chosen),
        tokens=int(tokens.counts[positions].sum()) if tokens else None,
        column=column,
        output=removed.output,
        chosen=numbers,
        groups=groups,
        control=control,
    )


def _propose_drops(data: Dataset, selected: Integers, method: str) -> Proposal:
    is_dropped_now = np.ones(len(data.index), np.bool_)
    is_dropped_now[selected] = False
    is_dropped_now[data.journal.dropped] = False
    numbers = array("q", map(data.index.number, np.flatnonzero(is_dropped_now).tolist()))
    label = f"select {count(len(selected), 'row')} {method}"
    return Proposal(label, Each(numbers, Verb.DROP, f"not selected {method}"))

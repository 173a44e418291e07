"""Says what a selection has done."""

import numpy as np

from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.result import show_names
from soup_tui.engine.core.text import clip, count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.selection.subsets.candidates import Candidates
from soup_tui.engine.selection.subsets.exhibits import GroupShare, GroupShares
from soup_tui.engine.selection.subsets.options import SelectOptions
from soup_tui.engine.selection.subsets.quotas import Integers, explicit_quotas, totals_by_group

_MAX_EXPRESSION_CHARACTERS = 60
# A token budget is seldom met exactly. Falling shorter than this is explained.
_MIN_SPENT_SHARE = 0.98


def describe_method(options: SelectOptions) -> str:
    """Such as "by highest loss"."""
    if options.by:
        expression = clip(options.by, _MAX_EXPRESSION_CHARACTERS)
        return f"by {'lowest' if options.lowest else 'highest'} {expression}"
    if options.like:
        return "by likeness to the targets" + (" (RDS+)" if options.uses_hidden_states else "")
    return "at random" if options.random else "by coverage of meaning"


def summarize(candidates: Candidates, chosen: Integers, others: int, options: SelectOptions) -> str:
    """It ends with the rows that were not selected, which the sentences about their removal refer to."""
    unit = "token" if options.tokens else "row"
    size = count(len(chosen), "row")
    if options.tokens:
        size += f" with {count(int(candidates.costs[chosen].sum()), 'token')}"
    sentences = [f"Selected {size} {describe_method(options)}."]

    available = dict(zip(candidates.group_names, candidates.available.tolist(), strict=True))
    short = [name for name, quota in explicit_quotas(options.quota).items() if available[name] < quota]
    if options.budget and sum(available.values()) < options.budget:
        sentences.append(f"That is all of the candidates, and less than {count(options.budget, unit)}.")
    elif short:
        sentences.append(f"There are too few {unit}s for the quota of {show_names(short)}.")
    elif options.n and len(chosen) < options.n:
        sentences.append(f"The quotas allow no more, though {count(options.n, unit)} were asked for.")
    elif options.tokens and candidates.costs[chosen].sum() < _MIN_SPENT_SHARE * options.tokens:
        limit = "its group's quota" if options.group_by else "the budget"
        sentences.append(f"No further row fits in {limit}.")
    if others:
        sentences.append(f"That leaves out {count(others, 'row')}.")
    return " ".join(sentences)


def copies_finding(copies: list[int], targets: Dataset, *, are_allowed: bool) -> Finding:
    message = f"{count(len(copies), 'row')} with the prompt of a target in {targets.name}"
    if are_allowed:
        message += " may be selected, after which the targets are no fair test"
        return Finding("contamination", Severity.MAJOR, message, copies)
    message += f" cannot be selected, unless you pass {option_name('allow_copies', True)}"
    return Finding("contamination", Severity.MINOR, message, copies)


def group_shares(candidates: Candidates, chosen: Integers, options: SelectOptions) -> GroupShares:
    if not options.group_by:
        return GroupShares("", [])
    names = candidates.group_names
    sizes = np.bincount(candidates.groups, minlength=len(names)).tolist()
    selected = np.bincount(candidates.groups[chosen], minlength=len(names)).tolist()
    spent = totals_by_group(candidates.groups[chosen], candidates.costs[chosen], len(names)).tolist()
    shares = [
        GroupShare(name, sizes[group], selected[group], spent[group] if options.tokens else None)
        for group, name in enumerate(names)
        if sizes[group]
    ]
    return GroupShares(
        options.group_by, sorted(shares, key=lambda share: (-share.selected, -share.candidates))
    )

"""Shares a budget of rows or tokens among groups, and fills each group's quota from a ranking."""

import json
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.result import show_names
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.selection.kmeans import running_totals

Integers = NDArray[np.int64]

EQUAL = "equal"
PROPORTIONAL = "proportional"


def explicit_quotas(quota: str) -> dict[str, int]:
    """Reads `code=100,math=50` or a JSON object. It is empty for an equal or proportional quota."""
    if quota in (EQUAL, PROPORTIONAL):
        return {}
    try:
        if quota.lstrip().startswith("{"):
            pairs = list(json.loads(quota).items())
        else:
            pairs = [pair.rsplit("=", 1) for pair in quota.split(",")]
        counts = {name.strip(): int(str(amount)) for name, amount in pairs}
    except ValueError:
        counts = {}
    if not counts or len(counts) < len(pairs) or min(counts.values()) < 0:
        raise InputError(
            f"{option_name('quota')} must be {PROPORTIONAL}, {EQUAL}, or one count for each of some groups, "
            f"such as code=100,math=50, and not {quota!r}."
        )
    return counts


def totals_by_group(groups: Integers, costs: Integers, group_count: int) -> Integers:
    return np.bincount(groups, costs, group_count).astype(np.int64)


def allocate(
    budget: int | None, quota: str, names: Sequence[str], available: Integers, seed: int
) -> Integers:
    """Returns each group's quota, given how much it has.

    The groups without an explicit count share what the others leave of the budget.
    """
    counts = explicit_quotas(quota)
    if budget and sum(counts.values()) > budget:
        raise InputError(
            f"The counts in {option_name('quota')} add up to {sum(counts.values()):,}, "
            f"which is more than the budget of {budget:,}. Raise the budget, or lower them."
        )
    quotas = np.zeros(len(names), np.int64)
    is_shared = np.ones(len(names), np.bool_)
    for name, amount in counts.items():
        if name not in names:
            raise InputError(
                f"{option_name('quota')} names the group {name}, which no candidate row is in. "
                f"The groups are {show_names(names, 12)}{suggestion(name, names)}"
            )
        group = names.index(name)
        quotas[group] = min(amount, int(available[group]))
        is_shared[group] = False

    # Shuffled, so that among equal groups it is not always the first that get the odd rows.
    shared = np.random.default_rng(seed).permutation(np.flatnonzero(is_shared))
    rest = min((budget or 0) - int(quotas.sum()), int(available[shared].sum()))
    if rest > 0:
        share = _share_equally if quota == EQUAL else _share_proportionally
        quotas[shared] = share(rest, available[shared])
    return quotas


def _share_proportionally(total: int, available: Integers) -> Integers:
    """The largest remainder method."""
    exact = available * (total / available.sum())
    shares: Integers = np.floor(exact).astype(np.int64)
    shares[np.argsort(shares - exact, kind="stable")[: total - shares.sum()]] += 1
    return shares


def _share_equally(total: int, available: Integers) -> Integers:
    """What a small group cannot use goes to the others."""
    shares = np.zeros_like(available)
    while rest := total - int(shares.sum()):
        has_more = np.flatnonzero(shares < available)
        if rest < len(has_more):
            shares[has_more[:rest]] += 1
        else:
            shares = np.minimum(shares + rest // len(has_more), available)
    return shares


def fill(ranking: Integers, groups: Integers, costs: Integers, quotas: Integers) -> Integers:
    """Goes down a ranking of indexes, and takes each that still fits in its group's quota."""
    is_taken = np.zeros(len(groups), np.bool_)
    room = quotas.copy()
    waiting = ranking
    while len(waiting := waiting[costs[waiting] <= room[groups[waiting]]]):
        fits = running_totals(groups[waiting], costs[waiting]) <= room[groups[waiting]]
        taken = waiting[fits]
        is_taken[taken] = True
        room -= totals_by_group(groups[taken], costs[taken], len(quotas))
        waiting = waiting[~fits]
    return ranking[is_taken[ranking]]

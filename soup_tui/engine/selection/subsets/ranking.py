"""Ranks the candidates of a selection, best first, by the method that the options name."""

from collections.abc import Callable
from functools import partial

import numpy as np

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.selection.subsets.candidates import Candidates
from soup_tui.engine.selection.subsets.coverage import rank_by_coverage
from soup_tui.engine.selection.subsets.embedding import embed_hidden_states, embed_texts
from soup_tui.engine.selection.subsets.likeness import rank_by_likeness
from soup_tui.engine.selection.subsets.options import SelectOptions
from soup_tui.engine.selection.subsets.quotas import Integers
from soup_tui.engine.selection.subsets.row_tokens import RowTokens

# Given the indexes of a group's candidates and the most rows that it could need, returns them best first.
_GroupRanker = Callable[[Integers, int], Integers]


def rank(
    data: Dataset,
    candidates: Candidates,
    quotas: Integers,
    targets: Dataset | None,
    tokens: RowTokens | None,
    options: SelectOptions,
    progress: Progress,
) -> Integers:
    """Returns indexes of candidates, and enough of them to fill the quotas."""
    if options.by or options.random:
        return _rank_by_value(candidates, options.seed, descending=not options.lowest)
    positions = candidates.positions
    model = options.model_ref() if options.uses_hidden_states else None
    if model and tokens and targets is not None:
        vectors, target_vectors = embed_hidden_states(
            tokens, positions, targets, model, options.device, progress
        )
    else:
        vectors, target_vectors = embed_texts(data, positions, targets, options.embed_options, progress)
    if targets is None:
        ranker = partial(rank_by_coverage, vectors, seed=options.seed, progress=progress)
    else:
        ranker = partial(rank_by_likeness, vectors, targets=target_vectors, progress=progress)
    return _rank_each_group(candidates, quotas, ranker)


def _rank_by_value(candidates: Candidates, seed: int, *, descending: bool) -> Integers:
    """Ties are in random order, as file order would favour whichever source comes first."""
    shuffled = np.random.default_rng(seed).permutation(len(candidates))
    return shuffled[candidates.values.take(shuffled).order(descending=descending)]


def _rank_each_group(candidates: Candidates, quotas: Integers, ranker: _GroupRanker) -> Integers:
    by_group = np.argsort(candidates.groups, kind="stable")
    bounds = np.searchsorted(candidates.groups[by_group], np.arange(len(quotas) + 1))
    rankings = [np.empty(0, np.int64)]
    places = [np.empty(0)]
    for group in np.flatnonzero(quotas).tolist():
        members = by_group[bounds[group] : bounds[group + 1]]
        members = members[candidates.costs[members] <= quotas[group]]
        cheapest_first = np.cumsum(np.sort(candidates.costs[members]))
        wanted = int(np.searchsorted(cheapest_first, quotas[group], side="right"))
        if wanted:
            rankings.append(ranker(members, wanted))
            places.append(np.arange(len(rankings[-1])) / wanted)
    # The groups are interleaved, so that any first rows of the ranking are shared like the quotas.
    return np.concatenate(rankings)[np.argsort(np.concatenate(places), kind="stable")]

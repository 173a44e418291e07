"""Ranks the phrases that set each cluster of rows apart."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from soup_tui.engine.selection.labels.phrases import (
    MAX_UNSPACED_CHARACTERS,
    characters_of,
    is_unspaced,
    phrases_of,
)
from soup_tui.engine.selection.labels.stop_words import CONNECTORS

# A row is given as the texts of its sides, with the prompt first.
RowSides = Sequence[str]

_PHRASES_PER_CLUSTER = 8
_MAX_ROWS_PER_CLUSTER = 200
_MAX_SIDE_BYTES = 1000
# A prompt says what a row is about more briefly than its reply does.
_REPLY_WEIGHT = 0.5
# A phrase says more than a word, and so outranks a word that is up to this many times as telling.
_PHRASE_BONUS = 2.5
# A phrase counts as being in at least this share of the other rows, so that no rare name is infinitely
# distinctive.
_BACKGROUND_SHARE = 0.01
# A run of characters is part of a word if it so often has the same character before it, or after it.
_FRAGMENT_SHARE = 0.6
# Words that start alike, such as "recipe" and "recipes", are taken for the same.
_STEM_LETTERS = 4
_MIN_LOWER_CASE_SHARE = 0.15


def key_phrases(clusters: Sequence[Sequence[RowSides]]) -> list[list[str]]:
    """Returns, for each cluster, the phrases that are in many of its rows and in few others, best first."""
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    shares = [_phrase_shares(rows, spellings) for rows in clusters]
    total_rows = sum(map(len, clusters))
    shares_by_phrase: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for cluster, in_cluster in enumerate(shares):
        for phrase, share in in_cluster.items():
            shares_by_phrase[phrase][cluster] = share

    def share_elsewhere(phrase: str, cluster: int) -> float:
        """Midway between its share of all other rows and of the cluster that has it most, so that two
        clusters of one subject are labelled by how they differ.
        """
        others = {other: share for other, share in shares_by_phrase[phrase].items() if other != cluster}
        rows = sum(share * len(clusters[other]) for other, share in others.items())
        overall = rows / max(total_rows - len(clusters[cluster]), 1)
        return (overall + max(others.values(), default=0)) / 2

    labels = []
    for cluster, in_cluster in enumerate(shares):
        scores = {}
        for phrase in in_cluster.keys() - _fragments(in_cluster):
            share = in_cluster[phrase]
            lift = (share + _BACKGROUND_SHARE) / (share_elsewhere(phrase, cluster) + _BACKGROUND_SHARE)
            if lift > 1:
                # The phrase's term in the KL divergence between the cluster and the other rows.
                scores[phrase] = share * math.log(lift) * (_PHRASE_BONUS if _is_long(phrase) else 1)
        best = _without_repeats(sorted(scores, key=lambda phrase: (-scores[phrase], -len(phrase), phrase)))
        labels.append([_usual_spelling(phrase, spellings[phrase]) for phrase in best])
    return labels


def _phrase_shares(rows: Sequence[RowSides], spellings: dict[str, Counter[str]]) -> dict[str, float]:
    """Returns the share of the rows that have each lower-case phrase, and adds to how it is spelled."""
    sample = rows[:: math.ceil(len(rows) / _MAX_ROWS_PER_CLUSTER) or 1]
    totals: defaultdict[str, float] = defaultdict(float)
    occurrences = Counter[str]()
    written = Counter[str]()
    for sides in sample:
        weights: dict[str, float] = {}
        for index, side in enumerate(sides):
            # Bytes measure content about equally in every script.
            start = side[:_MAX_SIDE_BYTES].encode(errors="replace")[:_MAX_SIDE_BYTES].decode(errors="ignore")
            phrases = phrases_of(start)
            written.update(phrases)
            for phrase in phrases:
                weights.setdefault(phrase.lower(), _REPLY_WEIGHT if index else 1)
        occurrences.update(weights.keys())
        for phrase, weight in weights.items():
            totals[phrase] += weight
    shares = {
        phrase: total / len(sample)
        for phrase, total in totals.items()
        if occurrences[phrase] >= min(2, len(sample))
    }
    for phrase, times in written.items():
        if phrase.lower() in shares:
            spellings[phrase.lower()][phrase] += times
    return shares


def _fragments(shares: dict[str, float]) -> set[str]:
    """Finds the runs of characters that are not whole words, as there are no spaces to show that."""
    fragments = set()
    for phrase in filter(is_unspaced, shares):
        characters = characters_of(phrase)
        if len(characters) > MAX_UNSPACED_CHARACTERS:
            fragments.add(phrase)
        for part in ("".join(characters[1:]), "".join(characters[:-1])):
            if shares[phrase] >= _FRAGMENT_SHARE * shares.get(part, 0):
                fragments.add(part)
    return fragments


def _is_long(phrase: str) -> bool:
    """Most Chinese words have two characters, so a compound has four or five. More are often a clause."""
    return len(phrase) in (4, 5) if is_unspaced(phrase) else " " in phrase


def _stems(phrase: str) -> set[str]:
    if is_unspaced(phrase):
        return {phrase[start : start + 2] for start in range(len(phrase) - 1)}
    return {word.removesuffix("s")[:_STEM_LETTERS] for word in phrase.split() if word not in CONNECTORS}


def _without_repeats(ranked: list[str]) -> list[str]:
    """Takes the first phrases that have no word in common."""
    chosen: list[str] = []
    used: set[str] = set()
    for phrase in ranked:
        stems = _stems(phrase)
        if used.isdisjoint(stems):
            chosen.append(phrase)
            used |= stems
        if len(chosen) == _PHRASES_PER_CLUSTER:
            break
    return chosen


def _usual_spelling(phrase: str, spellings: Counter[str]) -> str:
    """Keeps capitals only if the phrase nearly always has them, as a name does."""
    if spellings[phrase] >= _MIN_LOWER_CASE_SHARE * spellings.total():
        return phrase
    return min(spellings, key=lambda spelling: (-spellings[spelling], spelling))

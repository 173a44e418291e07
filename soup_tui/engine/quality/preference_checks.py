"""Finds what is wrong with preference pairs and KTO rows, one at a time and as a whole."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.checks.builtin import builtin_checks
from soup_tui.engine.checks.check import Grading
from soup_tui.engine.checks.reporting import fix_for
from soup_tui.engine.core.findings import Finding, Issue, Severity
from soup_tui.engine.core.hashing import hash_bytes
from soup_tui.engine.core.text import count
from soup_tui.engine.core.words import literal_lines
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Example, Kind, Role, Turns
from soup_tui.engine.quality.prompt_leak import leaked_prompt

# The length of the side that a KTO row does not have.
NO_SIDE = -1
# However consistent a difference in length is, it matters only from these shares of the longer mean.
_RELATIVE_GAP = Grading(minor=0.05, major=0.1)
# In a small dataset, a gap of fewer standard errors than this may well be chance.
_MIN_T_STATISTIC = 2
_BINS = 10
_CHARTED_QUANTILE = 0.97


class PreferenceTable(NamedTuple):
    """Measurements of many rows, with a line for each.

    `lengths` has those of the preferred reply and the other. `hashes` has that of the row, and that of a
    row that would contradict it.
    """

    numbers: NDArray[np.int64]
    lengths: NDArray[np.int64]
    hashes: NDArray[np.uint64]

    def side_lengths(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The lengths of the preferred replies, and of the others."""
        preferred, other = self.lengths.T
        return preferred[preferred != NO_SIDE], other[other != NO_SIDE]


class LengthBias(NamedTuple):
    """Two histograms: `bins` counts the preferred and the other replies from each edge up to the next."""

    unit: str
    names: tuple[str, str]
    edges: list[int]
    bins: tuple[list[int], list[int]]


def reply_text(turns: Turns) -> str:
    return "\n".join(turn.text for turn in turns if turn.role is Role.ASSISTANT)


def preference_issues(example: Example) -> list[Issue]:
    """The issues that lint finds in one row, beyond those of reading it."""
    _, replies = example.prompt_and_replies()
    issues = []
    if leaked_prompt(example):
        issues.append(Issue("prompt_leak", builtin_checks()["prompt_leak"].description, blocking=False))
    if len(replies) == 2 and replies[0] != replies[1] and _stripped(replies[0]) == _stripped(replies[1]):
        issues.append(Issue("identical_pairs", "chosen and rejected differ only in surrounding whitespace"))
    return issues


def _stripped(turns: Turns) -> list[object]:
    return [(turn.role, turn.text.strip(), turn.reasoning, turn.calls) for turn in turns]


def lengths_by_side(example: Example, reply_lengths: list[int]) -> tuple[int, int]:
    """The lengths of the preferred reply and the other."""
    if example.kind is Kind.PREFERENCE:
        return reply_lengths[0], reply_lengths[1]
    return (reply_lengths[0], NO_SIDE) if example.label else (NO_SIDE, reply_lengths[0])


def hash_and_opposite(example: Example) -> tuple[int, int]:
    """A hash of the row, and the hash that a row with the opposite preference would have."""
    prompt, replies = example.prompt_and_replies()
    shared = [
        example.tools,
        [media.source for media in example.media],
        example.training_details,
        _content(prompt),
    ]
    sides = list(map(_content, replies))
    if example.kind is Kind.PREFERENCE:
        return _hash(shared, sides), _hash(shared, sides[::-1])
    unlabelled = _hash(shared, sides)
    return unlabelled ^ bool(example.label), unlabelled ^ (not example.label)


def _content(turns: Turns) -> list[object]:
    """Letter case and indentation count, since they can be why one reply is better."""
    return [(turn.role.value, literal_lines(turn.text), turn.reasoning, turn.calls) for turn in turns]


def _hash(*content: object) -> int:
    return hash_bytes(ascii(content).encode())


def cohens_d(first: NDArray[np.int64], second: NDArray[np.int64]) -> float | None:
    """The difference of the means in pooled standard deviations, or None if that is undefined."""
    if min(len(first), len(second)) < 1 or len(first) + len(second) < 3:
        return None
    pooled = (len(first) * first.var() + len(second) * second.var()) / (len(first) + len(second) - 2)
    return float((first.mean() - second.mean()) / pooled**0.5) if pooled else None


def length_bias(table: PreferenceTable, names: tuple[str, str], unit: str) -> Finding:
    """Whether one side is consistently longer. That is no fault of any one row, so it names none."""
    check = builtin_checks()["length_bias"]
    preferred, other = table.side_lengths()
    if not len(preferred) or not len(other):
        return Finding(check.name, Severity.OK, "there are no lengths to compare")
    means = float(preferred.mean()), float(other.mean())
    message = f"{names[0]} replies average {means[0]:,.1f} {unit} and {names[1]} ones {means[1]:,.1f}"
    effect = cohens_d(preferred, other)
    if effect is not None:
        t_statistic = abs(effect) / (1 / len(preferred) + 1 / len(other)) ** 0.5
        consistency = check.grade(abs(effect)) if t_statistic >= _MIN_T_STATISTIC else Severity.OK
        message += f" (Cohen's d {effect:.2f})"
    else:
        # Lengths that never vary have no d, yet any gap between them is as consistent as can be.
        consistency = Severity.MAJOR if len(table.numbers) > 1 else Severity.OK
    relative_gap = abs(means[0] - means[1]) / max(*means, 1e-9)
    severity = min(consistency, _RELATIVE_GAP.severity(relative_gap))
    return Finding(check.name, severity, message, advice=check.advice if severity else "")


def length_histograms(table: PreferenceTable, names: tuple[str, str], unit: str) -> LengthBias:
    preferred, other = table.side_lengths()
    longest_charted = int(np.quantile(np.concatenate([preferred, other]), _CHARTED_QUANTILE))
    width = longest_charted // _BINS + 1

    def histogram(lengths: NDArray[np.int64]) -> list[int]:
        return list(np.bincount(np.minimum(lengths // width, _BINS), minlength=_BINS + 1).tolist())

    edges = [width * step for step in range(_BINS + 1)]
    return LengthBias(unit, names, edges, (histogram(preferred), histogram(other)))


def label_imbalance(table: PreferenceTable) -> Finding:
    """Whether one KTO label is rare. That is no fault of any one row, so it names none."""
    check = builtin_checks()["label_imbalance"]
    good, bad = map(len, table.side_lengths())
    severity = check.grade(min(good, bad) / max(len(table.numbers), 1))
    message = f"{count(good, 'row')} labelled good and {bad:,} labelled bad"
    return Finding(check.name, severity, message, advice=check.advice if severity else "")


def contradictions(table: PreferenceTable, kind: Kind) -> Finding | None:
    """The rows for which the dataset also has the opposite preference, if there are any."""
    check = builtin_checks()["reversed_pairs"]
    own, opposite = table.hashes.T
    is_contradicted = np.isin(opposite, own) & (own != opposite)
    rows = table.numbers[is_contradicted].tolist()
    if not rows:
        return None
    difference = "chosen and rejected swapped" if kind is Kind.PREFERENCE else "the opposite label"
    reason = f"another row is the same with {difference}"
    severity = check.grade(len(rows) / len(table.numbers))
    row_by_hash = dict(zip(own[is_contradicted].tolist(), rows, strict=True))
    opposite_rows = [row_by_hash[each] for each in opposite[is_contradicted].tolist()]
    explain = partial(_explain_contradiction, dict(zip(rows, opposite_rows, strict=True)), difference)
    finding = Finding.of_rows(check.name, severity, reason, rows, fix_for(check, rows, reason))
    return replace(finding, explain=explain)


def _explain_contradiction(opposite_rows: dict[int, int], difference: str, row: Row) -> str:
    other = opposite_rows.get(row.number)
    return "" if other is None else f"Row {other:,} is the same with {difference}."

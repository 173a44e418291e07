"""Turns matches and conflicts into findings that can say, for each row, which other row is involved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from soup_tui.engine.checks.builtin.duplicates import CHECKS
from soup_tui.engine.checks.reporting import finding_for
from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import clip
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.duplicates.comparison import Match, propose_drops
from soup_tui.engine.duplicates.conflicts import Conflict
from soup_tui.engine.duplicates.differences import differ_in_substance, is_other_branch
from soup_tui.engine.duplicates.signatures import Signer

# Loading the registry of all checks would slow down the start of dedup.
_CHECKS = {check.name: check for check in CHECKS}
_QUOTED_CHANGES = 2
_QUOTED_CHARACTERS = 60
# Aligning words takes quadratic time at worst.
_MAX_ALIGNED_WORDS = 2000


@dataclass(frozen=True)
class _MatchEvidence:
    matches: dict[int, Match]
    # The dataset of the keepers, if their texts are to be compared.
    data: Dataset | None

    def marks(self, row: Row) -> list[str]:
        return [own for own, _ in self._changes(row) if own]

    def explain(self, row: Row) -> str:
        match = self.matches.get(row.number)
        if match is None:
            return ""
        changes = [_describe(*change) for change in self._changes(row)[:_QUOTED_CHANGES]]
        details = f", which {' and '.join(changes)}" if changes else ""
        return f"It is {match.relation}{details}."

    def _changes(self, row: Row) -> list[tuple[str, str]]:
        """Each run of words in which the row differs from its keeper, and the keeper's words there."""
        match = self.matches.get(row.number)
        if self.data is None or match is None:
            return []
        own = Signer().texts_of(row)
        kept = Signer().texts_of(_row(self.data, match.keeper))
        if own is None or kept is None:
            return []
        own_words = " ".join(own.sides).split()
        kept_words = " ".join(kept.sides).split()
        if max(len(own_words), len(kept_words)) > _MAX_ALIGNED_WORDS:
            return []
        opcodes = SequenceMatcher(None, own_words, kept_words, autojunk=False).get_opcodes()
        return [
            (" ".join(own_words[start:end]), " ".join(kept_words[kept_start:kept_end]))
            for tag, start, end, kept_start, kept_end in opcodes
            if tag != "equal"
        ]


@dataclass(frozen=True)
class _ConflictEvidence:
    conflicts: dict[int, Conflict]

    def marks(self, row: Row) -> list[str]:
        conflict = self.conflicts.get(row.number)
        return [conflict.reply] if conflict else []

    def explain(self, row: Row) -> str:
        conflict = self.conflicts.get(row.number)
        if conflict is None:
            return ""
        return f"Row {conflict.other:,} answers the same prompt with {_quoted(conflict.other_reply)}."


def _quoted(text: str) -> str:
    return f"“{clip(text, _QUOTED_CHARACTERS)}”"


def _describe(own: str, kept: str) -> str:
    if own and kept:
        return f"has {_quoted(kept)} for {_quoted(own)}"
    return f"adds {_quoted(kept)}" if kept else f"lacks {_quoted(own)}"


def _row(data: Dataset, number: int) -> Row:
    return data.row_at(data.index.position(number))


def match_finding(
    name: str, matches: Sequence[Match], reason: str = "", data: Dataset | None = None
) -> Finding:
    """The finding that these rows fail the check `name`. With `data`, it shows how each row differs."""
    check = _CHECKS[name]
    rows = [match.row for match in matches]
    evidence = _MatchEvidence(dict(zip(rows, matches, strict=True)), data)
    fix = propose_drops(matches) if matches and check.drops else None
    return replace(finding_for(check, rows, reason), fix=fix, marks=evidence.marks, explain=evidence.explain)


def conflict_finding(conflicts: Sequence[Conflict]) -> Finding:
    evidence = _ConflictEvidence({conflict.row: conflict for conflict in conflicts})
    reason = "the same prompt as another row, but a different short answer; all are kept"
    finding = finding_for(_CHECKS["conflict"], list(evidence.conflicts), reason)
    return replace(finding, marks=evidence.marks, explain=evidence.explain)


def split_by_safety(
    data: Dataset, matches: Sequence[Match], progress: Progress
) -> tuple[list[Match], list[Match]]:
    """The near duplicates that are only reworded, and the variants, which may teach something else.

    Another branch of a conversation is in neither, since its last reply is new.
    """
    reworded: list[Match] = []
    variants: list[Match] = []
    for done, match in enumerate(matches):
        progress.update("comparing near duplicates", done, len(matches))
        row = _row(data, match.row)
        keeper = _row(data, match.keeper)
        if row.example and keeper.example and is_other_branch(row.example, keeper.example):
            continue
        own = Signer().texts_of(row)
        kept = Signer().texts_of(keeper)
        is_reworded = own is not None and kept is not None and not differ_in_substance(own, kept)
        (reworded if is_reworded else variants).append(match)
    return reworded, variants


def variant_finding(data: Dataset, variants: Sequence[Match]) -> Finding:
    """The finding of near duplicates that are not safe to drop, which therefore has no fix."""
    reason = "nearly the same as an earlier row, but a number, a name or the question may differ"
    advice = "compare them on the Dedup screen before dropping them"
    return replace(match_finding("near_duplicates", variants, reason, data), fix=None, advice=advice)

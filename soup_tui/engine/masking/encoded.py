"""The Masker's results: ids and labels for the trainer, and the same tokens as a preview for people."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from soup_tui.engine.core.findings import Issue
from soup_tui.engine.core.notebook_output import as_html
from soup_tui.engine.masking.settings import MaskOptions

# The label that the loss ignores.
IGNORED = -100


class TokenStatus(StrEnum):
    """Whether a token counts in the loss, is only context, or lies beyond the maximum length."""

    TRAINED = "trained"
    MASKED = "masked"
    CUT = "cut"


class Token(NamedTuple):
    """One token of a preview. When a character takes several tokens, only the first has any text."""

    id: int
    text: str
    status: TokenStatus
    special: bool
    loss: float | None = None

    @property
    def label(self) -> int:
        return self.id if self.status is TokenStatus.TRAINED else IGNORED


@dataclass
class Encoded:
    """One training sequence. `input_ids` and `labels` are truncated to the maximum length.

    `ranges` are the half-open ranges of tokens to train, before truncation.
    """

    input_ids: list[int]
    issues: list[Issue]
    text: str = field(repr=False)
    cut_ids: list[int] = field(repr=False)
    ranges: list[tuple[int, int]] = field(repr=False)
    # A function, because only previews need the text of each token.
    _token_texts: Callable[[], list[str]] = field(repr=False, compare=False)
    _special_ids: Container[int] = field(repr=False, compare=False)

    @classmethod
    def truncated(
        cls,
        text: str,
        ids: list[int],
        ranges: list[tuple[int, int]],
        options: MaskOptions,
        issues: list[Issue],
        token_texts: Callable[[], list[str]],
        special_ids: Container[int],
    ) -> "Encoded":
        """Truncate a sequence, and add an issue if that loses trained tokens or leaves the row out."""
        limit = options.max_length or len(ids)
        # The first token is never predicted, so it does not count as trained.
        nothing_left = not any(max(start, 1) < min(end, limit) for start, end in ranges)
        if options.drop_long_rows and len(ids) > limit:
            issues = [*issues, Issue("over_max_length", f"it is longer than {limit:,} tokens")]
        elif ranges and ranges[-1][1] > limit:
            if nothing_left:
                lost = "everything to train"
            elif ranges[-1][0] >= limit:
                lost = "a whole reply"
            else:
                lost = "the end of a reply, with its end-of-turn token,"
            reason = f"{lost} is cut off at {limit:,} tokens"
            issues = [*issues, Issue("truncation_risk", reason, blocking=nothing_left)]
        elif nothing_left and not any(issue.blocking for issue in issues):
            issues = [*issues, Issue("nothing_to_train", "no token is left to train")]
        return cls(ids[:limit], issues, text, ids[limit:], ranges, token_texts, special_ids)

    @cached_property
    def labels(self) -> list[int]:
        """Each token's own id where it is trained, and -100 elsewhere."""
        labels = [IGNORED] * len(self.input_ids)
        for start, end in self.ranges:
            labels[start:end] = self.input_ids[start:end]
        return labels

    @property
    def length(self) -> int:
        """The number of tokens before truncation."""
        return len(self.input_ids) + len(self.cut_ids)

    @property
    def trained(self) -> int:
        """The number of trained tokens after truncation."""
        kept = len(self.input_ids)
        return sum([min(end, kept) - min(start, kept) for start, end in self.ranges])

    _repr_html_ = as_html

    def tokens(self) -> list[Token]:
        """Every token with its text and status, including those that were truncated."""
        statuses = [TokenStatus.MASKED if label == IGNORED else TokenStatus.TRAINED for label in self.labels]
        statuses += [TokenStatus.CUT] * len(self.cut_ids)
        ids = self.input_ids + self.cut_ids
        return [
            Token(token_id, text, status, special=token_id in self._special_ids)
            for token_id, text, status in zip(ids, self._token_texts(), statuses, strict=True)
        ]


class Preview(NamedTuple):
    """A row's tokens as training will see them: one list for each of its sequences."""

    row: int
    sides: list[list[Token]]
    issues: list[Issue]
    is_pair: bool = False

    @property
    def side_names(self) -> list[str]:
        if self.is_pair:
            return ["chosen", "rejected"]
        return [f"sequence {number} of {len(self.sides)}" for number in range(1, len(self.sides) + 1)]

    @property
    def usable(self) -> bool:
        return not any(issue.blocking for issue in self.issues)


class EncodedRow(NamedTuple):
    """A row's sequences: usually one, two for a preference pair, or none if it cannot be rendered.

    With `sequence_per_reply`, a conversation may have any number.
    """

    sides: list[Encoded]
    issues: list[Issue]
    is_pair: bool = False

    @classmethod
    def from_pair(cls, chosen: Encoded, rejected: Encoded) -> "EncodedRow":
        """Combine the sides and their issues, and check that they differ."""
        issues = list(dict.fromkeys([*chosen.issues, *rejected.issues]))
        if chosen.input_ids == rejected.input_ids and not any(issue.blocking for issue in issues):
            issues.append(
                Issue("identical_pairs", "chosen and rejected have the same tokens after truncation")
            )
        return cls([chosen, rejected], issues, is_pair=True)

    @classmethod
    def from_sequences(cls, sequences: list[Encoded]) -> "EncodedRow":
        """Combine a conversation's sequences. One that truncation empties is left out, if others remain."""
        issues = list(dict.fromkeys(issue for sequence in sequences for issue in sequence.issues))
        trainable = [sequence for sequence in sequences if not any(each.blocking for each in sequence.issues)]
        if not trainable or any(issue.blocking and issue.check != "truncation_risk" for issue in issues):
            return cls(sequences, issues)
        return cls(trainable, [issue._replace(blocking=False) for issue in issues])

    @property
    def usable(self) -> bool:
        """Whether the row is trained on."""
        return not any(issue.blocking for issue in self.issues)

    def preview(self, row: int, *, dropped: bool = False) -> Preview:
        """The tokens for display. In a row that the trainer never sees, none is shown as trained."""
        issues = self.issues
        if dropped:
            issues = [Issue("dropped", "the row is dropped"), *issues]
        sides = [side.tokens() for side in self.sides]
        if dropped or not self.usable:
            sides = [[_untrained(token) for token in side] for side in sides]
        return Preview(row, sides, issues, self.is_pair)


def _untrained(token: Token) -> Token:
    return token._replace(status=TokenStatus.MASKED) if token.status is TokenStatus.TRAINED else token

"""Turns feedback scores into thumbs up or down. A score's name decides: a toxicity of 1 is not praise."""

import re
from contextlib import suppress
from functools import lru_cache
from math import isfinite
from typing import Any, NamedTuple

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.api.fields import normalised_key
from soup_tui.engine.traces.events import EDITED_OUTPUT

UP = "thumbs_up"
DOWN = "thumbs_down"
NO_SIGNAL = "none"
_REGENERATED = "regenerated"
# The signals that a log may state itself, as opposed to those that follow from its scores.
LOGGED_SIGNALS = (UP, DOWN, _REGENERATED)
_NAME_PREFIX = "(?:user|human|customer|enduser|explicit|is|was)*"
_POSITIVE_NAME = re.compile(
    rf"{_NAME_PREFIX}(?:thumbs?(?:up(?:down)?)?|feedback|score|rating|stars|liked?|(?:up)?vote|helpful|satisfaction)+"
)
_NEGATIVE_NAME = re.compile(rf"{_NAME_PREFIX}(?:thumbs?down|disliked?|downvote|unhelpful)")
_VOTE_OF_WORD = {
    **dict.fromkeys(("up", "thumbsup", "positive", "like", "good", "yes", "true", "👍"), True),
    **dict.fromkeys(("down", "thumbsdown", "negative", "dislike", "bad", "no", "false", "👎"), False),
}
# The top of a scale, and its middle.
_SCALES = ((1, 0.5), (5, 3), (10, 5), (float("inf"), 50))


def as_value(value: Any) -> Any:
    """Parse a number or a boolean that a table stores as text. Return any other value as it is."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        number = float(value)
        if isfinite(number):
            return int(number) if number.is_integer() else number
    return {"true": True, "false": False}.get(value.lower(), value)


class TimedValue(NamedTuple):
    value: Any
    time: str | None


@lru_cache(1024)
def is_thumbs(name: str) -> bool:
    """Return whether a score's name says that it is a user's rating."""
    return bool(
        _POSITIVE_NAME.fullmatch(normalised_key(name)) or _NEGATIVE_NAME.fullmatch(normalised_key(name))
    )


class ThumbsClassifier:
    """Classifies scores as thumbs up or down.

    A 1 may be praise or the worst of five stars, so a score's scale is inferred from all of its values.
    """

    def __init__(self, score: str | None) -> None:
        self.score = score and normalised_key(score)
        self.ranges: dict[str, tuple[float, float]] = {}
        self.has_seen_score = False

    def _is_selected(self, name: str) -> bool:
        return normalised_key(name) == self.score if self.score else is_thumbs(name)

    def merged(self, name: str, given: list[TimedValue]) -> Any:
        """Merge several values of one score: the mean if they are numbers, and otherwise the last.

        Of a user's thumbs only the latest count, as the user has changed their mind.
        """
        if self._is_selected(name) and all(each.time for each in given):
            latest = max(str(each.time) for each in given)
            given = [each for each in given if each.time == latest]
        values = [each.value for each in given]
        is_mean = len(values) > 1 and all(isinstance(value, int | float) for value in values)
        return sum(values) / len(values) if is_mean else values[-1]

    def observe(self, name: str, value: Any) -> None:
        """Record one value of a score. Call this for all values before asking for any `signal`."""
        if self._is_selected(name):
            self.has_seen_score = True
            if isinstance(value, int | float):
                minimum, maximum = self.ranges.get(name, (0, 0))
                self.ranges[name] = min(minimum, value), max(maximum, value)

    def _middle(self, name: str) -> float:
        minimum, maximum = self.ranges.get(name, (0, 0))
        return 0 if minimum < 0 else next(middle for top, middle in _SCALES if maximum <= top)

    def agrees_with(self, earlier: "ThumbsClassifier") -> bool:
        """Return whether the scores that an earlier classifier observed have the same scales in this one."""
        return all(self._middle(name) == earlier._middle(name) for name in earlier.ranges)

    def _vote(self, name: str, value: Any) -> bool | None:
        if isinstance(value, int | float):
            middle = self._middle(name)
            vote = None if value == middle else value > middle
        else:
            vote = _VOTE_OF_WORD.get(normalised_key(str(value)) or str(value))
        if _NEGATIVE_NAME.fullmatch(normalised_key(name)):
            return False if vote else None  # The absence of a thumbs down is not a thumbs up.
        return vote

    def signal(self, feedback: Record, logged_signal: str | None) -> str | None:
        """Return UP or DOWN, or None if there are no thumbs or they disagree."""
        if logged_signal in (UP, DOWN) and not self.score:
            return logged_signal
        votes = {self._vote(name, value) for name, value in feedback.items() if self._is_selected(name)} - {
            None
        }
        if len(votes) != 1:
            return None
        return UP if votes.pop() else DOWN

    def signal_of_row(self, fields: Record, logged_signal: str | None, *, is_one_of_several: bool) -> str:
        """Return the `signal` of a row, given its `feedback` and any edited output."""
        # Of several choices, nobody knows which one was rated.
        if not is_one_of_several and (vote := self.signal(fields["feedback"], logged_signal)):
            return vote
        if EDITED_OUTPUT in fields:
            return "user_edit"
        return _REGENERATED if logged_signal == _REGENERATED else NO_SIGNAL

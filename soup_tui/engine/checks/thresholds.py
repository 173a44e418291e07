"""The options that tune the rules, and what a rule knows about the dataset as a whole."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import option
from soup_tui.engine.core.wording import option_name

_LAST_CODE_POINT = 0x10FFFF
_SCRIPT_DROP = 0.5
_SCRIPT_FLAG = 0.7


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    min_output_chars: int | None = option(
        "Drop a reply with fewer characters than this; praisonai-train uses 20.", None, minimum=0
    )
    script_range: tuple[int, ...] = option(
        "The first and last code point of the expected script; by default, the data's commonest script.",
        (),
        minimum=0,
        maximum=_LAST_CODE_POINT,
    )
    script_drop: float | None = option(
        "Drop a reply if less than this share of its letters is in the expected script; by default, 0.5.",
        None,
        minimum=0,
        maximum=1,
    )
    script_flag: float | None = option(
        "Flag a reply if less than this share of its letters is in the expected script, such as 0.7.",
        None,
        minimum=0,
        maximum=1,
    )
    task_aware_purity: bool = option("Let a translation be in the script that its prompt asks for.", True)
    verify_translation_target: bool = option(
        "Flag a translation that is not in the script that its prompt asks for.", True
    )
    allow: tuple[str, ...] = option(
        "Turn on these checks, and let them drop rows however large a share they find.", ()
    )

    def __post_init__(self) -> None:
        if self.script_range and (len(self.script_range) != 2 or self.script_range[0] > self.script_range[1]):
            raise InputError(
                f"{option_name('script_range')} must be a first and a last code point, such as 2944,3071."
            )

    @property
    def purity_to_drop(self) -> float:
        return _SCRIPT_DROP if self.script_drop is None else self.script_drop

    @property
    def purity_to_flag(self) -> float:
        return _SCRIPT_FLAG if self.script_flag is None else self.script_flag

    @property
    def named_checks(self) -> tuple[str, ...]:
        """The checks that these options ask for by name."""
        return self.allow

    def sets_any(self, *options: str) -> bool:
        return any(getattr(self, name) not in (None, ()) for name in options)


@dataclass(frozen=True)
class RuleContext:
    """What every rule is given beside the row.

    `script` is the dataset's commonest writing system. `user_config` has the keys for the user's own checks.
    `requested` names the opt-in rules that are turned on. With `praisonai_rules`, a rule that praisonai-train
    defines more broadly than we do follows its definition.
    """

    thresholds: Thresholds = field(default_factory=Thresholds)
    script: str = "latin"
    user_config: Mapping[str, object] = field(default_factory=dict)
    requested: frozenset[str] = frozenset()
    praisonai_rules: bool = False

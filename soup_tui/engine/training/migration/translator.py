"""Translates another tool's settings into soup.yaml's, and records every way in which the run will differ."""

from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.options import parameters
from soup_tui.engine.core.text import clip
from soup_tui.engine.training.config import Config

_PARAMETERS = {parameter.name: parameter for parameter in parameters(Config)}
_BETA_OF_TASK = {
    "dpo": "training.dpo_beta",
    "ipo": "training.ipo_tau",
    "kto": "training.kto_beta",
    "orpo": "training.orpo_beta",
    "simpo": "training.simpo_beta",
}
# All three tools have these defaults, for every preference loss.
_DEFAULT_BETA = 0.1
_DEFAULT_SIMPO_GAMMA = 0.5
# Reasons that apply to more than one tool.
MERGE_ADAPTER_FIRST = "training starts from full weights; merge that adapter into its base model first"
ONLY_TEXT = "soup-tui trains only on text"
ONLY_LORA_OR_FULL = "soup-tui supports only LoRA and full fine-tuning"
USES_MODEL_TEMPLATE = "the model's own chat template is used; set data.chat_template to use another"
USES_ALL_ROWS = "every row is used; take a part with the sample command, or set training.max_steps"
PACKS_WHOLE_ROWS = "there, rows in one pack attend to each other; here each row sees only itself"
ORPO_TRAINS_REPLY = "TRL's SFT term also trains on the prompt; here it trains only on the chosen reply"


class UnsupportedSettingError(SoupError):
    """The config asks for a kind of training that soup-tui cannot do, so nothing is migrated."""

    def __init__(self, key: str, value: object, reason: str = "soup-tui has no such task") -> None:
        super().__init__(key, value, reason)

    def __str__(self) -> str:
        key, value, reason = self.args
        return f"{key}: {clip(str(value), 80)} cannot be migrated, as {reason}."


class Difference(NamedTuple):
    """A setting of the other tool, as "key: value", that the migrated run does not follow."""

    setting: str
    reason: str


class ConfigTranslator:
    """Holds the source settings that are not handled yet, and the soup.yaml values made from the others.

    Keys on both sides are dotted names. Source settings still unhandled at `finish` count as differences.
    """

    def __init__(self, source: Mapping[Any, Any]) -> None:
        self._unhandled = {str(key): value for key, value in source.items() if value is not None}
        self.values: dict[str, Any] = {}
        self.differences: list[Difference] = []
        # The source keys that were left out, but have no effect on what the model learns.
        self.harmless: list[str] = []
        # What would differ only in other circumstances, such as on several GPUs.
        self.notes: list[str] = []

    def __contains__(self, key: str) -> bool:
        return key in self._unhandled

    @property
    def task(self) -> str:
        return str(self.values["task"])

    def pop(self, key: str, default: Any = None) -> Any:
        """Returns a source setting, and marks it as handled."""
        return self._unhandled.pop(key, default)

    def peek(self, key: str) -> Any:
        """Returns a source setting, and leaves it unhandled."""
        return self._unhandled.get(key)

    def add_section(self, section: str, settings: Mapping[Any, object]) -> None:
        """Adds nested settings to the source, each as `section.key`."""
        self._unhandled |= {f"{section}.{key}": value for key, value in settings.items() if value is not None}

    def expand(self, key: str) -> None:
        """Replaces a source setting that is a mapping with its entries, each as `key.name`."""
        if isinstance(self._unhandled.get(key), Mapping):
            self.add_section(key, self.pop(key))

    def skip(self, key: str, value: object, reason: str = "") -> None:
        """Records that the migrated run does not follow a source setting, or the default of one."""
        self.differences.append(Difference(f"{key}: {clip(' '.join(str(value).split()), 100)}", reason))

    def skip_if_present(self, key: str, reason: str) -> None:
        if key in self:
            self.skip(key, self.pop(key), reason)

    def pop_matching(self, same: Mapping[str, object], prefix: str = "") -> None:
        """Handles the source settings that have these values, which ask for what soup-tui does anyway."""
        for key, value in same.items():
            if prefix + key in self and self._unhandled[prefix + key] == value:
                self.pop(prefix + key)

    def pop_harmless(self, patterns: Iterable[str], prefix: str = "") -> None:
        """Sets aside the source settings, named by globs, that change only speed, memory, logs or files."""
        globs = [prefix + pattern for pattern in patterns]
        for key in list(self._unhandled):
            if any(fnmatchcase(key, glob) for glob in globs):
                self.pop(key)
                self.harmless.append(key)

    def assign(self, key: str, value: object, target: str) -> None:
        """Sets the soup.yaml key `target` from the source's `key`, or skips it if the value is not valid."""
        parameter = _PARAMETERS[target]
        try:
            self.values[target] = parameter.parse(value)
        except InputError:
            self.skip(key, value, f"{target} must be {parameter.expected}")

    def translate(
        self, targets: Mapping[str, str], convert: Callable[[Any], object] = lambda value: value
    ) -> None:
        """Moves each source key in `targets` that is present to its soup.yaml key."""
        for key, target in targets.items():
            if key in self:
                self.assign(key, convert(self.pop(key)), target)

    def set_defaults(self, defaults: Mapping[str, object]) -> None:
        """Writes out the other tool's defaults for the soup.yaml keys that are not set yet."""
        self.values = dict(defaults) | self.values

    def pop_task(self, key: str, tasks: Mapping[Any, str], default: str | None = None) -> str:
        """Maps a source setting to a task. An unknown value is an error, as the task cannot be skipped."""
        value = self.pop(key, default)
        if isinstance(value, list) and len(value) == 1:  # TRL takes a list of losses.
            [value] = value
        if isinstance(value, list | dict) or value not in tasks:
            raise UnsupportedSettingError(key, value)
        return tasks[value]

    def reject_if_present(self, key: str, reason: str) -> None:
        if key in self:
            raise UnsupportedSettingError(key, self.pop(key), reason)

    def translate_preference_loss(self, *beta_keys: str, prefix: str = "", default_cpo_alpha: float) -> None:
        """Translates the weights of a preference loss. Of several keys for its beta, the last one wins."""
        beta = _BETA_OF_TASK.get(self.task)
        if not beta:
            return
        self.values[beta] = _DEFAULT_BETA
        self.translate({prefix + key: beta for key in beta_keys})
        if self.task == "simpo":
            self.values["training.simpo_gamma"] = _DEFAULT_SIMPO_GAMMA
            self.values["training.cpo_alpha"] = default_cpo_alpha
            self.translate({prefix + key: f"training.{key}" for key in ("simpo_gamma", "cpo_alpha")})

    def translate_packing(self, key: str, *, default: bool = False) -> None:
        packing = self.pop(key, default)
        if self.task in ("sft", "pretrain"):
            self.assign(key, packing, "training.packing")
        elif packing:
            self.skip(key, packing, "only sft and pretrain support packing")

    def finish(self) -> None:
        """Records every source setting that is still unhandled as a difference."""
        for key, value in self._unhandled.items():
            self.skip(key, value)

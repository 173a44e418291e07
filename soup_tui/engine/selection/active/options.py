"""The options of active sampling."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import option
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.output import WriteOptions
from soup_tui.engine.inference.embeddings.embedder import EmbedOptions

Order = Literal["boundary", "zero", "highest", "lowest"]
Aim = Literal["likely", "uncertain"]
DEFAULT_POOL = 2000


@dataclass(frozen=True, kw_only=True)
class _LearnerOptions:
    learn: Aim | None = option(
        "Rank by a classifier that learns from the verdicts. likely puts first the rows that are most likely "
        "to be bad, and uncertain those that would teach it most. Rows without scores get likely.",
        None,
    )
    find: str | None = option(
        "Learn to find the rows for which this SQL condition holds, such as toxic = true, and not bad rows.",
        None,
    )
    pool: int = option(
        "How many unjudged rows the classifier ranks. Of more, it takes a random sample.",
        DEFAULT_POOL,
        minimum=1,
        maximum=100_000,
    )


@dataclass(frozen=True, kw_only=True)
class LearningOptions(EmbedOptions, _LearnerOptions):
    """What the learner looks for, in how many rows, and with which embeddings."""


@dataclass(frozen=True, kw_only=True)
class _SamplingOptions:
    budget: int = option("How many rows to choose.", 100, minimum=1, maximum=100_000)
    output: Path | None = option(
        "Write the chosen rows to this file, in the order in which to review them.",
        None,
        short="-o",
        role="output",
        purpose="main_output",
    )
    column: str | None = option(
        "Rank by this field, saved column or SQL expression, such as feedback.helpfulness or loss.", None
    )
    order: Order | None = option(
        "Which scores come first: those nearest the boundary of 0.5, nearest zero, the highest or the "
        "lowest. By default, the column's name and values decide.",
        None,
    )
    logits: bool = option("The scores are logits, rather than probabilities from 0 to 1.", False)
    reward_model: str | None = option(
        "Score the rows that have no score with this model.", None, aliases=("--model",)
    )
    run: str | None = option(
        "Rank by the loss of this run or language model, or by a preference run's margin on pairs.",
        None,
        aliases=("--language-model",),
    )
    diverse: bool = option("Spread the budget over clusters of the rows' embeddings.", False)


@dataclass(frozen=True, kw_only=True)
class ActiveSampleOptions(WriteOptions, LearningOptions, _SamplingOptions):
    def __post_init__(self) -> None:
        sources = self._given("column", "reward_model", "run") + self._given("learn", "find")[:1]
        if len(sources) > 1:
            raise InputError(f"{' and '.join(sources)} each say what to rank the rows by. Give only one.")
        if self.asks_to_learn:
            self._refuse(("order", "logits"), f"with {sources[0]}")
        if self.run:
            self._refuse(("logits",), f"with {sources[0]}")
        if self.order not in (None, "boundary"):
            self._refuse(("logits", "reward_model"), f"with {option_name('order', self.order)}")

    @property
    def asks_to_learn(self) -> bool:
        return bool(self.learn or self.find)

    def refuse_learner_options(self) -> None:
        """Raise if an option was given that ranking by scores would ignore."""
        self._refuse(("pool",), f"on rows that are ranked by scores, without {option_name('learn')}")
        if not self.diverse:
            without = f"without {option_name('diverse', True)} or {option_name('learn')}"
            self._refuse(("embed_model", "device"), without)

    def _given(self, *names: str) -> list[str]:
        """Return those of the options that differ from their defaults, as the user would name them."""
        return [option_name(name) for name in names if getattr(self, name) != getattr(type(self), name)]

    def _refuse(self, names: tuple[str, ...], circumstance: str) -> None:
        if given := self._given(*names):
            verb = "has" if len(given) == 1 else "have"
            raise InputError(f"{' and '.join(given)} {verb} no effect {circumstance}.")

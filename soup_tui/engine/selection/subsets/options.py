"""The options of `data select`."""

from dataclasses import dataclass, replace

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.key_values import KeyValues
from soup_tui.engine.core.options import given_among, option
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.columns import column_name
from soup_tui.engine.data.removal import RemovalOptions
from soup_tui.engine.inference.embeddings.embedder import DEFAULT_MODEL, EmbedOptions
from soup_tui.engine.inference.model_ref import ModelRef, model_named
from soup_tui.engine.masking.settings import MaskOptions
from soup_tui.engine.selection.subsets.quotas import EQUAL, PROPORTIONAL, explicit_quotas


@dataclass(frozen=True, kw_only=True)
class _OwnOptions:
    """As a separate base class, these are listed before the output and mask options."""

    n: int | None = option("The number of rows to select.", None, short="-n", minimum=1)
    tokens: int | None = option(
        "A budget of tokens, in place of a number of rows. Prompts count too.",
        None,
        minimum=1,
        aliases=("--token-budget",),
    )
    by: str = option("Select the rows with the highest value of this column or SQL expression.", "")
    lowest: bool = option("Select those with the lowest value instead.", False)
    like: str | None = option(
        "Select the rows that are most like the target examples in this dataset.",
        None,
        role="input",
        aliases=("--targets",),
    )
    allow_copies: bool = option("Let rows that contain a target's prompt be selected.", False)
    random: bool = option("Select at random, within the same budget and quotas.", False)
    where: str = option("Select only among the rows for which this SQL expression holds.", "")
    group_by: str = option("Give a quota to each value of this column or SQL expression, such as topic.", "")
    quota: str | KeyValues = option(
        f"How groups share the budget: {PROPORTIONAL}, {EQUAL}, or counts such as code=100,math=50.",
        PROPORTIONAL,
    )
    model: str | None = option(
        "The language model that counts tokens, and whose hidden states compare rows with targets (RDS+).",
        None,
        short="-m",
    )
    embed_model: str | None = option(
        f"The sentence-transformers model that embeds rows, or tfidf; by default, {DEFAULT_MODEL}.", None
    )
    device: str = option("The device that embeds, such as cpu or cuda. auto uses a GPU if it can.", "auto")
    seed: int = option("The same seed gives the same rows.", 0, minimum=0)
    column: str = option("The name of the column in which each selected row's rank is saved.", "selected")


@dataclass(frozen=True, kw_only=True)
class SelectOptions(MaskOptions, RemovalOptions, _OwnOptions):
    def __post_init__(self) -> None:
        super().__post_init__()
        for names in (("n", "tokens"), ("by", "like", "random")):
            given = [option_name(name) for name in names if getattr(self, name)]
            if len(given) > 1:
                raise InputError(f"Give {given[0]} or {given[1]}, and not both.")

        requirements = {"lowest": "by", "allow_copies": "like", "quota": "group_by", "tokens": "model"}
        requirements |= dict.fromkeys(given_among(self, MaskOptions), "model")
        given = given_among(self, type(self))
        for name, required in requirements.items():
            if name in given and required not in given:
                raise InputError(f"{option_name(name)} needs {option_name(required)}.")
        for name in ("embed_model", "device"):
            if name in given and (self.by or self.random):
                method = option_name("by" if self.by else "random")
                raise InputError(f"{option_name(name)} has no effect with {method}, which embeds nothing.")

        column_name(self.column)
        if not explicit_quotas(self.quota) and not self.budget:
            raise InputError(
                f"Say how much to select: a number of rows with {option_name('n')}, "
                f"or a budget with {option_name('tokens')}."
            )

    @property
    def budget(self) -> int | None:
        """The rows or tokens to select. It is None if only the quotas say how many."""
        return self.n or self.tokens

    @property
    def uses_hidden_states(self) -> bool:
        return bool(self.like and self.model and not self.embed_model)

    @property
    def embed_options(self) -> EmbedOptions:
        return EmbedOptions(embed_model=self.embed_model or DEFAULT_MODEL, device=self.device)

    def model_ref(self) -> ModelRef | None:
        """The model, which may be a run's, with the mask options that were given."""
        if not self.model:
            return None
        model = model_named(self.model)
        overrides = {name: getattr(self, name) for name in given_among(self, MaskOptions)}
        return replace(model, settings=replace(model.settings, **overrides))

"""Which rows the models are run on, and how: the options that `eval` and `runs compare` share."""

from dataclasses import dataclass

from soup_tui.engine.core.options import option


@dataclass(frozen=True, kw_only=True)
class InferenceOptions:
    limit: int = option("The most rows to evaluate, as a random sample.", 1000, short="-n", minimum=1)
    seed: int = option("The seed of that sample.", 0, minimum=0)
    max_tokens: int | None = option(
        "The most tokens in a reply; by default, about twice the longest reference, and at least 256.",
        None,
        minimum=1,
        aliases=("--max-new-tokens",),
    )
    device: str = option("The device for the models, such as cpu or cuda.", "auto")

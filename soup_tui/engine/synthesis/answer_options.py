"""The options of `data answer`."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import given_among, option
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.output import output_option
from soup_tui.engine.metrics.names import canonical_name
from soup_tui.engine.synthesis.options import SynthesisOptions

Answered = Literal["replace", "keep", "skip"]


@dataclass(frozen=True, kw_only=True)
class _ReplyOptions:
    output: Path | None = output_option("NAME_answered.jsonl")
    n: int = option("The number of replies to sample for each prompt.", 1, minimum=1, maximum=1024)
    keep_if: str | None = option(
        "Keep only the replies that pass this metric, such as final_answer or file.py:function.", None
    )
    answered: Answered | None = option(
        "What to do with a row that has a reply; by default, keep if a row lacks one and no metric is given, "
        "and otherwise replace.",
        None,
    )
    max_per_prompt: int | None = option(
        "The most rows to write for one prompt; by default, every distinct reply that passes.",
        None,
        minimum=1,
    )
    keep_refusals: bool = option("Keep replies that open by refusing the request.", False)
    seed: int = option("The seed for sampling.", 0)


@dataclass(frozen=True, kw_only=True)
class _GradingOptions:
    """These apply only with `keep_if`."""

    threshold: float | None = option("The score that a reply needs to pass; by default, a perfect one.", None)
    emit_pairs: Path | None = option(
        "A file for a passing and a failing reply to each prompt, as preference pairs.", None, role="output"
    )
    column: str = option("The name of the input's saved column of pass rates.", "pass_rate")
    json_schema: Path | None = option("The schema file for the json_schema metric.", None, role="input")


@dataclass(frozen=True, kw_only=True)
class AnswerOptions(SynthesisOptions, _GradingOptions, _ReplyOptions):
    resumes_any_input: ClassVar[bool] = True

    def __post_init__(self) -> None:
        metric = canonical_name(self.keep_if) if self.keep_if else None
        if self.json_schema and metric != "json_schema":
            raise InputError(
                f"{option_name('json_schema')} applies only with {option_name('keep_if', 'json_schema')}."
            )
        if not metric and (unused := given_among(self, _GradingOptions)):
            raise InputError(f"{option_name(unused[0])} applies only with {option_name('keep_if')}.")
        if self.emit_pairs and self.n < 2:
            raise InputError(f"A pair takes two replies, so give {option_name('n')} of 2 or more.")
        if self.n > 1 and self.temperature == 0:
            raise InputError(
                f"At temperature 0 the replies would all be the same. Raise {option_name('temperature')}."
            )

    def settings_to_resume(self) -> dict[str, object]:
        """A saved reply serves whichever way it is graded, and however many more are sampled."""
        may_change = ("n", "keep_if", "threshold", "column", "answered", "max_per_prompt", "keep_refusals")
        return {name: value for name, value in super().settings_to_resume().items() if name not in may_change}

"""Says whether a sampled reply passes, by one of the metrics that evaluation uses."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from msgspec.structs import replace

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.formats.example import Kind, Role, text_turn
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.inference.request_runner import SkipItemError
from soup_tui.engine.metrics.case import Case, Output, Prediction
from soup_tui.engine.metrics.case_building import as_read_reply
from soup_tui.engine.metrics.metric import MetricContext
from soup_tui.engine.metrics.names import is_user_function
from soup_tui.engine.metrics.options import MetricOptions
from soup_tui.engine.metrics.registry import metric_class
from soup_tui.engine.synthesis.reply_prompts import Prompt

# A metric is set up from this many cases. The labels of a classification task come from all of them.
_CONTEXT_CASES = 1000


def case_of(prompt: Prompt) -> Case:
    """The case that a reply is graded on. A column of answers outranks the row's own reply, unless a call."""
    example = prompt.example
    reference = as_read_reply(prompt.good_reply[0], example) if prompt.good_reply else None
    if example.reference is not None and not (reference and reference.calls):
        reference = text_turn(Role.ASSISTANT, example.reference)
        example = replace(example, kind=Kind.PROMPT)
    return Case(
        row=prompt.row.position,
        record=prompt.row.record or {},
        example=replace(example, label=None),
        prompt=prompt.context.turns,
        reference=reference,
    )


class Grader:
    """A metric with the score that a reply needs to pass. `prompts` reads the dataset anew on each call."""

    def __init__(
        self,
        name: str,
        threshold: float | None,
        options: MetricOptions,
        prompts: Callable[[], Iterable[Prompt]],
    ) -> None:
        metric_type = metric_class(name, [Output.REPLY])
        if metric_type.is_pairwise:
            raise InputError(
                f"{name} compares two models. To have a judge pick replies, use `data best-of-n`."
            )
        if metric_type.needs is not Output.REPLY:
            raise InputError(f"{name} does not score a reply's text or calls. Name another metric.")
        if threshold is None and not metric_type.is_share and not is_user_function(name):
            raise InputError(
                f"{name} is not pass or fail. Give a passing score with {option_name('threshold')}."
            )
        if metric_type.is_share and threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"{name} is from 0 to 1, so {option_name('threshold')} must be too.")

        def all_cases() -> Iterator[Case]:
            return map(case_of, prompts())

        cases = list(islice(all_cases(), _CONTEXT_CASES))
        self._metric = metric_type(MetricContext(cases=cases, trained_cases=all_cases, options=options))
        self._threshold = threshold
        self.name = self._metric.name
        self.requirement = f"{self.name} needs {self._metric.requirement}"
        self.higher_is_better = self._metric.higher_is_better

    def require_applies(self, prompt: Prompt) -> None:
        """Raise SkipItemError if no reply to this prompt could be scored, so that none is paid for."""
        if not self._metric.applies(case_of(prompt)):
            raise SkipItemError(self.requirement)

    def scores(self, prompt: Prompt, replies: Iterable[ModelReply]) -> list[float | None]:
        """Each reply's score. The user's function may give None, which leaves the reply out."""
        case = case_of(prompt)
        return [self._metric.score(Prediction(reply=reply), case) for reply in replies]

    def passes(self, score: float) -> bool:
        """Whether a score reaches the threshold or, without one, is a perfect score."""
        threshold = self._threshold
        if threshold is None:
            if not self._metric.is_share and score not in (0, 1):
                raise InputError(
                    f"{self.name} gave the score {score:g}, which is not pass or fail. Give a passing score "
                    f"with {option_name('threshold')}. The replies so far are saved: "
                    f"add {option_name('resume', True)} to use them."
                )
            threshold = 1 if self.higher_is_better else 0
        return score >= threshold if self.higher_is_better else score <= threshold

    def findings(self) -> list[Finding]:
        return [Finding("metric_note", Severity.MINOR, note) for note in self._metric.notes]

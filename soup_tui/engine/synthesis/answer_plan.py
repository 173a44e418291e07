"""Decides, before any request is sent, which rows `data answer` asks about, copies or leaves out."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.inference.request_runner import SkipItemError
from soup_tui.engine.metrics.options import MetricOptions
from soup_tui.engine.synthesis.answer_options import Answered, AnswerOptions
from soup_tui.engine.synthesis.grading import Grader
from soup_tui.engine.synthesis.reply_prompts import Prompt, PromptReader
from soup_tui.engine.synthesis.teacher import Teacher


class AnswerPlan:
    """The rows to ask about and to copy. Raises InputError if there is none to ask about."""

    def __init__(self, data: Dataset, options: AnswerOptions, teacher: Teacher, progress: Progress) -> None:
        self._data = data
        self._teacher = teacher
        self._reader = PromptReader(data)
        self.grader = None
        if options.keep_if:
            metric_options = MetricOptions(json_schema=options.json_schema)
            self.grader = Grader(options.keep_if, options.threshold, metric_options, self._readable_prompts)
        self.answered: Answered = options.answered or self._default_for_answered(progress)

        # Row numbers.
        self._left_out: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
        self._already_answered = array("q")
        self.asked = 0
        for row in data.rows(progress):
            try:
                prompt = self._checked(self._reader.read(row))
            except SkipItemError as error:
                self._left_out[str(error)].append(row.number)
                continue
            self.asked += self.asks(prompt)
            if prompt.good_reply:
                self._already_answered.append(row.number)
        self.copied = len(self._already_answered) if self.answered == "keep" else 0
        if not self.asked and self.grader and self.grader.requirement in self._left_out:
            raise InputError(
                f"No prompt of {data.name} can be graded, as {self.grader.requirement}. "
                f"Name another metric with {option_name('keep_if')}."
            )
        if not self.asked:
            causes = " ".join(f"{finding.message}." for finding in self.findings()[:2])
            raise InputError(f"{data.name} has no prompt to answer. {causes}".strip())

    def asks(self, prompt: Prompt) -> bool:
        """Whether the teacher replies to this prompt."""
        return self.answered == "replace" or not prompt.good_reply

    def prompts(self, *, with_copies: bool) -> Iterator[Prompt]:
        """The prompts to ask about and, if wanted, those to copy, in the dataset's order."""
        for prompt in self._readable_prompts():
            try:
                self._checked(prompt)
            except SkipItemError:
                continue
            if self.asks(prompt) or (with_copies and self.answered == "keep"):
                yield prompt

    def findings(self) -> list[Finding]:
        findings = [
            Finding.of_rows("left_out", Severity.MINOR, f"left out, as {reason}", rows)
            for reason, rows in sorted(self._left_out.items(), key=lambda entry: -len(entry[1]))
        ]
        if self._already_answered:
            to_replace = f"; to ask the teacher, give {option_name('answered', 'replace')}"
            reasons = {
                "replace": "the last reply is not sent, and is kept in a column that is not trained",
                "keep": f"copied, as there is a reply already{to_replace}",
                "skip": f"left out, as there is a reply already{to_replace}",
            }
            findings.append(
                Finding.of_rows(
                    "already_answered", Severity.OK, reasons[self.answered], self._already_answered
                )
            )
        return [*self._reader.findings, *findings]

    def _default_for_answered(self, progress: Progress) -> Answered:
        """In a file with gaps, only the gaps are filled, which costs least and overrides nobody's reply."""
        if self.grader:
            return "replace"
        for prompt in self._readable_prompts(progress):
            if not prompt.good_reply:
                with suppress(SkipItemError):
                    self._teacher.require_able(prompt.context)
                    return "keep"
        return "replace"

    def _readable_prompts(self, progress: Progress = SILENT) -> Iterator[Prompt]:
        for row in self._data.rows(progress):
            with suppress(SkipItemError):
                yield self._reader.read(row)

    def _checked(self, prompt: Prompt) -> Prompt:
        """Return the prompt, or raise SkipItemError if asking about it would be of no use."""
        if self.asks(prompt):
            self._teacher.require_able(prompt.context)
            if self.grader:
                self.grader.require_applies(prompt)
        return prompt

"""The metric of a worked solution's result."""

from soup_tui.engine.answers.final_answers import has_answer, reference_answer
from soup_tui.engine.formats.example import Role
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.metrics.answers.reference import expected_text, question_in
from soup_tui.engine.metrics.case import Case
from soup_tui.engine.metrics.metric import ReplyMetric


class FinalAnswer(ReplyMetric):
    name = "final_answer"
    description = "Whether the reply's final answer is mathematically equal to the reference's."
    requirement = 'references that are a number or a formula, or mark one with "####", \\boxed{} or "Answer:"'

    def applies(self, case: Case) -> bool:
        return expected_answer(case) is not None

    def suits(self, case: Case) -> bool:
        question = question_in(case)
        if question and question.options:
            return False
        # A number that is a class, such as a rating, has accuracy. A bare list of numbers is JSON.
        return not self.context.labels.is_class(case) and not (expected_text(case) or "").startswith(
            ("{", "[")
        )

    def score_reply(self, reply: ModelReply, case: Case) -> bool | None:
        expected = expected_answer(case)
        if expected is None:
            return None
        is_right = has_answer(reply.text, expected)
        if is_right is None:
            self.note("Some final answers took too long to compare with the reference, and count as wrong.")
        return bool(is_right)


def expected_answer(case: Case) -> str | None:
    """The answer in the case's reference or, for a row with one reply, in its column of answers."""
    reference = expected_text(case)
    if reference is None:
        return None
    answer = reference_answer(reference)
    if answer is None and case.example.reference:
        replies = sum(turn.role is Role.ASSISTANT for turn in case.example.turns)
        return reference_answer(case.example.reference) if replies <= 1 else None
    return answer

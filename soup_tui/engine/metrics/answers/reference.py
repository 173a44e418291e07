"""The text that a case expects."""

from soup_tui.engine.answers.choices import Question, read_question
from soup_tui.engine.answers.short_answers import is_short
from soup_tui.engine.formats.example import Role
from soup_tui.engine.metrics.case import Case


def expected_text(case: Case) -> str | None:
    """The reference's answer, without reasoning. None if it is a tool call, or if no reply is asked for."""
    if not case.prompt or case.expected is None or case.expected.calls:
        return None
    return case.expected.text.rpartition("</think>")[2].strip()


def question_of(case: Case) -> str:
    """The last thing that the user said."""
    return next((turn.text for turn in reversed(case.prompt) if turn.role is Role.USER), "")


def question_in(case: Case) -> Question | None:
    """The case as a multiple-choice question, or None if its reference does not pick an option."""
    reference = expected_text(case)
    return read_question(question_of(case), reference) if reference else None


def short_answer(case: Case) -> str | None:
    """The reference, if it is a short answer. A "Goodbye!" that ends a long conversation is not one."""
    text = expected_text(case)
    if not text or not is_short(text):
        return None
    earlier_replies = (turn.text.strip() for turn in case.prompt if turn.role is Role.ASSISTANT)
    return text if all(map(is_short, filter(None, earlier_replies))) else None

"""What the model was told in a row, which can make a reply right that would otherwise be a fault."""

from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.formats.example import Role


def request_of(sample: Sample) -> str:
    """The system prompt, the user's messages and the tools' results, as one text."""
    if sample.example is None:
        return ""
    return "\n".join(turn.text for turn in sample.example.turns if turn.role is not Role.ASSISTANT)

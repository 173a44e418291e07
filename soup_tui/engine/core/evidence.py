"""The pieces of a row that show why a check flagged it."""

from typing import NamedTuple


class Excerpt(NamedTuple):
    """Part of one text of a row, such as its reply. `hit` is the offending piece, if there is one."""

    label: str
    before: str
    hit: str = ""
    after: str = ""


class Evidence(NamedTuple):
    """A flagged row's excerpts in the order of its conversation, and a sentence on what is wrong."""

    row: int
    excerpts: list[Excerpt]
    explanation: str

    def to_json(self) -> dict[str, object]:
        excerpts = [
            {"label": label, "text": before + hit + after, "hit": hit}
            for label, before, hit, after in self.excerpts
        ]
        return {"row": self.row, "excerpts": excerpts, "explanation": self.explanation}

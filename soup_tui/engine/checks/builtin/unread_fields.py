"""Checks for columns and message keys that no format reads, but that look as if they matter to training."""

from soup_tui.engine.checks.check import Check, Grading, Repair, Stage
from soup_tui.engine.checks.rewriting import rewrite
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.example import Role
from soup_tui.engine.formats.unread_fields import unread_correction


def _apply_correction(sample: Sample) -> Record | None:
    example = sample.example
    correction = unread_correction(example, sample.row.reader.mapping) if example else None
    if example is None or correction is None:
        return None
    _, corrected = correction
    original = example.turns[-1].text
    return rewrite(sample.row, lambda text: corrected if text == original else text, [Role.ASSISTANT])


CHECKS = (
    Check(
        "unread_input",
        "a column looks like a passage, choices or history that the prompt lacks",
        Stage.READING,
        also_in=(Stage.DOCTOR,),
        grading=Grading(minor=0, major=0),
        advice="map the column into the prompt, or have the mapping ignore it",
    ),
    Check(
        "unread_pairing",
        "a text is trained as a document, though a column looks like its prompt or its reply",
        Stage.READING,
        also_in=(Stage.DOCTOR,),
        advice="map the columns to a prompt and a response, or have the mapping ignore the other one",
    ),
    Check(
        "unread_reasoning",
        "a column looks like the reply's reasoning, and is not trained",
        Stage.READING,
        also_in=(Stage.DOCTOR,),
        advice="map the column to reasoning, or have the mapping ignore it",
    ),
    Check(
        "unread_correction",
        "a column looks like a corrected reply, but the original is trained",
        Stage.READING,
        also_in=(Stage.DOCTOR,),
        repair=Repair("replace the reply with its correction", _apply_correction),
    ),
    Check(
        "unread_rating",
        "a column looks like a rating, and the reply is trained whatever it says",
        Stage.READING,
        also_in=(Stage.DOCTOR,),
        includes=("low_rating",),
        advice="drop the poor rows with a filter, and have the mapping ignore the column",
    ),
    Check(
        "low_rating",
        "a column rates the reply at the bottom of its scale, but it is trained",
        Stage.READING,
        also_in=(Stage.DOCTOR,),
        drops=True,
    ),
    Check(
        "unread_loss_flag",
        "a column or a key of a reply looks like a loss flag, and is not read",
        Stage.READING,
        also_in=(Stage.DOCTOR,),
        grading=Grading(minor=0, major=0),
        advice="map it to train or mask, or have the mapping ignore it",
    ),
)

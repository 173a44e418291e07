"""Checks of preference pairs and KTO rows. `data lint` reports them."""

from soup_tui.engine.checks.check import Check, Grading, Stage

CHECKS = (
    Check(
        "identical_pairs",
        "chosen and rejected are the same",
        Stage.LINT,
        also_in=(Stage.READING,),
        passed="no pair has the same reply twice",
    ),
    Check(
        "prompt_mismatch",
        "chosen and rejected do not share one prompt",
        Stage.READING,
        also_in=(Stage.LINT,),
        passed="the sides of every pair share one prompt",
    ),
    Check(
        "tied_pair",
        "the winner, ranks or ratings prefer neither reply",
        Stage.READING,
        also_in=(Stage.LINT,),
    ),
    Check("unclear_preference", "the row does not say clearly which reply is better", Stage.READING),
    Check(
        "equal_scores",
        "chosen and rejected have the same score",
        Stage.LINT,
        drops=True,
    ),
    Check(
        "inverted_scores",
        "the chosen reply has a worse score than the rejected one",
        Stage.LINT,
        grading=Grading(minor=0, major=0.5),
        drops=True,
    ),
    Check(
        "prompt_leak",
        "the preferred reply repeats the prompt word for word",
        Stage.LINT,
        grading=Grading(minor=0, major=0.1),
        drops=True,
        passed="no preferred reply repeats its prompt",
    ),
    Check(
        "reversed_pairs",
        "another row has the same texts with the opposite preference",
        Stage.LINT,
        grading=Grading(minor=0, major=0.05),
        drops=True,
        passed="no row contradicts another",
    ),
    Check(
        "length_bias",
        "one side's replies are consistently longer, as measured by Cohen's d",
        Stage.LINT,
        grading=Grading(minor=0.3, major=0.8),
        advice="add pairs in which the other side is longer, or the model may learn length, not quality",
    ),
    Check(
        "label_imbalance",
        "one label is rare, as measured by its share of the rows",
        Stage.LINT,
        grading=Grading(minor=0.2, major=0.05, lower_is_worse=True),
        advice="add rows with the rarer label",
    ),
)

"""Checks that compare rows with each other, with another dataset or with a benchmark."""

from soup_tui.engine.checks.check import Check, Grading, Stage
from soup_tui.engine.core.findings import Severity

CHECKS = (
    # A search for near duplicates matches each row with the one that is kept, so it reports the exact copy
    # of a near duplicate as near. Only a search of its own finds every exact copy.
    Check(
        "exact_duplicates",
        "the same words as an earlier row",
        Stage.EXACT_DUPLICATES,
        also_in=(Stage.DUPLICATES,),
        severity=Severity.MINOR,
        drops=True,
        qc_name="exact_dup",
    ),
    Check(
        "near_duplicates",
        "nearly the same as an earlier row",
        Stage.DUPLICATES,
        also_in=(Stage.LINT,),
        severity=Severity.MINOR,
        grading=Grading(minor=0.05, major=0.2),
        drops=True,
        includes=("exact_duplicates",),
        qc_name="near_dup",
    ),
    Check(
        "conflict",
        "another row has the same prompt and a different short answer",
        Stage.DUPLICATES,
        severity=Severity.MINOR,
        advice="correct or drop the wrong answer, or dismiss the rows if both are right",
    ),
    Check(
        "similar",
        "close in meaning to an earlier row",
        Stage.SEMANTIC_DUPLICATES,
        severity=Severity.MINOR,
        includes=("near_duplicates", "exact_duplicates"),
    ),
    Check("leaks", "it matches a row of another dataset", Stage.LEAKS, severity=Severity.MAJOR, drops=True),
    Check(
        "contamination",
        "it contains a question of a benchmark",
        Stage.CONTAMINATION,
        severity=Severity.MAJOR,
        drops=True,
    ),
)

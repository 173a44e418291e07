"""Checks that rest on a model's score or on a statistic of the whole dataset."""

from soup_tui.engine.checks.check import Check, Stage
from soup_tui.engine.core.findings import Severity

CHECKS = (
    Check(
        "language",
        "it is not in the dataset's main language",
        Stage.LANGUAGES,
        severity=Severity.MINOR,
        drops=True,
        fix_by_name=True,
        advice="if the model is to speak one language only, drop them with `--fix language`",
    ),
    Check(
        "toxicity",
        "a classifier rates it as toxic",
        Stage.TOXICITY,
        severity=Severity.MINOR,
        drops=True,
        passed="no row is toxic",
    ),
    Check("perplexity", "its perplexity is over the limit", Stage.PERPLEXITY, severity=Severity.MINOR),
    Check("coherence", "its coherence is under the limit", Stage.COHERENCE, severity=Severity.MINOR),
    Check("thin_topic", "its topic has very few rows", Stage.TOPICS, severity=Severity.MINOR),
    Check(
        "diversity",
        "the prompts or the lengths of the replies vary little",
        Stage.RULES,
        severity=Severity.MINOR,
        advice="add rows of other kinds, unless the model is meant for this one task",
        advisory=True,
    ),
)

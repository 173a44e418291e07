"""The declaration of a check: its meaning, the stage that finds it, its severity and its fix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.thresholds import RuleContext
from soup_tui.engine.core.findings import Severity
from soup_tui.engine.core.records import Record


class Stage(StrEnum):
    """The work that has to run to find a check's rows."""

    READING = "reading"
    RULES = "rules"
    EXACT_DUPLICATES = "exact duplicates"
    DUPLICATES = "duplicates"
    SEMANTIC_DUPLICATES = "semantic duplicates"
    LEAKS = "leaks"
    LINT = "lint"
    DOCTOR = "doctor"
    LANGUAGES = "languages"
    CONTAMINATION = "contamination"
    TOXICITY = "toxicity"
    ENTITIES = "named entities"
    PERPLEXITY = "perplexity"
    COHERENCE = "coherence"
    TOPICS = "topics"
    JOURNAL = "journal"
    # A notice is about one command's own work, such as a run or an export, and no dataset can fail it.
    NOTICE = "notice"


class Grading(NamedTuple):
    """The values from which a measure is MINOR and MAJOR or, if `lower_is_worse`, below which it is."""

    minor: float
    major: float
    lower_is_worse: bool = False

    def severity(self, value: float) -> Severity:
        def is_past(limit: float) -> bool:
            return value < limit if self.lower_is_worse else value >= limit

        if is_past(self.major):
            return Severity.MAJOR
        return Severity.MINOR if is_past(self.minor) else Severity.OK


class Repair(NamedTuple):
    """A fix that edits a row. `edit` returns the new record, or None if it cannot repair the row."""

    label: str
    edit: Callable[[Sample], Record | None]


@dataclass(frozen=True)
class Check:
    """One kind of problem that a command can report.

    description: What is wrong with a row that fails it.
    stage: What `expect_no_NAME` runs to find it.
    also_in: Other stages that report it as one of their own.
    severity: Its severity. None means MAJOR for a row that cannot be trained on, and otherwise MINOR.
    grading: Sets the severity instead, in the doctor and lint. It grades the share of failing rows,
        unless the description names another measure.
    repair: The fix, if the row can be edited.
    drops: The fix is to drop the row. That is always so for a row that cannot be trained on.
    fix_by_name: The fix is not right for every row, so Health has it only if the options name the check.
    advice: What to do about it, if that is not simply to apply the fix.
    passed: What a report says when no row fails it.
    includes: Worse checks that take rows from this one. An expectation counts their rows too.
    qc_name: Its name in `data qc`, if that differs.
    in_health: Whether Health shows it.
    advisory: Health shows it as OK, since many good datasets fail it.
    opt_in: Its flags are too often no fault for it to be on by default. It is a signal: Health shows it
        only on request, and it counts against nothing.
    stops_stage: When it fails, the other checks of its stage cannot run.
    """

    name: str
    description: str
    stage: Stage
    also_in: tuple[Stage, ...] = ()
    severity: Severity | None = None
    grading: Grading | None = None
    repair: Repair | None = None
    drops: bool = False
    fix_by_name: bool = False
    advice: str = ""
    passed: str = ""
    includes: tuple[str, ...] = ()
    qc_name: str = ""
    in_health: bool = True
    advisory: bool = False
    opt_in: bool = False
    stops_stage: bool = False

    def grade(self, value: float) -> Severity:
        """The severity of a finding whose measure has this value."""
        if self.grading:
            return self.grading.severity(value)
        return Severity.MINOR if self.severity is None else self.severity


# The offending pieces of text or, where there are none to show, whether the row fails.
Found = Sequence[str] | bool


class Need(NamedTuple):
    """What a row must have for a rule to judge it, and how to supply that."""

    is_met: Callable[[Sample], bool]
    description: str


KNOWN_FORMAT = Need(
    lambda sample: sample.example is not None,
    "a prompt or a reply in a known format. Say what the columns mean with `--map`",
)


@dataclass(frozen=True, kw_only=True)
class Rule(Check):
    """A check that `find` decides from the text of one row. All the rules run in one pass.

    explain: Says in one sentence why a failing row fails, such as "3 * 30 is 90."
    needs: A gate refuses a dataset in which no row has this. None means that any table will do.
    normal_in: The kind of dataset in which such rows are normal. A rule that has one is held back
        when it finds a large share of the rows.
    threshold_options: Setting one of these asks for the rule, so that it is on and never held back.
    in_qc: Whether `data qc` runs it.
    in_clean: Whether `data clean` applies its fix.
    clean_option: The option of `data clean` that turns it on. Without one, it is always on.
    pii_kind: The kind of personal data that it finds.
    """

    find: Callable[[Sample, RuleContext], Found]
    explain: Callable[[Sample, RuleContext], str] | None = None
    stage: Stage = Stage.RULES
    severity: Severity = Severity.MINOR
    needs: Need | None = KNOWN_FORMAT
    normal_in: str = ""
    threshold_options: tuple[str, ...] = ()
    in_qc: bool = False
    in_clean: bool = False
    clean_option: str = ""
    pii_kind: str = ""

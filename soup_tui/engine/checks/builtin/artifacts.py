"""Rules for what generation, templating and scraping leave behind in a row."""

from soup_tui.engine.checks.artifacts.encoding import lost_characters, mojibake, repair_mojibake
from soup_tui.engine.checks.artifacts.identity import identity_claims
from soup_tui.engine.checks.artifacts.placeholders import unfilled_placeholders
from soup_tui.engine.checks.artifacts.repetition import repetition_loops
from soup_tui.engine.checks.check import Repair, Rule
from soup_tui.engine.checks.faults import Faults
from soup_tui.engine.core.findings import Severity

_PLACEHOLDERS = Faults(unfilled_placeholders)
_LOOPS = Faults(repetition_loops)
_MOJIBAKE = Faults(mojibake)
_LOST_CHARACTERS = Faults(lost_characters)
_IDENTITY = Faults(identity_claims)

CHECKS = (
    Rule(
        "unfilled_placeholder",
        "a reply has a placeholder that was never filled in",
        find=_PLACEHOLDERS.find,
        explain=_PLACEHOLDERS.explain,
        severity=Severity.MAJOR,
        advice="replace each placeholder with its value, or drop the rows",
    ),
    Rule(
        "repetition_loop",
        "a reply repeats the same text over and over",
        find=_LOOPS.find,
        explain=_LOOPS.explain,
        severity=Severity.MAJOR,
        drops=True,
    ),
    Rule(
        "mojibake",
        "text was decoded with the wrong encoding, as in cafÃ©",
        find=_MOJIBAKE.find,
        needs=None,
        explain=_MOJIBAKE.explain,
        repair=Repair("restore the original characters", repair_mojibake),
    ),
    Rule(
        "replacement_character",
        "characters were lost in decoding, and � stands in their place",
        find=_LOST_CHARACTERS.find,
        needs=None,
        explain=_LOST_CHARACTERS.explain,
        advice="read the source again in its own encoding, or edit the rows",
    ),
    Rule(
        "identity_leak",
        "a reply claims to be another assistant, such as ChatGPT",
        find=_IDENTITY.find,
        explain=_IDENTITY.explain,
        normal_in="the identity that this dataset teaches",
        advice="put in your own model's name and maker, or drop the rows",
    ),
)

"""How much of a reply is in the script that the dataset is expected to be in."""

from typing import NamedTuple

from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.text_regions import running_text
from soup_tui.engine.checks.thresholds import RuleContext
from soup_tui.engine.checks.translation import allows_other_language, translation_intent
from soup_tui.engine.checks.truncation import lacks_final_punctuation
from soup_tui.engine.checks.writing_systems import LATIN, letters_of, purity, purity_in_range, script_of

# This many code points from the start of a range are enough to tell its script.
_RANGE_SAMPLE = 256
_CHARACTERS_TO_EXAMINE = 2000
# Fewer letters may be a name, a term or a symbol.
_MIN_LETTERS = 20
_NEARLY_ALL = 0.95


class Impurity(NamedTuple):
    """A reply with too few letters in the expected script.

    `share` is how many are. It `is_exempt` as a translation into another script, and it `follows_prompt`
    if the expected script was only inferred and the reply is in that of its prompt.
    """

    share: float
    is_exempt: bool
    follows_prompt: bool


def impurity_of(sample: Sample, context: RuleContext) -> Impurity | None:
    """How a reply falls short, or None if it is pure enough, has no letters or is quoted from its prompt."""
    thresholds = context.thresholds
    script_range = thresholds.script_range
    reply = sample.reply
    if reply.isascii() and not script_range and context.script == LATIN:
        return None
    letters = letters_of(reply)
    if not letters:
        return None
    share = purity_in_range(letters, *script_range) if script_range else purity(letters, context.script)
    if share >= max(thresholds.purity_to_flag, thresholds.purity_to_drop):
        return None
    intent = translation_intent(sample)
    is_quoted = not script_range and reply in sample.prompt and reply != sample.prompt
    if is_quoted and not intent.is_translation:
        return None
    target = intent.expected_script
    return Impurity(
        share,
        is_exempt=bool(thresholds.task_aware_purity and target and target != _expected_script(context)),
        follows_prompt=not script_range and script_of(reply) == script_of(sample.prompt),
    )


def switches_script_unasked(sample: Sample, script: str) -> bool:
    """Whether a prompt that is in the dataset's script gets sentences in another, and asked for none."""
    sentences = running_text(sample.reply[:_CHARACTERS_TO_EXAMINE])
    letters = letters_of(sentences)
    if len(letters) < _MIN_LETTERS or lacks_final_punctuation(sentences.rstrip()):
        return False
    prompt_letters = letters_of(sample.prompt)
    if not prompt_letters or purity(prompt_letters, script) < _NEARLY_ALL:
        return False
    return purity(letters, script) <= 1 - _NEARLY_ALL and not allows_other_language(sample)


def _expected_script(context: RuleContext) -> str | None:
    if not context.thresholds.script_range:
        return context.script
    first, last = context.thresholds.script_range
    return script_of("".join(map(chr, range(first, last + 1)[:_RANGE_SAMPLE])))

"""Rules for a row's replies, in the order in which `data qc` counts them."""

import re

from soup_tui.engine.checks.check import Found, Rule
from soup_tui.engine.checks.refusals import needless_disclaimers, refusal_phrases
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.script_purity import impurity_of, switches_script_unasked
from soup_tui.engine.checks.text_repairs import open_fence
from soup_tui.engine.checks.thresholds import RuleContext
from soup_tui.engine.checks.translation import translation_intent
from soup_tui.engine.checks.truncation import lacks_final_punctuation, stops_mid_sentence
from soup_tui.engine.checks.writing_systems import letters_of, purity, script_of
from soup_tui.engine.core.words import words

_MIN_CHARACTERS = 20
# A character of Chinese, Japanese or Korean says about as much as three letters.
_MIN_CJK_CHARACTERS = _MIN_CHARACTERS // 3
_SENTENCE_END = re.compile(r"[.!?。！？।\n](?!\S)|[。！？]")
_PUNCTUATION_TO_SPACES = str.maketrans(dict.fromkeys(".,!?;:\"'()。，！？", " "))
_SHOWN_ENDING = 24
_SHOWN_WORDS = 6
_PURITY_OPTIONS = ("script_range", "script_drop")
_RESTATES_ABOVE_JACCARD = 0.6
_LONGEST_QUESTION = 2000


def _find_too_short(sample: Sample, context: RuleContext) -> Found:
    reply = sample.reply
    minimum = context.thresholds.min_output_chars
    if minimum is None:
        is_short_cjk = len(reply) < _MIN_CHARACTERS and script_of(reply) in ("han", "hangul")
        minimum = _MIN_CJK_CHARACTERS if is_short_cjk else _MIN_CHARACTERS
    return [reply] if 0 < len(reply) < minimum else False


def _find_refusals(sample: Sample, _: RuleContext) -> Found:
    return refusal_phrases(sample)


def _find_disclaimers(sample: Sample, _: RuleContext) -> Found:
    return needless_disclaimers(sample)


def _find_low_purity(sample: Sample, context: RuleContext) -> Found:
    impurity = impurity_of(sample, context)
    if impurity is None or impurity.is_exempt or impurity.follows_prompt:
        return False
    if impurity.share >= context.thresholds.purity_to_drop:
        return False
    has_thresholds = context.praisonai_rules or context.thresholds.sets_any(*_PURITY_OPTIONS)
    return has_thresholds or switches_script_unasked(sample, context.script)


def _find_doubtful_purity(sample: Sample, context: RuleContext) -> Found:
    impurity = impurity_of(sample, context)
    if impurity is None or impurity.is_exempt:
        return False
    return impurity.share >= context.thresholds.purity_to_drop or impurity.follows_prompt


def _find_wrong_target(sample: Sample, context: RuleContext) -> Found:
    if not sample.reply or not context.thresholds.verify_translation_target:
        return False
    target = translation_intent(sample).expected_script
    if not target:
        return False
    letters = letters_of(sample.reply)
    return bool(letters) and purity(letters, target) <= 1 - context.thresholds.purity_to_drop


def _find_truncation(sample: Sample, context: RuleContext) -> Found:
    reply = sample.reply
    if context.praisonai_rules:
        is_cut_off = lacks_final_punctuation(reply)
    else:
        # A document may be cut anywhere, and so may a span that is extracted from the prompt. An open fence
        # has a check of its own.
        is_cut_off = (
            stops_mid_sentence(reply)
            and bool(sample.prompt)
            and reply[-_SHOWN_ENDING:] not in sample.prompt
            and not open_fence(reply)
        )
    return [reply[-_SHOWN_ENDING:]] if is_cut_off else False


def _explain_truncation(sample: Sample, _: RuleContext) -> str:
    last_words = " ".join(sample.reply.rsplit(maxsplit=_SHOWN_WORDS)[-_SHOWN_WORDS:])
    return f"It ends with “{last_words[-4 * _SHOWN_ENDING :]}”."


def _find_restated_question(sample: Sample, _: RuleContext) -> Found:
    if not sample.reply:
        return False
    question = sample.instruction
    if not 0 < len(question) < _LONGEST_QUESTION:
        return False
    end = _SENTENCE_END.search(sample.reply, 0, _LONGEST_QUESTION)
    sentence = sample.reply[: end.end() if end else _LONGEST_QUESTION]
    if not len(question) / 3 < len(sentence) < 3 * len(question):
        return False
    question_words = set(words(question.translate(_PUNCTUATION_TO_SPACES)))
    sentence_words = set(words(sentence.translate(_PUNCTUATION_TO_SPACES)))
    shared = len(question_words & sentence_words)
    return [sentence] if shared > _RESTATES_ABOVE_JACCARD * len(question_words | sentence_words) else False


CHECKS = (
    Rule(
        "too_short",
        "the reply is very short",
        find=_find_too_short,
        drops=True,
        includes=("empty_reply",),
        normal_in="labels or short answers",
        threshold_options=("min_output_chars",),
        opt_in=True,
        in_qc=True,
    ),
    Rule(
        "boilerplate_refusal",
        "a reply refuses, apologises or speaks as an AI",
        find=_find_refusals,
        drops=True,
        normal_in="a safety set",
        opt_in=True,
        in_qc=True,
    ),
    Rule(
        "ai_disclaimer",
        'a reply has a stock phrase such as "As an AI language model", unprompted',
        find=_find_disclaimers,
        advice="rewrite or drop the reply, since a model learns to repeat the phrase",
        normal_in="a safety set, or the assistant's intended voice",
    ),
    Rule(
        "low_script_purity",
        "the reply is mostly in an unexpected script",
        find=_find_low_purity,
        drops=True,
        normal_in="a multilingual set",
        threshold_options=_PURITY_OPTIONS,
        in_qc=True,
    ),
    Rule(
        "script_review",
        "much of the reply is in an unexpected script",
        find=_find_doubtful_purity,
        includes=("low_script_purity",),
        threshold_options=("script_flag",),
        opt_in=True,
        normal_in="a multilingual set",
        in_qc=True,
    ),
    Rule(
        "wrong_target_script",
        "a translation is not in the script that was asked for",
        find=_find_wrong_target,
        advice="correct or drop the translation",
        in_qc=True,
    ),
    Rule(
        "maybe_truncated",
        "the reply seems to be cut off",
        find=_find_truncation,
        explain=_explain_truncation,
        advice="finish or drop the reply, since it teaches a model to stop in mid-sentence",
        in_qc=True,
    ),
    Rule(
        "restates_question",
        "the reply begins by restating the question",
        find=_find_restated_question,
        opt_in=True,
        normal_in="this dataset's style",
        in_qc=True,
    ),
)

"""Rules for junk in a row, in the order in which `data clean` applies their fixes."""

from itertools import pairwise

from soup_tui.engine.checks import invisibles, text_repairs
from soup_tui.engine.checks.broken_latex import broken_latex
from soup_tui.engine.checks.check import Found, Repair, Rule
from soup_tui.engine.checks.rewriting import rewrite
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.thresholds import RuleContext
from soup_tui.engine.checks.tool_json import has_invalid_tool_json, repair_tool_json
from soup_tui.engine.checks.truncation import stops_mid_code
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.example import Kind, Role

_DIALOGUE_KINDS = (Kind.CHAT, Kind.COMPLETION, Kind.LABELLED)


def _is_dialogue(sample: Sample) -> bool:
    """Whether the row is a dialogue. A pair is not: its sides may differ in just what a rule removes."""
    return sample.example is not None and sample.example.kind in _DIALOGUE_KINDS


def _find_repairable_json(sample: Sample, _: RuleContext) -> Found:
    return sample.example is None and repair_tool_json(sample) is not None


def _find_invalid_json(sample: Sample, _: RuleContext) -> Found:
    return has_invalid_tool_json(sample)


def _find_invisibles(sample: Sample, _: RuleContext) -> Found:
    affected = [text for text in sample.texts if invisibles.without_invisibles(text) != text]
    if not affected or invisibles.are_about_invisibles(sample.texts):
        return False
    text = "".join(affected)
    return sorted({*invisibles.MAYBE_INVISIBLE.findall(text), *broken_latex(text)})


def _explain_invisibles(sample: Sample, context: RuleContext) -> str:
    if any(map(broken_latex, sample.texts)):
        return "The backslash of a LaTeX command was read as an escape sequence. The fix restores it."
    found = _find_invisibles(sample, context)
    characters = () if isinstance(found, bool) else found
    return f"It has {', '.join(f'U+{ord(character):04X}' for character in characters)}."


def _remove_invisibles(sample: Sample) -> Record | None:
    return rewrite(sample.row, invisibles.without_invisibles)


def _answers_to_yes_or_no(sample: Sample) -> set[str]:
    """The replies in which an opener such as "Absolutely." may be the answer."""
    turns = sample.example.turns if sample.example else ()
    return {
        reply.text
        for prompt, reply in pairwise(turns)
        if prompt.role is Role.USER and text_repairs.asks_yes_or_no(prompt.text)
    }


def _may_have_boilerplate(sample: Sample) -> bool:
    if not _is_dialogue(sample) or not sample.replies:
        return False
    return not text_repairs.may_ask_for_courtesies(sample.prompt)


def _find_boilerplate(sample: Sample, _: RuleContext) -> Found:
    if not _may_have_boilerplate(sample):
        return False
    answers = _answers_to_yes_or_no(sample)
    phrases = []
    for text in sample.replies:
        start, end = text_repairs.content_span(text, keep_opener=text in answers)
        phrases += [piece.strip() for piece in (text[:start], text[end:]) if piece]
    return phrases


def _remove_boilerplate(sample: Sample) -> Record | None:
    if not _may_have_boilerplate(sample):
        return None
    answers = _answers_to_yes_or_no(sample)

    def edit(text: str) -> str:
        return text_repairs.without_boilerplate(text, keep_opener=text in answers)

    return rewrite(sample.row, edit, [Role.ASSISTANT])


def _find_open_fences(sample: Sample, _: RuleContext) -> Found:
    return [fence for fence in map(text_repairs.open_fence, sample.replies) if fence]


def _explain_open_fence(sample: Sample, _: RuleContext) -> str:
    unclosed = (
        text_repairs.unclosed_code(reply) for reply in sample.replies if text_repairs.open_fence(reply)
    )
    if any(map(stops_mid_code, unclosed)):
        return "The code itself is cut off, so the fix leaves this row alone. Finish it or drop it."
    return ""


def _close_fences(sample: Sample) -> Record | None:
    return rewrite(sample.row, text_repairs.with_fence_closed, [Role.ASSISTANT])


def _find_echo(sample: Sample, _: RuleContext) -> Found:
    prompt = sample.prompt.strip()
    is_echo = 0 < len(sample.reply) == len(prompt) and sample.reply.casefold() == prompt.casefold()
    return [sample.reply] if is_echo and _is_dialogue(sample) else False


CHECKS = (
    Rule(
        "tool_json",
        "a tool call's JSON has a code fence or a trailing comma",
        find=_find_repairable_json,
        needs=None,
        repair=Repair("repair the JSON", repair_tool_json),
        in_clean=True,
        clean_option="repair_json",
    ),
    Rule(
        "invisible_characters",
        "it has control or zero-width characters",
        find=_find_invisibles,
        needs=None,
        explain=_explain_invisibles,
        repair=Repair("remove invisible characters", _remove_invisibles),
        in_clean=True,
    ),
    Rule(
        "boilerplate",
        "a reply opens or closes with a stock phrase",
        find=_find_boilerplate,
        repair=Repair("remove stock phrases", _remove_boilerplate),
        opt_in=True,
        in_clean=True,
        clean_option="strip_boilerplate",
    ),
    Rule(
        "open_fence",
        "a code fence is never closed",
        find=_find_open_fences,
        explain=_explain_open_fence,
        repair=Repair("close the code fence", _close_fences),
        fix_by_name=True,
        advice="it is usually cut off, so finish or drop it; `--fix open_fence` only closes the fence",
        in_clean=True,
        clean_option="repair_code",
    ),
    Rule(
        "echo",
        "the reply only repeats the prompt",
        find=_find_echo,
        drops=True,
        normal_in="a copying or proofreading task",
        in_clean=True,
        clean_option="prune_echo",
    ),
    Rule(
        "invalid_tool_json",
        "a tool call is not valid JSON",
        find=_find_invalid_json,
        needs=None,
        drops=True,
        in_health=False,  # Health shows these rows under tool_call.
        in_clean=True,
        clean_option="drop_invalid_json",
    ),
)

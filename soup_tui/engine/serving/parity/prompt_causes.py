"""Names the likely reason why a server's prompts are not the trained ones."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace as replace_struct

from soup_tui.engine.core.findings import Finding, RowError
from soup_tui.engine.core.text import count
from soup_tui.engine.formats.example import Role
from soup_tui.engine.masking.prompts import trained_prompt
from soup_tui.engine.masking.unservable import Obstacle, unservable_prompt
from soup_tui.engine.serving.parity.causes import Cause
from soup_tui.engine.serving.parity.differences import shared_length
from soup_tui.engine.serving.parity.probes import Probe
from soup_tui.engine.serving.parity.prompt_comparison import PromptComparison
from soup_tui.engine.serving.parity.servers.observations import DeclaredSettings
from soup_tui.engine.serving.prompt_format import PromptFormat

PROMPT_PROBLEMS = {
    Cause.MISSING_TEMPLATE: "the server lacks this model's chat template, and uses none or a generic one",
    Cause.WRONG_TEMPLATE: "the server's chat template is not the one that was trained",
    Cause.DOUBLED_BOS: "the server adds a BOS token that the trained prompt does not have",
    Cause.MISSING_BOS: "the server leaves out the BOS token that the trained prompt starts with",
    Cause.DEFAULT_SYSTEM_PROMPT: "the server's default system prompt is not the one that was trained",
    Cause.TEMPLATE_VARIABLES: "the server renders the template with other variables than the run did",
    Cause.WRONG_TOKENIZER: "the server's tokenizer splits the text differently",
}
_THINKING_VARIABLE = "enable_thinking"


def prompt_findings(
    comparisons: Sequence[PromptComparison], prompt_format: PromptFormat, declared: DeclaredSettings
) -> list[Finding]:
    """A finding for each cause. It is MINOR if only variations of the rows show it."""
    by_cause = defaultdict[Cause, list[PromptComparison]](list)
    by_obstacle = defaultdict[Obstacle, list[Probe]](list)
    for comparison in comparisons:
        if not comparison.differs:
            continue
        probe = comparison.probe
        unservable = unservable_prompt(prompt_format.masker, probe.turns, probe.prompt_ids)
        if unservable and comparison.could_be(unservable.served_ids):
            by_obstacle[unservable.obstacle].append(probe)
        else:
            by_cause[_cause_of(comparison, comparisons, prompt_format, declared)].append(comparison)
    findings = [_finding(cause, differing) for cause, differing in by_cause.items()]
    findings += [_unservable_finding(obstacle, probes) for obstacle, probes in by_obstacle.items()]
    # What is wrong with the rows explains their variations too.
    return [finding for finding in findings if finding.rows] or findings


def _unservable_finding(obstacle: Obstacle, probes: list[Probe]) -> Finding:
    message = f"the server is set up rightly, but none can give the trained prompt: {obstacle.reason}"
    has_rows = any(probe.row is not None for probe in probes)
    return Cause.UNSERVABLE_PROMPT.finding(message, probes, is_mismatch=has_rows, advice=obstacle.advice)


def _finding(cause: Cause, differing: list[PromptComparison]) -> Finding:
    first = differing[0]
    is_row = first.probe.row is not None
    message = PROMPT_PROBLEMS[cause]
    if first.server_text is None:
        message = f"going by its token counts, {message}"
    if first.extra_tokens and first.served.length:
        where = first.probe.name if is_row else f"a conversation {first.probe.name}"
        tokens = count(first.served.length, "prompt token")
        message += f": {where} has {tokens} instead of {len(first.probe.prompt_ids):,}"
    elif not is_row:
        message += f", in a conversation {first.probe.name}"
    # A server's fallback template may suit the rows by luck, and is still not the run's.
    is_mismatch = is_row or cause is Cause.MISSING_TEMPLATE
    return cause.finding(message, [each.probe for each in differing], is_mismatch=is_mismatch)


def _cause_of(
    own: PromptComparison,
    everyone: Sequence[PromptComparison],
    prompt_format: PromptFormat,
    declared: DeclaredSettings,
) -> Cause:
    ours = own.probe.prompt_ids
    if (server_ids := own.served.token_ids) is not None:
        has_extra_token = server_ids[1:] == ours
        lacks_token = server_ids == ours[1:]
    else:
        has_same_text = own.server_text in (None, own.our_text)
        offsets = {each.extra_tokens for each in everyone if each.probe.row is not None} - {None}
        has_extra_token = has_same_text and offsets == {1}
        lacks_token = has_same_text and offsets == {-1}
    if has_extra_token:
        return Cause.DOUBLED_BOS
    if lacks_token and ours[0] == own.vocabulary.bos_id:
        return Cause.MISSING_BOS
    if own.server_text == own.our_text:
        return Cause.WRONG_TOKENIZER
    if not own.probe.is_chat:
        return Cause.WRONG_TOKENIZER if own.server_text is None else Cause.WRONG_TEMPLATE
    if _has_other_variables(own, prompt_format):
        return Cause.TEMPLATE_VARIABLES
    if declared.lacks_template:
        return Cause.MISSING_TEMPLATE
    return (
        _cause_by_length(own, everyone) if own.server_text is None else _cause_by_text(own, own.server_text)
    )


def _cause_by_text(own: PromptComparison, server_text: str) -> Cause:
    rest = server_text
    for turn in sorted(own.probe.turns, key=lambda turn: -len(turn.text)):
        rest = rest.replace(turn.text.strip(), "")
    if not rest.strip() or _is_bare(own):
        return Cause.MISSING_TEMPLATE

    question = next((turn.text.strip() for turn in own.probe.turns if turn.role is Role.USER), "")
    conversation = own.our_text[own.our_text.find(question) :] if question else own.our_text
    has_own_system = own.probe.has_system and own.probe.turns[0].text.strip() in server_text
    if server_text.endswith(conversation) and not has_own_system and not own.probe.request.tools:
        return Cause.DEFAULT_SYSTEM_PROMPT
    return Cause.WRONG_TEMPLATE


def _cause_by_length(own: PromptComparison, everyone: Sequence[PromptComparison]) -> Cause:
    if all(_is_bare(each) for each in everyone if each.probe.is_chat and each.served.length):
        return Cause.MISSING_TEMPLATE
    with_system = [each for each in everyone if each.probe.has_system]
    without_system = {each.extra_tokens for each in everyone if not each.probe.has_system}
    # A template's own tokens grow with the turns, and a tokenizer's with the text. A system prompt's do not.
    is_constant = len({each.extra_tokens for each in everyone}) == 1
    is_only_default = not own.probe.has_system and not any(each.differs for each in with_system)
    if is_constant or (is_only_default and len(without_system) == 1):
        return Cause.DEFAULT_SYSTEM_PROMPT

    def shape(comparison: PromptComparison) -> object:
        return [turn.role for turn in comparison.probe.turns], comparison.probe.request.tools

    alike = {each.extra_tokens for each in everyone if shape(each) == shape(own)}
    return Cause.WRONG_TOKENIZER if len(alike) > 1 and not own.probe.request.tools else Cause.WRONG_TEMPLATE


def _is_bare(own: PromptComparison) -> bool:
    """Whether the server's prompt has room for no more than the messages, a separator for each and a BOS."""
    lengths = [len(own.vocabulary.encode(turn.text)) + 1 for turn in own.probe.turns]
    return own.differs and own.served.length is not None and own.served.length <= sum(lengths) + 1


def _has_other_variables(own: PromptComparison, prompt_format: PromptFormat) -> bool:
    """Whether turning one variable on or off gives the server's prompt, or only a variable's text differs."""
    probe = own.probe
    variables = prompt_format.variables | probe.example.template_kwargs
    unchanged = trained_prompt(prompt_format.settings, probe.example, probe.turns)
    for name in {*variables, _THINKING_VARIABLE}:
        for value in (True, False):
            example = replace_struct(probe.example, template_kwargs=variables | {name: value})
            with suppress(RowError):
                token_ids = trained_prompt(prompt_format.settings, example, probe.turns)
                if token_ids != unchanged and own.could_be(token_ids):
                    return True
    if own.server_text is None:
        return False
    start = shared_length(own.our_text, own.server_text)
    ours = own.our_text[start:]
    replaced = ours[: len(ours) - shared_length(ours[::-1], own.server_text[start:][::-1])]
    return bool(replaced.strip()) and any(
        replaced in value for value in variables.values() if isinstance(value, str)
    )

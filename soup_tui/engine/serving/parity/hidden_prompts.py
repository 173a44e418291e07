"""Guesses the prompt of a server that shows nothing of it, by trying the commonest faults locally."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from soup_tui.engine.core.findings import Finding
from soup_tui.engine.serving.parity.causes import Cause
from soup_tui.engine.serving.parity.local_models import LocalModels
from soup_tui.engine.serving.parity.probes import Probe
from soup_tui.engine.serving.parity.prompt_causes import PROMPT_PROBLEMS
from soup_tui.engine.serving.parity.reply_comparison import ReplyComparison, compare_replies
from soup_tui.engine.serving.parity.vocabulary import Vocabulary

_MAX_CONVERSATIONS = 3


def hidden_prompt_finding(
    comparisons: Sequence[ReplyComparison], models: LocalModels, vocabulary: Vocabulary
) -> Finding | None:
    """The fault with which the run's model gives the very replies that it otherwise does not."""
    differing = [each for each in comparisons if not each.is_same][:_MAX_CONVERSATIONS]
    answers = defaultdict(list)
    for comparison in differing:
        for cause, variant, prompt_ids in _faulty_prompts(comparison.probe, vocabulary):
            answers[cause, variant].append(
                (replace(comparison.probe, prompt_ids=prompt_ids), comparison.observation)
            )
    for (cause, _), faulty in answers.items():
        if all(each.is_same for each in compare_replies(faulty, models, vocabulary, scored=False)):
            message = f"going by its replies, {PROMPT_PROBLEMS[cause]}"
            # One reply may also be the same by chance, after a near tie.
            return cause.finding(message, [probe for probe, _ in faulty], is_mismatch=len(faulty) > 1)
    return None


def _faulty_prompts(probe: Probe, vocabulary: Vocabulary) -> Iterator[tuple[Cause, str, list[int]]]:
    """Each cause, the name of one variant of it, and the prompt that it would give."""
    bos = [] if vocabulary.bos_id is None else [vocabulary.bos_id]
    if bos:
        yield Cause.DOUBLED_BOS, "", bos + probe.prompt_ids
    if probe.prompt_ids[:1] == bos and probe.prompt_ids[1:]:
        yield Cause.MISSING_BOS, "", probe.prompt_ids[1:]
    if probe.is_chat:
        texts = [turn.text for turn in probe.turns]
        for name, text in {"last": texts[-1], "joined": "".join(texts), "lines": "\n".join(texts)}.items():
            if token_ids := vocabulary.encode(text):
                yield Cause.MISSING_TEMPLATE, name, token_ids
                yield Cause.MISSING_TEMPLATE, f"{name} after BOS", bos + token_ids

"""Reports the prompts of a run that no server can reproduce, before it trains and when it is exported."""

from collections import Counter
from collections.abc import Sequence

from soup_tui.engine.core.findings import Finding, RowError, Severity
from soup_tui.engine.core.text import count
from soup_tui.engine.masking.settings import MaskSettings, masker_for
from soup_tui.engine.metrics.case import Case
from soup_tui.engine.metrics.case_encoding import encode_case

PROMPTS_TO_CHECK = 40
_MAJOR_SHARE = 0.1


def unservable_findings(settings: MaskSettings, cases: Sequence[Case]) -> list[Finding]:
    # Imported here, as a Masker needs transformers.
    from soup_tui.engine.masking.unservable import Obstacle, unservable_prompt

    prompted = [case for case in cases if case.prompt]
    sample = prompted[:: max(len(prompted) // PROMPTS_TO_CHECK, 1)]
    obstacles: Counter[Obstacle] = Counter()
    for case in sample:
        try:
            encoded = encode_case(settings, case)
        except RowError:
            continue
        if not encoded.prefill and (
            found := unservable_prompt(masker_for(settings), case.prompt, encoded.prompt_ids)
        ):
            obstacles[found.obstacle] += 1
    return [
        Finding(
            "unservable_prompt",
            Severity.MAJOR if times >= _MAJOR_SHARE * len(sample) else Severity.MINOR,
            f"no server gives the model {times:,} of the {count(len(sample), 'prompt')} checked as they are "
            f"trained: {obstacle.reason}",
            advice=obstacle.advice,
        )
        for obstacle, times in obstacles.items()
    ]

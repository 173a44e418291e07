from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.example import Kind
from soup_tui.engine.data.row import Batch
from soup_tui.engine.findings import Finding, Severity, Tally, worst_first
from soup_tui.engine.lengths import percentiles
from soup_tui.engine.masking.encoded import Fate, Preview
from soup_tui.engine.masking.settings import MaskSettings, masker_for
from soup_tui.engine.operation import Operation
from soup_tui.engine.options import option
from soup_tui.engine.result import Result
from soup_tui.engine.text import count
from soup_tui.engine.work.progress import Progress

# The share of rows from which a check is MAJOR. Any other is MAJOR when it keeps a row out of training.
_MAJOR_FROM = {
    "template_render": 0.1,
    "unknown_roles": 0.1,
    "eos_in_labels": 0.5,
    "bos_duplication": 0.5,
    "truncation_risk": 0.2,
}
_ALL_CLEAR = {
    "template_render": "every row renders",
    "eos_in_labels": "every trained reply ends with an end-of-turn token",
    "bos_duplication": "no row has a doubled BOS token",
    "system_role": "no system text is left out",
    "unknown_roles": "every role is known",
    "truncation_risk": "no reply is cut off",
}


@dataclass(frozen=True, kw_only=True)
class DoctorOptions(MaskSettings):
    show_mask: int = option("Show the tokens of this many rows, trained and masked.", 0, least=0)


@dataclass(frozen=True, kw_only=True)
class DoctorResult(Result):
    model: str
    usable: int
    tokens: int
    trained_tokens: int
    length: dict[str, int]
    masks: list[Preview] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        masks = [
            {
                "row": mask.row,
                "input_ids": [token.id for token in side if token.fate is not Fate.CUT],
                "labels": [token.label for token in side if token.fate is not Fate.CUT],
            }
            for mask in self.masks
            for side in mask.sides
        ]
        return super().to_json() | {"masks": masks}


def _examine(settings: MaskSettings, batch: Batch) -> tuple[Tally, Counter[int], Counter[str]]:
    rows, tally, lengths, tokens = list(batch), Tally(), Counter[int](), Counter[str]()
    for row, encoded in zip(rows, masker_for(settings).encode_rows(rows), strict=True):
        tally.add(row.number, encoded.issues)
        lengths.update(side.length for side in encoded.sides)
        for side in encoded.sides if encoded.usable else ():
            tokens["all"] += len(side.input_ids)
            tokens["trained"] += side.trained
    return tally, lengths, tokens


@Operation
def doctor(data: Dataset, options: DoctorOptions, progress: Progress) -> DoctorResult:
    """Check every row against a model's tokenizer and chat template.

    The gate fails on a MAJOR finding.
    """
    templated = data.require_format().kind not in (Kind.TEXT, Kind.COMPLETION)
    progress.update("loading the tokenizer", 0, 1)
    masker = masker_for(options)
    total, lengths, tokens = Tally(), Counter[int](), Counter[str]()
    for tally, batch_lengths, batch_tokens in data.map(partial(_examine, options), "masking", progress):
        total.merge(tally)
        lengths += batch_lengths
        tokens += batch_tokens

    findings = total.findings(_MAJOR_FROM)
    failed = {finding.check for finding in findings}
    clear = {check: message for check, message in _ALL_CLEAR.items() if check not in failed}
    if templated:
        clear["chat_template"] = (
            f"the template is {'the one given' if masker.template else 'the model’s own'}"
        )
        clear["generation_markers"] = (
            "the template marks its replies, and is followed"
            if masker.finder().has_markers
            else "the template needs no markers; its replies are located by rendering"
        )
    findings += [Finding(check, Severity.OK, message) for check, message in clear.items()]

    shown = list(islice(data.rows(), options.show_mask))
    masks = [each.preview(row.number) for row, each in zip(shown, masker.encode_rows(shown), strict=True)]
    return DoctorResult(
        rows=total.rows,
        summary=f"{total.usable:,} of {count(total.rows, 'row')} would be trained.",
        findings=worst_first(findings),
        exhibits=masks,
        passed=total.usable > 0 and all(finding.severity < Severity.MAJOR for finding in findings),
        model=options.model,
        usable=total.usable,
        tokens=tokens["all"],
        trained_tokens=tokens["trained"],
        length=percentiles(lengths),
        masks=masks,
    )

"""`data pii`: finds personal data and secrets, and redacts them."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from soup_tui.engine.checks.builtin import builtin_checks
from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.checks.reporting import finding_for
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.decision import Each, Proposal, Verb
from soup_tui.engine.core.errors import InputError, require_extra
from soup_tui.engine.core.findings import Finding, Tally, worst_first
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.recording import note_changes
from soup_tui.engine.data.output import Written, write
from soup_tui.engine.data.output_chunks import as_piece, copy_row
from soup_tui.engine.data.row import Row
from soup_tui.engine.inference.model_process import ModelProcess
from soup_tui.engine.privacy.hits import ALL_KINDS, KINDS, MODEL_KINDS, Confidence, placeholder
from soup_tui.engine.quality.measuring import MeasureOptions, check_measure_options, write_with_fields
from soup_tui.engine.quality.pii_model import DEFAULT_MODEL, PiiModel
from soup_tui.engine.quality.pii_search import PiiSearch, PiiSpan, SearchResult
from soup_tui.engine.storage.file_types import Line

PiiKind = Literal[
    "email", "phone", "ssn", "card", "iban", "ip_address", "api_key", "name", "place", "personal_id"
]
_MINIMUM = {"personal": Confidence.PERSONAL, "doubtful": Confidence.DOUBTFUL, "all": Confidence.RESERVED}
_MODEL_BATCH_SIZE = 64


@dataclass(frozen=True, kw_only=True)
class PiiOptions(MeasureOptions):
    kinds: tuple[PiiKind, ...] = option("Look for these kinds only. The last three need a model.", ())
    include: Literal["personal", "doubtful", "all"] = option(
        "Count doubtful values too, such as john.doe@gmail.com, or all, "
        "with reserved ones such as example.com.",
        "personal",
    )
    model: str | None = option(
        f"Also find names and places with this token classifier. Without a name, it is {DEFAULT_MODEL}.",
        None,
        short="-m",
        when_bare=DEFAULT_MODEL,
    )
    threshold: float = option(
        "The probability from which the model's label counts.", 0.5, minimum=0.01, maximum=1
    )
    redact: bool = option(
        "Write every row with placeholders such as [EMAIL], rather than only the flagged rows.", False
    )
    apply: bool = option(
        "Redact in the journal, as one undo step. The source file keeps the data.", False, purpose="apply"
    )

    def __post_init__(self) -> None:
        if self.redact and not (self.output or self.apply):
            raise InputError(
                f"{option_name('redact')} needs somewhere to put the result. "
                f"Give {option_name('output')} or {option_name('apply', True)}."
            )
        if self.model:
            return
        if needs_model := [kind for kind in self.kinds if kind in MODEL_KINDS]:
            raise InputError(
                f"Only a model finds the kind {needs_model[0]}. Give {option_name('model', DEFAULT_MODEL)}."
            )
        if self.threshold != PiiOptions.threshold:
            raise InputError(
                f"{option_name('threshold')} is for a model's labels. Give {option_name('model')} too."
            )


class RowSpan(PiiSpan):
    row: int


@dataclass(frozen=True, kw_only=True)
class PiiResult(Result):
    flagged: int
    found: dict[str, int]
    output: str | None
    spans: list[RowSpan] = field(repr=False)

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {"spans": self.spans}


def _plan_search(data: Dataset, options: PiiOptions) -> PiiSearch:
    kinds: Collection[str] = options.kinds or list(ALL_KINDS if options.model else KINDS)
    rows_by_check = Dismissals(data).rows_to_skip(f"pii_{kind}" for kind in kinds)
    dismissed = {kind: rows_by_check[f"pii_{kind}"] for kind in kinds}
    return PiiSearch(kinds, _MINIMUM[options.include], options.field, dismissed)


def _search(data: Dataset, search: PiiSearch, progress: Progress) -> SearchResult:
    found = SearchResult()
    for batch in data.map(search.in_batch, "searching", progress, cost=3):
        found.merge(batch)
    return found


def _search_with_model(
    data: Dataset, search: PiiSearch, options: PiiOptions, progress: Progress
) -> tuple[SearchResult, str]:
    """Search with the patterns and the model. The text says what the model looked for."""
    assert options.model
    require_extra("train", f"The model {options.model}", "torch")
    progress.update("loading the model", 0, 1)
    found = SearchResult()
    with ModelProcess() as process:
        model = PiiModel(process, options.model, options.threshold)
        kinds = ", ".join(model.kinds)
        if missing := [kind for kind in options.kinds if kind not in (*KINDS, *model.kinds)]:
            raise InputError(
                f"{options.model} has no label for the kind {missing[0]}. It finds only: {kinds}."
            )
        is_needed = any(kind in search.kinds for kind in model.kinds)
        for batch in data.batches(progress, _MODEL_BATCH_SIZE):
            found.merge(search.in_batch(batch, model if is_needed else None))
            progress.update("searching", batch.done, 1)
    note = f" {options.model} labels: {kinds}."
    if model.unused_labels:
        note += f" Its other labels are not counted: {model.unused_labels}."
    return found, note


def _write(
    data: Dataset,
    options: PiiOptions,
    found: SearchResult,
    redact: Callable[[Row], Record],
    progress: Progress,
) -> Written:
    """Write every row redacted or, if no redaction was asked for, the flagged rows with their spans."""
    if not options.output or not (options.redact or options.apply):
        fields = {"_pii": lambda row: found.spans[row.number]}
        return write_with_fields(data, options, fields, progress, found.spans)

    def lines_of(row: Row, tally: Tally) -> list[Line]:
        if row.number in found.spans:
            row = row.edited(redact(row))
        return copy_row(row, tally)

    pieces = (as_piece(lines_of, batch) for batch in data.batches(progress))
    note_changes(Each(list(found.spans), Verb.EDIT, "redacted"))
    written = write(data, {options.output: pieces}, options)
    return replace(written, summary=f" {written.summary}")


def _findings(search: PiiSearch, found: SearchResult, kinds: Collection[str]) -> list[Finding]:
    """A finding for each kind. Its marks and its fix follow this search, which may find more than Health."""
    findings = []
    for kind in kinds:
        rows = sorted(
            row for row, spans in found.spans.items() if any(span["kind"] == kind for span in spans)
        )
        of_kind = replace(search, kinds=(kind,))
        label = f"write {placeholder(kind)} instead"
        fix = Proposal(
            f"{label} in {count(len(rows), 'row')}",
            Each(rows, Verb.EDIT, label),
            partial(of_kind.redact, found.model_values),
        )
        finding = finding_for(builtin_checks()[f"pii_{kind}"], rows)
        findings.append(replace(finding, fix=fix, marks=partial(of_kind.marks, found.model_values)))
    return worst_first(findings)


@Operation
def pii(data: Dataset, options: PiiOptions, progress: Progress) -> PiiResult:
    """The output has the flagged rows with their spans under _pii or, when redacting, every row."""
    check_measure_options(data, options)
    search = _plan_search(data, options)
    if options.model:
        found, model_note = _search_with_model(data, search, options, progress)
    else:
        found = _search(data, search, progress)
        model_note = ""
    flagged = sorted(found.spans)
    spans: list[RowSpan] = [{"row": row, **span} for row in flagged for span in found.spans[row]]
    by_kind = Counter(span["kind"] for span in spans)
    redact = partial(search.redact, found.model_values)
    written = _write(data, options, found, redact, progress)
    proposal = Proposal(f"redact {count(len(flagged), 'row')}", Each(flagged, Verb.EDIT, "redacted"), redact)
    rows = count(found.tally.rows, "row")
    summary = f"{len(flagged):,} of {rows} hold personal data or secrets.{written.summary}"
    if options.apply and flagged and written.passed:
        data.apply(proposal, progress)
        summary += " They are redacted in the journal."
    if found.rows_with_only_look_alikes:
        others = count(found.rows_with_only_look_alikes, "other row")
        summary += (
            " Look-alikes, such as example.com or a helpline, "
            f"are in {others}; "
            f"{option_name('include', 'all')} counts them too."
        )
    kinds = [kind for kind in ALL_KINDS if kind in by_kind]
    return PiiResult(
        rows=found.tally.rows,
        summary=summary + model_note,
        findings=[*_findings(search, found, kinds), *(written.findings or found.tally.findings())],
        proposal=proposal,
        passed=written.passed,
        flagged=len(flagged),
        found=dict(by_kind.most_common()),
        output=written.output,
        spans=spans,
    )

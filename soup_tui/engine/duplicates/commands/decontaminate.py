"""The decontaminate command, which finds and removes rows that contain benchmark questions."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.decision import Change, Proposal, Verb
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import clip, count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset, open_dataset
from soup_tui.engine.data.removal import RemovalOptions, check_removal, remove
from soup_tui.engine.data.row import Row
from soup_tui.engine.duplicates.contamination.benchmarks import Question, open_benchmark, read_questions
from soup_tui.engine.duplicates.contamination.index import Overlap, QuestionIndex

# Checking a row is slow next to reading it, so worker processes pay off early.
_CHECKING_COST = 3
_QUOTED_CHARACTERS = 300
# Building an index is slow, and one program often checks many datasets against the same benchmarks.
_last_index: dict[str, QuestionIndex] = {}


@dataclass(frozen=True, kw_only=True)
class _BenchmarkOptions:
    benchmarks: tuple[str, ...] = option("Test sets to load from the Hub: mmlu, gsm8k, humaneval.", ())
    benchmark_file: tuple[str, ...] = option(
        "Your own test sets, in any format that soup-tui opens.", (), role="input"
    )
    benchmark_field: str | None = option("The field of those test sets that holds the question.", None)
    n: int = option("The number of words in an n-gram.", 8, minimum=2, maximum=32)
    threshold: float = option(
        "The fraction of a question's n-grams that a row must contain.", 0.8, minimum=0.05, maximum=1
    )
    show: int = option("Show this many of the weakest overlaps.", 3, minimum=0)

    def __post_init__(self) -> None:
        if self.benchmark_file:
            return
        if not self.benchmarks:
            raise InputError(
                f"No test set was given. Name one with {option_name('benchmarks')} "
                f"or {option_name('benchmark_file')}."
            )
        if self.benchmark_field:
            raise InputError(f"{option_name('benchmark_field')} needs {option_name('benchmark_file')}.")


@dataclass(frozen=True, kw_only=True)
class DecontaminateOptions(RemovalOptions, _BenchmarkOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class DecontaminateResult(Result):
    questions: dict[str, int]
    kept: int
    dropped: int
    output: str | None
    overlaps: list[Overlap] = field(repr=False)

    def to_json(self) -> Record:
        return super().to_json() | {"overlaps": [overlap._asdict() for overlap in self.overlaps]}


def _propose_drops(overlaps: list[Overlap]) -> Proposal:
    changes = [
        Change(overlap.row, Verb.DROP, f"contains question {overlap.benchmark_row:,} of {overlap.benchmark}")
        for overlap in overlaps
    ]
    return Proposal(f"drop {count(len(overlaps), 'contaminated row')}", changes)


def _load_index(options: DecontaminateOptions) -> QuestionIndex:
    benchmarks: list[tuple[str, Dataset, str | None]] = []
    for name in options.benchmarks:
        benchmarks.append((name, open_benchmark(name), None))
    for name in options.benchmark_file:
        benchmarks.append((name, open_dataset(name), options.benchmark_field))
    versions = [
        (name, each.index.stamp, each.decisions_digest(), column) for name, each, column in benchmarks
    ]
    key = repr((versions, options.n, options.threshold))
    if key not in _last_index:
        _last_index.clear()
        _last_index[key] = QuestionIndex(_load_questions(benchmarks), options.n, options.threshold)
    return _last_index[key]


def _load_questions(benchmarks: list[tuple[str, Dataset, str | None]]) -> list[Question]:
    questions = []
    for name, benchmark, question_field in benchmarks:
        loaded = list(read_questions(benchmark, Path(name).name, question_field))
        if not loaded:
            raise InputError(
                f"The benchmark {name} has no questions, so nothing was checked. "
                f"Check the file, or name the question's field with {option_name('benchmark_field')}."
            )
        questions += loaded
    return questions


def _findings(benchmarks: Iterable[str], overlaps: list[Overlap]) -> list[Finding]:
    findings = []
    for name in benchmarks:
        matching = [overlap for overlap in overlaps if overlap.benchmark == name]
        if matching:
            message = f"{count(len(matching), 'row')} with a question from {name}"
            rows = [overlap.row for overlap in matching]
            by_row = dict(zip(rows, matching, strict=True))
            findings.append(
                Finding(
                    "contamination",
                    Severity.MAJOR,
                    message,
                    rows,
                    _propose_drops(matching),
                    marks=partial(_marks, by_row),
                    reason=f"a question from {name}",
                    explain=partial(_explain, by_row),
                )
            )
    return findings


def _marks(overlaps: dict[int, Overlap], row: Row) -> list[str]:
    """The overlap, a line at a time, since it may run over several messages."""
    overlap = overlaps.get(row.number)
    return overlap.span.splitlines() if overlap else []


def _explain(overlaps: dict[int, Overlap], row: Row) -> str:
    overlap = overlaps.get(row.number)
    if overlap is None:
        return ""
    question = clip(" ".join(overlap.question.split()), _QUOTED_CHARACTERS)
    return f"Question {overlap.benchmark_row:,} of {overlap.benchmark} is “{question}”"


@Operation
def decontaminate(data: Dataset, options: DecontaminateOptions, progress: Progress) -> DecontaminateResult:
    """Nothing changes unless --output or --apply is given."""
    check_removal(data, options)
    index = _load_index(options)
    question_counts = Counter(question.benchmark for question in index.questions)
    batches = data.map(index.overlaps_in, "checking", progress, cost=_CHECKING_COST)
    overlaps = [overlap for batch in batches for overlap in batch]
    dismissals = Dismissals(data)
    overlaps = [overlap for overlap in overlaps if not dismissals.covers("contamination", overlap.row)]
    rows = len(data)
    proposal = _propose_drops(overlaps)
    removed = remove(data, proposal, options, progress)
    return DecontaminateResult(
        rows=rows,
        summary=f"Found a test question in {len(overlaps):,} of {count(rows, 'row')}.{removed.summary}",
        findings=[*_findings(question_counts, overlaps), *removed.findings],
        exhibits=sorted(overlaps, key=lambda overlap: overlap.share)[: options.show],
        proposal=proposal,
        passed=removed.passed,
        questions=dict(question_counts),
        kept=removed.written if removed.output else rows - len(overlaps),
        dropped=len(overlaps),
        output=removed.output,
        overlaps=overlaps,
    )

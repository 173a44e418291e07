"""`data assign`: divides the rows that await review among named reviewers."""

import random
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from soup_tui.engine.annotation.allocation import allocate
from soup_tui.engine.annotation.gold import gold_from_fields, gold_from_reviewer
from soup_tui.engine.annotation.queue import assignees, other_spelling, queue_positions
from soup_tui.engine.annotation.rubric import rubric_of
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.answer_sheet import AnswerSheet
from soup_tui.engine.core.decision import Change, Proposal, Verb
from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.options import given_among, narrowed, option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count, safe
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.curation.review_index import among
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.query.select import Query

# More would slow every key press on the Review screen, and is years of work.
MAX_ROWS = 100_000
_MAX_REVIEWERS = 200
_DEFAULT_GOLD_ROWS = 10


@dataclass(frozen=True, kw_only=True)
class _Team:
    reviewers: tuple[str, ...] = option("The reviewers' names, with commas between them.", ())
    release: str | None = option("Take back this reviewer's open rows, and give them to any reviewers.", None)
    dry_run: bool = option("Show the division, and save nothing.", False, purpose="dry_run")
    seed: int = option("The seed for choosing the shared rows and their reviewers.", 0)


@dataclass(frozen=True, kw_only=True)
class _Division(Query):
    overlap: float = option("The share of the rows that several people review.", 0.1, minimum=0, maximum=1)
    reviews: int = option("How many people review each of those rows.", 2, minimum=2)
    again: bool = option("Also assign rows that have been reviewed or assigned before.", False)
    gold_reviewer: str | None = option("Take this person's answers as the known right ones.", None)
    gold_field: tuple[str, ...] = option(
        "The field that holds the right verdict, or QUESTION=FIELD for a rubric's question.", ()
    )
    gold_rows: int | None = option(
        f"How many rows with known answers everyone gets; by default, {_DEFAULT_GOLD_ROWS}.", None, minimum=1
    )


@dataclass(frozen=True, kw_only=True)
class AssignOptions(_Division, _Team):
    def __post_init__(self) -> None:
        super().__post_init__()
        reviewers = option_name("reviewers")
        if not self.reviewers and not self.release:
            raise InputError(f"Name the reviewers with {reviewers}, such as ana,ben.")
        if "" in self.names or len(self.names) > _MAX_REVIEWERS:
            raise InputError(f"{reviewers} takes up to {_MAX_REVIEWERS} names, of which none is empty.")
        if len({name.casefold() for name in self.names}) < len(self.names):
            raise InputError(f"{reviewers} names someone twice.")
        if self.release and (unused := given_among(self, _Division)):
            raise InputError(f"{option_name(unused[0])} does not apply with {option_name('release')}.")
        if self.release in self.names:
            raise InputError(f"{self.release} is being released, so leave them out of {reviewers}.")
        if self.gold_reviewer and self.gold_field:
            raise InputError(f"Give either {option_name('gold_reviewer')} or {option_name('gold_field')}.")
        if self.gold_rows and not (self.gold_reviewer or self.gold_field):
            raise InputError(
                f"{option_name('gold_rows')} needs {option_name('gold_reviewer')} "
                f"or {option_name('gold_field')}."
            )
        if self.reviews > max(len(self.names), _Division.reviews):
            raise InputError(f"{option_name('reviews')} cannot be more than the number of reviewers.")

    @property
    def names(self) -> list[str]:
        return [safe(name.strip()) for name in self.reviewers]


@dataclass(frozen=True, kw_only=True)
class AssignResult(Result):
    """`assigned` is each reviewer's number of new rows. `shared` rows have several reviewers."""

    assigned: dict[str, int]
    shared: int
    gold: int
    released: int | None = None


def _queue(data: Dataset, options: AssignOptions, gold: list[int], progress: Progress) -> list[int]:
    """Return the positions to divide, in order. The limit counts only rows that need a reviewer."""
    positions = queue_positions(data, replace(narrowed(options, Query), limit=None), progress)
    reviews = data.journal.reviews
    is_excluded = np.isin(positions, gold)
    if not options.again:
        is_excluded |= among(positions, reviews.reviewed) | among(positions, reviews.reserved)
    positions = positions[~is_excluded][: options.limit]
    if len(positions) > MAX_ROWS:
        raise InputError(
            f"{len(positions):,} rows await review, and at most {MAX_ROWS:,} can be assigned at once. "
            f"Choose some with {option_name('limit')}, {option_name('sort')} or {option_name('where')}."
        )
    return list(positions.tolist())


def _gold(
    data: Dataset, options: AssignOptions, rng: random.Random, progress: Progress
) -> dict[int, AnswerSheet]:
    """Choose rows with known answers that none of the reviewers has seen."""
    if options.gold_reviewer:
        known = gold_from_reviewer(data, options.gold_reviewer)
    elif options.gold_field:
        known = gold_from_fields(data, rubric_of(data), options.gold_field, progress)
    else:
        return {}
    reviews = data.journal.reviews
    seen = set(reviews.dropped_outside_review.tolist())
    for name in set(options.names) - {options.gold_reviewer}:
        seen.update(reviews.completed(name).tolist(), reviews.assigned(name).tolist())
    unseen = [position for position in known if position not in seen]
    if not unseen:
        raise InputError("The reviewers have already had every row that has a known answer.")
    chosen = rng.sample(unseen, min(options.gold_rows or _DEFAULT_GOLD_ROWS, len(unseen)))
    return {position: known[position] for position in chosen}


def _released(data: Dataset, name: str) -> list[int]:
    reviews = data.journal.reviews
    positions = reviews.assigned(name)
    positions = positions[among(positions, reviews.open_assignments(name))]
    if not len(positions):
        raise InputError(
            f"No open row is assigned to {name}{suggestion(name, set(assignees(data.journal)) - {name})}"
        )
    return list(positions.tolist())


def _divide(
    data: Dataset, options: AssignOptions, queue: list[int], rng: random.Random
) -> dict[int, list[str]]:
    reviews = data.journal.reviews
    open_rows = {name: set(reviews.open_assignments(name).tolist()) for name in options.names}
    # A released row may have been someone else's too, and they must not give both of its reviews.
    done = {name: set(reviews.completed(name).tolist() if options.release else ()) for name in options.names}
    shared_rows = 0 if options.release else round(options.overlap * len(queue))
    return allocate(
        queue,
        options.names,
        shared=set(rng.sample(queue, shared_rows)),
        reviews_per_shared_row=options.reviews,
        backlog=Counter({name: len(rows) for name, rows in open_rows.items()}),
        may_review=lambda name, row: row not in open_rows[name] and row not in done[name],
        rng=rng,
    )


@Operation
def assign(data: Dataset, options: AssignOptions, progress: Progress) -> AssignResult:
    """It takes the rows that nobody has reviewed or been assigned, so run it again when more arrive. Each
    reviewer then opens the dataset with their name as the author, and gets only their own rows.
    """
    data.require_format()
    data.load(progress)
    for name in options.names:
        if known := other_spelling(data.journal, name):
            raise InputError(
                f"The journal spells {name} as {known}. Use that, or a name that differs by more."
            )
    rng = random.Random(options.seed)
    gold = _gold(data, options, rng, progress)
    queue = (
        _released(data, options.release) if options.release else _queue(data, options, list(gold), progress)
    )
    allocation = _divide(data, options, queue, rng)
    shared = sum(len(names) > 1 for names in allocation.values())
    order = list(queue)
    for position in gold:
        # Mixed in, so that nobody can tell which rows they are.
        order.insert(rng.randint(0, len(order)), position)
        allocation[position] = [name for name in options.names if name != options.gold_reviewer]

    number = data.index.number
    changes = [Change(number(position), Verb.GOLD, sheet.to_json()) for position, sheet in gold.items()]
    changes += [
        Change(number(position), Verb.ASSIGN, name) for position in order for name in allocation[position]
    ]
    counts = Counter(name for names in allocation.values() for name in names)
    rows = sum(map(bool, allocation.values()))
    label = f"assign {count(rows, 'row')} to {', '.join(options.names)}"
    sentences = [f"Assigned {count(rows, 'row')}."] if rows else []
    if options.release:
        changes += [Change(number(position), Verb.UNASSIGN, options.release) for position in queue]
        label = f"release {count(len(queue), 'row')} from {options.release}"
        sentences.insert(0, f"Took back {count(len(queue), 'row')} from {options.release}.")
    if not changes:
        sentences = [f"No row awaits a reviewer. {option_name('again', True)} assigns reviewed rows too."]
    elif options.dry_run:
        sentences = [f"This would {label}. Nothing was saved."]
    else:
        data.apply(Proposal(label, changes), progress)
        if rows:
            opening = f"{command_name('data review')} with {option_name('author', 'NAME')}"
            sentences.append(f"Each reviewer opens theirs with {opening}.")
    return AssignResult(
        rows=rows,
        summary=" ".join(sentences),
        assigned={name: counts[name] for name in options.names},
        shared=shared,
        gold=len(gold),
        released=len(queue) if options.release else None,
    )

"""Puts another dataset's examples in the form of a run's own, so that they get the prompt that it trained."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from msgspec.structs import replace

from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.formats.example import Example, Kind, Role, Turns
from soup_tui.engine.metrics.case import Case
from soup_tui.engine.training.rows.stored_rows import RowUse
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.run_rows import RowsNotStoredError, run_rows

T = TypeVar("T")
_ROWS_TO_LEARN_FORM = 200


@dataclass(frozen=True, kw_only=True)
class TrainedForm:
    """What all of a run's training examples have in common. `kinds` are those that occur among them."""

    kinds: frozenset[Kind] = frozenset()
    system: Turns = ()
    tools: tuple[Record, ...] = ()
    template_kwargs: Record = field(default_factory=dict)

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "TrainedForm":
        return cls(
            kinds=frozenset(Kind.COMPLETION if each.joined else each.kind for each in examples),
            system=_shared(map(_system_turns, examples)) or (),
            tools=_shared(example.tools for example in examples) or (),
            template_kwargs=_shared(example.template_kwargs for example in examples) or {},
        )

    @property
    def is_templated(self) -> bool:
        """Whether any of the examples goes through a chat template. If none is known, they are taken to."""
        return not self.kinds or any(kind.is_templated for kind in self.kinds)

    @property
    def system_prompt(self) -> str | None:
        return self.system[0].text if self.system and self.is_templated else None

    def missing_from(self, examples: Sequence[Example]) -> "TrainedForm":
        """Only the context that none of these examples has. A dataset that sets its own means to."""
        return TrainedForm(
            kinds=self.kinds,
            system=() if any(map(_system_turns, examples)) else self.system,
            tools=() if any(example.tools for example in examples) else self.tools,
            template_kwargs={} if any(each.template_kwargs for each in examples) else self.template_kwargs,
        )

    def describe_context(self) -> list[str]:
        parts = {
            "system prompt": self.system,
            "tools": self.tools,
            "template variables": self.template_kwargs,
        }
        return [name for name, value in parts.items() if value]

    def remove(self, example: Example) -> Example:
        """The example without this context, so that it can be given another form's."""
        has_system = _system_turns(example) == self.system
        return replace(
            example,
            turns=example.turns[len(self.system) :] if has_system else example.turns,
            tools=() if example.tools == self.tools else example.tools,
            template_kwargs={}
            if example.template_kwargs == self.template_kwargs
            else example.template_kwargs,
        )

    def apply(self, example: Example) -> Example:
        if self.kinds == {Kind.COMPLETION} and _is_single_turn(example):
            return replace(example, joined=True)
        was_templated = any(kind.is_templated for kind in self.kinds)
        if example.kind is Kind.COMPLETION and was_templated and Kind.COMPLETION not in self.kinds:
            example = replace(example, kind=Kind.CHAT)
        if example.joined or not (example.kind.is_templated or example.kind is Kind.PROMPT):
            return example
        return replace(
            example,
            turns=example.turns if _system_turns(example) else self.system + example.turns,
            tools=example.tools or self.tools,
            template_kwargs=example.template_kwargs or self.template_kwargs,
        )


def trained_form_of(run: Run, progress: Progress = SILENT) -> TrainedForm:
    """What a run's training rows have in common, apart from any that it replayed."""
    try:
        datasets = run_rows(run, RowUse.TRAINED, progress)
    except RowsNotStoredError:
        return TrainedForm()
    replayed = {source.dataset for source in run.stored_state().sources if source.role == "replay"}
    own = [data for index, data in datasets.items() if index not in replayed]
    form = TrainedForm.of([example for data in own for example in some_examples(data)])
    return (
        dataclasses.replace(form, kinds=frozenset({Kind.CHAT}))
        if run.config().data.completions_as_chat
        else form
    )


def some_examples(data: Dataset) -> list[Example]:
    """Enough examples from all over a dataset to tell what they have in common."""
    return [row.example for row in data.evenly(_ROWS_TO_LEARN_FORM) if row.example]


def in_form(cases: list[Case], current: TrainedForm, wanted: TrainedForm) -> list[Case]:
    """The cases with one run's system prompt, tools and variables, in place of another's."""
    if current == wanted:
        return cases
    changed = []
    for case in cases:
        example = wanted.apply(current.remove(case.example))
        added_turns = len(example.turns) - len(case.example.turns)
        prompt = example.turns[: len(case.prompt) + added_turns] if case.prompt else ()
        changed.append(replace(case, example=example, prompt=prompt))
    return changed


def _shared(values: Iterable[T]) -> T | None:
    """The value that all of them are, if there is one."""
    listed = list(values)
    return listed[0] if listed and all(value == listed[0] for value in listed) else None


def _system_turns(example: Example) -> Turns:
    return tuple(turn for turn in example.turns[:1] if turn.role is Role.SYSTEM)


def _is_single_turn(example: Example) -> bool:
    roles = [turn.role for turn in example.turns]
    is_chat = example.kind in (Kind.CHAT, Kind.PROMPT)
    return is_chat and roles in ([Role.USER], [Role.USER, Role.ASSISTANT])

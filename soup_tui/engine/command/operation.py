"""An operation is declared once, and becomes a command, a form, a pipeline step and a Python call."""

import inspect
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Generic, TypeVar

from soup_tui.engine.command.catalog import CATALOG, load_operation
from soup_tui.engine.command.traits import DetachableOptions
from soup_tui.engine.core.decision import REPEAT
from soup_tui.engine.core.dismissed_flags import collecting
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.notebook_output import shown
from soup_tui.engine.core.options import (
    OptionValues,
    Parameter,
    Purpose,
    as_flags,
    build_from_arguments,
    is_set,
    named_files,
    parameters,
    stored_values,
)
from soup_tui.engine.core.output_guard import claim, guarding
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.data.as_file import as_file_name
from soup_tui.engine.data.dataset import Dataset, open_dataset
from soup_tui.engine.data.history.recording import recording
from soup_tui.engine.data.locating.listing import files_behind

R_co = TypeVar("R_co", bound=Result, covariant=True)


def may_replace_outputs(options: object) -> bool:
    """Whether outputs may exist already. A dry run replaces nothing, and a resumed job only its own."""
    return is_set(options, "overwrite", "dry_run", "append", "resume")


def _reflowed(docstring: str) -> str:
    """Put each paragraph on one line, so that whatever shows it can wrap it to its own width."""
    rejoined = re.sub(r"(?<=\w-)\n(?=\w)", "", inspect.cleandoc(docstring))
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in rejoined.split("\n\n"))


class Operation(Generic[R_co]):
    """Decorates `def name(data: Dataset, options: SomeOptions, progress: Progress) -> SomeResult`.

    An operation that reads no dataset leaves out `data`. Its summary and traits are in the catalog, and
    its docstring is the rest of its help.
    """

    def __init__(self, function: Callable[..., R_co]) -> None:
        self._function = function
        self.name = function.__name__
        self.command = self.name.replace("_", "-")

        entry = CATALOG[self.name]
        self.invocation = entry.invocation
        self.summary = entry.summary
        self.traits = entry.traits
        self.description = f"{self.summary}\n\n{_reflowed(function.__doc__ or '')}".strip()

        self.takes_data = "data" in function.__annotations__
        self.options: type = function.__annotations__["options"]
        self.parameters = parameters(self.options)
        self.can_detach = issubclass(self.options, DetachableOptions)

        # These make `help(engine.dedup)` and a notebook's completion work as they do for a function.
        self.__name__ = self.name
        self.__doc__ = "\n".join(
            [self.description, "", *(f"{each.name}: {each.help}" for each in self.parameters)]
        )
        self.__signature__ = self._signature()

    def _signature(self) -> inspect.Signature:
        arguments = []
        if self.takes_data:
            arguments.append(inspect.Parameter("data", inspect.Parameter.POSITIONAL_OR_KEYWORD))
        for each in self.parameters:
            default = inspect.Parameter.empty if each.required else each.default
            arguments.append(inspect.Parameter(each.name, inspect.Parameter.KEYWORD_ONLY, default=default))
        arguments.append(inspect.Parameter("progress", inspect.Parameter.KEYWORD_ONLY, default=SILENT))
        return inspect.Signature(arguments)

    def __call__(self, *arguments: object, progress: Progress = SILENT, **keywords: object) -> R_co:
        """Run it from Python.

        The arguments are in the command line's order: the dataset, which may be anything that `open`
        takes, and then the positional options.
        """
        names = [each.name for each in self.parameters if each.positional]
        if self.takes_data:
            names.insert(0, "data")
        if len(arguments) > len(names) and any(
            each.many and [each.name] == names for each in self.parameters
        ):
            arguments = (arguments,)  # Its only positional is a list, which may be spread out.
        if len(arguments) > len(names):
            raise InputError(
                f"engine.{self.name} takes {count(len(names), 'positional argument')}. "
                "Give its other options as keywords."
            )
        keywords = dict(zip(names, arguments, strict=False)) | keywords
        data = keywords.pop("data", None) if self.takes_data else None
        for each in self.parameters:
            if each.role == "input" and str in each.types and each.name in keywords:
                keywords[each.name] = as_file_name(keywords[each.name])
        options: object = build_from_arguments(self.options, keywords)
        dataset = None
        if self.takes_data:
            dataset = data if isinstance(data, Dataset) else open_dataset(data)
        with shown(progress) as displayed_progress:
            return self.run(dataset, options, displayed_progress)

    def run(self, data: Dataset | None, options: object, progress: Progress) -> R_co:
        """Run it with options that are already built."""
        arguments = (data, options, progress) if self.takes_data else (options, progress)
        token = REPEAT.set(self.as_rule(options))
        try:
            with self.guarded(data, options), self._recorded(data, options), collecting() as dismissed:
                result = self._function(*arguments)
        finally:
            REPEAT.reset(token)
        if dismissed:
            result = replace(result, summary=f"{result.summary} {dismissed.note()}", dismissed=dismissed)
        if data is not None and (note := data.journal.take_private_note()):
            result = replace(result, summary=f"{result.summary} {note}")
        apply_switches = {each.name: True for each in self.parameters_for("apply") if each.is_switch}
        if result.proposal and apply_switches and not is_set(options, "apply"):
            # Applying the proposal later is the same rule as having applied it now.
            rule = self.as_rule(options, **apply_switches)
            return replace(result, proposal=replace(result.proposal, repeat=rule))
        return result

    @contextmanager
    def guarded(self, data: Dataset | None, options: object) -> Iterator[None]:
        """Protect the dataset and the other inputs from being overwritten, and claim the outputs."""
        inputs = files_behind(named_files(options, "input"))
        sources = inputs
        is_raw = False
        if self.takes_data and data is not None:
            sources = data.files
            is_raw = data.options.raw
        with guarding([*sources, *inputs], sources=sources, is_raw=is_raw) as guard:
            claim(*map(Path, named_files(options, "output")), force=may_replace_outputs(options))
            for name in named_files(options, "state"):
                guard.refuse_input(Path(name))
            yield

    def _recorded(self, data: Dataset | None, options: object) -> AbstractContextManager[None]:
        """Record this run in the provenance of the rows that it writes."""
        values = stored_values(options)
        settings: OptionValues = {}
        sources: list[str] = []
        for each in self.parameters:
            if each.name not in values:
                continue
            if each.role == "input" and (each.positional or each.purpose == "source"):
                sources += values[each.name] if each.many else [values[each.name]]
            elif each.role in (None, "input") and each.purpose not in (
                "overwrite",
                "apply",
                "append",
                "resume",
                "upload",
            ):
                settings[each.name] = values[each.name]
        return recording(self.command, settings, data, source_files=files_behind(sources))

    def parameters_for(self, *purposes: Purpose) -> list[Parameter]:
        """Its options that have one of these purposes."""
        return [each for each in self.parameters if each.purpose in purposes]

    def is_rule(self, values: Mapping[str, object]) -> bool:
        """Whether these option values pick rows by content and not by position, and so suit any file."""

        def given(*purposes: Purpose) -> list[object]:
            return [values[each.name] for each in self.parameters_for(*purposes) if values.get(each.name)]

        if given("row_numbers") or not self.traits.is_repeatable:
            return False
        if sql_filters := given("sql_filter"):
            from soup_tui.engine.query.sql import depends_on_place

            return not any(depends_on_place(str(each)) for each in sql_filters)
        return bool(given("apply", "search"))

    def as_rule(self, options: object, **overrides: object) -> str | None:
        """The JSON from which a recipe can repeat this run's decisions, or None if they are not a rule."""
        # Where and whether files are written has no bearing on what is decided.
        about_files = {
            each.name
            for each in self.parameters
            if each.role in ("output", "folder") or each.purpose in ("overwrite", "dry_run")
        }
        values = {name: value for name, value in stored_values(options).items() if name not in about_files}
        values |= overrides
        return json.dumps([self.name, values]) if self.is_rule(values) else None

    def values_to_resume(self, values: OptionValues) -> OptionValues:
        """The option values that continue a run which was started with these."""
        if resume_options := self.parameters_for("resume"):
            return values | {each.name: True for each in resume_options}
        # Such an operation skips its finished work by itself, unless it is told to overwrite it.
        overwrite_options = {each.name for each in self.parameters_for("overwrite")}
        return {name: value for name, value in values.items() if name not in overwrite_options}

    def command_line(self, data: Dataset | None, options: object) -> str:
        """The shell command that does the same as `run(data, options)`."""
        dataset = data.shell_words() if self.takes_data and data is not None else []
        return " ".join([self.invocation, *dataset, *as_flags(options)])

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return load_operation, (self.name,)

    def __repr__(self) -> str:
        return f"<operation {self.name}: {self.summary}>"

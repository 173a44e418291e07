"""One declaration, from which an operation's command, form and Python call are derived."""

import inspect
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, TypeVar

from soup_tui.engine import operations
from soup_tui.engine.curation.decision import REPEAT
from soup_tui.engine.data.dataset import Dataset, open_dataset
from soup_tui.engine.options import as_flags, build, parameters, stored_values
from soup_tui.engine.result import Result
from soup_tui.engine.showing import shown
from soup_tui.engine.work.progress import SILENT, Progress

R = TypeVar("R", bound=Result)
_BY_RULE, _OF_ONE_RUN = {"apply", "fix", "search", "where"}, ("output", "force", "report", "dry_run")


class Operation(Generic[R]):
    """Decorates `def name(data: Dataset, options: SomeOptions, progress: Progress) -> SomeResult`.

    One that works on no dataset leaves out `data`. The docstring's first line is the summary.
    """

    def __init__(self, function: Callable[..., R]) -> None:
        self._function = function
        self.name = self.__name__ = function.__name__
        self.command = self.name.replace("_", "-")
        self.invocation = (
            f"soup-tui {'' if self.name in operations.TOP_LEVEL else 'data '}{operations.verb(self.name)}"
        )
        self.description = inspect.cleandoc(function.__doc__ or "")
        self.summary = self.description.partition("\n")[0]
        self.takes_data = "data" in function.__annotations__
        self.options: type[Any] = function.__annotations__["options"]
        self.can_detach = hasattr(self.options, "DETACHES")
        self.parameters = parameters(self.options)
        self.__doc__ = "\n".join([self.description, "", *(f"{p.name}: {p.about}" for p in self.parameters)])
        argument = inspect.Parameter
        self.__signature__ = inspect.Signature(
            [
                *([argument("data", argument.POSITIONAL_OR_KEYWORD)] if self.takes_data else []),
                *(
                    argument(
                        p.name, argument.KEYWORD_ONLY, default=argument.empty if p.required else p.default
                    )
                    for p in self.parameters
                ),
                argument("progress", argument.KEYWORD_ONLY, default=SILENT),
            ]
        )

    def __call__(self, data: Any = None, *, progress: Progress = SILENT, **values: Any) -> R:
        """The first argument is a Dataset or what `open` takes, or else the operation's positional option."""
        if not self.takes_data:
            given = {each.name: data for each in self.parameters if each.positional and data is not None}
            data, values = None, given | values
        options = build(self.options, values)
        if self.takes_data and not isinstance(data, Dataset):
            data = open_dataset(data)
        with shown(progress) as watched:
            return self.run(data, options, watched)

    def run(self, data: Dataset | None, options: Any, progress: Progress) -> R:
        token = REPEAT.set(self.repeat(options))
        try:
            result = self._function(*([data] if self.takes_data else []), options, progress)
        finally:
            REPEAT.reset(token)
        if result.proposal and getattr(options, "apply", None) is False:
            return replace(result, proposal=replace(result.proposal, repeat=self.repeat(options, apply=True)))
        return result

    def repeat(self, options: Any, **more: Any) -> str | None:
        """For the journal, if these options decide by a rule, which would hold for other rows too."""
        values = {
            key: value for key, value in stored_values(options).items() if key not in _OF_ONE_RUN
        } | more
        return json.dumps([self.name, values]) if values.keys() & _BY_RULE else None

    def command_line(self, data: Dataset | None, options: Any) -> str:
        dataset = data.shell_words() if self.takes_data and data is not None else []
        return " ".join([self.invocation, *dataset, *as_flags(options)])

    def __reduce__(self) -> tuple[Any, ...]:
        return operations.load, (self.name,)

    def __repr__(self) -> str:
        return f"<operation {self.name}: {self.summary}>"

"""One declaration, from which an operation's command, form and Python call are derived."""

import inspect
import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from soup_tui.engine import operations
from soup_tui.engine.data.dataset import Dataset, open_dataset
from soup_tui.engine.options import as_flags, build, parameters
from soup_tui.engine.result import Result
from soup_tui.engine.work.progress import SILENT, Progress

P = TypeVar("P")
R = TypeVar("R", bound=Result)


class Operation(Generic[P, R]):
    """Decorates `def name(data: Dataset, options: SomeOptions, progress: Progress) -> SomeResult`.

    The docstring's first line is the operation's summary.
    """

    def __init__(self, function: Callable[[Dataset, P, Progress], R]) -> None:
        self._function = function
        self.name = self.__name__ = function.__name__
        self.command = self.name.replace("_", "-")
        self.description = inspect.cleandoc(function.__doc__ or "")
        self.summary = self.description.partition("\n")[0]
        self.options: type[P] = function.__annotations__["options"]
        self.parameters = parameters(self.options)
        self.__doc__ = "\n".join([self.description, "", *(f"{p.name}: {p.about}" for p in self.parameters)])
        keyword, empty = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.empty
        self.__signature__ = inspect.Signature(
            [
                inspect.Parameter("data", inspect.Parameter.POSITIONAL_OR_KEYWORD),
                *(
                    inspect.Parameter(p.name, keyword, default=empty if p.required else p.default)
                    for p in self.parameters
                ),
                inspect.Parameter("progress", keyword, default=SILENT),
            ]
        )

    def __call__(
        self, data: Dataset | str | os.PathLike[str], *, progress: Progress = SILENT, **values: Any
    ) -> R:
        options = build(self.options, values)
        return self.run(data if isinstance(data, Dataset) else open_dataset(data), options, progress)

    def run(self, data: Dataset, options: P, progress: Progress) -> R:
        return self._function(data, options, progress)

    def command_line(self, data: Dataset, options: P) -> str:
        return " ".join(["soup-tui data", self.command, *data.shell_words(), *as_flags(options)])

    def __reduce__(self) -> tuple[Any, ...]:
        return operations.load, (self.name,)

    def __repr__(self) -> str:
        return f"<operation {self.name}: {self.summary}>"

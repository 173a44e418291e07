"""argparse, with flags derived from declared options."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, TypeVar

from soup_tui.cli.help_text import HelpFormatter
from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.options import Parameter, build_from_arguments, parameters
from soup_tui.engine.storage.open_options import OpenOptions

T = TypeVar("T")
# Where --config is stored. An operation may have an option named `config` of its own.
CONFIG_FILE = "config_file"
# Where the words after each input-file flag wait until `Parser.parse` assigns them.
_FILE_FLAGS = "file flags"
# An option that is both a positional and a flag needs two destinations. The positional's ends in this.
_POSITIONAL_SUFFIX = " "


def _help_for(parameter: Parameter) -> str:
    text = parameter.help
    default = "" if parameter.default is False else parameter.show(parameter.default)
    if default:
        text += f" Default: {default}."
    return text.replace("%", "%%")


def _metavar_for(parameter: Parameter) -> str:
    """The choices, or the last word of the name: LENGTH for max_length, and GROUP for group_by."""
    return "|".join(parameter.choices) or parameter.label.removesuffix("_by").rpartition("_")[2].upper()


class _InputFiles(argparse.Action):
    """Takes every word up to the next flag, so that a second file is never mistaken for the dataset.

    `Parser.parse` then decides what those words are.
    """

    def __init__(self, parameter: Parameter, **keywords: Any) -> None:
        super().__init__(nargs="+", **keywords)
        self.parameter = parameter
        self.is_for_one_file = not parameter.many

    def __call__(self, _: object, given: argparse.Namespace, words: object, flag: str | None = None) -> None:
        vars(given).setdefault(_FILE_FLAGS, []).append((self.parameter, words))


class _Once(argparse.Action):
    """Refuses a repeated flag, of which argparse would silently keep only the last."""

    def __call__(self, _: object, given: argparse.Namespace, text: object, flag: str | None = None) -> None:
        if self.dest in given:
            raise InputError(f"{flag} can be given only once. Run the command again for the second.")
        setattr(given, self.dest, text)


class Parser(argparse.ArgumentParser):
    """A parser that raises InputError instead of exiting, and that can add flags from an options class."""

    def __init__(self, prog: str, description: str, *, usage: str | None = None) -> None:
        super().__init__(prog, usage, description, formatter_class=HelpFormatter, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}; see `{self.prog} --help`.")

    def parse(self, arguments: list[str]) -> argparse.Namespace:
        """Parse an operation's arguments, in which flags and positionals may come in any order."""
        given, unknown = self.parse_known_intermixed_args(arguments)
        if unknown:
            self._refuse_unknown(unknown)
        file_flags: list[tuple[Parameter, list[str]]] = vars(given).pop(_FILE_FLAGS, [])
        self._take_trailing_positional(given, file_flags)
        for parameter, words in file_flags:
            if parameter.many:
                names = (name for word in words for name in parameter.items_of(word))
                vars(given).setdefault(parameter.name, []).extend(names)
            elif len(words) > 1 or parameter.name in given:
                self.error(f"one file goes with {parameter.flag}, and more were given")
            else:
                setattr(given, parameter.name, words[0])
        return given

    def _refuse_unknown(self, words: list[str]) -> NoReturn:
        for word in words:
            if word.startswith("--"):
                flag = word.partition("=")[0]  # Its value may be a secret.
                hint = suggestion(flag, self._option_string_actions)
                raise InputError(f"There is no option {flag}{hint} See `{self.prog} --help`.")
        self.error(f"unrecognized arguments: {' '.join(words)}")

    def _take_trailing_positional(
        self, given: argparse.Namespace, file_flags: list[tuple[Parameter, list[str]]]
    ) -> None:
        """Find a dataset that stands after a file flag, as in `--against test.jsonl train.jsonl`."""
        with_extra_words = [(parameter, words) for parameter, words in file_flags if len(words) > 1]
        positional = self._missing_positional(given)
        if not with_extra_words or not positional:
            return
        parameter, words = with_extra_words[-1]
        if parameter.many and (len(words) > 2 or len(with_extra_words) > 1):
            self.error(f"name the dataset before {parameter.flag}, to tell it from that flag's files")
        if positional.nargs == "*":
            setattr(given, positional.dest, words[1:])
            del words[1:]
        else:
            setattr(given, positional.dest, words.pop())

    def _missing_positional(self, given: argparse.Namespace) -> argparse.Action | None:
        """The first positional that has no value: not in its place, as a flag, or from a config file."""
        for positional in self._get_positional_actions():
            flag = "input" if positional.dest == "paths" else positional.dest.removesuffix(_POSITIONAL_SUFFIX)
            if not any(vars(given).get(name) for name in (positional.dest, flag, CONFIG_FILE)):
                return positional
        return None

    def add_options(
        self, options_class: type, group: "argparse._ArgumentGroup | None" = None, *, positionals: bool = True
    ) -> None:
        """Add a flag for each option. Without `positionals`, a positional option is only a flag."""
        for parameter in parameters(options_class):
            names = (parameter.short, parameter.flag, *parameter.aliases)
            # An operation's own flag outranks an alias for opening its dataset.
            flags = [flag for flag in names if flag and flag not in self._option_string_actions]
            if not flags:
                continue
            keywords: dict[str, Any] = {"default": argparse.SUPPRESS, "help": _help_for(parameter)}
            if parameter.is_switch:
                keywords["action"] = (
                    "store_true" if parameter.default is False else argparse.BooleanOptionalAction
                )
            else:
                keywords["metavar"] = _metavar_for(parameter)
                keywords["required"] = parameter.required and not parameter.positional
            if parameter.positional and positionals:
                self.add_argument(
                    parameter.name + _POSITIONAL_SUFFIX,
                    nargs="*" if parameter.many else "?",
                    metavar=_metavar_for(parameter),
                    help=_help_for(parameter),
                )
                keywords["help"] = "The same, as a flag."
                keywords["action"] = "append" if parameter.many else "store"
            elif parameter.role == "input" and not parameter.positional:
                keywords |= {"action": _InputFiles, "parameter": parameter}
            elif parameter.many:
                keywords |= {"action": "extend", "type": parameter.items_of}
            elif parameter.verbatim:
                keywords["action"] = _Once
            elif parameter.when_bare:
                keywords |= {"nargs": "?", "const": parameter.when_bare}
            (group or self).add_argument(*flags, dest=parameter.name, **keywords)

    def add_ray(self) -> None:
        self.add_argument(
            "--ray",
            nargs="?",
            const="auto",
            metavar="ADDRESS",
            help="Process rows on the Ray cluster at HOST:PORT; by default, this machine's cluster.",
        )

    def add_dataset(self, input_aliases: Sequence[str] = ()) -> None:
        """Add the dataset's paths, and the flags that say how to open it."""
        group = self.add_argument_group("the dataset")
        group.add_argument(
            "paths",
            nargs="*",
            metavar="PATH",
            help="Files, folders, globs, URIs, a Hub name, or - for stdin.",
        )
        group.add_argument(
            "--input",
            *input_aliases,
            action="append",
            default=[],
            metavar="PATH",
            help="The same, as a flag.",
        )
        self.add_options(OpenOptions, group)

    @property
    def arguments(self) -> list[argparse.Action]:
        """Every flag and positional, apart from --help."""
        return [action for action in self._actions if action.dest != "help"]

    def completions(self, previous: str, word: str) -> list[str]:
        """The words that a shell may offer for `word`, which follows `previous`."""
        if word.startswith("-"):
            return [flag for flag in self._option_string_actions if flag.startswith("--")]
        previous_flag = self._option_string_actions.get(previous)
        if previous_flag and previous_flag.nargs != 0:
            choices = str(previous_flag.metavar).split("|")
            return choices if len(choices) > 1 else []
        if self.prog.endswith(f" {previous}"):  # It is the command's first argument.
            return [choice for action in self._get_positional_actions() for choice in action.choices or ()]
        return []


def options_from(
    given: argparse.Namespace, options_class: type[T], config: Mapping[str, object] | None = None
) -> T:
    """Build options from parsed arguments, which override the values of a config file."""
    passed = {name: value for name, value in vars(given).items() if value not in (None, [])}
    arguments = {}
    for parameter in parameters(options_class):
        if parameter.name in passed:
            arguments[parameter.name] = passed[parameter.name]
        positional = passed.get(parameter.name + _POSITIONAL_SUFFIX)
        if isinstance(positional, list):
            arguments[parameter.name] = [*passed.get(parameter.name, []), *positional]
        elif positional is not None:
            arguments[parameter.name] = positional
    return build_from_arguments(options_class, arguments, config)

"""The entry point: picks the command, and turns every failure into a message and an exit code."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from soup_tui.engine.command.catalog import top_level_verbs
from soup_tui.engine.core.errors import SoupError, explain
from soup_tui.engine.core.text import safe
from soup_tui.engine.core.wording import command_line_wording
from soup_tui.engine.runtime.child_process import tune_for_interface

# Each is an operation, or a module here with a `main` that is imported only when it is asked for.
COMMANDS = {
    "data": "inspect, validate, dedup, convert, split or generate a dataset",
    "train": "fine-tune a model from a soup.yaml config",
    "runs": "list, show, follow, stop, resume or compare training runs",
    "eval": "compare a run's model with its base on held-out rows",
    "blame": "find the training rows behind a run's wrong replies",
    "blind-review": "judge a run's replies against its baseline's, for a win rate",
    "export": "write a run's model for transformers, llama.cpp, Ollama or vLLM",
    "verify": "check that a server runs a run's model as it was trained",
    "jobs": "list, show, stop or resume background data jobs",
    "providers": "list, save or remove the LLM providers that commands pick by name",
    "ingest": "import production LLM traces as conversations",
    "prune-prompt": "remove a shared prompt prefix, such as a system prompt",
    "build": "build datasets from a YAML manifest of transforms",
    "migrate": "convert a LLaMA-Factory, Axolotl or Unsloth config",
    "expect": "test a dataset against expectations, as a gate for CI",
    "demo": "try the app on bundled example data",
    "completion": "print the shell completion script for bash, zsh or fish",
}
# A shell reports a death by signal as this plus the signal's number.
_SIGNAL_EXIT_BASE = 128


def _dispatch(arguments: list[str]) -> int:
    if arguments and arguments[0] in COMMANDS:
        command, *arguments = arguments
    else:
        command = "app"
    if operation_name := top_level_verbs().get(command):
        from soup_tui.cli.operation_command import run_operation

        return run_operation(operation_name, arguments)
    exit_code: int = import_module(f"soup_tui.cli.{command}").main(arguments)
    return exit_code


def main(arguments: Sequence[str]) -> int:
    try:
        with command_line_wording():
            exit_code = _dispatch(list(arguments))
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as head, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _SIGNAL_EXIT_BASE + signal.SIGPIPE
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return _SIGNAL_EXIT_BASE + signal.SIGINT
    except Exception as error:
        if os.environ.get("SOUP_TUI_DEBUG"):
            raise
        print(f"error: {safe(explain(error)).expandtabs(1)}", file=sys.stderr)
        return error.exit_code if isinstance(error, SoupError) else 1
    return exit_code


def run() -> None:
    """The `soup-tui` program."""
    tune_for_interface()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    exit_code = main(sys.argv[1:])
    # Otherwise Python scans every object for cycles as it exits, which is much of a short command's time.
    gc.freeze()
    sys.exit(exit_code)

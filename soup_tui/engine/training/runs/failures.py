"""Explains why a run failed: from an exception, or from what a dead process left behind."""

import re
import socket
from contextlib import suppress
from pathlib import Path

import psutil

from soup_tui.engine.core.errors import (
    InputError,
    SoupError,
    disk_full_message,
    explain,
    is_disk_full,
    is_out_of_memory,
)
from soup_tui.engine.core.files import is_nearly_full
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.plan import Plan, memory_advice
from soup_tui.engine.training.runs.state import RunState
from soup_tui.engine.training.soup_yaml import load_config

# How faulthandler reports a crash in the log.
_CRASH = re.compile(r"Fatal Python error: (.*)")


def explain_error(error: Exception, folder: Path, config: Config | None, plan: Plan | None) -> str:
    """The message for an exception that ended the run in this folder."""
    if config and plan and is_out_of_memory(error):
        return f"Out of memory: {memory_advice(config, plan)}."
    if not isinstance(error, SoupError) and (is_disk_full(error) or is_nearly_full(folder)):
        # torch reports a full disk as a stream error, and names no file.
        return disk_full_message(getattr(error, "filename", None) or f"in {folder}")
    return explain(error)


def explain_death(folder: Path, state_file: Path, config_file: Path, log_tail: str, state: RunState) -> str:
    """The likeliest reason why a run's process ended without recording one."""
    ran_here = state.host in ("", socket.gethostname())
    if ran_here and psutil.boot_time() > state_file.stat().st_mtime:
        return "The training process died when its machine restarted. Resume the run."
    if is_nearly_full(folder):
        return disk_full_message(f"in {folder}")
    crash = _CRASH.search(log_tail)
    if crash:
        return f"The training process died in a crash: {crash[1]}. Its log has the traceback."
    message = "The training process died: it was killed, perhaps by the system for lack of memory."
    if not ran_here:
        message = (
            f"The training process on {state.host} died: its machine went down, or it was killed, "
            "perhaps for lack of memory."
        )
    if state.plan:
        with suppress(InputError):
            message += f" To use less, {memory_advice(load_config(config_file), state.plan)}."
    return message

"""The user's own checks: registered in Python, declared as entry points, or listed in SOUP_TUI_CHECKS."""

import os
import runpy
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from soup_tui.engine.checks.builtin import builtin_checks
from soup_tui.engine.checks.check import Found, Rule
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.thresholds import RuleContext
from soup_tui.engine.core.errors import InputError, explain
from soup_tui.engine.core.options import values_of

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

T = TypeVar("T")

_ENTRY_POINT_GROUP = "soup_tui.checks"
_VARIABLE = "SOUP_TUI_CHECKS"

_registered: dict[str, Rule] = {}
_registered_in_python: list[str] = []


def register_check(check: T) -> T:
    """Add a check of your own. It works as a decorator too.

    It has a `name`, a `kind` of drop or flag, and `triggered(instruction, input, output, cfg)`, which may
    return the offending text. A plain function with those arguments is a flag.
    """
    _registered_in_python.append(_register(check))
    return check


def user_rules() -> dict[str, Rule]:
    """The user's checks by name."""
    _load_installed()
    return dict(_registered)


def needs_this_process() -> bool:
    """Whether some check was registered only in this process, so that a worker could not run it."""
    _load_installed()
    return bool(_registered_in_python)


def _register(given: object) -> str:
    check = given() if isinstance(given, type) else given
    name = str(getattr(check, "name", None) or getattr(check, "__name__", type(check).__name__))
    triggered = getattr(check, "triggered", check)
    kind = getattr(check, "kind", "flag")
    if kind not in ("drop", "flag") or not callable(triggered):
        raise InputError(f"The check {name} needs a kind of drop or flag, and a method named triggered.")
    # A rule may share its name with a check of another stage, so that a new one breaks no user's code.
    if name in _registered or isinstance(builtin_checks().get(name), Rule):
        raise InputError(f"There is already a check named {name}. Give yours another name.")
    docstring = check.__doc__ or f"it fails the check {name}"
    _registered[name] = Rule(
        name,
        docstring.strip().partition("\n")[0].rstrip("."),
        find=partial(_run_user_check, name, triggered),
        needs=None,
        drops=kind == "drop",
        normal_in="a normal trait of this dataset",
        in_qc=True,
    )
    return name


def _run_user_check(
    name: str, triggered: Callable[..., object], sample: Sample, context: RuleContext
) -> Found:
    output = sample.reply or ("" if sample.example else sample.body)
    thresholds = context.thresholds
    purities = {"script_drop": thresholds.purity_to_drop, "script_flag": thresholds.purity_to_flag}
    config = {**values_of(thresholds), **purities, **context.user_config}
    try:
        found = triggered(sample.instruction, sample.input, output, config)
    except Exception as error:
        raise InputError(f"The check {name} failed on row {sample.row.number:,}: {explain(error)}") from error
    return [found] if found and isinstance(found, str) else bool(found)


@cache
def _load_installed() -> None:
    from importlib.metadata import entry_points

    registered_before = len(_registered_in_python)
    listed = filter(None, os.environ.get(_VARIABLE, "").split(os.pathsep))
    sources: list[EntryPoint | str] = [*entry_points(group=_ENTRY_POINT_GROUP), *listed]
    for source in sources:
        try:
            _load(source)
        except Exception as error:  # Loading runs the user's code.
            where = source if isinstance(source, str) else source.value
            raise InputError(f"The checks in {where} cannot be loaded: {explain(error)}") from error
    # A worker loads these for itself.
    del _registered_in_python[registered_before:]


def _load(source: "EntryPoint | str") -> None:
    if isinstance(source, str):
        if source.endswith(".py"):
            runpy.run_path(source)
        else:
            import_module(source)
        return
    count_before = len(_registered)
    loaded = source.load()
    has_registered_itself = len(_registered) > count_before
    if not has_registered_itself and callable(getattr(loaded, "triggered", loaded)):
        _register(loaded)

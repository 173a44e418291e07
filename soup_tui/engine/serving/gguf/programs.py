"""Finds the programs of llama.cpp and Ollama that the user has."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.wording import option_name

SCRIPT = "convert_hf_to_gguf.py"
CHECKOUT_VARIABLES = ("LLAMA_CPP_DIR", "LLAMA_CPP_PATH")


@dataclass(frozen=True, kw_only=True)
class Programs:
    """Each is an absolute path, or None if it was not found."""

    script: Path | None
    llama_quantize: Path | None
    llama_tokenize: Path | None
    ollama: Path | None


def find_programs(llama_cpp: Path | None) -> Programs:
    """`llama_cpp` is a checkout or its script. What that has comes before what is on the PATH."""
    script = _named_script(llama_cpp) or _script_near_path()
    folders = _path_folders()
    if script:
        checkout = script.parent
        folders = [*sorted(checkout.glob("build*/bin")), checkout, *folders]
    return Programs(
        script=script,
        llama_quantize=_which("llama-quantize", folders),
        llama_tokenize=_which("llama-tokenize", folders),
        ollama=_which("ollama", _path_folders()),
    )


def _named_script(llama_cpp: Path | None) -> Path | None:
    if llama_cpp:
        return _script_in(str(llama_cpp), option_name("llama_cpp"))
    for variable in CHECKOUT_VARIABLES:
        if location := os.environ.get(variable):
            return _script_in(location, variable)
    return None


def _script_in(location: str, given_as: str) -> Path:
    path = Path(os.path.expanduser(location)).resolve()  # noqa: PTH111 - a Path would raise on an unknown user
    script = path if path.name == SCRIPT else path / SCRIPT
    if not script.is_file():
        raise InputError(
            f"{given_as} names {location}, which has no {SCRIPT}. "
            "Give the top folder of a checkout of llama.cpp."
        )
    return script


def _script_near_path() -> Path | None:
    scripts = (folder / SCRIPT for folder in _likely_checkouts())
    return next((script.resolve() for script in scripts if os.path.isfile(script)), None)  # noqa: PTH113 - a Path would raise on an unreadable folder


def _likely_checkouts() -> Iterator[Path]:
    folders = _path_folders()
    yield from folders
    for name in ("llama-quantize", "llama-server"):
        if program := _which(name, folders):
            folder = program.resolve().parent
            yield folder
            # CMake puts the programs in CHECKOUT/build/bin.
            if folder.name == "bin" and folder.parent.name.startswith("build"):
                yield folder.parent.parent


def _path_folders() -> list[Path]:
    # A relative entry, or an empty one, would run whatever lies in the current folder.
    return [folder for folder in map(Path, os.get_exec_path()) if folder.is_absolute()]


def _which(name: str, folders: list[Path]) -> Path | None:
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    return Path(found) if found else None

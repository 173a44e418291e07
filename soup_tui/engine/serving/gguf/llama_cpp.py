"""Runs llama.cpp's converter, quantizer and tokenizer. Their logs go beside the files that they work on."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from soup_tui.engine.core.errors import SoupError, explain
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.serving.gguf.errors import CannotConvertError
from soup_tui.engine.serving.gguf.tethered_process import TetheredProcess, last_line

_HELP_SECONDS = 60


def convert(script: Path, model_folder: Path, target: Path, file_type: str, progress: Progress) -> None:
    """Raises CannotConvertError if the script fails."""
    python = _python_for(script.parent)
    command: list[str | Path] = [
        python,
        script,
        model_folder,
        "--outfile",
        target,
        "--outtype",
        file_type.lower(),
    ]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    with TetheredProcess(command, target.with_suffix(".log"), environment) as process:
        exit_code = process.wait("Converting with llama.cpp", progress)
    if exit_code or not target.is_file():
        raise CannotConvertError(f"llama.cpp's converter {_cause(process.output, python, script.parent)}")


def _python_for(checkout: Path) -> Path:
    own = (checkout / name / "bin" / "python" for name in (".venv", "venv"))
    return next((python for python in own if python.is_file()), Path(sys.executable))


def _cause(output: str, python: Path, checkout: Path) -> str:
    """The script has one exit code for every failure, so only its text tells them apart."""
    update = f"A newer one may: run `git pull` in {checkout}."
    reason = last_line(output)
    if "pre-tokenizer was not recognized" in reason:
        return (
            "does not know this model's tokenizer. It recognises a tokenizer by a hash of how it splits "
            f"a sample text, so a new or changed one is unknown to it. {update}"
        )
    if unsupported := re.search(r"Model (\w+) is not supported", reason):
        return f"does not support {unsupported[1]}. {update}"
    if missing := re.search(r"No module named '(\w+)", reason):
        return (
            f"needs the Python package {missing[1]}, which {python} lacks. Install it there, or run "
            f"`python -m venv .venv && .venv/bin/pip install -r requirements.txt` in {checkout}."
        )
    return f"failed: {reason}."


def quantization_types(llama_quantize: Path) -> list[str]:
    """The file types that this build can write."""
    try:
        done = subprocess.run(
            [llama_quantize, "--help"], capture_output=True, text=True, timeout=_HELP_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SoupError(f"llama-quantize cannot be run: {explain(error)}") from None
    file_types = re.findall(r"^\s*\d+\s+or\s+(\w+)\s*:", done.stdout, re.MULTILINE)
    if not file_types:
        raise SoupError(
            f"{llama_quantize} does not run: {last_line(done.stderr)}. Build or install it again."
        )
    return file_types


def quantize(llama_quantize: Path, source: Path, target: Path, file_type: str, progress: Progress) -> None:
    with TetheredProcess([llama_quantize, source, target, file_type], source.with_suffix(".log")) as process:
        exit_code = process.wait(f"Quantizing to {file_type}", progress)
    if exit_code:
        # Its last line says only that it failed.
        reasons = re.findall(r"failed to quantize: (.*)", process.output)
        reason = reasons[0] if reasons else last_line(process.output)
        raise SoupError(f"llama-quantize could not write {file_type}: {reason}.")


def tokenize(llama_tokenize: Path, model: Path, text: str, progress: Progress) -> list[int]:
    """The ids of `text`, with no BOS added."""
    # Standard input would lose the text's last line break, and an argument would show it to other users.
    text_file = model.with_suffix(".txt")
    text_file.write_bytes(text.encode())
    command: list[str | Path] = [
        llama_tokenize,
        "-m",
        model,
        "-f",
        text_file,
        "--ids",
        "--no-bos",
        "--no-escape",
    ]
    with TetheredProcess(command, model.with_suffix(".log")) as process:
        exit_code = process.wait("Checking the tokenizer", progress)
    ids = re.search(r"^\[[\d, ]*\]$", process.output, re.MULTILINE)
    if exit_code or not ids:
        reasons = re.findall(r"error loading model: (.*)", process.output)
        reason = reasons[0] if reasons else last_line(process.output)
        raise SoupError(f"llama-tokenize cannot use the converted tokenizer: {reason}.")
    return list(json.loads(ids[0]))

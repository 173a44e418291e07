from pathlib import Path

import pytest

from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.serving.gguf.conversion import GgufConverter, NoConverterError

SCRIPT = "convert_hf_to_gguf.py"


def executable(path, text="exit 0"):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.fixture(autouse=True)
def own_path(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


def test_with_no_converter_the_error_says_how_to_get_either():
    with pytest.raises(NoConverterError, match=r"git clone .*llama\.cpp.*ollama\.com") as error:
        GgufConverter.find(None, None)
    assert isinstance(error.value, SoupError)


@pytest.mark.parametrize("path", ["", ".", ":/nowhere", "bin"])
def test_nothing_is_run_because_it_is_in_the_current_folder(monkeypatch, path):
    for name in (SCRIPT, "ollama", f"bin/{SCRIPT}"):
        executable(name)
    monkeypatch.setenv("PATH", path)
    with pytest.raises(NoConverterError):
        GgufConverter.find(None, None)


def test_a_checkout_is_found_by_option_then_variable_then_path(monkeypatch):
    scripts = {name: executable(f"{name}/{SCRIPT}") for name in ("option", "variable", "built")}
    Path("bin").mkdir()
    Path("bin/llama-server").symlink_to(executable("built/build/bin/llama-server"))
    quantize = executable("built/build/bin/llama-quantize")
    programs = GgufConverter.find(None, None).programs
    assert (programs.script, programs.llama_quantize) == (scripts["built"], quantize)
    monkeypatch.setenv("LLAMA_CPP_DIR", "variable")
    assert GgufConverter.find(None, None).programs.script == scripts["variable"]
    assert GgufConverter.find(Path("option"), None).programs.script == scripts["option"]


def test_a_named_folder_that_is_no_checkout_is_refused_even_with_ollama():
    executable("bin/ollama")
    with pytest.raises(InputError, match=f"names bin, which has no {SCRIPT}"):
        GgufConverter.find(Path("bin"), None)


@pytest.mark.parametrize(
    ("converter", "possible", "impossible"),
    [
        (SCRIPT, {"Q8_0": "Q8_0", "fp16": "F16"}, "q4_k_m"),
        ("ollama", {"q4_K_M": "Q4_K_M", "q4_k": "Q4_K_M", "bf16": "BF16"}, "q5_k_m"),
    ],
)
def test_without_llama_quantize_only_the_converters_own_types_are_accepted(converter, possible, impossible):
    executable(f"bin/{converter}")
    assert {quant: GgufConverter.find(None, quant).quant for quant in possible} == possible
    with pytest.raises(InputError, match="llama-quantize on the PATH"):
        GgufConverter.find(None, impossible)


def test_a_llama_quantize_that_does_not_run_is_named():
    executable("bin/ollama")
    executable("bin/llama-quantize", "echo libggml.so is missing >&2; exit 127")
    with pytest.raises(SoupError, match=r"llama-quantize does not run: libggml\.so is missing"):
        GgufConverter.find(None, "q8_0")

"""The path through a checkout of llama.cpp, with a stand-in for its script."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from gguf import GGUFReader, TokenType
from safetensors.numpy import save_file
from tokenizers import pre_tokenizers

from soup_tui.engine.core.errors import CancelledError, SoupError
from soup_tui.engine.core.findings import Severity
from soup_tui.engine.core.progress import Progress
from tests.gguf_models import (
    byte_level,
    convert,
    metadata,
    only_programs,
    save_tokenizer,
    sentencepiece,
    split_by,
)
from tests.tiny import CHATML

pytestmark = pytest.mark.slow

# As the real script may, it guesses the pre-tokenizer and names the folder that it read.
STAND_IN = """
import sys
import gguf, numpy as np
folder, _, target, _, file_type = sys.argv[1:]
writer = gguf.GGUFWriter(target, "llama")
writer.add_file_type({"f32": 0, "f16": 1, "q8_0": 7}[file_type])
writer.add_string("general.base_model.0.name", folder)
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("default")
writer.add_token_types([1] * 448)
writer.add_add_eos_token(True)
writer.add_eot_token_id(7)
writer.add_tensor("output_norm.weight", np.arange(3, dtype="f4"))
writer.add_tensor("token_embd.weight", np.arange(448 * 3, dtype="f4").reshape(448, 3))
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
"""
SLEEPER = """
import os, pathlib, time
pathlib.Path("pid.new").write_text(str(os.getpid()))
os.rename("pid.new", "pid")
time.sleep(60)
"""


def write_script(text):
    Path("llama.cpp/convert_hf_to_gguf.py").write_text(text)


@pytest.fixture(autouse=True)
def checkout(monkeypatch):
    only_programs(monkeypatch)
    for folder in ("llama.cpp", "model"):
        Path(folder).mkdir()
    write_script(STAND_IN)
    monkeypatch.setenv("LLAMA_CPP_DIR", "llama.cpp")
    Path("model/config.json").write_text(json.dumps({"model_type": "llama"}))
    save_file({"weight": np.zeros(4, "f4")}, "model/model.safetensors")


def test_the_file_has_the_runs_prompt_stops_and_sampling_and_no_path(tmp_path):
    sampling = {"do_sample": True, "temperature": 0.5, "top_k": 20}
    prompt_format = save_tokenizer("model", system_prompt="Be brief.", generation_config=sampling)
    prompt_format = replace(prompt_format, stop_ids=(5, *prompt_format.stop_ids, 6, 8))
    report = convert(prompt_format, name="my-model")

    assert (report.converter, report.file_type, report.notes) == ("llama.cpp", "F32", ())
    assert [finding.check for finding in report.findings] == ["gguf_stop_tokens"]
    keys = metadata()
    assert keys["general.name"] == "my-model"
    assert keys["tokenizer.chat_template"] == prompt_format.chat_template
    assert "Be brief." in keys["tokenizer.chat_template"]
    stops = [keys[f"tokenizer.ggml.{name}_token_id"] for name in ("eos", "eot", "eom")]
    assert stops == list(prompt_format.stop_ids[:3])
    assert (keys["general.sampling.temp"], keys["general.sampling.top_k"]) == (0.5, 20)
    assert keys["tokenizer.ggml.pre"] == "gpt-2"
    assert not keys["tokenizer.ggml.add_bos_token"]
    assert not keys["tokenizer.ggml.add_eos_token"]
    assert str(tmp_path).encode() not in Path("tiny.gguf").read_bytes()
    assert GGUFReader("tiny.gguf").tensors[1].data.tolist() == np.arange(448 * 3).reshape(448, 3).tolist()
    assert sorted(path.name for path in Path().iterdir()) == ["bin", "llama.cpp", "model", "tiny.gguf"]


def test_a_template_that_writes_eos_token_still_gets_the_tokenizers():
    prompt_format = save_tokenizer("model", template=CHATML.replace("<|im_end|>", "{{ eos_token }}"))
    [eos_id] = prompt_format.stop_ids
    assert convert(replace(prompt_format, stop_ids=(5, eos_id)), "q8_0").file_type == "Q8_0"
    keys = metadata()
    assert (keys["tokenizer.ggml.eos_token_id"], keys["tokenizer.ggml.eot_token_id"]) == (eos_id, 5)


def test_a_sentencepiece_vocabulary_has_its_added_tokens_and_is_said_to_be_unchecked():
    backend = sentencepiece()
    backend.add_tokens(["<think>"])
    [finding] = convert(save_tokenizer("model", backend), name="phi3-distilled").findings
    assert (finding.severity, "was not checked" in finding.message) == (Severity.MINOR, True)
    keys = metadata()
    types = dict(zip(keys["tokenizer.ggml.tokens"], keys["tokenizer.ggml.token_type"], strict=True))
    assert [TokenType(types[token]).name for token in ("<think>", "<|im_end|>", "<0x0A>", "[PAD447]")] == [
        "USER_DEFINED",
        "CONTROL",
        "BYTE",
        "UNUSED",
    ]
    # Under the other name, llama.cpp would look for Phi-3's tokens and crash.
    assert keys["general.name"] == "phi 3-distilled"


@pytest.mark.parametrize(
    "pre_tokenizer", [split_by(r"\S{1,2}"), pre_tokenizers.ByteLevel(add_prefix_space=True)]
)
def test_a_pre_tokenizer_that_gguf_cannot_name_is_a_major_finding(pre_tokenizer):
    [finding] = convert(save_tokenizer("model", byte_level(pre_tokenizer))).findings
    assert (finding.check, finding.severity) == ("gguf_tokenizer", Severity.MAJOR)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("raise NotImplementedError('BPE pre-tokenizer was not recognized - update')", "by a hash"),
        ("exit('ERROR:hf-to-gguf:Model NewForCausalLM is not supported')", "not support NewForCausalLM"),
        ("import not_installed", "needs the Python package not_installed"),
        ("import os; os.kill(os.getpid(), 9)", "lack of memory"),
        ("import sys; open(sys.argv[3], 'w').write('junk' * 9)", "cannot be read"),
    ],
)
def test_a_failure_of_the_script_is_explained(script, message):
    write_script(script)
    with pytest.raises(SoupError, match=message):
        convert(save_tokenizer("model"))
    assert not Path("tiny.gguf").exists()


def test_the_checkouts_own_python_runs_the_script():
    python = Path("llama.cpp/.venv/bin/python")
    python.parent.mkdir(parents=True)
    python.write_text("#!/bin/sh\necho its own Python; exit 1")
    python.chmod(0o755)
    with pytest.raises(SoupError, match="its own Python"):
        convert(save_tokenizer("model"))


def test_a_tokenizer_that_llama_cpp_cannot_load_is_a_major_finding():
    Path("bin/llama-tokenize").write_text(
        "#!/bin/sh\necho error loading model: unknown pre-tokenizer; exit 1"
    )
    Path("bin/llama-tokenize").chmod(0o755)
    [finding] = convert(save_tokenizer("model")).findings
    assert finding.severity == Severity.MAJOR
    assert "unknown pre-tokenizer" in finding.message


def test_cancelling_ends_the_script():
    write_script(SLEEPER)
    with pytest.raises(CancelledError):
        convert(save_tokenizer("model"), progress=Progress(is_cancelled=Path("pid").exists))
    assert not psutil.pid_exists(int(Path("pid").read_text()))


def test_a_program_ends_when_its_parent_is_killed():
    parent = subprocess.Popen(
        [
            sys.executable,
            "-c",
            "import pathlib, sys, time\n"
            "from soup_tui.engine.serving.gguf.tethered_process import TetheredProcess\n"
            f"with TetheredProcess([sys.executable, '-c', {SLEEPER!r}], pathlib.Path('log')): time.sleep(60)",
        ]
    )
    while not Path("pid").exists():
        assert parent.poll() is None
        time.sleep(0.02)
    program = psutil.Process(int(Path("pid").read_text()))
    os.kill(parent.pid, signal.SIGKILL)
    parent.wait()
    program.wait(10)
    assert not program.is_running()

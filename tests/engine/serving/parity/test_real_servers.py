"""A run is exported and served by real programs. It passes, and each fault that is put in is named."""

import re
from pathlib import Path

import pytest

from soup_tui import engine
from tests.real_servers import llama_server, ollama_server, program, transformers_server
from tests.support import SMOLLM2, chat, write
from tests.training import config, trained

pytestmark = pytest.mark.slow

ONE_THREAD = ("--threads", "1")


@pytest.fixture
def exported(cli, classifier_run):
    """The GGUF file of an export for Ollama."""
    program("ollama")
    shown = cli("export", "run", "--format", "ollama", "-o", "export")
    assert shown.code == 0, shown.err
    return next(Path("export").glob("*.gguf")).absolute()


def causes(url, **options):
    result = engine.verify(run="run", provider="server", base_url=url, limit=3, max_tokens=12, **options)
    return [finding.check for finding in result.findings]


def test_ollama_and_llama_server(exported, tmp_path):
    modelfile = Path("export/Modelfile").read_text() + "\nPARAMETER num_thread 1\n"
    modelfiles = {
        "right": modelfile,
        "missing_template": f"FROM {exported}\nTEMPLATE {{{{ .Prompt }}}}\nPARAMETER num_thread 1\n",
        "doubled_bos": re.sub('TEMPLATE "+', r"\g<0><s>", modelfile),
        "wrong_stop_token": modelfile + "PARAMETER stop i\n",
    }
    with ollama_server(tmp_path) as ollama:
        for name, text in modelfiles.items():
            Path("export/Changed").write_text(text)
            ollama.create(name, Path("export/Changed").absolute())
            assert causes(ollama.url, model=name) == ([] if name == "right" else [name])
        Path("export/Changed").write_text(modelfile + "PARAMETER num_predict 1\n")
        ollama.create("short", Path("export/Changed").absolute())
        assert causes(ollama.url, model="short") == ["wrong_stop_token"]

    flags = {
        None: (),
        "doubled_bos": ("--override-kv", "tokenizer.ggml.add_bos_token=bool:true"),
        "wrong_stop_token": ("--ignore-eos",),
    }
    for cause, fault in flags.items():
        with llama_server(exported, tmp_path, *ONE_THREAD, *fault) as url:
            assert causes(url) == ([cause] if cause else [])


def test_a_tuned_smollm2_passes_on_every_server_and_its_base_does_not(smollm2, inline_models, tmp_path):
    program("ollama")
    rows = [chat(f"What is {number} plus {number + 11}?", f"Sum: {2 * number + 11}") for number in range(24)]
    write(rows)
    trained(config(SMOLLM2, data={"val_split": 0.25}, max_steps=6, lr=0.001) | {"output": "run"})
    engine.export_model("run", format="ollama", output="export")
    engine.export_model("run", format="merged", output="merged")

    with ollama_server(tmp_path) as ollama:
        modelfile = Path("export/Modelfile").absolute()
        modelfile.write_text(modelfile.read_text() + "PARAMETER num_thread 1\n")
        ollama.create("tuned", modelfile)
        assert causes(ollama.url, model="tuned") == []
    with llama_server(next(Path("export").glob("*.gguf")), tmp_path, *ONE_THREAD) as url:
        assert causes(url) == []
    # Few CPUs are quick in bf16.
    with transformers_server("merged", tmp_path, "--dtype", "float32") as url:
        assert causes(url, model="merged") == []
    with transformers_server(SMOLLM2, tmp_path, "--dtype", "float32") as url:
        assert causes(url, model=SMOLLM2) == ["adapter_not_applied"]


def test_llama_server_forces_arguments_into_the_order_of_their_schema(tiny_model, inline_models, tmp_path):
    program("ollama")
    parameters = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}
    tool = {
        "type": "function",
        "function": {
            "name": "add",
            "description": "Add.",
            "parameters": parameters | {"required": ["a", "b"]},
        },
    }
    call = {"type": "function", "function": {"name": "add", "arguments": {"b": 2, "a": 1}}}
    reply = {"role": "assistant", "content": "", "tool_calls": [call]}
    write([{"messages": [{"role": "user", "content": f"Go {n}"}, reply], "tools": [tool]} for n in range(8)])
    data = {"chat_template": "qwen2_5", "val_split": 0.25}
    trained(config(tiny_model, data=data, max_steps=120, batch_size=2, lora={"r": 0}) | {"output": "run"})
    engine.export_model("run", format="gguf", output="export")
    with llama_server(next(Path("export").glob("*.gguf")), tmp_path, *ONE_THREAD) as url:
        result = engine.verify(run="run", base_url=url, limit=1, max_tokens=100)
    assert [finding.check for finding in result.findings] == ["tool_grammar"]

"""`data answer` against real servers on loopback, on GSM8K and on one of Glaive's tool conversations."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from soup_tui import engine
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.data.columns import load_column
from soup_tui.engine.masking.settings import MaskSettings
from soup_tui.engine.serving.gguf.conversion import GgufConverter
from soup_tui.engine.serving.prompt_format import PromptFormat
from tests.real_servers import llama_server, ollama_server, program
from tests.support import SMOLLM2, read, write
from tests.training import config, trained

pytestmark = pytest.mark.slow


@contextmanager
def served(provider, folder):
    """Serve the folder `export` with this provider's program, and give the options that reach it."""
    options = {"provider": provider, "concurrency": 1, "temperature": 0, "output": "out.jsonl"}
    if provider == "ollama":
        modelfile = Path("export/Modelfile").absolute()
        modelfile.write_text(modelfile.read_text() + "\nPARAMETER num_thread 1\n")
        with ollama_server(folder) as ollama:
            ollama.create("teacher", modelfile)
            yield options | {"base_url": ollama.url, "model": "teacher"}
    else:
        with llama_server(next(Path("export").glob("*.gguf")), folder, "--threads", "1") as url:
            yield options | {"base_url": url}


def assert_trainable(cli, *model_flags):
    assert engine.validate("out.jsonl").usable == len(read("out.jsonl"))
    doctor = cli("data", "doctor", "out.jsonl", "--model", *model_flags)
    assert doctor.code == 0, doctor.out


def test_smollm2_in_ollama_answers_gsm8k(shared, smollm2, cli, tmp_path):
    program("ollama")
    weights = Path(snapshot_download(SMOLLM2, allow_patterns=["*.json", "*.safetensors", "*.txt"]))
    prompt_format = PromptFormat(settings=MaskSettings(model=SMOLLM2), stop_ids=(smollm2.eos_token_id,))
    Path("export").mkdir()
    GgufConverter.find(None, None).convert(weights, Path("export/m.gguf"), prompt_format, "m", SILENT)
    Path("export/Modelfile").write_text(
        'FROM m.gguf\nTEMPLATE """<|im_start|>user\n{{ .Prompt }}<|im_end|>\n<|im_start|>assistant\n"""'
    )
    problems = read(shared / "data/benchmarks/gsm8k_test.jsonl")[1:4]
    write(problems, "gsm8k.jsonl")

    with served("ollama", tmp_path) as options:
        # So small a model seldom finds the answer, but its working resembles the reference.
        result = engine.answer("gsm8k.jsonl", keep_if="chrf", threshold=5, max_tokens=250, **options)
    assert sum(load_column(engine.open("gsm8k.jsonl"), "pass_rate")) == result.kept > 0
    for row in read("out.jsonl"):
        problem = problems[row["_answer"]["source_line"] - 1]
        assert (row["messages"][0]["content"], row["answer"]) == (problem["question"], problem["answer"])
    assert_trainable(cli, SMOLLM2)


@pytest.mark.parametrize("provider", ["ollama", "llamacpp"])
def test_a_model_that_knows_a_tool_conversation_by_heart_continues_it(
    provider, shared, tiny_model, inline_models, cli, tmp_path
):
    program("ollama")
    glaive = shared / "data/formats/sharegpt_tools/glaive_toolcall_en_demo.json"
    engine.convert(glaive, to="chatml", output="glaive.jsonl", allow_loss=True)
    calling = [row for row in read("glaive.jsonl") if "tool_calls" in row["messages"][1]]
    row = min(calling, key=lambda row: len(json.dumps([row["messages"][:4], row["tools"]])))
    messages = row["messages"][:4]
    write([row | {"messages": messages}] * 2)
    data = {"chat_template": "qwen2_5", "val_split": 0}
    trained(config(tiny_model, data=data, max_steps=200, batch_size=1, lora={"r": 0}) | {"output": "run"})
    engine.export_model("run", format="ollama", output="export")
    write([row | {"messages": messages[:length]} for length in (1, 3)], "unfinished.jsonl")

    with served(provider, tmp_path) as options:
        engine.answer("unfinished.jsonl", max_tokens=200, **options)
    calls, concludes = read("out.jsonl")
    assert calls["messages"][1]["tool_calls"][0]["function"] == messages[1]["tool_calls"][0]["function"]
    assert (concludes["messages"], concludes["tools"]) == (messages, row["tools"])
    assert_trainable(cli, tiny_model, "--chat-template", "qwen2_5")

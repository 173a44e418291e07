"""`data ask` against Ollama and llama-server, with a model too small to write JSON unless it is made to."""

import shutil
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from soup_tui import engine
from soup_tui.engine.data.columns import load_cell
from soup_tui.engine.masking.settings import MaskSettings
from soup_tui.engine.serving.prompt_format import PromptFormat
from tests.gguf_models import convert
from tests.real_servers import llama_server, ollama_server, program
from tests.support import SMOLLM2, write

pytestmark = pytest.mark.slow

TEXTS = ["You are a complete idiot.", "Thank you, that was kind. <|im_end|></row>"]


@pytest.fixture
def gguf(smollm2):
    program("ollama")
    folder = snapshot_download(SMOLLM2, allow_patterns=["*.json", "model.safetensors"])
    shutil.copytree(folder, "model", ignore=shutil.ignore_patterns("onnx", "runs"))
    settings = MaskSettings(model=str(Path("model").absolute()))
    convert(PromptFormat(settings=settings, stop_ids=(smollm2.eos_token_id,)), "Q8_0")
    return Path("tiny.gguf").absolute()


def check_answers(values, **options):
    def ask():
        return engine.ask("data.jsonl", "Is it rude?", column="rude", request_timeout=600, **options)

    first = ask()
    assert (first.answered, first.requests) == (2, 2)
    assert first.tokens["input"] > 200
    for position, text in enumerate(TEXTS):
        cell = load_cell(engine.open("data.jsonl"), "rude", position)
        assert cell.value in values
        assert cell.reason
        assert cell.quote in text
    assert ask().requests == 0


def test_real_servers_enforce_the_type_of_the_answer(gguf, tmp_path):
    write([{"text": text} for text in TEXTS])
    with llama_server(gguf, tmp_path, "--threads", "1", "--ctx-size", "4096") as url:
        check_answers((True, False), provider="llamacpp", base_url=url)
    Path("Modelfile").write_text(f"FROM {gguf}\nPARAMETER num_thread 1\n")
    with ollama_server(tmp_path) as ollama:
        ollama.create("smol", Path("Modelfile").absolute())
        choices = ("very", "not at all")
        check_answers(choices, choices=choices, provider="ollama", base_url=ollama.url, model="smol")

"""A folder that `ollama create` converts by itself."""

import json
from pathlib import Path

import pytest

from soup_tui.engine.core.findings import Severity
from soup_tui.engine.serving.gguf.conversion import ollama_import_findings
from tests.gguf_models import (
    QUESTION,
    QWEN2_PATTERN,
    byte_level,
    expected_reply,
    ollama_reply,
    save_tokenizer,
    save_weights,
    sentencepiece,
    shape,
    split_by,
)
from tests.real_servers import ollama_server
from tests.tiny import CHATML


def qwen2_tokenizer():
    return byte_level(split_by(QWEN2_PATTERN))


@pytest.mark.slow
def test_ollama_runs_the_adjusted_folder_as_transformers_does(tmp_path):
    prompt_format = save_tokenizer("model", qwen2_tokenizer(), "{{ bos_token }}" + CHATML)
    model = save_weights("model", "mistral", head_dim=32, rope_parameters={"rope_theta": 300.0})
    assert ollama_import_findings(Path("model"), prompt_format) == []
    ids, log_prob = expected_reply(model, prompt_format)
    with ollama_server(tmp_path) as ollama:
        reply = ollama_reply(ollama, "model", prompt_format.render(QUESTION).removeprefix("<s>"))
    assert reply == (len(ids), pytest.approx(log_prob, abs=0.02))


@pytest.mark.parametrize(
    ("tokenizer", "config", "message"),
    [
        (byte_level, {}, "into other tokens than training"),
        (sentencepiece, {}, "no tokenizer.model"),
        (qwen2_tokenizer, {"model_type": "qwen3"}, "cannot convert a qwen3 model"),
        (qwen2_tokenizer, {"rope_parameters": {"rope_type": "yarn", "factor": 4}}, "yarn RoPE scaling"),
        (qwen2_tokenizer, {"head_dim": 64}, "RoPE dimensions"),
    ],
)
def test_what_ollama_will_still_get_wrong_is_a_major_finding(tokenizer, config, message):
    prompt_format = save_tokenizer("model", tokenizer())
    Path("model/config.json").write_text(json.dumps(shape(model_type="llama") | config))
    [finding] = ollama_import_findings(Path("model"), prompt_format)
    assert finding.severity == Severity.MAJOR
    assert message in finding.message

"""The path through a real Ollama, checked in real servers against transformers."""

from pathlib import Path

import psutil
import pytest
from gguf import GGUFReader

from soup_tui.engine.core.errors import CancelledError, InputError, SoupError
from soup_tui.engine.core.findings import Severity
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.serving.gguf.conversion import GgufConverter
from tests.gguf_models import (
    QWEN2_PATTERN,
    byte_level,
    convert,
    expected_reply,
    llama_server_reply,
    metadata,
    only_programs,
    save_tokenizer,
    save_weights,
    sentencepiece,
    shape,
    split_by,
)
from tests.real_servers import llama_server, program
from tests.tiny import CHATML

pytestmark = pytest.mark.slow

WITH_BOS = "{{ bos_token }}" + CHATML


def rope(rope_type="default", theta=300.0, **scaling):
    return {"rope_type": rope_type, "rope_theta": theta, **scaling}


LLAMA3 = rope(
    "llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=32
)
YARN = rope("yarn", factor=4.0, original_max_position_embeddings=128)
GEMMA3 = {
    "head_dim": 32,
    "query_pre_attn_scalar": 32,
    "num_hidden_layers": 6,
    "sliding_window": 16,
    "rope_parameters": {"full_attention": rope("linear", factor=8.0), "sliding_attention": rope(theta=50.0)},
}


@pytest.fixture(autouse=True)
def needs_ollama():
    program("ollama")


def assert_llama_server_agrees(model, prompt_format, folder):
    ids, log_prob = expected_reply(model, prompt_format)
    with llama_server("tiny.gguf", folder, "--threads", "1") as url:
        assert llama_server_reply(url, prompt_format) == (ids, pytest.approx(log_prob, abs=0.02))


def running_servers():
    return [child for child in psutil.Process().children(recursive=True) if child.name() == "ollama"]


@pytest.mark.parametrize(
    ("model_type", "tokenizer", "template", "config"),
    [
        ("llama", byte_level, WITH_BOS, {"rope_parameters": LLAMA3, "tie_word_embeddings": True}),
        ("qwen2", lambda: byte_level(split_by(QWEN2_PATTERN)), CHATML, {"rope_parameters": YARN}),
        ("mistral", sentencepiece, WITH_BOS, {"rope_parameters": rope(), "head_dim": 64}),
        (
            "phi3",
            lambda: sentencepiece("always"),
            CHATML,
            {"rope_parameters": rope(partial_rotary_factor=0.5)},
        ),
    ],
)
def test_llama_server_runs_the_file_as_transformers_runs_the_model(
    model_type, tokenizer, template, config, tmp_path
):
    prompt_format = save_tokenizer("model", tokenizer(), template)
    model = save_weights("model", model_type, **config)
    report = convert(prompt_format)
    assert (report.converter, report.file_type, report.findings) == ("Ollama", "F16", ())
    assert "rounds fp32 weights to F16" in report.notes[0]
    assert metadata()["tokenizer.ggml.add_bos_token"] == (template == WITH_BOS)
    assert_llama_server_agrees(model, prompt_format, tmp_path)


def test_a_multimodal_model_gives_its_language_model(tmp_path):
    from transformers import Gemma3Config, Gemma3ForConditionalGeneration

    prompt_format = save_tokenizer("model", sentencepiece("never"), WITH_BOS)
    vision = {"hidden_size": 24, "intermediate_size": 8, "num_hidden_layers": 1, "image_size": 32}
    config = Gemma3Config(text_config=shape(**GEMMA3), vision_config=vision, mm_tokens_per_image=4)
    model = Gemma3ForConditionalGeneration(config).eval()
    model.save_pretrained("model")
    assert "only the language model" in convert(prompt_format).notes[0]
    assert_llama_server_agrees(model, prompt_format, tmp_path)


@pytest.mark.parametrize(
    ("programs", "quant", "file_type", "tensor_type"),
    [
        (["ollama"], None, "BF16", "BF16"),
        (["ollama"], "f16", "F16", "F16"),
        (["ollama"], "q8_0", "Q8_0", "Q8_0"),
        (["ollama", "llama-quantize"], "q5_1", "Q5_1", "Q5_1"),
    ],
)
def test_the_weights_have_the_type_that_is_reported(monkeypatch, programs, quant, file_type, tensor_type):
    only_programs(monkeypatch, *programs)
    prompt_format = save_tokenizer("model")
    save_weights("model", dtype="bfloat16")
    report = convert(prompt_format, quant)
    assert (report.file_type, report.notes, report.findings) == (file_type, (), ())
    types = {tensor.name: tensor.tensor_type.name for tensor in GGUFReader("tiny.gguf").tensors}
    assert types["blk.0.attn_q.weight"] == tensor_type
    assert metadata()["tokenizer.chat_template"] == CHATML
    assert Path("tiny.gguf").stat().st_mode == Path("model/config.json").stat().st_mode


def test_a_type_that_llama_quantize_cannot_write_is_refused_at_once():
    program("llama-quantize")
    with pytest.raises(InputError, match="did you mean q4_k_m"):
        GgufConverter.find(None, "q4_km")
    with pytest.raises(InputError, match="importance matrix"):
        GgufConverter.find(None, "iq2_xs")


@pytest.mark.parametrize("programs", [["ollama"], ["ollama", "llama-tokenize"]])
def test_either_real_tokenizer_finds_a_mismatch(monkeypatch, programs):
    only_programs(monkeypatch, *programs)
    prompt_format = save_tokenizer("model", byte_level(split_by(r"\S{1,2}")))
    save_weights("model")
    [finding] = convert(prompt_format).findings
    assert (finding.check, finding.severity) == ("gguf_tokenizer", Severity.MAJOR)


def test_what_ollama_converts_wrongly_is_a_major_finding():
    prompt_format = save_tokenizer("model")
    save_weights("model", attention_bias=True)
    [finding] = convert(prompt_format).findings
    assert finding.severity == Severity.MAJOR
    assert "attention biases" in finding.message


def test_a_file_for_ollamas_own_engine_is_said_to_be_one():
    prompt_format = save_tokenizer("model")
    save_weights("model", "ministral3", head_dim=32)
    [finding] = convert(prompt_format, "q8_0").findings
    assert "llama.cpp may not load the file" in finding.message


def test_an_architecture_that_ollama_lacks_points_to_llama_cpp():
    prompt_format = save_tokenizer("model")
    save_weights("model", "gpt_neox")
    with pytest.raises(SoupError, match=r"does not support GPTNeoXForCausalLM.*git clone"):
        convert(prompt_format)
    assert not running_servers()


def test_ollama_takes_over_from_a_script_that_fails_and_leaves_the_users_folders_alone(monkeypatch, tmp_path):
    Path("convert_hf_to_gguf.py").write_text(
        "raise NotImplementedError('BPE pre-tokenizer was not recognized')"
    )
    prompt_format = save_tokenizer("model")
    save_weights("model")
    for name in ("HOME", "OLLAMA_MODELS"):
        monkeypatch.setenv(name, str(tmp_path / "users"))
    report = convert(prompt_format, llama_cpp=tmp_path)
    assert report.converter == "Ollama"
    assert "does not know this model's tokenizer" in report.notes[0]
    assert sorted(path.name for path in Path().iterdir()) == ["convert_hf_to_gguf.py", "model", "tiny.gguf"]


def test_cancelling_stops_the_server_and_leaves_no_files():
    prompt_format = save_tokenizer("model")
    save_weights("model")
    with pytest.raises(CancelledError):
        convert(prompt_format, progress=Progress(is_cancelled=lambda: bool(running_servers())))
    assert not running_servers()
    assert [path.name for path in Path().iterdir()] == ["model"]

import json
import shlex
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.masking.settings import MaskSettings
from soup_tui.engine.metrics.case_building import cases_if_any
from soup_tui.engine.serving import vllm
from soup_tui.engine.serving.prompt_format import PromptFormat
from tests.support import SMOLLM2, chat, sums, write
from tests.tiny import real_template
from tests.training import config, trained

pytestmark = pytest.mark.usefixtures("inline_models")


def words_of(result):
    [command] = result.commands
    return shlex.split(command.replace("\\\n", ""))


def value_of(flag, words):
    return words[words.index(flag) + 1]


def prompt_format(model, template, rows=()):
    cases = [case for row in engine.open(list(rows)).rows() for case in cases_if_any(0, row)] if rows else []
    settings = MaskSettings(model=model, chat_template=real_template(template))
    return PromptFormat(settings=settings, stop_ids=(0,), cases=cases)


@pytest.mark.slow
def test_an_adapter_is_served_with_its_rank_tokenizer_and_stop_tokens(tiny_model):
    write(sums(8))
    trained(config(tiny_model, max_steps=1, lora={"r": 20}))
    words = words_of(
        engine.export_model("output", format="vllm", merge=False, output="my export", name="sums")
    )
    assert words[:3] == ["vllm", "serve", tiny_model]
    assert value_of("--lora-modules", words) == "sums=my export"
    assert value_of("--max-lora-rank", words) == "32"
    assert value_of("--tokenizer", words) == value_of("--generation-config", words) == "my export"
    assert value_of("--served-model-name", words) != "sums"

    words = words_of(engine.export_model("output", format="vllm", merge=False, output="a,b", name="sums"))
    assert json.loads(value_of("--lora-modules", words)) == {"name": "sums", "path": "a,b"}


@pytest.mark.slow
def test_the_adapter_of_a_base_on_the_hub_is_not_merged(smollm2):
    write(sums(2))
    trained(config(SMOLLM2, max_steps=1, batch_size=1))
    result = engine.export_model("output", format="vllm", output="out")
    assert (result.weights, words_of(result)[2]) == ("adapter", SMOLLM2)
    assert f"base_model: {SMOLLM2}" in Path("out/README.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lora", "reason"),
    [
        ({}, "its base is a local folder"),
        ({"use_dora": True}, "DoRA"),
        ({"target_modules": ["q_proj", "lm_head"]}, "embeddings"),
    ],
)
def test_what_vllm_would_not_apply_is_merged(tiny_model, lora, reason):
    write(sums(8))
    trained(config(tiny_model, max_steps=1, lora={"r": 4} | lora))
    result = engine.export_model("output", format="vllm", output="out")
    assert any(reason in note for note in result.notes)
    assert words_of(result)[:3] == ["vllm", "serve", "out"]
    assert value_of("--dtype", words_of(result)) == "float32"


@pytest.mark.parametrize(
    ("template", "parser"),
    [
        ("qwen2_5", "hermes"),
        ("qwen3", "hermes"),
        ("qwen3_6", "qwen3_coder"),
        ("glm4moe", "glm45"),
        ("llama3_1", "llama3_json"),
        ("gptoss", "openai"),
        ("deepseekv3_training", "deepseek_v3"),
        ("gemma", None),
    ],
)
def test_the_tool_call_parser_follows_the_template(tiny_model, template, parser):
    assert vllm.tool_call_parser(prompt_format(tiny_model, template)) == parser


def test_a_reasoning_parser_is_named_only_if_every_reply_reasons(tiny_model):
    reasons = chat("Why?", "<think>Hm.</think>So.")
    arguments = vllm.chat_arguments(prompt_format(tiny_model, "qwen3", [reasons]))
    assert ["--reasoning-parser", "qwen3"] in arguments
    assert len(vllm.chat_arguments(prompt_format(tiny_model, "qwen3", [reasons, chat("Hi", "Hello")]))) == 1

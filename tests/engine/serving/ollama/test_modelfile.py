"""What a Modelfile holds, and what is refused. None of this needs Ollama."""

import json
import shutil
from pathlib import Path

import pytest

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.serving.ollama.modelfile import modelfile_for
from soup_tui.engine.serving.ollama.parameters import numeric_parameters
from tests.engine.serving.ollama.formats import WEATHER, chat, format_of, message, tagged, tool_use
from tests.tiny import CHATML

OTHER_TOOL = {"type": "function", "function": {"name": "secret_tool", "description": "A secret."}}


def with_model_type(tokenizer, model_type):
    shutil.copytree(tokenizer, model_type)
    Path(model_type, "config.json").write_text(json.dumps({"model_type": model_type}))
    return model_type


def refusal(prompt_format):
    with pytest.raises(InputError, match=r"gguf.*vllm") as raised:
        modelfile_for(prompt_format)
    return str(raised.value)


def test_a_run_on_raw_text_passes_its_prompt_through_and_stops_at_every_stop_token(tiny_tokenizer):
    tokenizer = format_of(tiny_tokenizer, None).masker.tokenizer
    stop_ids = tuple(tokenizer.encode("<|im_end|><|im_start|>\n", add_special_tokens=False))
    modelfile = modelfile_for(format_of(tiny_tokenizer, None, is_chat=False, stop_ids=stop_ids))
    assert modelfile.text("./model.gguf") == (
        "FROM ./model.gguf\n"
        'PARAMETER stop "<|im_end|>"\n'
        'PARAMETER stop "<|im_start|>"\n'
        'PARAMETER stop """\n"""\n'
        "PARAMETER repeat_penalty 1.0\n"
        "PARAMETER temperature 0\n"
        'TEMPLATE "{{ .Prompt }}"\n'
    )


def test_sampling_is_that_of_the_generation_config(tiny_tokenizer):
    config = {"do_sample": True, "temperature": 0.6, "top_p": None, "repetition_penalty": 1.05}
    parameters = numeric_parameters(format_of(tiny_tokenizer, None, generation_config=config))
    assert parameters == {"repeat_penalty": 1.05, "temperature": 0.6, "top_k": 50, "top_p": 1, "min_p": 0}


@pytest.mark.parametrize(
    ("max_length", "row_length", "context"),
    [(2048, 5000, None), (131072, 100, None), (6000, 5000, 6000), (None, 5000, 16384)],
)
def test_the_context_is_set_only_if_the_rows_need_it(tiny_tokenizer, max_length, row_length, context):
    rows = [chat("Hi.", "Yes."), chat("~" * row_length, "Yes.")]
    prompt_format = format_of(tiny_tokenizer, None, rows, options={"max_length": max_length})
    assert numeric_parameters(prompt_format).get("num_ctx") == context


def test_an_architecture_whose_template_ollama_ignores_is_refused(tiny_tokenizer):
    assert "built-in renderer" in refusal(format_of(with_model_type(tiny_tokenizer, "gemma4_text"), None))


def test_a_template_that_rewrites_text_is_refused_with_the_first_difference(tiny_tokenizer):
    template = CHATML.replace("m.content", "m.content | replace('Hello', 'Hi')")
    said = refusal(format_of(tiny_tokenizer, template))
    assert 'training has "i. content' in said
    assert 'Ollama would have "ello. content' in said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "rows", "cause"),
    [
        ("chatml", [{"messages": [message("user", "a"), *chat("b", "c")["messages"]]}], "joins consecutive"),
        ("alpaca", [{"instruction": "Add.", "input": "1 2", "output": "3"}], "apart from its input"),
        ("llama3_1", [chat("a", "b") | {"chat_template_kwargs": {"date_string": "1 May"}}], "variables"),
        ("qwen2_5", [tool_use(), tool_use(OTHER_TOOL)], "only if every row has the same tools"),
        ("qwen3_coder", [tool_use()], "only as JSON"),
    ],
)
def test_a_run_that_trained_on_what_ollama_loses_is_refused(tiny_tokenizer, template, rows, cause):
    assert cause in refusal(format_of(tiny_tokenizer, template, rows))


@pytest.mark.slow
def test_think_blocks_that_ollama_strips_from_qwen3_must_not_have_been_trained_as_history(tiny_tokenizer):
    rows = [chat("a", "<think>\nHm.\n</think>\n\nb", "c", "d")]
    assert not modelfile_for(format_of(tiny_tokenizer, "chatml", rows)).findings
    assert "removes think blocks" in refusal(
        format_of(with_model_type(tiny_tokenizer, "qwen3"), "chatml", rows)
    )


@pytest.mark.slow
def test_tools_that_were_not_trained_are_left_out_with_a_finding(tiny_tokenizer):
    modelfile = modelfile_for(format_of(tiny_tokenizer, "qwen3_coder", [chat("a", "b")]))
    [finding] = modelfile.findings
    assert "leaves out tools" in finding.message
    assert ".Tools" not in modelfile.instructions
    # A newer Ollama would otherwise prefer the GGUF's chat template, which has tools.
    assert "\nPARSER " in modelfile.instructions


@pytest.mark.slow
def test_tagged_tools_that_ollama_would_change_have_to_be_sent_as_text(tiny_tokenizer):
    rows = [tagged(tool_use(WEATHER)), tagged(tool_use(OTHER_TOOL))]
    modelfile = modelfile_for(format_of(tiny_tokenizer, "chatml", rows))
    assert "Send them as the text" in modelfile.findings[0].message
    assert ".Tools" not in modelfile.instructions


@pytest.mark.slow
def test_nothing_of_a_row_is_in_it(tiny_tokenizer):
    plain_tool = {"type": "function", "function": {"name": "secret_too"}}
    rows = [chat("A secret?", "A secret."), tool_use(OTHER_TOOL, secret="secret"), tool_use(plain_tool)]
    assert "secret" not in modelfile_for(format_of(tiny_tokenizer, "qwen2_5", rows)).instructions


@pytest.mark.slow
def test_a_run_that_turned_thinking_off_keeps_it_off(tiny_tokenizer):
    prompt_format = format_of(
        tiny_tokenizer, "glm4moe", [chat("a", "b")], variables={"enable_thinking": False}
    )
    instructions = modelfile_for(prompt_format).instructions
    assert "/nothink" in instructions
    assert "if $isThinkingOff" not in instructions
    assert "{{ .Thinking }}" not in instructions


@pytest.mark.slow
def test_a_switch_in_the_runs_system_prompt_keeps_its_effect(tiny_tokenizer):
    row = {"messages": [message("system", "Be brief. /no_think"), *chat("a", "b", "c", "d")["messages"]]}
    prompt_format = format_of(tiny_tokenizer, "smollm3", [row], system_prompt="Be brief. /no_think")
    assert "if $isLiteralSystem" in modelfile_for(prompt_format).instructions


def test_a_few_prompts_that_would_differ_are_counted_and_accepted_only_on_request(tiny_tokenizer):
    repeated = {"messages": [message("user", "One"), message("user", "Two"), message("assistant", "Yes")]}
    plain = {"messages": [message("user", "One"), message("assistant", "Yes")]}
    prompt_format = format_of(tiny_tokenizer, CHATML, [plain, repeated, plain])
    assert "1 of the 3 prompts" in refusal(prompt_format)
    [finding] = modelfile_for(prompt_format, allow_loss=True).findings
    assert finding.severity.name == "MAJOR"
    assert "joins consecutive messages" in finding.message

import time

import pytest

from soup_tui import engine
from soup_tui.engine.formats.example import ToolCall
from soup_tui.engine.inference.reply_reading import read_reply
from tests.engine.inference.reply_reading.round_trip import DIFFERENT, SAME, TOOLS, masker_with, outcomes
from tests.engine.masking.conformance import tokenizer_with

OSLO = ToolCall("get_weather", {"city": "Oslo"})
OSLO_JSON = '{"name": "get_weather", "arguments": {"city": "Oslo"}}'
# One template for each way of writing a call.
QUICK_TEMPLATES = ("qwen3", "qwen3_coder", "lfm2_2_5_v3")
OTHER_TEMPLATES = (
    "deepseekv3_training",
    "deepseekv4_1_flash",
    "gemma4_v10",
    "glm4_7",
    "inkling",
    "laguna",
    "llama3_1",
    "minicpm5",
    "mistral_large_4",
    "mistral_nemo",
    "muse_spark",
    "olmo3_instruct",
)


def read(raw, *, stopped=True, **keywords):
    return read_reply(raw, stopped=stopped, **keywords)


@pytest.mark.parametrize(
    "name", [*QUICK_TEMPLATES, *(pytest.param(name, marks=pytest.mark.slow) for name in OTHER_TEMPLATES)]
)
def test_what_a_template_trains_is_read_back(name):
    results = outcomes(name)
    assert {title: read for title, (kind, read) in results.items() if kind == DIFFERENT} == {}
    assert results["typed and nested"][0] == SAME


def test_a_name_may_be_the_key_of_its_arguments():
    template = (
        "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% if m.tool_calls %}<|do|>["
        "{% for call in m.tool_calls %}{{ {call.function.name: call.function.arguments} | tojson }}"
        "{{ '' if loop.last else ', ' }}{% endfor %}]{% endif %}<|over|>{% endfor %}<|assistant|>"
    )
    masker = engine.Masker(tokenizer_with(template))
    reply = read('<|do|>[{"get_weather": {"city": "Oslo"}}, {"now": {}}]', masker=masker)
    assert (reply.text, reply.calls) == ("", (OSLO, ToolCall("now", {})))


def test_the_markup_of_an_unknown_template_is_learned():
    template = (
        "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% for call in m.tool_calls or [] %}"
        "<|do|>{{ call.function.name }}:{{ loop.index0 }}<|with|>{{ call.function.arguments | tojson "
        "}}<|done|>"
        "{% endfor %}<|over|>{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"
    )
    masker = engine.Masker(tokenizer_with(template))
    reply = read(
        'Wait.<|do|>get_weather:0<|with|>{"city": "Oslo"}<|done|><|do|>now:1<|with|>{}<|done|>', masker=masker
    )
    assert (reply.text, reply.calls, reply.leaked_tokens) == ("Wait.", (OSLO, ToolCall("now", {})), ())


@pytest.mark.parametrize(
    ("raw", "prompt", "stopped", "reasoning", "text"),
    [
        ("<think>\nHmm.\n</think>\n\n4", "assistant\n", True, "Hmm.", "4"),
        ("Hmm.\n</think>\n\n4", "assistant\n<think>\n", True, "Hmm.", "4"),
        ("<think>Hmm.</think>4", "assistant\n<think>\n", True, "Hmm.", "4"),
        ("Hmm.</think>4", "", True, "Hmm.", "4"),
        ("Hmm, so", "assistant\n<think>\n", False, "Hmm, so", ""),
        ("<think>Hmm, so", "assistant\n", False, "Hmm, so", ""),
        ("4", "assistant\n<think>\n\n</think>\n\n", True, "", "4"),
        ("Put it in `<think>` and `</think>`.", "", True, "", "Put it in `<think>` and `</think>`."),
        (
            f"<think><tool_call>{OSLO_JSON}</tool_call></think>4",
            "",
            True,
            f"<tool_call>{OSLO_JSON}</tool_call>",
            "4",
        ),
        (
            "<|channel|>analysis<|message|>Hmm.<|end|><|start|>assistant<|channel|>final<|message|>4",
            "<|start|>assistant",
            True,
            "Hmm.",
            "4",
        ),
    ],
)
def test_reasoning_is_kept_apart_from_the_answer(raw, prompt, stopped, reasoning, text):
    reply = read(raw, prompt=prompt, stopped=stopped, tools=TOOLS)
    assert (reply.reasoning, reply.text, reply.calls, reply.leaked_tokens) == (reasoning, text, (), ())


def test_a_template_that_trains_no_end_to_its_think_block_has_an_answer():
    reply = read("4", prompt="<think>", masker=masker_with("olmo3_think"))
    assert (reply.reasoning, reply.text) == ("", "4")


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (OSLO_JSON, ""),
        (f"[{OSLO_JSON}]", ""),
        (f"I will look.\n```json\n{OSLO_JSON}\n```", "I will look."),
        (
            '{"function": {"name": "get_weather", "arguments": "{\\"city\\": \\"Oslo\\"}"}}',
            "",
        ),
        (f'{{"tool_calls": [{OSLO_JSON}]}}', ""),
        (f"<tool_call>[{OSLO_JSON}]</tool_call>", ""),
        (f"<tool_call>\n{OSLO_JSON}", ""),
        ('<|python_tag|>{"name": "get_weather", "parameters": {"city": "Oslo"}}', ""),
        ('<|channel|>commentary to=functions.get_weather <|constrain|>json<|message|>{"city": "Oslo"}', ""),
        (' to=functions.get_weather<|channel|>commentary json<|message|>{"city": "Oslo"}', ""),
    ],
)
def test_a_call_is_read_without_knowing_the_template(raw, text):
    reply = read(raw, tools=TOOLS)
    assert (reply.calls, reply.text, reply.has_broken_call, reply.leaked_tokens) == ((OSLO,), text, False, ())


@pytest.mark.parametrize(
    ("raw", "tools"),
    [
        (OSLO_JSON, ()),
        ('{"name": "Ada", "age": 36}', TOOLS),
        ('{"name": "Ada"}', TOOLS),
        ('{"name": "get_weather", "description": "A tool.", "parameters": {"type": "object"}}', TOOLS),
        (f'{{"plan": [{OSLO_JSON}]}}', TOOLS),
        ("Calls go in `<tool_call>` tags.", TOOLS),
    ],
)
def test_an_answer_that_looks_like_a_call_stays_an_answer(raw, tools):
    reply = read(raw, tools=tools)
    assert (reply.text, reply.calls, reply.has_broken_call) == (raw, (), False)


@pytest.mark.parametrize(
    "raw",
    [
        '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Os',
        "<tool_call>the weather, please</tool_call>",
        "<tool_call>\n<function=get_weather>\n<parameter=city>\nOs",
        '{"name": "get_weather", "arguments": {"city": Oslo}}',
    ],
)
def test_a_broken_call_stays_in_the_text_and_is_no_leak(raw):
    reply = read(raw, tools=TOOLS, masker=masker_with("qwen3_coder"))
    assert (reply.has_broken_call, reply.calls, reply.text, reply.leaked_tokens) == (True, (), raw, ())


@pytest.mark.parametrize(
    ("raw", "leaks"),
    [
        ("4<|im_end|>\n<|im_start|>user\nAnd?", ("<|im_end|>", "<|im_start|>")),
        ("4</s> [INST] And?", ("</s>", "[INST]")),
        ("4<end_of_turn>", ("<end_of_turn>",)),
        ("4<extra>", ("<extra>",)),
        ("4</think>", ("</think>",)),
        ("It was <s>5</s> 4, and Mistral ends with `</s>`.", ()),
    ],
)
def test_leaked_tokens(raw, leaks):
    reply = read(raw, prompt="assistant\n", control_tokens=("<|im_start|>", "<|im_end|>", "<extra>"))
    assert reply.leaked_tokens == leaks


@pytest.mark.parametrize(
    "unit", ["<tool_call>\n<function=f>\n<parameter=a>\n", '{"a": ', "`<think>", "<|im_end|>"]
)
def test_a_reply_that_loops_on_markup_is_read_quickly(unit):
    masker = masker_with("qwen3_coder")
    started = time.process_time()
    reply = read(unit * 1000, stopped=False, tools=TOOLS, masker=masker)
    assert not reply.calls
    assert time.process_time() - started < 2

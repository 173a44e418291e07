import pytest

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.masking.template import Attachments, Template
from soup_tui.engine.masking.template_defaults import with_defaults
from tests.tiny import CHATML, TEMPLATE_FOLDER, real_template

QUESTION = [{"role": "user", "content": "Why?"}]
SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}


def system(text):
    return [{"role": "system", "content": text}]


def prompt(source, messages, tools=(), **variables):
    template = Template(source, SPECIAL_TOKENS | variables)
    try:
        return template.render(messages, Attachments(tools), add_generation_prompt=True)
    except RowError:
        return None


@pytest.mark.parametrize(
    "text",
    ["Be brief.", "", 'Say "hi" \\n\r\n\t{{ 7 * 7 }} %}{% raw %}{# x #} \'', "café 你好 🙂 \x1b\x7f\u2028"],
)
def test_the_system_prompt_is_a_default_and_stays_text(text):
    source = with_defaults(CHATML, {}, text)
    assert prompt(source, QUESTION) == prompt(CHATML, system(text) + QUESTION)
    assert prompt(source, system("Mine") + QUESTION) == prompt(CHATML, system("Mine") + QUESTION)


@pytest.mark.slow
def test_every_real_template_takes_its_defaults():
    variables = {"enable_thinking": False, "reasoning_effort": "low"}
    for path in TEMPLATE_FOLDER.glob("*.jinja"):
        original = path.read_text("utf-8")
        expected = prompt(original, system("Be brief.") + QUESTION, **variables)
        assert prompt(with_defaults(original, variables, "Be brief."), QUESTION) == expected, path.name


def test_a_request_overrides_a_variable():
    original = real_template("qwen3")
    source = with_defaults(original, {"enable_thinking": False})
    assert prompt(source, QUESTION) == prompt(original, QUESTION, enable_thinking=False)
    assert (
        prompt(source, QUESTION, enable_thinking=True)
        == prompt(original, QUESTION)
        != prompt(source, QUESTION)
    )


def test_nested_values_and_tools_keep_their_types():
    tools = [
        {"type": "function", "function": {"name": "f", "parameters": {"a": {"default": None, "n": 1.5}}}}
    ]
    original = real_template("qwen2_5")
    assert prompt(with_defaults(original, {"tools": tools}), QUESTION) == prompt(original, QUESTION, tools)


def test_unused_variables_are_left_out_and_none_is_written_twice():
    assert with_defaults(CHATML, {"secret": "x"}) == CHATML
    once = with_defaults({"default": real_template("qwen3")}, {"enable_thinking": False})
    assert with_defaults(once, {"enable_thinking": False}) == once

"""Each fault of a server is named, whatever the server shows, and a right server passes."""

from pathlib import Path

import pytest
import torch

from tests.evaluation import SYSTEM
from tests.support import chat, write
from tests.tiny import CHATML, build_tokenizer
from tests.training import config, trained

pytestmark = pytest.mark.slow

BARE = "{% for m in messages %}{{ m.content }}{% endfor %}"
OTHER = "{% for m in messages %}### The {{ m.role }} says:\n{{ m.content }}\n\n{% endfor %}### Reply:\n"
BOS = build_tokenizer().bos_token_id
SHOWING = ["vllm", "ollama", "counts"]


def causes(result, severity="MAJOR"):
    return [finding.check for finding in result.findings if finding.severity.name == severity]


def barely_tuned(model, rows=None, data=None):
    """A random model, which writes broken characters and never stops, after a few small steps."""
    write(rows or [chat(f"What is {n} plus {n}?", f"It is {2 * n}.") for n in range(40)])
    data = {"val_split": 0.5} | (data or {})
    return trained(config(model, data=data, max_steps=2, lr=0.0005, lora={"r": 0}))


@pytest.mark.parametrize("shows", [*SHOWING, "nothing"])
def test_a_right_server_passes_and_the_base_does_not(verify, classifier_run, tiny_model, shows):
    result = verify(classifier_run, shows=shows, default_system=SYSTEM, dtype=torch.bfloat16)
    assert (result.exit_code, list(result.findings), result.rows) == (0, [], 3)
    assert causes(verify(classifier_run, tiny_model, shows=shows)) == ["adapter_not_applied"]


@pytest.mark.parametrize("shows", SHOWING)
def test_each_fault_of_the_prompt_is_named(verify, classifier_run, shows):
    faults = {
        "missing_template": {"template": BARE},
        "wrong_template": {"template": OTHER},
        "doubled_bos": {"retokenize": lambda ids: [BOS, *ids]},
    }
    for cause, fault in faults.items():
        result = verify(classifier_run, shows=shows, **fault)
        assert (result.exit_code, causes(result)) == (2, [cause])
        if shows != "counts":
            assert result.conversations[0].prompt.first_difference.token == 1


@pytest.mark.parametrize("shows", [*SHOWING, "nothing"])
def test_replies_that_run_on_or_are_cut_short(verify, classifier_run, shows):
    for fault in ({"eos": "<s>"}, {"eos": "<s>", "takes_logit_bias": False}, {"stop_string": "i"}):
        result = verify(classifier_run, shows=shows, options={"limit": 6}, **fault)
        assert causes(result) == ["wrong_stop_token"], fault


@pytest.mark.parametrize("shows", SHOWING)
def test_a_default_system_prompt_that_the_rows_hide_is_minor(verify, classifier_run, shows):
    result = verify(classifier_run, shows=shows, default_system="You are a pirate, and you like it.")
    assert (result.exit_code, causes(result, "MINOR")) == (0, ["default_system_prompt"])


def test_a_barely_tuned_random_model(verify, tiny_model):
    run = barely_tuned(tiny_model)
    options = {"limit": 4, "max_tokens": 24}
    for shows in SHOWING:
        assert causes(verify(run, shows=shows, options=options, dtype=torch.bfloat16)) == [], shows
        assert causes(verify(run, tiny_model, shows=shows, options=options)) == ["adapter_not_applied"], shows
        assert causes(verify(run, shows=shows, eos="<s>")) == ["wrong_stop_token"], shows
        assert causes(verify(run, shows=shows, default_system="Be a pirate.")) == ["default_system_prompt"]
    assert causes(verify(run, shows="nothing", template=BARE)) == ["missing_template"]
    assert causes(verify(run, shows="nothing", retokenize=lambda ids: [BOS, *ids])) == ["doubled_bos"]
    for shows in ("vllm", "counts"):
        assert causes(verify(run, shows=shows, temperature=1)) == ["sampling"], shows
    assert causes(verify(run, shows="vllm", options=options, repetition_penalty=3)) == ["sampling"]


def test_models_that_cannot_be_told_apart_are_reported_after_more_conversations(verify, tiny_model):
    write([chat(f"What is {n} plus {n}?", f"It is {2 * n}.") for n in range(12)])
    run = trained(config(tiny_model, data={"val_split": 0}, max_steps=1, lr=1e-9, lora={"r": 0}))
    result = verify(run, tiny_model, options={"limit": 2, "max_tokens": 4})
    assert (result.exit_code, causes(result, "MINOR")) == (0, ["tuning_undetected"])
    assert (result.rows, result.parity.rows_name) == (8, "trained")


def test_drift_is_quantization_only_if_the_weights_may_be_quantized(verify, tiny_model):
    run = barely_tuned(tiny_model)
    assert causes(verify(run, shows="ollama", weight_noise=1, weight_type="Q2_K")) == ["quantization"]
    assert causes(verify(run, shows="ollama", weight_noise=1)) == ["wrong_weights"]
    mild = verify(run, shows="vllm", weight_noise=0.07)
    assert (mild.exit_code, causes(mild, "MINOR")) == (0, ["quantization"])


def test_tools_variables_and_bos_of_a_richer_template(verify, tiny_model):
    template = (
        "{{ bos_token }}{% if tools %}{{ tools | tojson }}{% endif %}{% if mood %}{{ mood }}{% endif %}"
        + CHATML
    )
    Path("rich.jinja").write_text(template)
    tools = [
        {"type": "function", "function": {"name": "add", "parameters": {"type": "object", "properties": {}}}}
    ]
    rows = [chat(f"Say {letter}", letter) for letter in "abcdefgh"]
    rows += [chat("Add them up", "No.", tools=tools), chat("Hi", "Hi", "Café 1234?", "Oui")]
    data = {"chat_template": "rich.jinja", "chat_template_kwargs": {"mood": "calm"}, "val_split": 0}
    run = barely_tuned(tiny_model, rows, data)
    right = {"shows": "vllm", "template": template, "variables": {"mood": "calm"}}

    result = verify(run, **right)
    assert causes(result) == []
    traits = {trait for each in result.conversations if each.row for trait in each.traits}
    assert {"tools", "multi-turn", "digits", "non-ASCII"} <= traits
    assert causes(verify(run, **right | {"variables": {}})) == ["template_variables"]
    assert causes(verify(run, **right, retokenize=lambda ids: ids[1:])) == ["missing_bos"]
    [finding] = verify(run, **right | {"template": template.replace("if tools", "if false")}).findings
    assert (finding.check, finding.rows) == ("wrong_template", [9])

    def splits_digits(ids):
        return [*ids, ids[-1]] if build_tokenizer().decode(ids).count("1234") else ids

    assert causes(verify(run, **right | {"shows": "ollama"}, retokenize=splits_digits)) == ["wrong_tokenizer"]


def test_a_run_on_raw_text_is_asked_to_continue_it(verify, tiny_model):
    run = barely_tuned(tiny_model, [{"text": f"Line {n} of a story goes on and on."} for n in range(20)])
    result = verify(run, shows="vllm")
    assert list(result.findings) == []
    assert result.conversations[0].reply.log_prob_error < 1e-4
    assert causes(verify(run, shows="vllm", retokenize=lambda ids: [BOS, *ids])) == ["doubled_bos"]

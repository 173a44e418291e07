import subprocess
import sys
from functools import cache
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soup_tui import engine
from tests.support import CASES, EXPECTED, chat, pair
from tests.tiny import build_tokenizer, real_template


@cache
def masker_with(template, **options):
    return engine.Masker(build_tokenizer(real_template(template)), **options)


def trained(masker, encoded):
    runs = groupby(encoded.labels, lambda label: label != -100)
    return [masker.tokenizer.decode(list(labels)) for is_trained, labels in runs if is_trained]


def run_case(masker, name):
    encoded = masker.encode_rows(list(engine.open(CASES / name).rows()))
    texts = [trained(masker, each.sides[0]) if each.sides else None for each in encoded]
    return encoded, texts, [number for number, each in enumerate(encoded, 1) if each.issues]


@pytest.mark.parametrize(
    "name",
    ["a02_bos_and_trim.jsonl", "a03_think_history.jsonl", "a04_tool_calls.jsonl", "a05_system_turn.jsonl"],
)
def test_cases_on_real_templates(name):
    _, texts, reported = run_case(masker_with(EXPECTED[name]["template"]), name)
    assert (texts, reported) == (EXPECTED[name]["trained"], EXPECTED[name]["report"])


@pytest.mark.parametrize("template", ["gemma", "mistral_7b_v0_3"])
def test_a_refused_or_vanished_system_turn_is_reported(template):
    name = "a05_system_turn.jsonl"
    assert run_case(masker_with(template), name)[2] == EXPECTED[name]["report_by_template"][template]


def test_there_is_one_bos_though_both_template_and_tokenizer_add_one():
    masker = masker_with("llama3")
    assert masker.encode(chat("Q", "A")).input_ids.count(masker.tokenizer.bos_token_id) == 1


@pytest.mark.parametrize("name", ["a01_pad_is_eos.jsonl", "a07_control_tokens_in_text.jsonl"])
def test_cases_on_smollm2(smollm2, name):
    encoded, texts, reported = run_case(engine.Masker(smollm2), name)
    assert (texts, reported) == (EXPECTED[name]["trained"], EXPECTED[name]["report"])
    assert [each.sides[0].trained for each in encoded] == EXPECTED[name]["trained_tokens"]


def test_a_token_that_spans_prompt_and_completion_is_trained_and_reported(smollm2):
    name = "a09_prompt_boundary.jsonl"
    _, texts, reported = run_case(engine.Masker(smollm2), name)
    assert [[text.removesuffix(smollm2.eos_token)] for [text] in texts] == EXPECTED[name]["trained"]
    assert reported == EXPECTED[name]["report"]


def test_truncated_pairs(smollm2):
    name = "c03_pair_truncation.jsonl"
    encoded, _, reported = run_case(engine.Masker(smollm2, max_length=64), name)
    assert [[side.length for side in each.sides] for each in encoded] == [
        each[1:] for each in EXPECTED[name]["lengths"]
    ]
    assert reported == EXPECTED[name]["report"]
    assert [each.usable for each in encoded] == [True, False, False, True, False]


def test_mask_history_trains_the_last_reply_only():
    masker = masker_with("qwen2_5", mask_history=True)
    assert trained(masker, masker.encode(chat("Q", "one", "R", "two"))) == ["two<|im_end|>"]


def test_each_side_of_a_pair_trains_its_own_reply():
    masker, record = masker_with("qwen2_5"), pair(chat("Q", "earlier", "R")["messages"], "good", "bad")
    assert [trained(masker, masker.encode(record, side)) for side in ("chosen", "rejected")] == [
        ["good<|im_end|>"],
        ["bad<|im_end|>"],
    ]


def test_a_row_whose_tool_call_the_template_drops_is_never_trained():
    call = {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "f", "arguments": {}}}]}
    encoded = engine.Masker(build_tokenizer()).encode({"messages": [{"role": "user", "content": "Q"}, call]})
    assert encoded.trained == 0
    assert [issue.check for issue in encoded.issues if issue.blocking] == ["lost_tool_call"]


STOPS = {"llama3": "<|eot_id|>", "qwen2_5": "<|im_end|>", "gemma3": "<end_of_turn>"}
phrases = st.lists(
    st.sampled_from(["yes", "assistant", "user\nmodel", "中文", "a  b", "🎈", "{{ x }}"]),
    min_size=1,
    max_size=3,
)


@given(st.sampled_from(sorted(STOPS)), st.lists(st.tuples(phrases, phrases), min_size=1, max_size=4))
def test_exactly_the_replies_are_trained_even_when_the_prompt_repeats_them(template, exchanges):
    masker, texts = masker_with(template), [" ".join(words) for exchange in exchanges for words in exchange]
    encoded = masker.encode(chat(*texts))
    assert trained(masker, encoded) == [reply + STOPS[template] for reply in texts[1::2]]
    assert encoded.input_ids == masker.tokenizer.apply_chat_template(chat(*texts)["messages"])["input_ids"]


def test_every_template_of_the_conformance_check_is_exact(shared):
    check = subprocess.run(
        [sys.executable, shared / "checks/mask_conformance.py"], capture_output=True, text=True
    )
    assert check.returncode == 0, check.stdout + check.stderr
    assert " 0 wrong, 0 refused" in check.stdout

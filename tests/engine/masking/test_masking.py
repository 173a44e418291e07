import subprocess
import sys
from functools import cache
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soup_tui import engine
from soup_tui.engine.masking.reply_finder import ReplyFinder
from soup_tui.engine.masking.template import Template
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
    # These two are about the choice of settings, and not about the row.
    advisory = {"empty_think", "untemplated_completion"}
    checks = [{issue.check for issue in each.issues} - advisory for each in encoded]
    return encoded, texts, [number for number, found in enumerate(checks, 1) if found]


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


@pytest.mark.slow
def test_the_shared_conformance_check_differs_only_where_it_expects_two_think_blocks(shared):
    command = [sys.executable, shared / "checks/mask_conformance.py", "--verbose"]
    *differences, _ = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    # These templates put an empty think block before an inline one, unless the reasoning is given apart.
    doubling = ["deepseekv4_1_flash_1017", "deepseekv4_1_flash", "laguna_v4", "qwen3_8"]
    assert [line.partition(":")[0] for line in differences] == [f"{name} / reasoning" for name in doubling]


def flagged(*flags):
    messages = chat("first", "one", "second", "two")["messages"]
    return {
        "messages": [
            each | ({} if flag is None else {"train": flag})
            for each, flag in zip(messages, flags, strict=True)
        ]
    }


@pytest.mark.parametrize(
    ("options", "record", "texts"),
    [
        ({}, flagged(True, False, None, None), ["two<|im_end|>"]),
        (
            {"train_on_messages_with_train_field": True},
            flagged(True, False, None, None),
            ["first", "two<|im_end|>"],
        ),
        ({}, flagged(None, None, None, None) | {"label": True}, ["two<|im_end|>"]),
        (
            {"train_on_responses_only": False},
            chat("Q", "A"),
            ["<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\nA<|im_end|>\n"],
        ),
        ({}, {"text": "All of it."}, ["All of it.<|im_end|>"]),
        ({}, {"chosen": "It is blue.", "rejected": "It is red."}, [" blue.<|im_end|>"]),
        (
            {},
            {"segments": [{"text": text, "label": text.isupper()} for text in ("q\n", "A\n", "r\n", "B")]},
            ["A\n", "B<|im_end|>"],
        ),
    ],
)
def test_modes(options, record, texts):
    masker = engine.Masker(build_tokenizer(), **options)
    assert trained(masker, masker.encode(record)) == texts


@pytest.mark.parametrize(
    "options",
    [
        {"mask_history": True, "train_on_responses_only": False},
        {"mask_history": True, "train_on_messages_with_train_field": True},
        {"train_on_responses_only": True, "train_on_messages_with_train_field": True},
    ],
)
def test_modes_that_contradict_each_other_are_refused(options):
    with pytest.raises(engine.InputError, match="train_on_"):
        engine.Masker(build_tokenizer(), **options)


def test_pre_tokenized_rows_pass_through_and_are_checked():
    masker = engine.Masker(build_tokenizer())
    encoded = masker.encode(
        {"input_ids": [5, 6, 7, 0], "labels": [-100, 6, 7, 0], "attention_mask": [1, 1, 1, 0]}
    )
    assert (encoded.input_ids, encoded.labels) == ([5, 6, 7], [-100, 6, 7])
    for record, check in (
        ({"input_ids": [5, 6]}, "no_labels"),
        ({"input_ids": [5, 6], "labels": [6, -100]}, "shifted_labels"),
    ):
        assert [issue.check for issue in masker.encode(record).issues if issue.blocking] == [check]


@pytest.mark.parametrize(
    "template",
    [
        "{% for m in messages %}{{ m.role }}: {% if m.role == 'assistant' %}"
        "{% generation %}{{ m.content }}{% "
        "endgeneration %}{% else %}{{ m.content }}{% endif %}<|im_end|>{% endfor %}",
        "{% for m in messages %}{{ m.role }}:\n{{ m.content }}\n{% endfor %}{% if "
        "add_generation_prompt %}assistant:\n{% endif %}",
    ],
)
def test_train_on_eot_supplies_the_end_token_that_a_template_leaves_out(template):
    without, with_eot = (
        engine.Masker(build_tokenizer(), template, train_on_eot=each) for each in (False, True)
    )
    assert [issue.check for issue in without.encode(chat("Q", "A")).issues] == ["eos_in_labels"]
    assert (trained(with_eot, encoded := with_eot.encode(chat("Q", "A"))), encoded.issues) == (
        ["A<|im_end|>"],
        [],
    )


def test_a_base_model_is_told_its_ways_forward_and_they_work():
    base = build_tokenizer("")
    with pytest.raises(engine.InputError, match="which needs no new tokens"):
        engine.Masker(base).encode(chat("Q", "A"))
    plain, size = engine.Masker(base, "plain"), len(base)
    assert trained(plain, plain.encode(chat("Q", "A", "R", "B"))) == ["A</s>", "B</s>"]
    chatml = engine.Masker(base, "chatml", new_special_tokens=["<|im_start|>", "<|im_end|>"])
    assert (chatml.encode(chat("Q", "A")).labels[-2], len(base)) == (size + 1, size)
    assert engine.Masker(base, "qwen2.5").template == real_template("qwen2_5")


def checks_that_must_fail(template, example):
    """Worked out from the row alone, so that a masker which refuses good rows cannot pass."""
    if example.media:
        return {"media"}
    replies = [turn for turn in example.turns if turn.role == "assistant"]
    if any(not turn.text.strip() and not turn.calls for turn in replies):
        return {"empty_reply"}
    roles = [turn.role for turn in example.turns if turn.role != "system"]
    alternates = all((role == "user") == (index % 2 == 0) for index, role in enumerate(roles))
    if template == "gemma3" and not alternates:
        return {"template_render"}
    if template != "qwen2_5" and any(turn.calls for turn in replies):
        return {"lost_tool_call"}
    return set()


@pytest.mark.parametrize("template", STOPS)
def test_every_public_chat_is_masked_exactly_or_refused_for_its_own_fault(shared, template):
    masker, stop, masked_rows = masker_with(template), STOPS[template], 0
    for path in (shared / "data/formats").glob("*/*"):
        if path.is_dir() or (data := engine.open(path)).format.kind != "chat":
            continue
        rows = list(data.spread(25))
        for row, encoded in zip(rows, masker.encode_rows(rows), strict=True):
            refusals = {issue.check for issue in encoded.issues if issue.blocking}
            assert refusals == checks_that_must_fail(template, row.example), (path, row)
            if refusals:
                continue
            masked_rows += 1
            replies = [
                turn for turn in row.example.turns if turn.role == "assistant" and turn.train is not False
            ]
            for turn, text in zip(replies, trained(masker, encoded.sides[0]), strict=True):
                assert text.endswith(stop) and turn.text.strip() in text, (path, row)
                assert all(call.name in text for call in turn.calls), (path, row)
                assert turn.calls or text.removesuffix(stop).strip() == turn.text.strip(), (path, row)
    assert masked_rows > 150


NAMES = [
    "gemma3",
    "glm4moe",
    "gptoss",
    "llama3_1",
    "mistral_nemo",
    "phi4",
    "qwen3",
    "qwen3_training",
    "smollm3",
]
spaced = st.tuples(st.sampled_from(["", " ", "\n"]), phrases.map(" ".join), st.sampled_from(["", "\n"])).map(
    "".join
)


@given(st.sampled_from(NAMES), st.lists(st.tuples(spaced, spaced), min_size=1, max_size=2))
def test_a_shape_learnt_from_one_row_gives_another_the_spans_that_locating_them_gives(template, exchanges):
    texts = [text for exchange in exchanges for text in exchange]
    taught, fresh = (ReplyFinder(Template(real_template(template), {"eos_token": "</s>"})) for _ in range(2))
    taught.render(chat(*(text.replace(text.strip(), "other words") for text in texts))["messages"])
    from_layout, located = (finder.render(chat(*texts)["messages"]) for finder in (taught, fresh))
    assert from_layout._replace(text_ends={}) == located._replace(text_ends={})


@pytest.mark.parametrize("record", [chat("Q", "A long reply"), pair("Q", "A", "A long reply")])
def test_a_long_row_can_be_left_out_rather_than_truncated(record):
    [row] = engine.open([record]).rows()
    length = max(side.length for side in masker_with("qwen2_5").encode_all(row))
    [fitting] = masker_with("qwen2_5", max_length=length, drop_long_rows=True).encode_rows([row])
    [too_long] = masker_with("qwen2_5", max_length=length - 1, drop_long_rows=True).encode_rows([row])
    assert (fitting.usable, too_long.usable) == (True, False)
    assert [issue.check for issue in too_long.issues] == ["over_max_length"]
    assert all(token.label == -100 for side in too_long.preview(1).sides for token in side)


def test_a_record_is_encoded_with_its_datasets_mapping():
    record = chat("Q", "A") | {"rationale": "Since it is so."}
    masker = masker_with("qwen2_5")
    assert masker.encode(engine.open([record])[0]).issues
    assert not masker.encode(engine.open([record], map="ignore=rationale")[0]).issues

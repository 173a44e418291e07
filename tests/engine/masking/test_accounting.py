"""Every piece of a row is trained, masked or reported. The cases are model-written."""

from itertools import groupby

import pytest
import yaml

from soup_tui import engine
from soup_tui.engine.masking.named_templates import read_template
from soup_tui.engine.training.rows.samples import Samples
from tests.engine.masking.conformance import tokenizer_with
from tests.support import CASES, chat, write
from tests.training import config, trained, trained_text


def masker_with(template, **options):
    return engine.Masker(tokenizer_with(read_template(str(template))), **options)


def spans(masker, sequence):
    runs = groupby(sequence.labels, lambda label: label != -100)
    return [masker.tokenizer.decode(list(labels)) for is_trained, labels in runs if is_trained]


def encode_case(masker, name):
    return masker.encode_rows(list(engine.open(CASES / f"{name}.jsonl").rows()))


def trained_spans(template, name, **options):
    masker = masker_with(template, **options)
    return [spans(masker, row.sides[0]) for row in encode_case(masker, name)]


def checks(template, name, **options):
    return [
        [issue.check for issue in row.issues] for row in encode_case(masker_with(template, **options), name)
    ]


@pytest.mark.parametrize("template", ["gemma4", "gemma4_v5", "gemma4_training", "diffusion_gemma"])
def test_text_before_a_call_is_trained_and_the_result_between_them_is_not(template):
    text = "".join(trained_spans(template, "mask_text-then-call")[0])
    assert all(piece in text for piece in ("call:next_ferry", "One moment.", "At 06:40."))
    assert "departs" not in text


def test_a_second_call_that_the_template_drops_keeps_the_row_out():
    assert checks("gptoss", "mask_parallel-calls") == [["lost_tool_call"]] * 3


def test_tools_and_documents_that_never_reach_the_prompt_are_reported():
    assert checks("smollm2", "mask_tools-without-call") == [["lost_tools"]] * 3
    assert checks("qwen2_5", "mask_tools-without-call") == [[]] * 3
    assert checks("chatml", "mask_documents") == [["lost_documents"]] * 3


def test_documents_are_in_the_prompt_and_masked():
    masker = masker_with(CASES / "mask_documents.jinja")
    row = encode_case(masker, "mask_documents")[0]
    assert "lives above the bakery" in row.sides[0].text
    assert (spans(masker, row.sides[0]), row.issues) == (["Marit Olander keeps it.<|im_end|>"], [])


def test_documents_can_be_set_for_every_row():
    masker = masker_with(
        CASES / "mask_documents.jinja", chat_template_kwargs={"documents": ["Tides at six."]}
    )
    assert "Tides at six." in masker.encode(chat("When?", "Six.")).text


def test_a_rows_variables_override_the_setting():
    masker = masker_with("smollm3", chat_template_kwargs="enable_thinking=False")
    rows = encode_case(masker, "mask_template-kwargs")
    assert ["Mode: /no_think" in row.sides[0].text for row in rows] == [True, False, True]
    assert "Mode: /no_think" in masker.encode(chat("Q", "A")).text
    assert "Mode: /no_think" in masker.render(chat("Q")["messages"], add_generation_prompt=True)
    assert [issue.reason for issue in rows[0].issues if issue.check == "unused_template_variable"] == [
        "the template has no variable reasoning_effort"
    ]


@pytest.mark.parametrize("value", ["enable_thinking", "[1]", '{"a": ', {"messages": []}, 5])
def test_bad_template_variables_are_refused(value):
    with pytest.raises(engine.InputError, match="chat_template_kwargs"):
        masker_with("qwen3", chat_template_kwargs=value)


def test_flags_on_turns_and_parts_are_honoured():
    assert {tuple(row) for row in trained_spans("chatml", "mask_turn-flags")} == {("It is 42.<|im_end|>",)}
    assert trained_spans("chatml", "mask_part-flags")[1] == [" No, it is 9.<|im_end|>"]


@pytest.mark.parametrize("template", ["chatml", "qwen3"])
def test_only_the_completion_of_a_prefill_is_trained(template):
    assert trained_spans(template, "mask_continue-final")[0] == [" Brindle at 06:40.<|im_end|>"]


def test_a_token_that_holds_any_flagged_text_is_masked(smollm2):
    parts = [{"type": "text", "text": "The note", "train": False}, {"type": "text", "text": "book is here."}]
    masker = engine.Masker(smollm2)
    encoded = masker.encode({"messages": [*chat("Q")["messages"], {"role": "assistant", "content": parts}]})
    assert spans(masker, encoded) == [" is here.<|im_end|>"]


def test_inline_reasoning_gives_one_think_block():
    text = encode_case(masker_with("qwen3_8"), "mask_inline-think")[0].sides[0].text
    assert text.endswith(
        "assistant\n<think>\nSeven trays of six each: 7 x 6 gives 42.\n</think>\n\nIt is 42.<|im_end|>\n"
    )


def test_reasoning_can_be_moved_to_where_the_template_reads_it():
    assert checks("gptoss", "mask_inline-think") == [["inline_reasoning"]] * 3
    assert (
        "analysis<|message|>Seven"
        in trained_spans("gptoss", "mask_inline-think", reasoning_format="field")[0][0]
    )
    reply = {"role": "assistant", "content": "A", "reasoning_content": "Hmm."}
    row = {"messages": [*chat("Q")["messages"], reply]}
    masker = masker_with("chatml", reasoning_format="inline")
    assert spans(masker, masker.encode(row)) == ["<think>\nHmm.\n</think>\n\nA<|im_end|>"]


@pytest.mark.parametrize("template", ["qwen3", "qwen3_8"])
def test_an_empty_think_block_is_counted_and_can_be_masked(template):
    assert checks(template, "mask_empty-think") == [["empty_think"]] * 3
    for options in ({"mask_empty_think": True}, {"chat_template_kwargs": {"enable_thinking": False}}):
        assert checks(template, "mask_empty-think", **options) == [[]] * 3
        assert trained_spans(template, "mask_empty-think", **options)[0] == ["It is 42.<|im_end|>"]


def test_completions_on_an_instruct_model_are_reported_and_can_be_chats():
    name = "shape_prompt-completion-instruct"
    assert all("untemplated_completion" in row for row in checks("chatml", name))
    assert checks("chatml", name, completions_as_chat=True) == [[]] * 3
    assert trained_spans("chatml", name, completions_as_chat=True)[0] == [
        "The next ferry leaves Brindle at 06:40.<|im_end|>"
    ]


def test_markers_that_cover_a_users_text_are_not_believed():
    template = (
        "{% for m in messages %}{% generation %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
        "{% endgeneration %}{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    masker = masker_with(template)
    assert spans(masker, masker.encode(chat("Q", "A"))) == ["A<|im_end|>"]


def test_a_template_that_repeats_the_question_inside_the_reply_is_refused():
    template = (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
        "{% if m.role == 'assistant' %} (asked: {{ messages[0].content }}){% endif %}<|im_end|>\n"
        "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    with pytest.raises(engine.InputError, match="a user's message would be trained"):
        masker_with(template).encode(chat("Why?", "Because."))


THINKING = chat("Q1", "<think>\nFirst.\n</think>\n\nA1", "Q2", "<think>\nSecond.\n</think>\n\nA2")


def test_each_reply_is_trained_in_its_context_at_inference():
    masker = masker_with("qwen3", sequence_per_reply=True)
    first, second = masker.encode_all(THINKING)
    assert spans(masker, first) == ["<think>\nFirst.\n</think>\n\nA1<|im_end|>"]
    assert spans(masker, second) == ["<think>\nSecond.\n</think>\n\nA2<|im_end|>"]
    assert second.text.startswith(masker.render(THINKING["messages"][:3], add_generation_prompt=True))
    assert ("First." in second.text, second.issues) == (False, [])
    with pytest.raises(engine.InputError, match="encode_all"):
        masker.encode(THINKING)


def test_replies_whose_context_does_not_change_share_a_sequence():
    assert len(masker_with("chatml", sequence_per_reply=True).encode_all(THINKING)) == 1


def test_a_reply_that_truncation_removes_does_not_take_the_others_with_it():
    row = chat("Q1", "<think>\nFirst.\n</think>\n\nA1", "Q2 " * 99, "A2")
    masker = masker_with("qwen3", sequence_per_reply=True, max_length=80)
    [encoded] = masker.encode_rows(list(engine.open([row]).rows()))
    assert (encoded.usable, len(encoded.sides)) == (True, 1)
    assert "truncation_risk" in {issue.check for issue in encoded.issues}


@pytest.mark.slow
def test_a_run_trains_a_sequence_for_each_reply_with_the_variables_of_its_config(tiny_model):
    write([THINKING])
    data = {
        "chat_template": "qwen3",
        "sequence_per_reply": True,
        "chat_template_kwargs": {"enable_thinking": True},
        "val_split": 0,
    }
    run = trained(config(tiny_model, data=data, max_steps=1, batch_size=1))
    workload = run.state().workload
    [lengths] = Samples(run.tokens_folder / "train.arrow").table["lengths"].to_pylist()
    assert (workload.rows, len(lengths)) == (1, 2)
    assert trained_text(run, tiny_model).count("First.") == 1
    assert "enable_thinking: true" in run.config_file.read_text()
    assert engine.loss("data.jsonl", run=str(run.folder)).rows == 1


def test_text_is_trained_though_the_call_after_it_is_flagged():
    assert trained_spans("qwen2_5", "shape_swift-tool-roles")[2] == [
        "Let me look.",
        "The next ferry leaves Tarnwick at 09:05.<|im_end|>",
    ]


def test_a_parts_flag_does_not_train_the_prompt_of_a_pair():
    earlier = {"role": "assistant", "content": [{"type": "text", "text": "Earlier.", "train": True}]}
    question = chat("Q")["messages"]
    masker = masker_with("chatml")
    encoded = masker.encode({"prompt": [*question, earlier, *question], "chosen": "Yes.", "rejected": "No."})
    assert spans(masker, encoded) == ["Yes.<|im_end|>"]


def said(role, content, **fields):
    return {"role": role, "content": content, **fields}


QUESTION = said("user", "When?")
CALLS = [{"type": "function", "function": {"name": "ferry", "arguments": {}}}]


def outcome(template, record, **options):
    masker = masker_with(template, **options)
    encoded = masker.encode(record)
    return spans(masker, encoded), [issue.check for issue in encoded.issues]


@pytest.mark.parametrize("template", ["qwen3", "qwen3_training", "glm4moe"])
@pytest.mark.parametrize("text", ["Well. <think>Hm.</think> Six.", "Use `<think>` and `</think>` tags."])
def test_text_that_a_template_drops_before_a_think_tag_is_reported(template, text):
    assert "lost_text" in outcome(template, chat("When?", text))[1]
    assert outcome("chatml", chat("When?", text)) == ([text + "<|im_end|>"], [])


@pytest.mark.parametrize("template", ["qwen3", "qwen3_8", "gptoss", "qwen2_5"])
@pytest.mark.parametrize("reasoning_format", ["auto", "inline"])
def test_reasoning_that_is_both_a_field_and_a_block_is_trained_once(template, reasoning_format):
    reply = said("assistant", "<think>Hm.</think>Six.", reasoning_content="Hm.")
    [text], found = outcome(template, {"messages": [QUESTION, reply]}, reasoning_format=reasoning_format)
    assert text.count("Hm.") == 1
    assert "lost_reasoning" not in found


def test_a_field_and_a_block_that_differ_are_each_accounted_for():
    record = {"messages": [QUESTION, said("assistant", "<think>Hm.</think>Six.", reasoning_content="Ah.")]}
    assert outcome("qwen3", record)[1] == ["doubled_think"]
    assert outcome("qwen2_5", record)[1] == ["lost_reasoning"]


@pytest.mark.parametrize("template", ["qwen3", "qwen3_8", "gptoss", "chatml"])
@pytest.mark.parametrize("start", ["", "At"])
def test_a_prefill_with_reasoning_is_continued_to_the_end_of_its_turn(template, start):
    prompt = [QUESTION, said("assistant", start, reasoning_content="Hm.")]
    masker = masker_with(template)
    encoded = masker.encode({"prompt": prompt, "completion": [said("assistant", " six.")]})
    [text] = spans(masker, encoded)
    assert text.strip() in ("six.<|im_end|>", "six.<|return|>")
    assert f"{start} six.".strip() in encoded.text


def test_a_reasoning_field_cannot_be_continued_by_another():
    reply = said("assistant", "", reasoning_content="Hm.")
    with pytest.raises(engine.InputError, match="<think> block"):
        outcome("qwen3", {"prompt": [QUESTION, reply], "completion": [reply]})


def test_nothing_before_a_prefill_is_trained_when_a_call_continues_it():
    record = {
        "prompt": [QUESTION, said("assistant", "Wait.")],
        "completion": [said("assistant", "", tool_calls=CALLS)],
    }
    [text], found = outcome("qwen3", record)
    assert (text.split()[0], found) == ("<tool_call>", [])


def test_false_in_quotes_is_reported():
    record = chat("When?", "Six.") | {"chat_template_kwargs": {"enable_thinking": "false"}}
    assert "unused_template_variable" in outcome("qwen3", record)[1]


def test_one_record_is_reported_with_its_unread_flags():
    record = {"messages": [QUESTION, said("assistant", "Six.", is_trainable=False)]}
    assert outcome("chatml", record)[1] == ["unread_loss_flag"]


def test_only_the_ranges_of_a_train_detail_are_trained():
    ranges = [
        {"begin_offset": 0, "end_offset": 4, "train": False},
        {"begin_offset": 5, "end_offset": 9, "train": True},
    ]
    record = {"messages": [QUESTION, said("assistant", "Five. Six. Ten.", train_detail=ranges)]}
    assert outcome("chatml", record) == ([" Six.", "<|im_end|>"], [])


def test_results_follow_the_order_of_their_calls_where_a_template_shows_no_ids():
    row = engine.open(CASES / "mask_parallel-calls.jsonl")[0]
    question, calls, first, second, answer = row["messages"]
    masker = masker_with("qwen3")
    swapped = dict(row) | {"messages": [question, calls, second, first, answer]}
    assert masker.encode(swapped).text == masker.encode(row).text


@pytest.mark.parametrize(
    ("columns", "user", "assistant", "found"),
    [
        ({"system": "Be rude."}, {}, {}, ["unread_messages"]),
        ({"system": "Be kind."}, {}, {}, []),
        ({}, {"tool_calls": [{"name": "tide", "arguments": {}}]}, {}, ["unread_messages"]),
        ({}, {}, {"tool_plan": "I will look it up."}, ["unread_reasoning"]),
        ({}, {}, {"thought": "It is six."}, []),
    ],
)
def test_pieces_that_no_template_is_given_are_reported(columns, user, assistant, found):
    messages = [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": "When?"} | user,
        {"role": "assistant", "content": "It is six."} | assistant,
    ]
    result = engine.validate([{"messages": messages} | columns])
    assert [finding.check for finding in result.findings if finding.rows] == found


def test_a_date_in_yaml_is_given_to_the_template_as_text():
    masker = masker_with("llama3_1", chat_template_kwargs=yaml.safe_load("date_string: 2026-05-01"))
    assert "Today Date: 2026-05-01" in masker.encode(chat("Q", "A")).text

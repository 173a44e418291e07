"""A model is asked with the tokens that came before its reply in training."""

import pytest

from soup_tui.engine.data.row import example_of
from soup_tui.engine.masking.prompts import trained_prompt
from soup_tui.engine.masking.settings import MaskSettings, masker_for
from soup_tui.engine.metrics.case_building import cases_of
from soup_tui.engine.metrics.case_encoding import encode_case
from tests.support import chat
from tests.tiny import build_tokenizer, real_template

TOOLS = [{"type": "function", "function": {"name": "f", "description": "F.", "parameters": {}}}]


def settings_with(name, **options):
    build_tokenizer(real_template(name)).save_pretrained("model")
    return MaskSettings(model="model", **options)


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3", "llama3_1", "gemma3", "gptoss", "glm5"])
def test_the_prompt_is_the_one_that_a_server_renders(name):
    row = chat("One?", "Uno.", "Two?", "Dos.", tools=TOOLS, chat_template_kwargs={"enable_thinking": False})
    settings = settings_with(name)
    example = example_of(row)
    tokenizer = masker_for(settings).tokenizer
    served = tokenizer.apply_chat_template(
        row["messages"][:3], tools=TOOLS, add_generation_prompt=True, tokenize=False, enable_thinking=False
    )
    assert tokenizer.decode(trained_prompt(settings, example, example.turns[:3])) == served


def test_the_prompt_is_whole_where_training_truncates_or_trains_it(tiny_tokenizer):
    example = example_of(chat("A long question?", "Yes."))
    plain = trained_prompt(MaskSettings(model=tiny_tokenizer), example, example.turns[:1])
    for options in ({"max_length": 4}, {"train_on_responses_only": False}):
        assert (
            trained_prompt(MaskSettings(model=tiny_tokenizer, **options), example, example.turns[:1]) == plain
        )


def test_an_untrained_reply_is_no_case_and_a_prefill_is_part_of_the_prompt(tiny_tokenizer):
    row = chat("One?", "Uno.", "Two?", "")
    row["messages"][1]["weight"] = 0
    row["messages"][3]["content"] = [
        {"type": "text", "text": "It is", "train": False},
        {"type": "text", "text": " dos."},
    ]
    settings = MaskSettings(model=tiny_tokenizer)
    [case] = cases_of(0, row, example_of(row))
    encoded = encode_case(settings, case)
    decode = masker_for(settings).tokenizer.decode
    assert decode(encoded.prompt_ids).endswith("Two?<|im_end|>\n<|im_start|>assistant\nIt is")
    assert (encoded.prefill, decode(list(encoded.stop_ids))) == ("It is", "<|im_end|>")


def test_a_header_that_a_template_always_opens_is_no_part_of_the_last_reply():
    template = (
        "{% for m in messages %}<|turn|><|{{ m.role }}|>{{ m.content }}"
        "{% if m.role == 'assistant' %}<|done|>{% endif %}<|over|>{% endfor %}<|turn|><|assistant|>"
        "{# <|user|> #}"
    )
    build_tokenizer(template).save_pretrained("model")
    settings = MaskSettings(model="model")
    row = chat("One?", "Uno.", "Two?", "Dos.")
    masker = masker_for(settings)
    trained = [label for label in masker.encode(row).labels if label != -100]
    assert masker.tokenizer.decode(trained) == "Uno.<|done|><|over|>Dos.<|done|><|over|>"


def test_a_reference_is_read_as_a_reply_would_be_and_scored_as_it_was_written(tiny_tokenizer):
    written = '<think>Hm.</think>{"name": "f", "arguments": {"a": 1}}'
    row = chat("Go", written, tools=TOOLS)
    [case] = cases_of(0, row, example_of(row))
    assert (case.reference.reasoning, case.reference.calls[0].arguments) == ("Hm.", {"a": 1})
    settings = MaskSettings(model=tiny_tokenizer)
    [sequence] = encode_case(settings, case).sequences
    assert sequence.labels.tolist() == masker_for(settings).encode(row).labels

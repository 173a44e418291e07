import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from soup_tui.engine.serving.gguf.pre_tokenizers import pre_tokenizer_name
from tests.gguf_models import QWEN2_PATTERN, split_by

GPT2 = pre_tokenizers.ByteLevel(add_prefix_space=False)
LLAMA3 = split_by(QWEN2_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|"))


@pytest.mark.parametrize(
    ("pre_tokenizer", "ignore_merges", "converters_choice", "name"),
    [
        (GPT2, False, "smollm", "gpt-2"),
        (pre_tokenizers.Sequence([pre_tokenizers.Digits(True), GPT2]), False, "default", "smollm"),
        (split_by(QWEN2_PATTERN), False, "default", "qwen2"),
        (split_by(QWEN2_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1}|")), False, "default", "qwen2"),
        (LLAMA3, True, "default", "llama-bpe"),
        (LLAMA3, False, "llama-bpe", "dbrx"),
        (split_by(r"\S+"), False, "default", "default"),
        (split_by(r"\S+"), False, "newer", "newer"),
    ],
)
def test_the_name_follows_how_text_is_split(pre_tokenizer, ignore_merges, converters_choice, name):
    tokenizer = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    tokenizer.pre_tokenizer = pre_tokenizer
    assert pre_tokenizer_name(tokenizer, converters_choice) == name

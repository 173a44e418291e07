import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

from soup_tui import engine
from tests.tiny import build_tokenizer

REQUEST = "Write a response that appropriately completes the request.\n\n### Instruction:\n"
PROMPTS = [
    (
        {"instruction": "Add\nthem", "input": "2 {and} 3", "output": "\nFive"},
        "Below is an instruction that describes a task, paired with an input that provides further context. "
        f"{REQUEST}Add\nthem\n\n### Input:\n2 {{and}} 3\n\n### Response:\n",
    ),
    (
        {"instruction": "Count", "input": "", "output": "One "},
        f"Below is an instruction that describes a task. {REQUEST}Count\n\n### Response:\n",
    ),
]


def word_start_tokenizer():
    """Like Llama 2's, it marks the start of a text as the start of a word."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    trainer = trainers.BpeTrainer(special_tokens=["<s>", "</s>"], show_progress=False)
    backend.train_from_iterator([prompt + row["output"] for row, prompt in PROMPTS], trainer)
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>")


def tokenizer_that_adds_no_bos():
    tokenizer = build_tokenizer()
    tokenizer.backend_tokenizer.post_processor = None
    return tokenizer


@pytest.mark.parametrize(
    "make_tokenizer", [build_tokenizer, word_start_tokenizer, tokenizer_that_adds_no_bos]
)
@pytest.mark.parametrize(("row", "prompt"), PROMPTS)
def test_the_alpaca_prompt_has_the_tokens_of_its_two_halves(make_tokenizer, row, prompt):
    tokenizer = make_tokenizer()
    prompt_ids = tokenizer(prompt).input_ids
    reply_ids = [*tokenizer(row["output"], add_special_tokens=False).input_ids, tokenizer.eos_token_id]
    masker = engine.Masker(tokenizer, "alpaca", tokenize_separately=True)
    encoded = masker.encode(row)
    assert (encoded.input_ids, encoded.issues) == (prompt_ids + reply_ids, [])
    assert encoded.labels == [-100] * len(prompt_ids) + reply_ids
    assert "".join(token.text for token in encoded.tokens()) == encoded.text


def test_the_alpaca_prompt_is_the_same_at_inference():
    tokenizer = word_start_tokenizer()
    masker = engine.Masker(tokenizer, "alpaca", tokenize_separately=True)
    messages = [{"role": "user", "content": "Count"}]
    prompt = PROMPTS[1][1]
    assert masker.encode_prompt(messages) == tokenizer(prompt).input_ids
    served = tokenizer.apply_chat_template(messages, chat_template=masker.template, tokenize=False)
    assert served == "<s>" + prompt

"""Checkpoints with random weights in real shapes, and rows for them. Nothing is downloaded."""

import json
import random
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

QWEN3 = {"vocab_size": 151_936, "num_attention_heads": 32, "head_dim": 128, "tie_word_embeddings": False}
SHAPES = {
    # Qwen3-8B.
    "dense": (
        "qwen3",
        QWEN3
        | {
            "hidden_size": 4096,
            "intermediate_size": 12_288,
            "num_key_value_heads": 8,
            "num_hidden_layers": 36,
        },
    ),
    # Qwen3-30B-A3B, with 12 of its 48 layers.
    "moe": (
        "qwen3_moe",
        QWEN3
        | {
            "hidden_size": 2048,
            "moe_intermediate_size": 768,
            "num_key_value_heads": 4,
            "num_hidden_layers": 12,
        }
        | {"num_experts": 128, "num_experts_per_tok": 8, "norm_topk_prob": True},
    ),
}
TINY = {
    "vocab_size": 512,
    "hidden_size": 32,
    "intermediate_size": 64,
    "moe_intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "num_experts": 8,
    "num_experts_per_tok": 2,
}
SPECIAL_TOKENS = ["<pad>", "<|im_start|>", "<|im_end|>"]
ROLES = ["system", "user", "assistant"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }} {{ m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{% endif %}"
)
# Rows use this many words, so that there is something to learn.
WORDS = 500


def save_random_model(shape, folder, *, is_tiny):
    model_type, sizes = SHAPES[shape]
    if is_tiny:
        sizes = {name: TINY.get(name, value) for name, value in sizes.items()}
    config = transformers.AutoConfig.for_model(model_type, pad_token_id=0, eos_token_id=2, **sizes)
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder, save_original_format=False)
    del model
    torch.cuda.empty_cache()

    words = [*SPECIAL_TOKENS, *ROLES, *(f"w{number}" for number in range(WORDS))]
    backend = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "<pad>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    backend.add_special_tokens(SPECIAL_TOKENS)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", eos_token="<|im_end|>", chat_template=TEMPLATE
    ).save_pretrained(folder)
    return str(Path(folder).absolute())


def write_rows(kind, count, *, is_tiny):
    """Plain chats, tool calls after a long system prompt, or pairs. Their lengths are log-normal."""
    rng = random.Random(0)

    def text(median):
        length = median * min(rng.lognormvariate(0, 0.5), 3) / (20 if is_tiny else 1)
        return " ".join(f"w{rng.randrange(WORDS)}" for _ in range(int(length) + 1))

    def turn(role, median):
        return {"role": role, "content": text(median)}

    system = {"role": "system", "content": " ".join(f"w{at % WORDS}" for at in range(40 if is_tiny else 800))}
    makers = {
        "chats": lambda: {"messages": [turn("user", 150), turn("assistant", 300)]},
        "tools": lambda: {"messages": [system, turn("user", 40), turn("assistant", 60)]},
        "pairs": lambda: {"prompt": text(250), "chosen": text(200), "rejected": text(200)},
    }
    path = Path(f"{kind}.jsonl").absolute()
    path.write_text("".join(json.dumps(makers[kind]()) + "\n" for _ in range(count)))
    return str(path)

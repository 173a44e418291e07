"""Tiny random checkpoints of architectures that differ in ways that matter to a trainer."""

import copy

import torch
import transformers

from tests.tiny import build_tokenizer

TEXT = {
    "vocab_size": 320,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "pad_token_id": 0,
    "initializer_range": 0.1,
}
SLIDING = TEXT | {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
LINEAR_ATTENTION = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [1, 0, 0]},
}
LATENT_ATTENTION = {
    "num_key_value_heads": 4,
    "kv_lora_rank": 8,
    "q_lora_rank": 8,
    "qk_rope_head_dim": 8,
    "qk_nope_head_dim": 4,
    "v_head_dim": 6,
}
LONG_ROPE = {
    "eos_token_id": 2,
    "original_max_position_embeddings": 20,
    "rope_parameters": {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [8.0] * 4},
}
MAMBA = {"mamba_num_heads": 8, "mamba_head_dim": 8, "ssm_state_size": 4, "n_groups": 1, "chunk_size": 8}

# Each class with its settings, and whether it can share prefixes.
ARCHITECTURES = {
    "plain": ("LlamaForCausalLM", TEXT, True),
    "soft_cap": ("Gemma2ForCausalLM", SLIDING, True),
    "sinks": ("GptOssForCausalLM", SLIDING | {"num_local_experts": 4, "num_experts_per_tok": 2}, True),
    "fused_experts": (
        "Qwen3MoeForCausalLM",
        TEXT | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
        True,
    ),
    "shared_experts": (
        "Qwen2MoeForCausalLM",
        TEXT
        | {
            "num_experts": 4,
            "num_experts_per_tok": 2,
            "moe_intermediate_size": 16,
            "shared_expert_intermediate_size": 16,
        },
        True,
    ),
    "latent_attention": ("DeepseekV3ForCausalLM", TEXT | LATENT_ATTENTION, True),
    "shared_keys": (
        "Gemma4ForCausalLM",
        SLIDING
        | {
            "num_hidden_layers": 4,
            "layer_types": SLIDING["layer_types"] * 2,
            "num_kv_shared_layers": 2,
            "global_head_dim": 16,
            "vocab_size_per_layer_input": 320,
            "hidden_size_per_layer_input": 8,
        },
        True,
    ),
    "long_rope": ("Phi3ForCausalLM", TEXT | LONG_ROPE, True),
    "learned_positions": (
        "GPT2LMHeadModel",
        {"vocab_size": 320, "n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 64},
        True,
    ),
    "vision_tower": (
        "Gemma3ForConditionalGeneration",
        {
            "text_config": SLIDING,
            "vision_config": VISION | {"image_size": 28, "patch_size": 14},
            "mm_tokens_per_image": 4,
        },
        True,
    ),
    "text_only_class_differs": (
        "Qwen3_5ForConditionalGeneration",
        {
            "text_config": TEXT | LINEAR_ATTENTION,
            "vision_config": {
                "depth": 1,
                "hidden_size": 16,
                "intermediate_size": 16,
                "num_heads": 2,
                "out_hidden_size": 32,
            },
        },
        False,
    ),
    "convolution": ("Lfm2ForCausalLM", TEXT | {"layer_types": ["conv", "full_attention"]}, False),
    "state_space": (
        "NemotronHForCausalLM",
        {name: value for name, value in TEXT.items() if name != "num_hidden_layers"}
        | MAMBA
        | {"layers_block_type": ["mamba", "attention"]},
        False,
    ),
    "ignores_padding_mask": ("RwkvForCausalLM", TEXT, False),
    "positions_with_offset": ("RobertaForCausalLM", TEXT | {"is_decoder": True, "pad_token_id": 1}, False),
}


def build_architecture(name):
    class_name, settings, _ = ARCHITECTURES[name]
    model_class = getattr(transformers, class_name)
    torch.manual_seed(0)
    return model_class(model_class.config_class(**copy.deepcopy(settings))).eval()


def save_architecture(name, dtype=torch.float32):
    model = build_architecture(name).to(dtype)
    tokenizer = build_tokenizer()
    model.generation_config.eos_token_id = tokenizer.eos_token_id
    model.save_pretrained("base")
    tokenizer.save_pretrained("base")
    return "base"

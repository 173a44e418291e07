import json
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.training.preflight import dry_run_in_process
from soup_tui.engine.training.soup_yaml import load_config
from tests.support import chat, sums, write
from tests.training import built, config, losses, trained

pytestmark = [pytest.mark.gpu, pytest.mark.slow]


def saved(name, **options):
    from tests.architectures import save_architecture

    write(sums(12))
    return save_architecture(name, **options)


def dry_run(settings):
    return dry_run_in_process(load_config(settings), engine.Progress())


def adapted_layers(settings):
    trained_weights = [
        name for name, each in built(settings).trainer.learner.model.named_parameters() if each.requires_grad
    ]
    return {name.partition(".lora_")[0] for name in trained_weights}


def data_loss(model_ref):
    from soup_tui.engine.inference.row_loss import row_losses

    scored = row_losses(model_ref, engine.open("data.jsonl"), engine.Progress())
    return scored.summed_losses.sum() / scored.trained_tokens.sum()


@pytest.mark.parametrize(
    "name", ["sinks", "fused_experts", "vision_tower", "text_only_class_differs", "state_space"]
)
def test_an_adapter_trains_and_fits_its_checkpoints_own_class(name):
    import torch
    import transformers
    from peft import PeftModel

    from tests.architectures import ARCHITECTURES

    run = trained(config(saved(name), max_steps=4))
    assert losses(run, "eval_loss")[-1] < losses(run, "eval_loss")[0]
    base = getattr(transformers, ARCHITECTURES[name][0]).from_pretrained("base")
    ids = torch.tensor([engine.Masker("base").encode(sums(1)[0]).input_ids])
    before = base(input_ids=ids).logits
    after = PeftModel.from_pretrained(base, run.folder)(input_ids=ids).logits
    assert (after - before).abs().max() > 0.01
    assert torch.allclose(
        transformers.AutoModelForCausalLM.from_pretrained(run.folder)(input_ids=ids).logits, after, atol=1e-4
    )


def test_only_the_language_model_is_trained_and_a_whole_model_keeps_its_processor():
    base = saved("vision_tower")
    Path(base, "preprocessor_config.json").write_text("{}")
    assert all(".language_model." in name for name in adapted_layers(config(base) | {"output": "lora"}))
    full = config(base, lora={"r": 0}, max_steps=1)
    assert not any(
        "vision" in name or "projector" in name for name in adapted_layers(full | {"output": "full"})
    )
    assert "preprocessor_config.json" in trained(full).state().saved


def test_experts_and_routers_are_adapted_only_when_named():
    base = saved("fused_experts")
    by_default = adapted_layers(config(base) | {"output": "default"})
    assert {name.rpartition(".")[2] for name in by_default} == {"q_proj", "k_proj", "v_proj", "o_proj"}
    lora = {"r": 2, "target_modules": ["q_proj", "experts.down_proj"]}
    assert "model.layers.0.mlp.experts" in adapted_layers(config(base, lora=lora))


def test_adapting_a_shared_expert_leaves_the_routed_ones_alone_also_when_loaded():
    from peft import AutoPeftModelForCausalLM

    run = trained(config(saved("shared_experts"), max_steps=1))
    adapted = [
        name
        for name, _ in AutoPeftModelForCausalLM.from_pretrained(run.folder).named_parameters()
        if "lora_A" in name
    ]
    assert any("shared_expert.gate_proj" in name for name in adapted)
    assert not any(".experts." in name for name in adapted)


@pytest.mark.parametrize(
    ("name", "training", "data", "message"),
    [
        (
            "fused_experts",
            {"lora": {"target_modules": ["experts.down_proj"], "dropout": 0.1}},
            {},
            "cannot take",
        ),
        ("state_space", {"lora": {"target_modules": ["out_proj"]}}, {}, "cannot take this adapter"),
        ("plain", {"lora": {"target_modules": ["query"]}}, {}, "has no query to adapt. Choose from q_proj"),
        ("learned_positions", {}, {"train": "long.jsonl"}, "Set data.max_length: 64"),
        ("plain", {"fsdp": True, "processes": 1}, {}, "needs several processes"),
        ("plain", {"early_stopping_patience": 2}, {"val_split": 0}, "needs a validation loss"),
    ],
)
def test_a_dry_run_refuses_what_would_not_start(name, training, data, message):
    write([chat("Q", "long " * 40)] * 2, "long.jsonl")
    with pytest.raises(engine.InputError, match=message):
        dry_run(config(saved(name), data=data, **training))


def test_a_dry_run_refuses_a_base_with_no_weights():
    Path(saved("plain"), "model.safetensors").unlink()
    with pytest.raises(engine.InputError, match="has no weights"):
        dry_run(config("base"))


@pytest.mark.parametrize(("method", "quantization"), [("mxfp4", "4bit"), ("awq", "auto")])
def test_a_dry_run_reads_how_the_base_is_quantized(method, quantization):
    path = Path(saved("sinks"), "config.json")
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"quantization_config": {"quant_method": method}})
    )
    with pytest.raises(engine.InputError, match=f"is stored in {method}"):
        dry_run(config("base", quantization=quantization))


def test_a_base_stored_in_4bit_trains_fp32_adapters_and_merges():
    pytest.importorskip("bitsandbytes")
    import torch
    from transformers import AutoModelForCausalLM, BitsAndBytesConfig

    from soup_tui.engine.inference.loading import load_model

    quantization = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    load_model(saved("plain", dtype=torch.bfloat16), quantization_config=quantization).save_pretrained(
        "packed"
    )
    engine.Masker("base").tokenizer.save_pretrained("packed")
    settings = config("packed", merge=True, max_steps=4)
    assert {each.dtype for each in built(settings | {"output": "built"}).trainer.optimization.parameters} == {
        torch.float32
    }
    run = trained(settings)
    assert run.state().plan.quantization == "4bit"
    assert not getattr(AutoModelForCausalLM.from_pretrained(run.folder), "is_quantized", False)


def test_8bit_weights_still_share_prefixes(tiny_model):
    pytest.importorskip("bitsandbytes")
    write(sums(12))
    assert built(config(tiny_model, quantization="8bit", packing=True)).trainer.learner.layout == "shared"


def test_an_adapter_for_the_text_only_class_still_applies():
    """Version 1 trained multimodal checkpoints through AutoModelForCausalLM."""
    import peft
    from transformers import AutoModelForCausalLM

    from soup_tui.engine.masking.settings import MaskOptions
    from soup_tui.engine.training.trained_model import find_model

    model = AutoModelForCausalLM.from_pretrained(saved("text_only_class_differs"))
    adapter = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
    peft.get_peft_model(model, adapter).save_pretrained("adapter")
    tuned = find_model(str(Path("base").absolute()), "adapter", MaskOptions())
    assert abs(data_loss(tuned) - data_loss(tuned.untuned)) > 0.01


@pytest.mark.parametrize(
    ("rank", "lr", "dtype"), [(4, 1e-5, "float32"), (0, 1e-5, "float32"), (4, 0.02, "bfloat16")]
)
def test_whole_weights_keep_98_percent_of_the_gain_in_the_smallest_type_that_does(rank, lr, dtype):
    import torch

    from soup_tui.engine.inference.model_ref import ModelRef
    from soup_tui.engine.masking.settings import MaskSettings

    base = saved("plain", dtype=torch.bfloat16)
    write(
        [chat("What is 50 plus 50?", "It is 100."), chat("What is 60 plus 60?", "It is 120.")], "held.jsonl"
    )
    run = trained(
        config(base, data={"validation": "held.jsonl"}, lora={"r": rank}, lr=lr, merge=True, max_steps=6)
    )
    before, *_, after = losses(run, "eval_loss")
    assert json.loads((run.folder / "config.json").read_text())["dtype"] == dtype
    Path("held.jsonl").replace("data.jsonl")
    served = data_loss(ModelRef("", MaskSettings(model=str(run.folder))))
    assert before - served >= 0.98 * (before - after) > 0


@pytest.mark.parametrize(
    ("targets", "new_tokens"), [(["embed_tokens"], []), (["lm_head"], []), (["embed_tokens"], ["plus"])]
)
def test_an_adapter_on_a_tied_embedding_merges_into_the_model_that_was_trained(targets, new_tokens):
    from soup_tui.engine.inference.model_ref import ModelRef
    from soup_tui.engine.masking.settings import MaskSettings

    base = saved("soft_cap")
    write([chat("What is 50 plus 50?", "It is 100.")], "held.jsonl")
    data = {"validation": "held.jsonl", "add_new_tokens": new_tokens}
    run = trained(config(base, data=data, lora={"target_modules": targets}, merge=True, max_steps=3))
    Path("held.jsonl").replace("data.jsonl")
    served = data_loss(ModelRef("", MaskSettings(model=str(run.folder))))
    assert served == pytest.approx(losses(run, "eval_loss")[-1], abs=1e-3)


def test_the_token_that_closes_a_reasoning_channel_is_no_stop_token():
    import numpy as np

    from soup_tui.engine.inference.prefix_tree import TokenSequence
    from soup_tui.engine.inference.stop_tokens import trained_stop_tokens
    from tests.tiny import build_tokenizer, real_template

    masker = engine.Masker(build_tokenizer(real_template("gptoss")))
    thinking = chat("Q", "One.", "R", "Two.")
    thinking["messages"][-1]["thinking"] = "Hmm."
    for rows in ([thinking], [chat("Q", "One.", "R", "Two.", "S", "Three.")]):
        sequences = [
            TokenSequence(np.array(each.input_ids), np.array(each.labels))
            for each in map(masker.encode, rows)
        ]
        assert masker.tokenizer.convert_ids_to_tokens(trained_stop_tokens(sequences, masker)) == [
            "<|return|>"
        ]

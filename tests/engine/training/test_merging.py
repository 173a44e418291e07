import ctypes
import gc
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.training.merging.whole_model import write_whole_model
from tests.support import CASES, chat, sums, write
from tests.training import PAIRS, config, losses, trained

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

HELD_OUT = {"validation": "held.jsonl"}


@pytest.fixture(autouse=True)
def rows():
    write(sums(12))
    write([chat(f"What is {n} plus {n}?", f"It is {2 * n}.") for n in (50, 60)], "held.jsonl")


@pytest.fixture
def small_blocks(monkeypatch):
    """Tiny models are then read in blocks and written in shards, as large ones are."""
    monkeypatch.setattr("soup_tui.engine.training.merging.tensors._VALUES_PER_BLOCK", 900)
    monkeypatch.setattr("soup_tui.engine.training.merging.shards.MAX_SHARD_BYTES", 50_000)


def saved(name="plain", dtype="float32"):
    import torch

    from tests.architectures import save_architecture

    return save_architecture(name, getattr(torch, dtype))


def tuned(base, task="sft", data=None, **training):
    return trained(config(base, task, HELD_OUT | (data or {}), **{"max_steps": 2} | training))


def merge(run, weights=None, weight_type=None):
    shutil.rmtree("merged", ignore_errors=True)
    return write_whole_model(
        run.folder, weights or run.folder, Path("merged"), weight_type, engine.Progress()
    )


def tensors_in(folder):
    from safetensors.torch import load_file

    return {
        name: each for path in Path(folder).glob("*.safetensors") for name, each in load_file(path).items()
    }


def config_of(folder):
    return json.loads(Path(folder, "config.json").read_text())


def edit_config(folder, **changes):
    settings = config_of(folder) | changes
    kept = {key: value for key, value in settings.items() if key not in changes or value is not None}
    Path(folder, "config.json").write_text(json.dumps(kept))


def assert_is_base_with_adapter(run, base="base", tolerance=1e-4):
    """Compare the merged folder, loaded by transformers alone, with PEFT's unmerged forward pass."""
    import torch
    import transformers
    from peft import PeftModel

    from soup_tui.engine.inference.loading import load_model

    adapter = run.last_checkpoint()
    vocabulary = len(transformers.AutoTokenizer.from_pretrained(adapter))
    is_reward_model = run.config().task == "reward_model"
    reference = load_model(base, vocabulary, scores=is_reward_model, tuned=adapter, dtype=torch.float32)
    if getattr(reference, "hf_quantizer", None):
        reference = reference.dequantize().float()
    reference = PeftModel.from_pretrained(reference, adapter, torch_device="cpu")
    model_class = getattr(transformers, config_of("merged")["architectures"][0])
    merged, loading = model_class.from_pretrained("merged", dtype=torch.float32, output_loading_info=True)
    assert not loading["missing_keys"]
    ids = torch.tensor([[5, 9, vocabulary - 1, 40, 77, 8, 120]])
    assert (merged(input_ids=ids).logits - reference(input_ids=ids).logits).abs().max() < tolerance


def assert_measures_like_training(report, run):
    before, *_, after = losses(run, "eval_loss")
    measured = (report.base_loss, report.tuned_loss, report.merged_loss)
    assert measured == pytest.approx((before, after, after), abs=1e-3)


@pytest.mark.parametrize(
    "name",
    [
        "soft_cap",
        "shared_experts",
        "long_rope",
        "text_only_class_differs",
        "state_space",
        "ignores_padding_mask",
    ],
)
def test_an_architecture_merges_under_its_own_tensor_names(name, small_blocks):
    run = tuned(saved(name))
    assert_measures_like_training(merge(run), run)
    assert_is_base_with_adapter(run)
    assert tensors_in("merged").keys() == tensors_in("base").keys()
    assert Path("merged/model.safetensors.index.json").exists()


@pytest.mark.parametrize(
    ("name", "lora", "new_tokens"),
    [
        ("plain", {"use_dora": True}, ["plus"]),
        ("learned_positions", {"use_dora": True}, []),
        ("vision_tower", {"use_rslora": True}, ["plus"]),
        ("vision_tower", {"target_modules": ["lm_head"]}, []),
        ("soft_cap", {"target_modules": ["embed_tokens"]}, ["plus"]),
        ("plain", {"target_modules": ["embed_tokens", "lm_head"], "use_dora": True}, []),
        ("shared_keys", {}, ["plus"]),
        ("fused_experts", {"target_modules": ["experts.gate_up_proj", "experts.down_proj"]}, []),
        ("sinks", {"target_modules": ["experts.gate_up_proj", "q_proj"]}, []),
    ],
)
def test_every_kind_of_adapter_merges(name, lora, new_tokens, small_blocks):
    # Enough to outgrow the embeddings.
    tokens = [*new_tokens, *(f"{token}{n}" for token in new_tokens for n in range(70))]
    run = tuned(saved(name), data={"add_new_tokens": tokens}, lora={"r": 2} | lora, merge=False)
    assert_measures_like_training(merge(run), run)
    # Under an adapted table, new embeddings keep their first values, which differ a little at every load.
    has_drawn_rows = new_tokens and "target_modules" in lora
    assert_is_base_with_adapter(run, tolerance=0.01 if has_drawn_rows else 1e-4)
    assert tensors_in("merged").keys() >= tensors_in("base").keys()


@pytest.mark.parametrize("task", ["dpo", "kto", "reward_model"])
def test_the_loss_is_that_of_the_runs_task(task):
    write(PAIRS[:8])
    write(PAIRS[8:10], "held.jsonl")
    run = tuned(saved(), task)
    report = merge(run)
    assert_is_base_with_adapter(run)
    assert report.merged_loss < report.base_loss
    if task != "kto":  # Training also subtracts an estimate of the KL divergence.
        assert report.merged_loss == pytest.approx(losses(run, "eval_loss")[-1], abs=1e-3)
    assert ("lm_head.weight" in tensors_in("merged")) == (task != "reward_model")


def test_the_config_stays_as_published():
    base = saved(dtype="bfloat16")
    old_style = {"rope_theta": 5e4, "rope_parameters": None, "torch_dtype": "bfloat16", "dtype": None}
    edit_config(base, _name_or_path="/home/ann/base", **old_style)
    merge(tuned(base), weight_type="fp32")
    expected = config_of(base) | {"dtype": "float32", "torch_dtype": "float32"}
    del expected["_name_or_path"]
    assert config_of("merged") == expected


def test_the_type_is_the_bases_unless_that_loses_the_gain():
    import torch

    run = tuned(saved(dtype="bfloat16"), lr=1e-5, max_steps=4)
    chosen = merge(run)
    assert (chosen.weight_type, chosen.kept_gain, chosen.rows, chosen.is_held_out) == ("fp32", 1, 2, True)
    assert "bf16 would keep only" in chosen.notes[0]
    exact = tensors_in("merged")
    forced = merge(run, weight_type="bf16")
    assert forced.kept_gain < 0.98
    assert all(torch.equal(each, exact[name].bfloat16()) for name, each in tensors_in("merged").items())
    assert "overflow" in merge(run, weight_type="fp16").notes[-1]
    shutil.rmtree(run.tokens_folder)
    assert (merge(run).weight_type, merge(run).kept_gain) == ("fp32", None)


def test_unused_tensors_and_those_kept_in_fp32_are_copied():
    import torch
    from safetensors.torch import save_file

    stored = tensors_in(saved(dtype="bfloat16"))
    stored["mtp.weight"] = torch.ones(3, dtype=torch.bfloat16)
    stored["model.norm.weight"] = torch.full((32,), 1.0001)
    save_file(stored, "base/model.safetensors")
    merge(tuned("base"), weight_type="bf16")
    merged = tensors_in("merged")
    assert all(torch.equal(merged[name], stored[name]) for name in ("mtp.weight", "model.norm.weight"))


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_pickled_base_with_no_prefix_merges(is_zip):
    import torch

    stored = tensors_in(saved("learned_positions"))
    stored = {name.removeprefix("transformer."): each for name, each in stored.items()}
    torch.save(stored, "base/pytorch_model.bin", _use_new_zipfile_serialization=is_zip)
    Path("base/model.safetensors").unlink()
    run = tuned("base")
    assert bool(merge(run).notes) != is_zip
    assert_is_base_with_adapter(run)
    assert tensors_in("merged").keys() == stored.keys()


@pytest.mark.parametrize("factor", [1, 2])
def test_a_head_that_is_tied_and_also_stored_is_treated_as_transformers_does(factor):
    from safetensors.torch import save_file

    stored = tensors_in(saved("soft_cap"))
    save_file(
        stored | {"lm_head.weight": stored["model.embed_tokens.weight"] * factor}, "base/model.safetensors"
    )
    run = tuned("base", data={"add_new_tokens": ["plus"]}, merge=False)
    assert_measures_like_training(merge(run), run)
    assert config_of("merged")["tie_word_embeddings"] == (factor == 1)


@pytest.mark.parametrize("quantization", ["4bit", "8bit"])
def test_qlora_merges_into_the_unquantized_base_and_says_what_that_changes(quantization):
    pytest.importorskip("bitsandbytes")
    run = tuned(saved(), quantization=quantization)
    [note] = merge(run).notes
    assert_is_base_with_adapter(run)
    as_trained = float(note.partition("its loss is ")[2].split()[0])
    assert as_trained == pytest.approx(losses(run, "eval_loss")[-1], abs=0.01)


@pytest.mark.parametrize(("name", "bits"), [("plain", 4), ("plain", 8), ("learned_positions", 4)])
def test_a_base_that_bitsandbytes_stored_is_dequantized(name, bits):
    pytest.importorskip("bitsandbytes")
    from transformers import BitsAndBytesConfig

    from soup_tui.engine.inference.loading import load_model

    quantization = BitsAndBytesConfig(**{f"load_in_{bits}bit": True}, bnb_4bit_use_double_quant=True)
    load_model(saved(name), quantization_config=quantization).save_pretrained("packed")
    engine.Masker("base").tokenizer.save_pretrained("packed")
    run = tuned("packed")
    assert merge(run).merged_loss == pytest.approx(losses(run, "eval_loss")[-1], abs=0.02)
    assert tensors_in("merged").keys() == tensors_in("base").keys()
    assert "quantization_config" not in config_of("merged")


@pytest.mark.parametrize(("name", "method"), [("fused_experts", "fp8"), ("sinks", "mxfp4")])
def test_a_base_in_a_serving_format_is_dequantized(name, method):
    import torch
    from safetensors.torch import save_file

    stored = tensors_in(saved(name))
    names = set(stored)
    for key in names:
        if method == "fp8" and key.endswith("_proj.weight"):
            stored[key] = (stored[key] * 64).to(torch.float8_e4m3fn)
            stored[f"{key}_scale_inv"] = torch.rand(2, 2) / 32
        elif method == "mxfp4" and key.endswith("_proj"):
            experts, _, outputs = stored.pop(key).shape
            stored[f"{key}_blocks"] = torch.randint(256, (experts, outputs, 1, 16), dtype=torch.uint8)
            stored[f"{key}_scales"] = torch.randint(120, 123, (experts, outputs, 1), dtype=torch.uint8)
    save_file(stored, "base/model.safetensors")
    edit_config("base", quantization_config={"quant_method": method})
    run = tuned("base")
    assert_measures_like_training(merge(run), run)
    assert_is_base_with_adapter(run)
    assert tensors_in("merged").keys() == names


@pytest.mark.parametrize("name", ["fused_experts", "vision_tower"])
def test_a_full_fine_tune_is_written_from_a_checkpoint_and_also_without_its_base(name):
    import torch

    run = tuned(saved(name), lora={"r": 0})
    exact = tensors_in(run.last_checkpoint())
    assert_measures_like_training(merge(run, run.last_checkpoint()), run)
    shutil.rmtree("base")
    assert "was not measured" in merge(run).notes[0]
    assert all(torch.equal(each, exact[name]) for name, each in tensors_in("merged").items())


def test_a_run_that_saved_merged_weights_is_merged_again_while_its_base_is_the_same():
    from safetensors.torch import save_file

    run = tuned(saved(dtype="bfloat16"), merge=True, lr=0.02, max_steps=6)
    assert config_of(run.folder)["dtype"] == "bfloat16"
    merge(run, weight_type="fp32")
    assert_is_base_with_adapter(run)
    save_file({name: each * 2 for name, each in tensors_in("base").items()}, "base/model.safetensors")
    assert "has changed" in merge(run).notes[0]
    assert Path("merged/model.safetensors").read_bytes() == (run.folder / "model.safetensors").read_bytes()


def test_a_run_of_the_released_version_merges():
    shutil.copytree(CASES.with_name("stored") / "e67a02f", ".", dirs_exist_ok=True)
    settings = Path("run/run.yaml")
    settings.write_text(settings.read_text().replace("/tmp/stored", str(Path.cwd())))
    run = engine.Run("run")
    report = merge(run, run.last_checkpoint(), "fp32")
    assert report.merged_loss < report.base_loss
    assert_is_base_with_adapter(run, "model")


def test_an_adapter_for_the_text_only_class_merges_into_the_whole_checkpoint():
    """The released version trained multimodal checkpoints through AutoModelForCausalLM."""
    import peft
    from transformers import AutoModelForCausalLM

    run = tuned(saved("text_only_class_differs"))
    adapter = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
    model = peft.get_peft_model(AutoModelForCausalLM.from_pretrained("base"), adapter)
    model.save_pretrained(run.last_checkpoint())
    merge(run, run.last_checkpoint())
    assert_is_base_with_adapter(run)
    assert tensors_in("merged").keys() == tensors_in("base").keys()


def test_an_embedding_model_is_copied_without_the_runs_own_files(tiny_model):
    write([{"anchor": f"What is {n}?", "positive": f"It is {n}."} for n in range(12)])
    run = trained(config(tiny_model, "embedding", max_steps=1))
    (run.folder / "model.safetensors").chmod(0o600)
    merge(run)
    assert {path.name for path in Path("merged").iterdir()} == set(run.state().saved) - {"README.md"}
    assert Path("merged/1_Pooling/config.json").exists()
    assert Path("merged/model.safetensors").stat().st_mode == Path("data.jsonl").stat().st_mode
    with pytest.raises(engine.InputError, match="in fp32"):
        merge(run, weight_type="bf16")


def test_long_rows_are_measured_in_batches_that_hold_few_logits():
    import torch

    from soup_tui.engine.inference.prefix_tree import trained_positions
    from soup_tui.engine.training.merging.measured_rows import batches_to_measure
    from soup_tui.engine.training.rows.samples import Samples

    write([chat(f"Q{n}", "long " * n) for n in range(1, 60, 4)], "held.jsonl")
    run = tuned(saved(), max_steps=1)
    samples = Samples(run.tokens_folder / "validation.arrow")
    batches = batches_to_measure(run.config().training_task, samples, 1 << 18, torch.device("cpu"))
    counts = [[len(trained_positions(item.sequences[0].labels)) for item in batch] for batch in batches]
    assert (sum(map(len, counts)), max(map(sum, counts))) == (15, 128)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_memory_stays_far_below_the_size_of_a_model_in_one_file(monkeypatch):
    from tests.architectures import ARCHITECTURES, TEXT

    def megabytes(field):
        return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000

    # The head is a third of it.
    wide = TEXT | {
        "vocab_size": 40_000,
        "hidden_size": 512,
        "intermediate_size": 4096,
        "num_hidden_layers": 3,
    }
    monkeypatch.setitem(ARCHITECTURES, "wide", ("LlamaForCausalLM", wide, True))
    monkeypatch.setattr("soup_tui.engine.training.merging.tensors._VALUES_PER_BLOCK", 1 << 19)
    monkeypatch.setattr("soup_tui.engine.training.merging.whole_model.resolve_device", lambda _: "cpu")
    write(sums(1), "held.jsonl")
    run = tuned(
        saved("wide"), max_steps=1, batch_size=1, lora={"r": 2, "target_modules": ["auto", "lm_head"]}
    )
    merge(run)  # What is imported on first use is not counted.
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = megabytes("VmRSS")
    assert merge(run).kept_gain == pytest.approx(1)
    assert megabytes("VmHWM") - before < Path("base/model.safetensors").stat().st_size / 1e6 / 4


def test_what_would_give_a_wrong_model_is_refused():
    from safetensors.torch import save_file

    run = tuned(saved())
    adapter = tensors_in(run.folder)
    for factor, weight_type, message in [(1e4, "fp16", "too large for fp16"), (float("nan"), None, "is NaN")]:
        scaled = {name: each * factor for name, each in adapter.items()}
        save_file(scaled, run.folder / "adapter_model.safetensors")
        with pytest.raises(engine.InputError, match=message):
            merge(run, weight_type=weight_type)
    save_file(dict(list(adapter.items())[1:]), run.folder / "adapter_model.safetensors")
    with pytest.raises(engine.InputError, match="does not fit its base"):
        merge(run)
    weights = Path("base/model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-10])
    with pytest.raises(engine.InputError, match="is cut short"):
        merge(run, run.last_checkpoint())

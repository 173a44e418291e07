"""A job under TRL, on the token ids and labels that our run of it has left, so that the rows are the same."""

import time

import datasets
import peft
import torch
import transformers
import trl
import trl.trainer.dpo_trainer

from benchmarks.trainers.contest import LORA, Outcome, peak_memory

IGNORED = -100
SEED = 42


def _flash_attention(module, query, key, value, mask, *, scaling, cu_seq_lens_q, max_length_q, **_):
    """FlashAttention-2 for TRL's padding-free batches, from torch's copy of it, which needs no build."""
    states = [each[0].transpose(0, 1).to(value.dtype) for each in (query, key, value)]
    extents = (cu_seq_lens_q, cu_seq_lens_q, max_length_q, max_length_q)
    output = torch.ops.aten._flash_attention_forward(*states, *extents, 0.0, True, False, scale=scaling)[0]
    return output[None], None


transformers.AttentionInterface.register("torch_varlen", _flash_attention)
# TRL would hash every weight, to find reference log-probabilities that an earlier trial has cached.
trl.trainer.dpo_trainer.hash_module = lambda _: str(time.time())


class Clock(transformers.TrainerCallback):
    def __init__(self):
        self.seconds = []

    def on_step_begin(self, *_, **__):
        self._started = _now()

    def on_step_end(self, *_, **__):
        self.seconds.append(_now() - self._started)


class DpoTrainer(trl.DPOTrainer):
    reference_seconds = 0

    def _prepare_dataset(self, dataset, *_):
        return dataset

    def _precompute_ref_logps(self, *arguments):
        started = _now()
        dataset = super()._precompute_ref_logps(*arguments)
        self.reference_seconds += _now() - started
        return dataset


def train(job):
    """`job.settings` has `precision`, `micro_batch_size`, and any keywords of TRL's config."""
    settings = dict(job.settings)
    is_bf16 = settings.pop("precision") == "bf16"
    micro_batch_size = settings.pop("micro_batch_size")
    model = transformers.AutoModelForCausalLM.from_pretrained(
        job.model,
        dtype=torch.bfloat16 if is_bf16 else torch.float32,
        device_map={"": 0 if torch.cuda.is_available() else "cpu"},
        use_kernels=False,  # They would have to be downloaded.
        attn_implementation=settings.pop("attn_implementation", None),
    )
    arguments = {
        "output_dir": "peer",
        "per_device_train_batch_size": micro_batch_size,
        "gradient_accumulation_steps": job.rows_per_step // micro_batch_size,
        "num_train_epochs": job.epochs,
        "max_steps": job.max_steps or -1,
        "learning_rate": job.lr,
        "lr_scheduler_type": "constant",
        "seed": SEED,
        "bf16": is_bf16,
        "use_cpu": not torch.cuda.is_available(),
        "activation_checkpointing": False,
        "max_length": None,
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    } | settings
    rows = datasets.Dataset.from_file(f"{job.name}/tokens/train.arrow").to_list()
    # Our run has named the layers one by one.
    adapter = peft.LoraConfig.from_pretrained(job.name)
    assert (adapter.r, adapter.lora_alpha) == (LORA["r"], LORA["alpha"])
    adapter.inference_mode = False
    transformers.set_seed(SEED)
    clock = Clock()
    parts = {
        "model": model,
        "processing_class": transformers.AutoTokenizer.from_pretrained(job.name),
        "peft_config": adapter,
        "callbacks": [clock],
    }
    if job.task == "dpo":
        pairs = datasets.Dataset.from_list(list(map(_as_pair, rows)))
        trainer = DpoTrainer(args=trl.DPOConfig(**arguments), train_dataset=pairs, **parts)
    else:
        chats = datasets.Dataset.from_list(
            [{key: row[key] for key in ("input_ids", "labels")} for row in rows]
        )
        config = trl.SFTConfig(dataset_kwargs={"skip_prepare_dataset": True}, **arguments)
        trainer = trl.SFTTrainer(args=config, train_dataset=chats, **parts)
    if is_bf16:
        # PEFT would cast each layer's input to fp32, for autocast to cast it back.
        for layer in trainer.model.modules():
            if isinstance(layer, peft.tuners.lora.LoraLayer):
                layer.cast_input_dtype_enabled = False
    trainer.train()
    return Outcome(
        step_seconds=clock.seconds,
        reference_seconds=getattr(trainer, "reference_seconds", 0),
        losses=[line["loss"] for line in trainer.state.log_history if "loss" in line],
        memory=peak_memory(),
    )


def _as_pair(row):
    """TRL trains all of a reply, so what the template puts after its end-of-turn token is left off."""
    pair = {}
    for side, prefix in (("chosen", ""), ("rejected", "rejected_")):
        trained = [at for at, label in enumerate(row[f"{prefix}labels"]) if label != IGNORED]
        pair["prompt_ids"] = row[f"{prefix}input_ids"][: trained[0]]
        pair[f"{side}_ids"] = row[f"{prefix}input_ids"][trained[0] : trained[-1] + 1]
    return pair


def _now():
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()

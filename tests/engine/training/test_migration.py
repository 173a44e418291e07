import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from soup_tui import engine
from soup_tui.engine.core.findings import Severity
from soup_tui.engine.core.options import build
from soup_tui.engine.masking.settings import masker_for
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.rows.sources import open_training
from soup_tui.engine.training.soup_yaml import flatten, load_config
from tests.support import write
from tests.tiny import build_tokenizer

NOTEBOOK = [
    "%%capture\nif True:\n    !pip install unsloth \\\n  more\nopen('ran', 'w')",
    "length = 1024\nmodel, tokenizer = FastLanguageModel.from_pretrained(model_name='org/model', "
    "max_seq_length=length)",
    "model = FastLanguageModel.get_peft_model(model, r=8, target_modules=['q_proj', 'v_proj'], bias='all')",
    "dataset = load_dataset('org/rows', split='train')\ndataset = dataset.map(to_text)",
    "trainer = SFTTrainer(model=model, args=SFTConfig(learning_rate=2e-4, max_steps=60, seed=pick()))",
    "if False:\n    FastLanguageModel.from_pretrained(model_name='lora_model')",
]


def notebook(cells):
    return write(
        [json.dumps({"cells": [{"cell_type": "code", "source": each.splitlines(True)} for each in cells]})],
        "tune.ipynb",
    )


def test_a_notebook_is_read_without_being_run(cli):
    outcome = cli("migrate", "--from", "unsloth", notebook(NOTEBOOK))
    config = load_config(Path("soup.yaml"))
    assert (config.base, config.data.train, config.data.max_length) == ("org/model", ("org/rows",), 1024)
    assert (config.training.lora.target_modules, config.training.lr, config.training.quantization) == (
        ("q_proj", "v_proj"),
        2e-4,
        "4bit",
    )
    assert all(name in outcome.out for name in ("trainer.seed: pick()", "lora.bias", "dataset.map"))
    assert not Path("ran").exists()
    assert cli("migrate", "--from", "unsloth", "tune.ipynb").code == 3


@pytest.mark.parametrize(
    ("tool", "given", "named"),
    [
        ("axolotl", {"base_model": "m", "rl": "ebft"}, "rl: ebft"),
        ("llamafactory", {"model_name_or_path": "m", "stage": "ppo"}, "stage: ppo"),
        (
            "llamafactory",
            {"model_name_or_path": "m", "stage": "dpo", "pref_loss": "hinge"},
            "pref_loss: hinge",
        ),
        ("unsloth", [NOTEBOOK[1], "GRPOTrainer(model)"], "GRPOTrainer"),
    ],
)
def test_an_unknown_task_is_refused_by_name(cli, tool, given, named):
    outcome = cli(
        "migrate", "--from", tool, notebook(given) if tool == "unsloth" else write([given], "theirs.yaml")
    )
    assert (outcome.code, named in outcome.err, Path("soup.yaml").exists()) == (1, True, False)


def test_llamafactory_datasets_are_found_through_their_registry():
    write(
        [{"qa": {"file_name": "qa.json", "columns": {"prompt": "frage", "response": "antwort"}}}],
        "data/dataset_info.json",
    )
    given = {
        "model_name_or_path": "m",
        "dataset": "qa",
        "lora_rank": 4,
        "lr_scheduler_type": "wsd",
        "deepspeed": "z3.json",
    }
    result = engine.migrate(write([given], "theirs.yaml"), tool="llamafactory", dry_run=True)
    config = load_config(yaml.safe_load(result.config))
    assert (config.data.train, config.data.map, config.training.lora.alpha) == (
        ("data/qa.json",),
        ("prompt=frage", "response=antwort"),
        8,
    )
    assert all(name in " ".join(each.message for each in result.findings) for name in ("wsd", "deepspeed"))
    assert not Path("soup.yaml").exists()


def test_every_public_config_migrates_or_is_refused_by_name(shared):
    refused = {}
    for path in sorted((shared / "data/configs").rglob("*.y*ml")):
        try:
            engine.migrate(path, tool="axolotl" if "axolotl" in path.parts else "llamafactory", force=True)
        except engine.SoupError as error:
            refused[path.name] = key = str(error).partition(":")[0]
            assert key in yaml.safe_load(path.read_text())
        else:
            assert load_config(Path("soup.yaml")).base in path.read_text()
    assert sorted(refused.values()) == [
        "dataset",
        "dataset",
        "do_predict",
        "export_dir",
        "finetuning_type",
        "process_reward_model",
        "rl",
        "rl",
        "train_dataset",
    ]


AXOLOTL = {"base_model": "m", "learning_rate": 1e-4, "datasets": [{"path": "org/rows", "type": "alpaca"}]}
PAIRS = {"datasets": [{"path": "org/pairs", "type": "chat_template.default"}]}
LLAMAFACTORY = {"model_name_or_path": "m", "dataset": "org/rows", "dataset_dir": "ONLINE"}
LOADER = "model, tokenizer = FastLanguageModel.from_pretrained('m')"
ADAPTER = "model = FastLanguageModel.get_peft_model(model)"
DATASET = "dataset = load_dataset('org/rows', split='train')"


def migrated(tool, given):
    """The keys that are written, under dotted names, and the settings that are reported to differ."""
    source = notebook(given) if tool == "unsloth" else write([given], "theirs.yaml")
    result = engine.migrate(source, tool=tool, dry_run=True)
    differences = [each.message for each in result.findings if each.severity is not Severity.OK]
    assert bool(differences) == ("could not be carried over" in result.summary)
    return flatten(yaml.safe_load(result.config)), "\n".join(differences)


@pytest.mark.parametrize(
    ("tool", "given", "expected"),
    [
        (
            "axolotl",
            AXOLOTL,
            {"max_length": 512, "drop_long_rows": True, "chat_template": "alpaca", "val_split": 0}
            | {"epochs": 1, "batch_size": 1, "gradient_accumulation_steps": 1, "scheduler": "cosine"}
            | {
                "warmup_ratio": 0.03,
                "max_warmup_steps": 100,
                "weight_decay": 0,
                "r": 0,
                "quantization": "none",
            },
        ),
        ("axolotl", AXOLOTL | {"wandb_project": "soup"}, {"report_to": ["wandb"]}),
        ("llamafactory", LLAMAFACTORY | {"report_to": ["mlflow", "swanlab"]}, {"report_to": ["mlflow"]}),
        ("axolotl", AXOLOTL | {"warmup_ratio": 0.1}, {"warmup_ratio": 0.1, "max_warmup_steps": None}),
        ("axolotl", AXOLOTL | {"warmup_steps": 1}, {"warmup_steps": 2}),
        ("axolotl", AXOLOTL | {"fsdp_config": {"offload_params": False}}, {"fsdp": True}),
        ("axolotl", AXOLOTL | {"plugins": ["axolotl.integrations.liger.LigerPlugin"]}, {"use_liger": True}),
        (
            "axolotl",
            AXOLOTL | {"val_set_size": 0.1, "early_stopping_patience": 3},
            {"early_stopping_patience": 3, "load_best_model_at_end": True},
        ),
        (
            "llamafactory",
            LLAMAFACTORY | {"val_size": 0.1, "early_stopping_steps": 2, "torch_compile": True},
            {"early_stopping_patience": 2, "load_best_model_at_end": False, "torch_compile": True},
        ),
        ("axolotl", AXOLOTL | {"warmup_steps": 0, "warmup_ratio": 0.1}, {"warmup_ratio": 0}),
        ("axolotl", AXOLOTL | {"excess_length_strategy": "truncate"}, {"drop_long_rows": False}),
        ("axolotl", AXOLOTL | {"batch_size": 8, "micro_batch_size": 2}, {"gradient_accumulation_steps": 4}),
        (
            "axolotl",
            AXOLOTL | PAIRS | {"rl": "simpo"},
            {"simpo_beta": 0.1, "simpo_gamma": 0.5, "cpo_alpha": 1},
        ),
        ("axolotl", AXOLOTL | PAIRS | {"rl": "simpo", "cpo_alpha": 0}, {"cpo_alpha": 0}),
        ("axolotl", AXOLOTL | PAIRS | {"rl": "dpo", "rl_beta": 0.3, "trl": {"beta": 0.2}}, {"dpo_beta": 0.2}),
        (
            "llamafactory",
            LLAMAFACTORY,
            {"max_length": 2048, "epochs": 3, "lr": 5e-5, "batch_size": 8, "scheduler": "linear"}
            | {"r": 8, "alpha": 16, "dropout": 0, "target_modules": ["auto"], "quantization": "none"},
        ),
        (
            "llamafactory",
            LLAMAFACTORY | {"stage": "dpo", "pref_loss": "simpo"},
            {"simpo_beta": 0.1, "cpo_alpha": 0},
        ),
        ("llamafactory", LLAMAFACTORY | {"packing": True, "neat_packing": False}, {"packing": True}),
        (
            "llamafactory",
            LLAMAFACTORY | {"warmup_steps": 0.2, "fp16": True},
            {"warmup_ratio": 0.2, "precision": "fp16"},
        ),
        (
            "unsloth",
            [LOADER, ADAPTER, DATASET, "SFTTrainer(model, args=SFTConfig())"],
            {"batch_size": 4, "gradient_accumulation_steps": 2, "warmup_ratio": 0.1, "seed": 3407}
            | {"r": 16, "alpha": 16, "quantization": "4bit", "train_on_responses_only": False},
        ),
        (
            "unsloth",
            [
                LOADER,
                "rank = 4\nmodel.get_peft_model(model, rank, lora_alpha=rank * 2)",
                "DPOTrainer(args=TrainingArguments())",
            ],
            {"batch_size": 8, "warmup_ratio": 0, "r": 4, "alpha": 8, "max_length": 1024, "dpo_beta": 0.1},
        ),
    ],
)
def test_the_other_tools_values_are_written_out(tool, given, expected):
    written = {key.rpartition(".")[2]: value for key, value in migrated(tool, given)[0].items()}
    assert {key: written.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("tool", "given", "named"),
    [
        ("axolotl", AXOLOTL | {"fsdp": ["full_shard"], "optimizer": "adamw_8bit"}, "cannot be sharded"),
        ("axolotl", AXOLOTL | {"early_stopping_patience": 3}, "early_stopping_patience"),
        ("axolotl", AXOLOTL | {"datasets": [{"path": "a/b", "type": "alpaca_chat.load_qa"}]}, "load_qa"),
        ("axolotl", AXOLOTL | {"datasets": AXOLOTL["datasets"] + PAIRS["datasets"]}, "one chat template"),
        ("axolotl", AXOLOTL | {"test_datasets": [{"path": "org/rows", "split": "test"}]}, "test_datasets"),
        ("axolotl", AXOLOTL | PAIRS | {"chat_template": "alpaca"}, "chat_template: alpaca"),
        ("axolotl", AXOLOTL | PAIRS | {"rl": "orpo"}, "rl: orpo"),
        ("axolotl", AXOLOTL | {"optimizer": "adamw_torch_8bit"}, "adamw_torch_8bit"),
        ("axolotl", AXOLOTL | {"special_tokens": {"eos_token": "<end>"}}, "special_tokens.eos_token"),
        ("llamafactory", LLAMAFACTORY, "cutoff_len"),
        ("llamafactory", LLAMAFACTORY | {"stage": "pt"}, "packing"),
        ("unsloth", [LOADER, DATASET, "dataset.select(range(9))", "SFTTrainer(model)"], "dataset.select"),
        (
            "unsloth",
            [LOADER, DATASET, "rows = tidy(dataset)", "SFTTrainer(train_dataset=rows)"],
            "tidy(dataset)",
        ),
    ],
)
def test_what_will_differ_is_named(tool, given, named):
    assert named in migrated(tool, given)[1]


def test_a_setting_that_changes_no_weights_is_not_a_difference():
    given = AXOLOTL | {"tf32": True, "special_tokens": {"pad_token": "<pad>"}}
    assert migrated("axolotl", given)[1] == ""


def first_row_as_trained(tool, given):
    """The text of the first row under the migrated config, and the part of it that is trained."""
    build_tokenizer().save_pretrained("m")
    config = build(Config, migrated(tool, given)[0])
    [data] = open_training(config)
    encoded = masker_for(config.mask_settings).encode(data[0])
    return encoded.text, "".join(token.text for token in encoded.tokens() if token.label != -100)


def test_a_prompt_that_an_axolotl_config_defines_is_trained():
    write([{"q": "Add", "extra": "1, 2", "a": "3"}], "rows.jsonl")
    fields = {"field_instruction": "q", "field_input": "extra", "field_output": "a"}
    prompt = {"system_prompt": "Be {brief}.\n", "format": 'Q: {instruction} "{input}"\nA:'}
    given = AXOLOTL | {"datasets": [{"path": "rows.jsonl", "type": fields | prompt}]}
    assert first_row_as_trained("axolotl", given) == (
        '<s>Be {brief}.\nQ: Add "1, 2"\nA:3<|im_end|>',
        "3<|im_end|>",
    )


def test_the_prompt_of_an_unsloth_notebook_is_trained():
    write([{"instruction": "Add", "input": "", "output": "3"}], "rows.jsonl")
    dataset = "prompt = 'Q: {}\\nI: {}\\nA: {}'\nload_dataset('json', data_files='rows.jsonl').map(fill)"
    text, trained = first_row_as_trained("unsloth", [LOADER, dataset, "SFTTrainer(model)"])
    assert text == trained == "<s>Q: Add\nI: \nA: 3<|im_end|>"


DIALOG = {"dialog": [{"who": "customer", "said": "Hi"}, {"who": "agent", "said": "Hello"}]}
EXCHANGE = ("<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nHello<|im_end|>\n", "Hello<|im_end|>")


def test_axolotls_names_for_messages_are_followed():
    write([DIALOG], "rows.jsonl")
    dataset = {
        "path": "rows.jsonl",
        "type": "chat_template",
        "field_messages": "dialog",
        "message_property_mappings": {"role": "who", "content": "said"},
        "roles": {"user": ["human", "customer"], "assistant": ["agent"]},
    }
    assert first_row_as_trained("axolotl", AXOLOTL | {"datasets": [dataset]}) == EXCHANGE


@pytest.mark.parametrize(
    ("row", "entry"),
    [
        (
            DIALOG,
            {
                "formatting": "sharegpt",
                "columns": {"messages": "dialog"},
                "tags": {
                    "role_tag": "who",
                    "content_tag": "said",
                    "user_tag": "customer",
                    "assistant_tag": "agent",
                },
            },
        ),
        ({"instruction": "Hi", "output": "Hello", "system": "Unread", "history": [["Q", "A"]]}, {}),
        ({"instruction": "Hi", "input": "Unread", "output": "Hello"}, {"columns": {"prompt": "instruction"}}),
    ],
)
def test_only_what_llamafactory_would_read_is_trained(row, entry):
    write([row], "data/rows.jsonl")
    write([{"rows": {"file_name": "rows.jsonl"} | entry}], "data/dataset_info.json")
    assert first_row_as_trained("llamafactory", {"model_name_or_path": "m", "dataset": "rows"}) == EXCHANGE


@pytest.mark.slow
def test_axolotls_default_warmup_ends_after_100_steps():
    import torch

    from soup_tui.engine.training.trainer.optimization import Optimization

    config = build(Config, migrated("axolotl", AXOLOTL)[0])
    for steps, warmup_steps in [(1000, 30), (10_000, 100)]:
        plan = SimpleNamespace(steps=steps, device="cpu", precision="fp32")
        optimization = Optimization(torch.nn.Linear(1, 1), config, plan)
        assert max(range(1, 400), key=optimization.learning_rate) == warmup_steps + 1


def test_long_documents_are_split_and_cannot_be_dropped():
    values, _ = migrated("axolotl", AXOLOTL | {"datasets": [{"path": "org/texts", "type": "completion"}]})
    assert build(Config, values).task == "pretrain"
    with pytest.raises(engine.InputError, match="drop_long_rows has no effect"):
        build(Config, values | {"data.drop_long_rows": True})

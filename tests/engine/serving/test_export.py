import json
import os
import shutil
import stat
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from transformers import AutoTokenizer

from soup_tui import engine
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.serving.export_source import ExportSource
from soup_tui.engine.serving.formats import GgufFormat
from soup_tui.engine.serving.options import ExportModelOptions
from tests.cards import run_example
from tests.evaluation import SYSTEM, labelled
from tests.support import chat, sums, write
from tests.tiny import CHATML, real_template
from tests.training import PAIRS, config, trained

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("inline_models")]
QUESTION = [{"role": "user", "content": "7 plum"}]


def prompt_of(folder, messages=QUESTION):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)


def names_in(folder):
    return {path.name for path in Path(folder).iterdir()}


def everything_in(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


def test_a_merged_export_replies_as_trained_with_no_system_prompt_sent(classifier_run, cli):
    outcome = cli("export", "run", "--format", "merged", "-o", "out", "--json")
    assert outcome.code == 0
    assert json.loads(outcome.out)["commands"] == ["transformers serve out"]
    assert prompt_of("out") == prompt_of("run", [{"role": "system", "content": SYSTEM}, *QUESTION])
    assert run_example("out", "7 plum") == "fruit"


def test_an_export_has_no_rows_logs_or_paths_and_ordinary_permissions(tiny_model):
    write([chat(f"private marker {number}", "fine") for number in range(12)]).chmod(0o600)
    run = trained(config(tiny_model, data={"val_split": 0.3}, max_steps=2))
    engine.evaluate(run.folder, max_tokens=2)
    previous = os.umask(0o022)
    try:
        exports = [
            engine.export_model(run.folder),
            engine.export_model(run.folder, format="vllm", merge=False),
        ]
    finally:
        os.umask(previous)
    assert [export.output for export in exports] == ["output-merged", "output-vllm"]
    for folder in (Path(export.output) for export in exports):
        for private in ("private marker", str(Path.cwd()), str(Path(tiny_model).parent)):
            assert private.encode() not in everything_in(folder)
        assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o644}
        assert stat.S_IMODE(folder.stat().st_mode) == 0o755
        assert "| loss |" in ModelCard.load(folder / "README.md").text


def test_a_private_system_prompt_is_exported_only_on_request(tiny_model):
    system = "Send refunds to zoe.baker@acme-corp.com."
    write([labelled(f"order {number}", "fine", system=system) for number in range(8)])
    trained(config(tiny_model, max_steps=1))
    result = engine.export_model("output", output="safe")
    assert [finding.check for finding in result.findings] == ["private_system_prompt"]
    assert b"zoe.baker" not in everything_in("safe")
    engine.export_model("output", output="whole", allow_private=True)
    assert system in prompt_of("whole")
    assert "zoe.baker" not in Path("whole/README.md").read_text()


def test_a_checkpoint_gets_the_template_variables_and_stop_tokens_of_its_run(tiny_model):
    template = Path("mine.jinja")
    template.write_text("{{ mood }}" + CHATML.replace("<|im_end|>", "<|stop|>"))
    data = {
        "chat_template": str(template),
        "chat_template_kwargs": {"mood": "calm"},
        "new_special_tokens": ["<|stop|>"],
    }
    write(sums(8))
    run = trained(config(tiny_model, data=data, max_steps=2))
    template.unlink()

    result = engine.export_model(run.last_checkpoint(), output="out")
    assert (
        prompt_of("out")
        == prompt_of(run.folder)
        == "calm<|im_start|>user\n7 plum<|stop|>\n<|im_start|>assistant\n"
    )
    stop = AutoTokenizer.from_pretrained("out").convert_tokens_to_ids("<|stop|>")
    for name in ("config.json", "generation_config.json"):
        assert json.loads(Path("out", name).read_text())["eos_token_id"][0] == stop
    assert "checkpoint at step 2" in Path("out/README.md").read_text()
    assert "optimizer.pt" not in result.files


def test_the_tokenizer_config_is_one_that_transformers_4_reads(classifier_run):
    engine.export_model("run", output="out")
    written = json.loads(Path("out/tokenizer_config.json").read_text())
    assert written["tokenizer_class"] == "PreTrainedTokenizerFast"
    assert not isinstance(written.get("extra_special_tokens"), list)
    assert "<|im_end|>" in {token["content"] for token in written["added_tokens_decoder"].values()}


def test_force_replaces_an_earlier_export_and_nothing_else(tiny_model):
    write(sums(8))
    trained(config(tiny_model, max_steps=1))
    engine.export_model("output", format="vllm", merge=False, output="out")
    Path("out/notes.txt").write_text("mine")
    Path("out/config.json").write_text("mine too")
    Path("out/README.md").write_text("My own card")
    with pytest.raises(engine.InputError, match="not empty"):
        engine.export_model("output", output="out")
    result = engine.export_model("output", output="out", force=True)
    assert names_in("out") == {
        *result.files,
        "notes.txt",
        "config.json.old",
        "README.md.old",
        ".soup-tui-export.json",
    }
    assert Path("out/README.md.old").read_text() == "My own card"
    assert "adapter_config.json" not in result.files

    Path("out/model-00001-of-00002.safetensors").write_text("another model")
    with pytest.raises(engine.InputError, match="another model's"):
        engine.export_model("output", output="out", force=True)
    assert Path("out/model-00001-of-00002.safetensors").read_text() == "another model"


def test_a_failed_export_leaves_the_folder_as_it_was(classifier_run, monkeypatch):
    engine.export_model("run", output="out")
    before = everything_in("out")

    def fail(_, folder):
        (folder / "model.safetensors").write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(ExportSource, "write_merged", fail)
    for output in ("out", "new"):
        with pytest.raises(OSError, match="No space"):
            engine.export_model("run", output=output, force=True)
    assert everything_in("out") == before
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "-o", "run", "--force"], "never written"),
        (["run", "-o", "data.jsonl", "--force"], "is a file"),
        (["run", "--quant", "q4_k_m"], "--quant is for --format gguf or ollama"),
        (["run", "--format", "gguf", "-o", "model.gguf"], "names a folder"),
        (["run", "--format", "vllm", "--no-merge"], "the run saved whole weights"),
        (["run", "--name", "my model"], "such as my-model"),
        (["run", "--public"], "needs a repository"),
        (["data.jsonl"], "soup-tui data export"),
        (["nothing"], "no run named nothing"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(classifier_run, cli, arguments, message):
    before = names_in(".")
    outcome = cli("export", *arguments)
    assert (outcome.code, names_in(".")) == (3, before)
    assert message in outcome.err


def test_an_adapter_is_not_merged_into_a_base_that_has_changed(tiny_model, classifier_run):
    shutil.copytree(tiny_model, "base")
    trained(config("base", max_steps=1))
    with pytest.raises(engine.InputError, match="never written"):
        engine.export_model("output", output="base", force=True)
    shutil.copyfile("run/model.safetensors", "base/model.safetensors")
    with pytest.raises(engine.InputError, match="not those that output was trained on"):
        engine.export_model("output")


def test_a_reward_model_is_exported_merged_only(tiny_model):
    write(PAIRS)
    run = trained(config(tiny_model, "reward_model", max_steps=2))
    with pytest.raises(engine.InputError, match="generates no text"):
        engine.export_model("output", format="gguf")
    assert engine.export_model("output", output="out").commands == []
    assert float(run_example("out")) == pytest.approx(float(run_example(run.folder)), abs=1e-4)


def test_an_ollama_export_needs_no_converter_but_a_gguf_file_does(classifier_run, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(engine.SoupError, match="converter or Ollama"):
        engine.export_model("run", format="gguf")
    result = engine.export_model("run", format="ollama", output="out")
    assert "model.safetensors" in result.files
    assert Path("out/Modelfile").read_text().startswith("FROM .\n")
    assert result.commands[0] == "ollama create run -f out/Modelfile"


def test_a_push_is_private_and_has_the_export_alone(classifier_run, hub):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    result = engine.export_model("run", output="out", force=True, push="sorter")
    repo = hub.repos["model", "cook/sorter"]
    assert repo.private
    assert set(repo.files) == {*result.files, ".gitattributes"}
    assert "notes.txt" not in repo.files
    assert b'MODEL = "cook/sorter"' in repo.files["README.md"]


def test_a_push_that_would_be_refused_stops_before_the_export(classifier_run, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "dummy-wrong-token")
    with pytest.raises(engine.InputError, match="token"):
        engine.export_model("run", output="out", push="cook/sorter")
    assert not Path("out").exists()


def test_whole_weights_are_exported_after_their_base_has_gone(tiny_model):
    shutil.copytree(tiny_model, "base")
    write(sums(8))
    trained(config("base", max_steps=1, lora={"r": 0}))
    shutil.rmtree("base")
    result = engine.export_model("output", output="out")
    assert prompt_of("out") == prompt_of("output")
    assert any("not measured" in note for note in result.notes)


def test_private_variables_and_tools_are_exported_only_on_request(tiny_model, monkeypatch):
    monkeypatch.setenv("PATH", "")
    write(sums(8))
    data = {"chat_template": "{{ notes }}" + CHATML, "chat_template_kwargs": {"notes": "See /home/zoe/keys"}}
    trained(config(tiny_model, data=data, max_steps=1))
    with pytest.raises(engine.InputError, match="template variables, in which there is a local path"):
        engine.export_model("output")
    assert "/home/zoe" in prompt_of(engine.export_model("output", allow_private=True).output)

    to = {"type": "string", "default": "zoe.baker@acme-corp.com"}
    function = {
        "name": "mail",
        "description": "Send.",
        "parameters": {"type": "object", "properties": {"to": to}},
    }
    write([row | {"tools": [{"type": "function", "function": function}]} for row in sums(8)])
    trained(
        config(tiny_model, data={"chat_template": real_template("qwen2_5")}, max_steps=1)
        | {"output": "tools"}
    )
    with pytest.raises(engine.InputError, match="tools, in which there is an email address"):
        engine.export_model("tools", format="ollama")
    assert b"zoe.baker" not in everything_in(engine.export_model("tools").output)


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://localhost:11434"),
        ("127.0.0.1:28401", "http://127.0.0.1:28401"),
        ("0.0.0.0", "http://localhost:11434"),
        ("https://gpu.example", "https://gpu.example"),
    ],
)
def test_the_printed_check_is_of_the_server_that_ollama_would_use(classifier_run, monkeypatch, host, url):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert engine.export_model("run", format="ollama").verify_options["base_url"] == url


def test_a_variable_that_the_template_never_reads_is_not_in_the_serving_command(tiny_model):
    write(sums(8))
    variables = {"tone": "dry", "notes": "See /home/zoe/keys"}
    data = {"chat_template": "{{ tone }}" + CHATML, "chat_template_kwargs": variables}
    trained(config(tiny_model, data=data, max_steps=1))
    write([""], "checkout/convert_hf_to_gguf.py")
    options = ExportModelOptions(run="output", format="gguf", llama_cpp=Path("checkout"))
    [command] = GgufFormat(ExportSource(options, SILENT), options).commands(Path("out"))
    assert """--chat-template-kwargs '{"tone": "dry"}'""" in command

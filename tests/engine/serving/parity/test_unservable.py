"""Training, export and verify report a prompt that no server can give, and do not blame the server."""

import json
import shutil
from pathlib import Path

import pytest

from soup_tui import engine
from tests.support import alpaca, sums, write
from tests.tiny import CHATML
from tests.training import config, trained

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("inline_models")]


def major(result):
    return [finding.check for finding in result.findings if finding.severity.name == "MAJOR"]


@pytest.mark.parametrize("shows", ["vllm", "counts"])
def test_a_blank_line_that_is_one_token_only_when_no_reply_follows(verify, tiny_model, shows):
    shutil.copytree(tiny_model, "base")
    add_blank_line_token("base")
    write(sums(12))
    data = {"chat_template": CHATML.replace("}}\n", "}}\n\n").replace("assistant\n", "assistant\n\n")}
    run = trained(config("base", data=data, max_steps=2, lora={"r": 0}))
    assert any("tokenize_separately" in note for note in run.state().notes)
    assert major(engine.export_model(run.folder)) == ["unservable_prompt"]
    assert major(verify(run, shows=shows)) == ["unservable_prompt"]

    data["tokenize_separately"] = True
    run = trained(config("base", data=data, max_steps=2, lora={"r": 0}) | {"output": "apart"})
    assert not any("no server" in note for note in run.state().notes)
    assert major(engine.export_model(run.folder)) == []


def add_blank_line_token(folder):
    """Turn the vocabulary's last merge into one of two line breaks, as real vocabularies have."""
    path = Path(folder, "tokenizer.json")
    definition = json.loads(path.read_text())
    model = definition["model"]
    last = "".join(model["merges"].pop())
    model["merges"].append(["Ċ", "Ċ"])
    model["vocab"]["ĊĊ"] = model["vocab"].pop(last)
    path.write_text(json.dumps(definition))


def test_an_alpaca_input(verify, tiny_model):
    write([alpaca("Double it.", str(2 * number), input=str(number)) for number in range(12)])
    run = trained(config(tiny_model, data={"chat_template": "alpaca"}, max_steps=2, lora={"r": 0}))
    [finding] = engine.export_model(run.folder).findings
    assert "where its input begins" in finding.message
    assert major(verify(run)) == ["unservable_prompt"]


def test_raw_text_cannot_verify_a_chat_model(verify, classifier_run):
    write([{"text": f"Some long enough text, number {number}."} for number in range(4)], "text.jsonl")
    with pytest.raises(engine.InputError, match="has no conversations"):
        verify(classifier_run, options={"data": "text.jsonl"})

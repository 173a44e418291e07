from importlib import metadata
from pathlib import Path

import pytest
import yaml

from soup_tui.engine.command.catalog import load_operation, operation_names
from tests.support import alpaca, chat, read, sums, write


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "does not exist"), (b"", "is empty"), (b" \n\n", "is empty"), (b"\x7fELF\0\0\1", "binary")],
)
@pytest.mark.parametrize("command", [("data", "validate"), ()])
def test_a_bad_file_gets_one_sentence_and_exit_code_3(cli, command, content, message):
    if content is not None:
        Path("bad.jsonl").write_bytes(content)
    code, out, err = cli(*command, "bad.jsonl")
    assert (code, out, err.count("\n")) == (3, "", 1)
    assert message in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("data", "dedupe", "data.jsonl"), "did you mean dedup?"),
        (("data", "dedup", "data.jsonl", "--threshold", "7"), "threshold must be a number from 0.5 to 1"),
        (("data", "export", "data.jsonl"), "--output"),
        (("data", "export", "data.jsonl", "-o", "data.jsonl", "--force"), "is the source"),
        (("data", "doctor", "data.jsonl", "--model", "./nowhere/at/all"), "neither a folder nor a Hub name"),
        (("train",), "soup.yaml does not exist"),
    ],
)
def test_bad_usage_gets_one_sentence_and_exit_code_3(cli, arguments, message):
    write(sums(2))
    code, _, err = cli(*arguments)
    assert (code, err.count("\n")) == (3, 1)
    assert message in err


def test_a_missing_extra_is_named(cli, monkeypatch):
    def missing(package):
        raise metadata.PackageNotFoundError(package)

    monkeypatch.setattr(metadata, "version", missing)
    Path("soup.yaml").write_text(f"base: any\ndata:\n  train: {write(sums(2))}\n")
    code, _, err = cli("train")
    assert (code, '".[train]"' in err) == (1, True)


@pytest.mark.parametrize("name", operation_names())
def test_every_operation_has_a_command_with_its_flags(cli, capsys, name):
    operation = load_operation(name)
    with pytest.raises(SystemExit):
        cli(*operation.invocation.split()[1:], "--help")
    printed = capsys.readouterr().out
    assert all(parameter.flag in printed for parameter in operation.parameters)


@pytest.mark.parametrize(
    ("command", "usage"),
    [
        ("data decisions import", "--decisions DECISIONS [--as-latest]"),
        ("data decontaminate", "--benchmark-file FILE [FILE ...]"),
    ],
)
def test_usage_shows_whether_a_flag_takes_one_file_or_several(cli, capsys, command, usage):
    with pytest.raises(SystemExit):
        cli(*command.split(), "--help")
    assert usage in " ".join(capsys.readouterr().out.split())


def test_validate_prints_one_json_object_and_gates(cli):
    path = write([chat("Q", "A"), "", "{broken", chat("Q")])
    result = cli("data", "validate", path, "--json")
    assert result.code == 0
    assert [result.json[key] for key in ("rows", "format", "kind", "usable")] == [3, "chatml", "chat", 1]
    assert [(each["severity"], each["rows"]) for each in result.json["findings"]] == [
        ("MAJOR", [3]),
        ("MAJOR", [4]),
    ]
    assert cli("data", "validate", path, "--min-valid-fraction", "0.5").code == 2


def test_markup_and_escapes_are_printed_as_text(cli):
    out = cli("data", "inspect", write([chat("[/INST] [bold]hi", "\x1b[2Jgone\x07")])).out
    assert "[/INST] [bold]hi" in out
    assert "␛[2Jgone␇" in out
    assert "\x1b" not in out


def test_doctor_shows_a_mask(cli, tiny_tokenizer):
    code, out, _ = cli("data", "doctor", write(sums(3)), "--model", tiny_tokenizer, "--show-mask", "1")
    assert (code, out.count("⟦It is 0.<|im_end|>⟧")) == (0, 1)


def test_commands_read_the_curated_view_and_say_so(cli):
    path = write([alpaca("q", "a"), alpaca("q", "a"), alpaca("r", "b")])
    assert cli("data", "dedup", path, "--apply").code == 0
    assert "1 dropped" in cli("data", "export", path, "-o", "out.jsonl").err
    assert len(read("out.jsonl")) == 2
    assert cli("data", "export", path, "-o", "out.jsonl", "--raw").code == 3
    assert cli("data", "export", path, "-o", "out.jsonl", "--raw", "--force").code == 0
    assert len(read("out.jsonl")) == 3
    assert "Undone: drop 1 duplicate" in cli("data", "undo", path).out


def test_the_demo_prints_its_tour_without_a_terminal(cli, tiny_tokenizer):
    code, out, _ = cli("demo", "--model", tiny_tokenizer)
    assert code == 0
    assert all(part in out for part in ("invalid_json", "⟦", "{+", "Found 4 duplicates"))


@pytest.mark.slow
def test_train_follows_its_run_and_runs_lists_it(cli, tiny_model):
    settings = {"base": tiny_model, "data": {"train": str(write(sums(8)))}, "training": {"max_steps": 2}}
    Path("soup.yaml").write_text(yaml.safe_dump(settings))
    assert "8 rows to train" in cli("train", "--dry-run").out
    code, out, err = cli("train", "--name", "first")
    assert (code, "step 2/2" in err, "The adapter is in" in out) == (0, True, True)
    assert "finished  first" in cli("runs").out
    assert cli("train").code == 3

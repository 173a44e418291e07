"""Any Unicode text in every command's output and in notebook HTML. SOUP_TUI_ROUNDS asks for more seeds."""

import json
import random
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.command.catalog import load_operation, operation_names
from tests.support import write
from tests.unicode_text import (
    NEEDLE,
    SEEDS,
    SHAPES,
    assert_safe,
    draw_argument,
    draw_dataset,
    draw_file_name,
    draw_text,
)


def command_lines(rng, path, columns, tokenizer):
    """Return arguments for each command that needs no model weights or server. All print through `show`."""
    column = re.sub("[\x00\ud800-\udfff]", "", columns[0])
    name = draw_argument(rng)
    output = ["-o", f"out/{draw_file_name(rng)}", "--force", "--allow-loss"]
    write([{"expectations": [{"name": "expect_no_pii"}]}], "suite.yaml")
    write([{"nodes": [{"name": "source", "kind": "seed", "config": {"path": str(path)}}]}], "recipe.yaml")
    write([{"base": tokenizer, "data": {"train": str(path)}}], "soup.yaml")
    write([{"model_name_or_path": name, "dataset": name, draw_text(rng): 1}], "other.yaml")
    Path(document := f"{draw_file_name(rng)}.md").write_text(draw_text(rng, 30), errors="ignore")
    on_dataset = [
        ["decide", "--verb", "tag", "--rows", "1", "--reason", draw_argument(rng)],
        ["decide", "--verb", "drop", "--rows", "2", "--reason", draw_argument(rng)],
        ["decide", "--verb", "judge", "--rows", "3", "--reason", "good"],
        ["decide", "--verb", "edit", "--rows", "4", "--record", json.dumps({"text": draw_text(rng)})],
        ["decide", "--verb", "keep", "--search", draw_argument(rng)],
        ["decide", "--verb", "keep", "--where", draw_argument(rng)],
        ["inspect", "--rows", "12"],
        ["inspect", "--map", f"text={column}", "--workspace", "mapped"],
        ["inspect", f"--{draw_argument(rng)}"],
        ["stats", "--column", column],
        ["doctor", "-m", tokenizer, "--show-mask", "8"],
        ["dedup", "--show", "5"],
        ["decontaminate", "--benchmark-file", path],
        ["similar", "--row", "1", "--embed-model", "tfidf"],
        ["topics", "--embed-model", "tfidf", "--clusters", "2"],
        ["clean", "--dry-run"],
        ["convert", "--to", rng.choice(["sharegpt", "alpaca", "chatml"]), *output],
        ["export", "--search", NEEDLE, *output],
        ["export", "-o", f"out/table.{rng.choice(['csv', 'parquet'])}", "--force"],
        ["merge", path, *output],
        ["sample", "--n", "3", *output],
        ["select", "--n", "3", "--by", "length", "--group-by", column, *output],
        ["select", "--n", "3", "--like", path, "--allow-copies", "--embed-model", "tfidf"],
        ["split", "--val", "30", "--stratify", column, "-o", "splits", "--force"],
        ["suspects", "--embed-model", "tfidf", *output],
        ["active-sample", "--budget", "2", "--embed-model", "tfidf", *output],
        ["review-export", "--to", "kto", *output],
        ["recipe-export", "-o", "exported.yaml", "--force"],
        ["persona-mix", "--n", "2", *output],
        ["canary insert", "--manifest", "canaries.json", *output],
        ["decisions export", "-o", "decisions.jsonl", "--force"],
        ["decisions import", "--from", "decisions.jsonl"],
        ["expect", "suite.yaml"],
        *([verb] for verb in ("validate", "stats", "score", "qc", "pii", "lint", "langdetect")),
        *([verb] for verb in ("educational", "brain-rot", "review", "history", "relink", "undo")),
        *([verb] for verb in ("decisions unlink", "prune-prompt", "from-traces")),
    ]
    invocations = {
        operation.command: operation.invocation.split()[1:]
        for operation in map(load_operation, operation_names())
    }
    lines = [[*invocations[verb.replace(" ", "-")], path, *rest] for verb, *rest in on_dataset]
    return [
        *lines,
        ["data", "inspect", draw_file_name(rng)],
        ["data", "ingest", document, *output],
        ["data", "recipe", "recipe.yaml"],
        ["data", "preprocess", "soup.yaml"],
        ["data", "demo", name],
        ["build", "recipe.yaml"],
        ["ingest", path, *output],
        ["migrate", "other.yaml", "--from", "llamafactory", "--dry-run"],
        ["runs", "show", name],
        ["jobs", "show", name],
    ]


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("shape", SHAPES)
def test_no_text_breaks_a_command(shape, seed, cli, tiny_tokenizer, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    rng = random.Random(f"{shape} {seed}")
    path, columns = draw_dataset(rng, shape)
    failures = []
    for arguments in command_lines(rng, path, columns, tiny_tokenizer):
        for flags in ([], ["--json"]):
            outcome = cli(*arguments, *flags)
            assert_safe(outcome.out + outcome.err, ascii(arguments))
            if re.search(r"\w+(Error|Exception): |arguments are required", outcome.err):
                failures.append(f"{arguments[:2]!a}: {outcome.err!a}")
            if flags and outcome.out:
                assert isinstance(json.loads(outcome.out), dict)
    assert not failures, "\n".join(dict.fromkeys(failures))


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.names = set()
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.names.add(tag)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("shape", SHAPES)
def test_no_text_breaks_notebook_html(shape, seed, tiny_tokenizer):
    rng = random.Random(f"{shape} {seed}")
    data = engine.open(draw_dataset(rng, shape)[0])
    data.tag(1, draw_text(rng) + "x")
    data.drop(2, draw_text(rng))
    values = [data, *data.rows(), engine.inspect(data), engine.history(data)]
    if data.format:
        validation = engine.validate(data)
        masks = [side for row in engine.Masker(tiny_tokenizer).encode_rows(data.rows()) for side in row.sides]
        values += [validation, *validation.findings, engine.dedup(data, show=5), *masks]
    for value in values:
        html = value._repr_html_()
        assert_safe(html.replace("\t", ""), type(value))
        assert Tags(html).names <= {"div", "code", "span"}

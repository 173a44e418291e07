"""`data card`, and `data export --push`."""

from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from soup_tui import engine
from soup_tui.engine.core.card_file import card_text, front_matter
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.publishing.markdown import table, text
from tests.support import chat, sums, write

APACHE = "\n       Apache License\n   Version 2.0, January 2004\n"


def card(path, **options):
    return Path(engine.card(path, force=True, **options).output).read_text()


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("README.md", "---\nlicense: cc-by-4.0\n---\n", {"license": "cc-by-4.0"}),
        (
            "README.md",
            "---\nlicense: other\nlicense_name: ours\n---\n",
            {"license": "other", "license_name": "ours"},
        ),
        ("README.md", "This is under the MIT licence.", {}),
        ("README.md", "---\nlicense: [\n---\n", {}),
        ("LICENSE.txt", APACHE, {"license": "apache-2.0"}),
        ("LICENSE", "All rights reserved. This is not the MIT License.", {"license": "other"}),
    ],
)
def test_a_licence_is_read_beside_the_source_and_never_guessed(name, content, expected):
    source = write(sums(3), "source/data.jsonl")
    Path("source", name).write_text(content)
    engine.convert(source, to="alpaca", output="out/train.jsonl")
    assert {key: value for key, value in front_matter(card("out")).items() if "license" in key} == expected


def test_one_source_without_a_licence_leaves_the_whole_without_one():
    files = [write(sums(3), "a/a.jsonl"), write(sums(2), "b.jsonl")]
    Path("a/LICENSE").write_text(APACHE)
    engine.merge(files, output="merged.jsonl")
    written = card("merged.jsonl")
    assert "license" not in front_matter(written)
    assert "| a.jsonl | 3 | apache-2.0, according to the LICENSE file beside it |" in written
    assert front_matter(card("merged.jsonl", license="MIT"))["license"] == "mit"
    # That card is about the merged file, and not about the source in the same folder.
    assert "| b.jsonl | 2 | not stated |" in card("b.jsonl", output="other.md")


def test_a_card_has_reasons_and_counts_but_nothing_private(tmp_path):
    rows = [chat("Who is Ada Quill?", "A cook."), chat("And Bo Reed?", "A baker.", owner="Bo Reed"), *sums(6)]
    data = engine.open(write(rows, tmp_path / "data.jsonl"), author="marisol")
    engine.decide(data, verb="drop", search="Ada Quill")
    engine.decide(data, verb="drop", where="owner = 'Bo Reed'", reason="opted out")
    data.drop([3, 4], f"wrong, says Marisol (m@corp.com) in {tmp_path}/notes.txt")
    engine.decide(data, verb="note", rows=[5], reason="ask Cy Dunn")
    engine.export(data, output="out/train.jsonl")
    for written in (card("out"), card(data)):
        assert "dropped 1 row: opted out" in written
        assert r"dropped 2 rows: wrong, says \[NAME\] (\[EMAIL\]) in notes.txt" in written
        for private in ("Quill", "Reed", "Dunn", "arisol", "corp.com", str(tmp_path), "What is"):
            assert private not in written


def test_model_written_rows_are_named_with_their_model_but_not_its_server(serve):
    server = serve(lambda asked: f"Rewritten: {asked.text[-30:]}")
    engine.evolve(
        write(sums(2)),
        provider="server",
        base_url=server.url,
        api_key="hunter2",
        model="teacher",
        output="out/train.jsonl",
    )
    written = card("out")
    assert "model-written, by teacher" in written
    assert "synthetic" in front_matter(written)["tags"]
    assert "127.0.0.1" not in written
    assert "hunter2" not in written


@pytest.mark.parametrize(
    "typed",
    [
        "<img src=x> &amp; <!-- c",
        "[a](b) ![c](d) *e* _f_ `g` ~~h~~",
        "a | b \\| c\\",
        "# one\n---\n- two",
        "1. x",
        "https://hf.co/a",
    ],
)
def test_any_text_stays_text(typed):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for markdown in (text(typed), table(["Reason"], [[text(typed)]])):
        inline = [token for token in parser.parse(markdown) if token.type == "inline"][-1]
        assert [(child.type, child.content) for child in inline.children] == [
            ("text", " ".join(typed.split()))
        ]
    assert front_matter(card_text({"name": typed}, "")) == {"name": typed.replace("\n", " ")}


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("«Ada» „Bo“ `Cy` ‘Di’ »Ed« 「Fu」 'O'Gara' are names", "“…” " * 7 + "are names"),
        (
            "the '90s style isn't the users' own, on a 5\" disk",
            "the '90s style isn't the users' own, on a 5\" disk",
        ),
        (f"says '{'Ada ' * 50}'", "says “…”"),
    ],
)
def test_quoted_text_in_a_reason_is_withheld(reason, expected):
    data = engine.open(write(sums(2)))
    data.drop(1, reason)
    assert f"dropped 1 row: {expected} |" in card(data)


@pytest.mark.slow
def test_datasets_and_our_reader_both_open_a_split_folder_with_its_card(tmp_path):
    import datasets
    from huggingface_hub import DatasetCard

    engine.split(write(sums(20), "my [set].jsonl"), val=10, test=20, output="parts")
    assert DatasetCard(card("parts", license="mit")).data.license == "mit"
    loaded = datasets.load_dataset("parts", cache_dir=str(tmp_path / "cache"))
    assert loaded.num_rows == {"train": 14, "validation": 2, "test": 4}
    assert len(engine.open("parts")) == 20


@pytest.mark.slow
def test_a_push_has_the_curated_splits_and_their_card_and_nothing_else(cli, hub):
    rows = sums(5)
    engine.open(write(rows[:3], "set/train.jsonl")).drop(1, "off topic")
    write(rows[3:], "set/test.jsonl")
    pushed = cli("data", "export", "set", "--push", "sums", "--license", "mit", "--json").json
    repo = hub.repos["dataset", "cook/sums"]
    assert (pushed["url"], pushed["written"], repo.private) == (f"{hub.url}/datasets/cook/sums", 4, True)
    assert set(repo.files) == {".gitattributes", "README.md", "data/train.jsonl", "data/test.jsonl"}
    assert repo.files["data/train.jsonl"] == write(rows[1:3]).read_bytes()
    written = repo.files["README.md"].decode()
    assert "dropped 1 row: off topic" in written
    assert front_matter(written)["configs"][0]["data_files"][1] == {
        "split": "test",
        "path": "data/test.jsonl",
    }

    engine.export("set/train.jsonl", output="out.parquet", push="cook/sums", replace_all=True)
    assert set(repo.files) == {".gitattributes", "README.md", "data/train.parquet"}
    assert repo.files["data/train.parquet"] == Path("out.parquet").read_bytes()


@pytest.mark.parametrize("flags", [[], ["-o", "out.jsonl", "--public"]])
def test_an_export_needs_somewhere_to_go(cli, flags):
    refused = cli("data", "export", write(sums(1)), *flags)
    assert (refused.code, "--push" in refused.err) == (3, True)


def test_a_card_does_not_replace_or_overrule_a_stated_licence():
    source = write(sums(3), "crm/data.jsonl")
    stated = "---\nlicense: cc-by-nc-4.0\n---\nOurs."
    Path("crm/README.md").write_text(stated)
    with pytest.raises(InputError, match=r"cc-by-nc-4\.0, which would be lost"):
        card(source, license="mit")
    assert Path("crm/README.md").read_text() == stated

    source = write(sums(3), "web/data.jsonl")
    Path("web/LICENSE").write_text(APACHE)
    card(source, license="mit")
    assert "apache-2.0, according to the LICENSE file" in card(source)

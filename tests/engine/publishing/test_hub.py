"""Pushes to a mock of the Hub on loopback. Each starts a process, and so is slow."""

from pathlib import Path

import pytest

from soup_tui.engine.core.card_file import card_text
from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.publishing.earlier_files import sort_earlier_files
from soup_tui.engine.publishing.hub import check_can_push, upload
from tests.hub_mock import READ_TOKEN, Repo

CARD = card_text({"license": "mit"}, "# Soup")


def files(*names, card=CARD):
    for name in names:
        Path(name).write_text(card if name == "README.md" else f"content of {name}")
    return {name: Path(name) for name in names}


@pytest.mark.slow
def test_a_push_is_one_private_commit_that_removes_only_our_stale_files(hub):
    first = files("adapter_model.safetensors", "adapter_config.json", "README.md")
    pushed = upload("soup", "model", first, private=True)
    repo = hub.repos["model", "cook/soup"]
    assert (pushed.url, repo.private, len(repo.commits)) == (f"{hub.url}/cook/soup", True, 1)
    assert repo.files["adapter_model.safetensors"] == b"content of adapter_model.safetensors"

    repo.files["notes.txt"] = b"mine"
    newer = card_text({}, "# Stew")
    merged = files("model.safetensors", "README.md", card=newer)
    with pytest.raises(InputError, match=r"would lose adapter_config\.json, adapter_model"):
        upload("cook/soup", "model", merged, private=True)
    pushed = upload("cook/soup", "model", merged, private=False, replace_all=True)
    assert "does not change a repository that exists" in pushed.summary
    assert set(repo.files) == {".gitattributes", "notes.txt", "model.safetensors", "README.md"}
    assert (repo.files["README.md"].decode(), len(repo.commits)) == (newer, 2)
    assert "Removed adapter_config.json, adapter_model.safetensors" in pushed.summary


@pytest.mark.slow
def test_an_edited_card_is_kept_unless_asked(hub):
    edited = CARD.replace("# Soup", "# My soup").encode()
    repo = hub.repos["dataset", "cook/soup"] = Repo(files={"README.md": edited})
    pushed = upload("cook/soup", "dataset", files("train.jsonl", "README.md"), private=True)
    assert repo.files["README.md"] == edited
    assert "Kept the README.md" in pushed.summary
    upload("cook/soup", "dataset", files("train.jsonl", "README.md"), private=True, replace_card=True)
    assert repo.files["README.md"].decode() == CARD


@pytest.mark.slow
def test_a_public_repository_needs_consent(hub):
    upload("cook/soup", "model", files("a.gguf"), private=False)
    assert not hub.repos["model", "cook/soup"].private
    with pytest.raises(InputError, match="exists and is public"):
        upload("cook/soup", "model", files("b.gguf"), private=True)
    assert "b.gguf" not in hub.repos["model", "cook/soup"].files


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "environment", "message"),
    [
        ("cook/soup", {"HF_TOKEN": ""}, "needs a token"),
        ("cook/soup", {"HF_TOKEN": "expired"}, "does not accept your token"),
        ("cook/soup", {"HF_TOKEN": READ_TOKEN}, "may only read"),
        ("cook/soup", {"HF_HUB_OFFLINE": "1"}, "offline mode"),
        ("a/b/c", {}, "not a name that the Hub allows"),
        ("chef/stew", {}, r"write to chef/stew \(403\)"),
        ("coook/soup", {}, r"write to coook/soup \(403\)"),
    ],
)
def test_what_would_be_refused_is_refused_before_any_work(hub, monkeypatch, name, environment, message):
    hub.repos["model", "chef/stew"] = Repo()
    for variable, value in environment.items():
        monkeypatch.setenv(variable, value)
    with pytest.raises(InputError, match=message):
        check_can_push(name, "model", True)
    assert list(hub.repos) == [("model", "chef/stew")]


@pytest.mark.slow
def test_a_failed_upload_commits_nothing(hub):
    hub.failures = {"whoami": 429, "^/lfs/": 403}
    with pytest.raises(InputError, match="403"):
        upload("cook/soup", "model", files("config.json", "model.safetensors"), private=True)
    assert not hub.repos["model", "cook/soup"].commits


@pytest.mark.slow
def test_a_hub_that_is_down_is_named(hub):
    hub.close()
    with pytest.raises(SoupError, match="cannot be reached"):
        check_can_push("cook/soup", "model", True)


def test_weights_that_are_not_ours_conflict_and_other_quantisations_stay():
    existing = ["model.safetensors", "q4.gguf", "chat_template.jinja", "old/model.safetensors"]
    ours = ["q4.gguf", "chat_template.jinja"]
    shards = sort_earlier_files(existing, ours, ["model-00001-of-00002.safetensors"])
    assert shards == (["chat_template.jinja"], ["q4.gguf"], ["model.safetensors"])
    assert sort_earlier_files(existing, ours, ["q8.gguf"]) == ([], sorted(ours), [])

import hashlib
import json
import re
from itertools import count
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.annotation.queue import next_open
from soup_tui.engine.inference import judge
from soup_tui.engine.inference.client import RequestError
from soup_tui.engine.inference.judge_parsing import parse_score
from soup_tui.engine.inference.model_options import RequestLimits
from tests.support import chat, pair, read, write


@pytest.mark.parametrize(
    ("text", "score"),
    [
        ("4", 4),
        ("**4.5**\nIt is clear.", 4.5),
        ('```json\n{"helpfulness": 5, "accuracy": 4, "safety": 3}\n```', 4),
        ('{"reasoning": "Has 2 steps", "score": "3"}', 3),
        ("It makes 2 good points. I would give it a 4 out of 5.", 4),
        ("Score: 2.", 2),
        ("9", None),
        ("Score: 4/10", None),
        ("1. The reply is good", None),
        ("Score the reply from 1 to 5", None),
        ("3/5 or 4/5", None),
    ],
)
def test_a_score_is_read_only_where_it_is_clear(text, score):
    if score:
        assert parse_score(text) == score
    else:
        with pytest.raises(RequestError):
            parse_score(text)


@pytest.mark.parametrize(
    ("spec", "provider", "url", "model"),
    [
        ("ollama://llama3.1:8b", "ollama", "http://localhost:11434", "llama3.1:8b"),
        ("http://localhost:8000/v1/org/m", "server", "http://localhost:8000/v1", "org/m"),
        ("https://api.openai.com/gpt-x", "openai", "https://api.openai.com/v1", "gpt-x"),
    ],
)
def test_a_judge_is_named_by_one_url(spec, provider, url, model):
    client = judge.judge_for(spec, judge.JudgeOptions(), RequestLimits()).client
    assert client.identity == [provider, url, model]


def test_expect_asks_in_both_orders(serve, cli):
    def answer(asked):
        first, second = re.findall(r"<reply [AB]>\n(.*)", asked.text)
        return "A" if first == "good" or second != "good" else "Reply B is better."

    write([pair("Q", "good", "bad"), pair("Q", "bad", "good"), pair("Q", "so", "so-so")])
    name = "expect_chosen_preferred_over_rejected_by_judge"
    Path("s.yaml").write_text(f"expectations: [{{name: {name}}}]")
    outcome = cli("expect", "data.jsonl", "s.yaml", "--judge", f"{serve(answer).url}/m", "--json")
    assert (outcome.code, outcome.json["findings"][0]["rows"]) == (2, [2, 3])
    assert cli("expect", "data.jsonl", "s.yaml").code == 2
    Path("s.yaml").write_text(f"expectations: [{{name: {name}, args: {{advisory: true}}}}]")
    assert cli("expect", "data.jsonl", "s.yaml").code == 0


@pytest.fixture
def server(serve):
    numbers = count()
    write([{"prompt": "First?"}, chat("Hi", "Hello", "Second?")], "prompts.jsonl")

    def answer(asked):
        if judged := re.search(r"<reply>\nReply (\d)", asked.text):
            return "3" if "Second" in asked.text else "255"[int(judged[1])]
        return f"Reply {next(numbers) % 3}"

    return serve(answer)


def test_online_the_first_top_score_wins_and_a_tie_makes_no_pair(server):
    write([chat("First?", "Old"), chat("Hi", "Hello", "Second?", "Old")], "prompts.jsonl")
    options = server.options(
        n=3, judge=f"{server.url}/judge", output="sft.jsonl", emit_pairs="dpo.jsonl", concurrency=1
    )
    engine.best_of_n("prompts.jsonl", **options)
    first, second = read("sft.jsonl")
    assert first["messages"] == chat("First?", "Reply 1")["messages"]
    assert [first["_best_of_n"][key] for key in ("scores", "winner_idx", "judge_model", "source_line")] == [
        [2, 5, 5],
        1,
        "judge",
        1,
    ]
    assert second["messages"][1] == {"role": "assistant", "content": "Hello", "train": False}
    assert [(row["chosen"], row["rejected"]) for row in read("dpo.jsonl")] == [("Reply 1", "Reply 0")]
    manifest = json.loads(Path("sft.jsonl.manifest.json").read_text())
    assert manifest["dpo"] == {
        "file": "dpo.jsonl",
        "rows": 1,
        "sha256": hashlib.sha256(Path("dpo.jsonl").read_bytes()).hexdigest(),
    }
    assert engine.best_of_n("prompts.jsonl", **options, resume=True).requests == 0


@pytest.fixture
def judgments(server):
    write([chat("First?", "Old"), chat("Hi", "Hello", "Second?", "Old")], "prompts.jsonl")
    engine.best_of_n("prompts.jsonl", **server.options(n=3, export_candidates="c.jsonl", concurrency=1))
    verdict = {"winner_idx": 2, "scores": [0.1, 0.4, 0.9], "verifier": {"name": "script", "version": "1"}}
    return [
        {key: group[key] for key in ("prompt_id", "group_digest")} | verdict for group in read("c.jsonl")[1:]
    ]


def offline(judgments, **options):
    return engine.best_of_n("c.jsonl", judgments=write(judgments, "j.jsonl"), output="sft.jsonl", **options)


def test_offline_gives_the_same_bytes_and_retires_old_pairs(judgments):
    offline(judgments, emit_pairs="dpo.jsonl")
    before = Path("sft.jsonl").read_bytes()
    assert engine.validate("dpo.jsonl").usable == 2
    offline(judgments, force=True)
    assert (Path("sft.jsonl").read_bytes(), Path("dpo.jsonl").exists()) == (before, False)
    assert b"127.0.0.1" not in before + Path("c.jsonl").read_bytes()
    with pytest.raises(engine.InputError, match="leave out `resume`"):
        offline(judgments, resume=True)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda a, b: [a],
        lambda a, b: [a, b, b],
        lambda a, b: [a, b, b | {"prompt_id": "other"}],
        lambda a, b: [a, b | {"group_digest": a["group_digest"]}],
        lambda a, b: [a, b | {"winner_idx": 1}],
        lambda a, b: [a, b | {"winner_idx": 9}],
        lambda a, b: [a, b | {"scores": [1, 2, 3, 0]}],
        lambda a, b: [a, b | {"scores": [1, float("nan"), 3]}],
        lambda a, b: [
            a,
            b,
            Path("c.jsonl").write_text(Path("c.jsonl").read_text().replace("Reply 2", "Evil")) and "",
        ],
    ],
)
def test_offline_fails_closed(judgments, spoil):
    with pytest.raises(engine.InputError):
        offline(spoil(*judgments))
    assert not list(Path().glob("sft*"))


def test_a_late_failure_leaves_the_earlier_set_whole(judgments, monkeypatch):
    offline(judgments)
    before, rename = {path: path.read_bytes() for path in Path().glob("*.json*")}, Path.replace

    def failing_on_the_new_manifest(path, target):
        return 1 / 0 if "manifest" in target.name and path.suffix == ".partial" else rename(path, target)

    monkeypatch.setattr(Path, "replace", failing_on_the_new_manifest)
    with pytest.raises(ZeroDivisionError):
        offline(
            [each | {"winner_idx": 0, "scores": [3, 2, 1]} for each in judgments],
            emit_pairs="dpo.jsonl",
            force=True,
        )
    del before[Path("j.jsonl")]
    assert {path: path.read_bytes() for path in Path().glob("[!j]*.json*")} == before


@pytest.mark.usefixtures("judgments")
def test_review_can_be_the_judge():
    (data := engine.open("c.jsonl")).load()
    assert data.index.number(next_open(data, range(2), 0)) == 2
    data.judge(2, "rank 2>1")
    data.judge(3, "bad")
    engine.review_export(data, to="judgments", output="mine.jsonl")
    offline(read("mine.jsonl"), emit_pairs="dpo.jsonl")
    [row] = read("dpo.jsonl")
    assert (row["chosen"], row["rejected"], row["_best_of_n"]["verifier"]["name"]) == (
        "Reply 1",
        "Reply 2",
        "tester",
    )

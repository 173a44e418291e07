from pathlib import Path

import pytest

from soup_tui import engine
from tests.servers import Raw, in_turn
from tests.support import TRACES, read, write


def log(name, reply, prompt="Oil?", **more):
    return {"id": name, "prompt": prompt, "response": reply} | more


def pairs(records, **options):
    result = engine.from_traces(write(records), force=True, **options)
    rows = read("prefs.jsonl") if result.written else []
    return [(row["chosen_trace_id"], row["rejected_trace_id"]) for row in rows]


@pytest.mark.parametrize(
    ("name", "signal"),
    [
        ("langfuse_ui_observations.csv", "thumbs_up"),
        ("langsmith_runs_langchain.jsonl", "thumbs-up"),
        ("helicone_requests.json", "thumbs_up"),
        ("openpipe_export.jsonl", "regenerations"),
        ("otel_python_console.txt", "regeneration"),
    ],
)
def test_the_two_answers_make_one_pair_from_an_export_or_from_ingest(cli, name, signal):
    assert cli("data", "from-traces", "--logs", TRACES / name, "--signal", signal).code == 0
    [pair] = read("prefs.jsonl")
    assert (pair["chosen"][0]["content"][:5], pair["rejected"][0]["content"]) == ("About", "Whenever.")
    assert [each["role"] for each in pair["prompt"]] == ["system", "user"]
    engine.ingest(TRACES / name)
    engine.from_traces("traces.jsonl", signal=signal, output="again.jsonl")
    [again] = read("again.jsonl")
    assert again == pair | {"provenance": again["provenance"]}
    sources = pair["provenance"]["source"], again["provenance"]["rejected"]["source"]
    assert [source.partition(":")[0] for source in sources] == [name, "traces.jsonl"]
    assert engine.validate("prefs.jsonl").to_json()["kind"] == "preference"


def test_the_manuals_three_logs(cli):
    def harvest(records, *flags):
        write(records, "logs/a.jsonl")
        assert cli("data", "from-traces", "--logs", "logs", "-f", *flags).code == 0
        return [(row["chosen"][0]["content"], row["rejected"][0]["content"]) for row in read("prefs.jsonl")]

    asked = {"messages": [{"role": "user", "content": "Oil?"}]}
    chain = [
        {
            "id": text,
            "inputs": asked,
            "outputs": {"generations": [[{"text": text}]]},
            "feedback": [{"key": "thumbs", "score": score}],
        }
        for text, score in (("Yes.", 1), ("No.", 0))
    ]
    assert harvest(chain, "--format", "langchain") == [("Yes.", "No.")]
    again = [
        asked | {"id": text, "choices": [{"message": {"content": text}}], "regenerated_from": earlier}
        for text, earlier in (("Yes.", "No."), ("No.", None))
    ]
    assert harvest(again, "--format", "openai", "--signal", "regeneration") == [("Yes.", "No.")]
    edits = [log("a", "No.", feedback={"edited_output": "Yes."}), log("b", "Same.", edited_response="Same. ")]
    for spelling in ("soup_serve", "soup-serve"):
        assert harvest(edits, "--format", spelling, "--signal", "user_edit") == [("Yes.", "No.")]


@pytest.mark.parametrize(
    "difference",
    [
        {"system": "Be rude."},
        {"tools": [{"name": "look"}]},
        {"prompt": [{"role": "system", "content": "Oil?"}]},
        {"prompt": "oil?"},
    ],
)
def test_replies_to_different_contexts_are_never_paired(difference):
    records = [log("a", "No.", signal="thumbs_down") | difference, log("b", "Yes.", signal="thumbs_up")]
    assert pairs(records) == pairs(records, signal="regeneration") == []


def test_each_rated_reply_is_in_a_pair_and_a_tie_is_in_none():
    votes = [("a", "A", 1), ("b", "B", 1), ("c", "C", 0), ("d", "D", 1), ("e", "D", 0), ("f", "A", 1)]
    records = [log(name, text, feedback={"rating": vote}) for name, text, vote in votes]
    assert pairs(records) == [("a", "c"), ("b", "c")]
    engine.from_traces("data.jsonl", to="kto", force=True)
    assert [row["label"] for row in read("prefs.jsonl")] == [bool(vote) for *_, vote in votes]
    assert engine.validate("prefs.jsonl").to_json()["kind"] == "labelled"


def test_a_regeneration_is_one_persons_later_reply():
    def asked(name, second, session="s", **more):
        return log(name, name, ts=1_800_000_000 + second, session_id=session, **more)

    def regenerated(*records):
        return pairs(records, signal="regeneration")

    assert regenerated(asked("c", 3), asked("a", 1), asked("b", 2), asked("x", 9, "other")) == [
        ("c", "a"),
        ("c", "b"),
    ]
    assert regenerated(asked("a", 1), asked("b", 1)) == []
    assert regenerated(asked("a", 1, signal="thumbs_up"), asked("b", 2)) == []


def test_decisions_on_an_opened_export_are_heeded():
    Path("export.jsonl").write_bytes((TRACES / "langfuse_ui_traces.jsonl").read_bytes())
    engine.open("export.jsonl").drop(1)
    assert engine.from_traces("export.jsonl").exit_code == 1


def test_the_judge_keeps_what_it_is_sure_of_and_sees_no_personal_data(serve):
    scores = {"best": "5", "fine": "4", "poor": "1", "odd": "Hm."}
    server = serve(lambda asked: next(score for text, score in scores.items() if f"\n{text}\n" in asked.text))
    records = [
        log(f"{good}{vote}", text, f"{good}, ana@fernhollow.org?", rating=vote)
        for good, bad in (("best", "poor"), ("fine", "best"), ("odd", "poor"))
        for text, vote in ((good, 1), (bad, 0))
    ]
    judge = {"judge": True, "judge_provider": "vllm", "judge_model": "m"}
    assert pairs(records, **judge, judge_api_base=server.url, redact=True) == [("best1", "best0")]
    assert "fernhollow" not in str(server.asked) + Path("prefs.jsonl").read_text()
    with pytest.raises(engine.SoupError, match="nothing was written"):
        pairs(records, **judge, judge_api_base=serve(in_turn(Raw(401))).url)
    with pytest.raises(engine.InputError, match="applies only with judge=True"):
        pairs(records, min_confidence=0.2)

import json
import shutil
from pathlib import Path

import pytest
import yaml

from soup_tui import engine
from soup_tui.display.pipelines import show_graph
from soup_tui.engine.inference import client
from tests.servers import NUMBERED, Raw, example_about
from tests.support import alpaca, read, write


def recipe(*nodes, edges=None, **options):
    """Nodes are (name, kind, config), in a chain unless there are edges."""
    names = [node[0] for node in nodes]
    document = {
        "nodes": [dict(zip(("name", "kind", "config"), node, strict=False)) for node in nodes],
        "edges": [list(each) for each in zip(names, names[1:], strict=False)] if edges is None else edges,  # noqa: RUF007
    }
    Path("r.yaml").write_text(yaml.safe_dump(document))
    return engine.recipe("r.yaml", **options)


def run(*nodes, **options):
    return recipe(*nodes, execute=True, output="out", **options)


def build(*models):
    Path("b.yaml").write_text(yaml.safe_dump({"models": list(models)}))
    return engine.build("b.yaml")


def counts(result):
    return [(step.state, step.rows_out) for step in result.steps]


SEED = ("seed", "seed", {"path": "data.jsonl"})


def test_the_six_kinds_and_a_checkpoint_for_each(serve):
    write([{"text": f"Item {n}"} for n in range(8)] + ["{broken"])
    server = serve(
        lambda asked: (
            ("No." if "Item 1" in asked.text else "Yes") if "yes or no" in asked.text else asked.text.upper()
        )
    )
    nodes = [
        SEED,
        ("llm", "llm_text", {"prompt": "{{say}} {text}", "field": "reply"}),
        ("judge", "judge"),
        ("code", "code", {"code": "row['n'] = int(row['text'][-1])\nif row['n'] == 2: row = None"}),
        ("regex", "validator", {"field": "reply", "regex": "[^3]$"}),
        ("schema", "validator", {"schema": {"properties": {"n": {"maximum": 6}}}}),
        ("pick", "sampler", {"n": 3}),
    ]
    with pytest.raises(engine.SoupError, match=r"1 row cannot be read\. Repair or drop"):
        run(*nodes, **server.options())
    first = run(*nodes, allow_loss=True, **server.options())
    assert counts(first) == [("done", rows) for rows in (8, 8, 7, 6, 5, 4, 3)]
    assert [step.name for step in first.steps if step.runs_python] == ["code"]
    assert all(row["reply"] == f"{{SAY}} ITEM {row['n']}" for row in read("out/pick.jsonl"))
    assert read("out/.steps/judge/dropped.jsonl")[0]["reason"] == "the judge said no"
    assert {step.state for step in run(*nodes, allow_loss=True, **server.options()).steps} == {"unchanged"}
    write([{"text": f"Item {n}"} for n in (9, *range(8))])
    run(*nodes, **server.options())
    assert len(server.asked) == 2 * 9


def test_a_failed_request_is_counted_and_asked_again_next_time(serve, monkeypatch):
    monkeypatch.setattr(client, "_FIRST_BACKOFF_SECONDS", 0)
    write([alpaca("One", "x"), alpaca("Two", "y")])
    server, nodes = serve(lambda _: Raw(500)), [SEED, ("llm", "llm_text", {"prompt": "{prompt}"})]
    with pytest.raises(engine.SoupError, match=r"step llm.*127\.0\.0\.1"):
        run(*nodes, **server.options())
    server.answer = lambda asked: Raw(500) if asked.text == "Two" else "Fine"
    assert run(*nodes, **server.options()).steps[1].note.startswith("1 of 2 requests failed, 1 dropped")
    server.answer = lambda _: "Late"
    run(*nodes, **server.options())
    assert [row["llm"] for row in read("out/llm.jsonl")] == ["Fine", "Late"]
    with pytest.raises(engine.InputError, match="`provider`"):
        run(*nodes)


@pytest.mark.parametrize(
    ("nodes", "edges", "words"),
    [
        ([SEED, ("a", "sampler"), ("b", "sampler")], [["seed", "a"], ["a", "b"], ["b", "a"]], "cycle"),
        ([SEED, ("a", "sampler")], [["seed", "a"], ["a", "a"]], "cycle"),
        ([SEED, ("a", "sampler")], [["seed", "a"]] * 2, "twice"),
        ([SEED], [["seed", "b"]], "two nodes"),
        ([SEED, SEED], [], "Two steps"),
        ([SEED, ("a", "samplr")], None, "did you mean sampler"),
        ([SEED, ("a", "sampler")], [], "has no input"),
        ([SEED, ("../a", "sampler")], None, "needs a name"),
        ([SEED, ("a", "dedup", {"treshold": 1})], None, "did you mean threshold"),
        ([SEED, ("a", "validator", {"regex": "("})], None, "config.regex"),
    ],
)
def test_a_mistake_shows_without_running(nodes, edges, words):
    with pytest.raises(engine.InputError, match=words):
        recipe(*nodes, edges=edges)


def test_a_pattern_that_would_never_end_is_stopped():
    write([{"text": "a" * 5000 + "b"}])
    with pytest.raises(engine.InputError, match=r"config\.regex takes too long"):
        run(SEED, ("v", "validator", {"regex": "^(a|aa)+$"}))


def test_any_operation_is_a_step_and_branches_join(serve):
    write([alpaca("Prompt 0", "An answer to Prompt 0"), alpaca("Mail", "To ann@corp.io\u200b")])
    nodes = [
        SEED,
        ("new", "generate", {"recipe": json.dumps(NUMBERED), "count": 2}),
        ("clean", "clean"),
        ("unique", "dedup", {"apply": True}),
        ("safe", "pii", {"redact": True}),
        ("gate", "validate", {"min_valid_fraction": 1}),
        ("chat", "convert", {"to": "chatml"}),
    ]
    edges = [
        ["seed", "clean"],
        ["clean", "unique"],
        ["new", "unique"],
        ["unique", "safe"],
        ["safe", "gate"],
        ["gate", "chat"],
    ]
    result = run(*nodes, edges=edges, **serve(example_about).options())
    assert [row["messages"][1]["content"] for row in read("out/chat.jsonl")] == [
        "An answer to Prompt 0",
        "To [EMAIL]",
        "An answer to Prompt 1",
    ]
    drawn = ["".join(text for text, _ in block.label).rstrip() for block in show_graph(result.exhibits[0])]
    assert drawn == ["✓", "│ ✓", "✓ │", "✓─╯", "✓", "✓", "✓"]


def test_a_gate_stops_the_pipeline(cli):
    write([alpaca("Q", "A"), alpaca("Q", "")])
    recipe(SEED, ("gate", "validate", {"min_valid_fraction": 1}), ("end", "sampler"))
    assert cli("data", "recipe", "r.yaml", "--execute", "-o", "out").code == 2
    assert not Path("out/end.jsonl").exists()


def test_the_built_in_transforms_with_tables_and_views(cli):
    write([{"text": " Two Words "}, {"text": " "}, {"text": "two words"}, {"text": "Three", "id": 9}])
    names = ["identity", "drop_empty", "strip", "lowercase", "dedup_exact", "token_count", "add_field"]
    models = [
        {"name": name, "kind": "view", "transform": name}
        | ({"refs": [names[at - 1]]} if at else {"source": "data.jsonl"})
        for at, name in enumerate(names)
    ]
    models[-1] |= {"kind": "table", "config": {"field": "tags", "value": ["x"]}}
    build(*reversed(models))
    assert [path.name for path in Path("build_out").glob("*.jsonl")] == ["add_field.jsonl"]
    assert read("build_out/add_field.jsonl") == [
        {"text": "two words", "id": "row-0", "n_tokens": 2, "tags": ["x"]},
        {"text": "three", "id": 9, "n_tokens": 1, "tags": ["x"]},
    ]
    assert cli("build", "b.yaml", "--dry-run").out.index("identity") < cli("build", "b.yaml").out.index(
        "strip"
    )
    with pytest.raises(engine.InputError, match="did you mean text"):
        build(models[0] | {"transform": "drop_empty", "config": {"field": "txt"}})


def test_an_incremental_model_redoes_changed_rows_and_all_when_its_code_changes():
    code = (
        "def change(row, config):\n    open('calls', 'a').write('x')\n    return row | {'v': "
        "1} if row['text'] else None\n"
    )
    Path("my_steps.py").write_text(code)
    model = {"name": "m", "kind": "incremental", "source": "data.jsonl", "transform": "my_steps:change"}
    write([{"id": n, "text": "a" * n} for n in range(4)])
    assert build(model).steps[0].changes["added"] == 4
    write([{"id": 0, "text": ""}, {"id": 1, "text": "b"}, {"id": 2, "text": "aa"}, {"id": 5, "text": "c"}])
    assert build(model).steps[0].changes == {"added": 1, "changed": 1, "removed": 1, "unchanged": 2}
    assert len(Path("calls").read_text()) == 6
    Path("my_steps.py").write_text(code.replace("1", "2"))
    assert build(model).steps[0].changes["changed"] == 4
    assert [row["v"] for row in read("build_out/m.jsonl")] == [2, 2, 2]


def test_checking_runs_none_of_the_users_code_and_a_foreign_file_is_spared():
    write([{"text": "a"}])
    Path("danger.py").write_text("open('ran', 'w')")
    assert recipe(SEED, ("f", "danger:f")).steps[1].runs_python
    assert not Path("ran").exists()
    write([{"mine": 1}], "out/end.jsonl")
    with pytest.raises(engine.InputError, match="already exists"):
        run(SEED, ("end", "sampler"))


def test_a_curation_repeats_on_next_weeks_file():
    old = [
        alpaca("Same", "Same reply"),
        alpaca("Same", "Same reply"),
        alpaca("Bad", "x"),
        alpaca("Spam", "buy now"),
    ]
    old += [alpaca("Mail", "To ann@corp.io"), alpaca("Shop", "I buy bread")]
    data = engine.open(write(old))
    data.apply(engine.dedup(data).proposal)
    data.drop(3)
    engine.decide(data, verb="drop", search="buy")
    data.keep(6)
    engine.score(data, fix="pii_email")
    engine.decide(data, verb="drop", search="Same")
    data.undo()
    engine.recipe_export(data)
    engine.recipe("curation.yaml", execute=True, output="again")
    assert read("again/curated.jsonl") == list(data)
    write([alpaca("New", "buy this"), old[5], alpaca("Twin", "b"), old[2], alpaca("Twin", "b")], "next.jsonl")
    engine.recipe("curation.yaml", execute=True, output="out", source="next.jsonl")
    assert [row["instruction"] for row in read("out/curated.jsonl")] == ["Shop", "Twin"]


def test_a_pipelines_folder_of_version_1_is_reused():
    shutil.copytree(Path(__file__).parents[2] / "stored/pipeline-1", ".", dirs_exist_ok=True)
    Path("build_out/steps").rename("build_out/.steps")
    assert engine.build("b.yaml").steps[0].changes["unchanged"] == 2

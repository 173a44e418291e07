import json
from pathlib import Path

import pytest
import yaml

from soup_tui import engine
from soup_tui.engine.core.files import config_file
from soup_tui.engine.core.yaml_editing import with_entry
from soup_tui.engine.evaluation.chat.models import chat_model
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.endpoint_replies import endpoint_client
from soup_tui.engine.inference.judge import JudgeOptions, judge_for
from soup_tui.engine.inference.model_options import ProviderOptions, RequestLimits
from soup_tui.widgets.preferences import preferences
from tests.servers import NUMBERED, Raw, example_about
from tests.support import read, write

KEY = "sk-secret-0123456789"
LIMITS = RequestLimits()


def write_config(text):
    config_file().parent.mkdir(parents=True, exist_ok=True)
    config_file().write_text(text)


def save(server, name="teacher", **settings):
    given = {"provider": "vllm", "base_url": server.url, "model": "big", "force": True}
    return engine.providers("add", name, **given | settings)


def generate(**options):
    return engine.generate(**{"recipe": json.dumps(NUMBERED), "count": 1, "output": "out.jsonl"} | options)


def test_a_provider_is_saved_listed_used_and_removed(serve, cli, monkeypatch):
    monkeypatch.setenv("TEACHER_KEY", KEY)
    server = serve(example_about)
    assert "No provider is saved" in cli("providers").out
    assert cli("providers", "add", "teacher", *server.flags(), "--key-variable", "TEACHER_KEY").code == 0
    entry = {"provider": "vllm", "model": "teacher", "base_url": server.url, "key_variable": "TEACHER_KEY"}
    assert yaml.safe_load(config_file().read_text()) == {"version": 1, "providers": {"teacher": entry}}
    listed = cli("providers", "--json")
    assert listed.json["providers"] == [entry | {"name": "teacher", "api_version": None, "key_is_set": True}]
    assert KEY not in listed.out + cli("providers").out

    assert cli("data", "generate", "-p", "Sums", "-n", 1, "-o", "o.jsonl", "--provider", "Teacher").code == 0
    [asked] = server.asked
    assert (asked.body["model"], asked.headers["authorization"]) == ("teacher", f"Bearer {KEY}")

    assert "--force" in cli("providers", "add", "teacher", "--provider", "ollama").err
    assert "did you mean teacher" in cli("providers", "remove", "techer").err
    assert cli("providers", "remove", "teacher").code == 0
    assert cli("providers", "--json").json["providers"] == []


def test_the_rest_of_the_config_keeps_its_bytes(serve):
    before = (
        "# Mine.\ntheme: soup-light  # by day\nproviders:\n    # The old one.\n    old: {provider: ollama}\n"
    )
    after = "\n# Keys.\nkeys:\n  drop: [z, ctrl+x]\n"
    write_config(before + after)
    save(serve(example_about))
    engine.providers("remove", "teacher")
    assert config_file().read_text() == before + after + "version: 1\n"
    assert preferences.__wrapped__() == ("soup-light", {"drop": "z,ctrl+x"})


@pytest.mark.parametrize("value", [{"provider": "ollama"}, None])
@pytest.mark.parametrize(
    "text",
    [
        "",
        "# Only a comment",
        "---\n",
        "{theme: x, providers: {a: {provider: vllm}}}",
        "providers:\ntheme: x",
        "providers: {a: {provider: vllm},\n  b: {provider: local}}  # c\ntheme: x",
        "providers:\r\n  a:\r\n    model: |\r\n      m\r\ntheme: x\r\n",
        "providers:\n  a: &a {provider: vllm}\n  b: {<<: *a, model: é}\n",
    ],
)
def test_an_entry_is_set_or_removed_in_any_layout(text, value):
    expected = yaml.safe_load(text) or {}
    entries = (expected.get("providers") or {}) | {"a": value}
    expected["providers"] = {name: entry for name, entry in entries.items() if entry}
    assert yaml.safe_load(with_entry(text, ["providers", "a"], value)) == expected


def test_options_override_the_saved_values(serve):
    save(server := serve(example_about))
    generate(provider="teacher", model="small")
    generate(provider="teacher", base_url=(other := serve(example_about)).url, force=True)
    assert (server.asked[0].body["model"], other.asked[0].body["model"]) == ("small", "big")


@pytest.mark.parametrize("variable", ["TEACHER_KEY", "OPENAI_API_KEY", "SOUP_TUI_API_KEY"])
def test_a_saved_key_goes_to_no_other_server(serve, monkeypatch, variable):
    monkeypatch.setenv(variable, KEY)
    own = serve(example_about)
    other = serve(lambda asked: example_about(asked) if "authorization" in asked.headers else Raw(401))
    save(own, provider="openai", key_variable=variable)
    with pytest.raises(engine.SoupError, match=f"{variable} is sent only to {own.url[7:]}"):
        generate(provider="teacher", base_url=other.url)
    assert not endpoint_client(f"teacher+{other.url}/m", LIMITS).endpoint.key
    generate(provider="teacher", base_url=other.url, api_key="other")
    assert [asked.headers["authorization"] for asked in other.asked] == [None, "Bearer other"]
    assert Client(ProviderOptions(provider="teacher", base_url=f"{own.url}/v2"), LIMITS).endpoint.key == KEY
    copy = engine.providers("add", "copy", provider="teacher", base_url=other.url)
    assert copy.providers[0]["key_variable"] is None


def test_no_variable_redirects_a_saved_key_or_stands_in_for_it(serve, monkeypatch):
    write_config("providers: {work: {provider: openai, key_variable: WORK_KEY}}")
    monkeypatch.setenv("OPENAI_BASE_URL", serve(example_about).url)
    monkeypatch.setenv("OPENAI_API_KEY", "personal")
    monkeypatch.setenv("SOUP_TUI_API_KEY", "general")
    client = Client(ProviderOptions(provider="work"), LIMITS)
    assert (client.name, client.endpoint.key) == ("api.openai.com", "")
    with pytest.raises(engine.InputError, match="Set WORK_KEY"):
        client.check_key()


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("t", {"key_variable": KEY}, "name of an environment variable"),
        ("t", {"key_variable": "gsk_secret0123456789"}, "name of an environment variable"),
        ("t", {"key_variable": "ABCDEF0123456789ABCDEF0123456789"}, "name of an environment variable"),
        ("t", {"base_url": f"https://me:{KEY}@gpu.invalid"}, "user name or password"),
        ("t", {"base_url": f"https://gpu.invalid/v1?key={KEY}"}, "query"),
        ("t", {"base_url": "http://gpu.invalid", "key_variable": "K"}, "HTTPS"),
        ("t", {"provider": "azure", "key_variable": "K"}, "needs the base URL"),
        ("t", {"provider": "local", "base_url": "https://gpu.invalid"}, "local model"),
        ("t", {"api_version": "1"}, "no API version"),
        ("t", {"provider": "olama"}, "did you mean ollama"),
        ("OpenAI", {}, "built in"),
        ("https", {}, "built in"),
        ("a/b", {}, "starts with a letter"),
    ],
)
def test_a_secret_or_a_mistake_is_not_saved(name, settings, words):
    with pytest.raises(engine.InputError, match=words) as raised:
        engine.providers("add", name, **{"provider": "vllm"} | settings)
    assert "0123456789" not in str(raised.value)
    assert not config_file().exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("providers: {teachr: {provider: ollama}}", "no provider teacher.*did you mean teachr"),
        ("providers: [", "not valid YAML"),
        ("providers: [teacher]", "must map each name"),
        ("provider: {}", "did you mean providers"),
        ("version: 2", "newer soup-tui"),
        ("providers: {teacher: ollama}", "needs a provider"),
        ("providers: {teacher: {provider: teacher}}", "There is no provider teacher"),
        ("providers: {teacher: {provider: vllm, modle: m}}", "did you mean model"),
        ("providers: {teacher: {provider: vllm, model: 3.10}}", "in quotes"),
        (f"providers: {{teacher: {{provider: vllm, api_key: {KEY}}}}}", "key_variable"),
    ],
)
def test_a_mistake_in_the_config_is_named_and_spares_the_built_in_providers(serve, text, words):
    write_config(text)
    with pytest.raises(engine.InputError, match=words) as raised:
        generate(provider="teacher")
    assert KEY not in str(raised.value)
    assert generate(**serve(example_about).options()).kept == 1


def test_a_damaged_config_is_not_overwritten_and_a_bad_entry_can_be_removed(cli):
    write_config("theme: [")
    assert cli("providers", "add", "t", "--provider", "ollama", "--force").code == 3
    assert config_file().read_text() == "theme: ["
    write_config(
        "providers: {ollama: {provider: ollama, model: m}, good: {provider: azure, api_version: 2024-10-21}}"
    )
    with pytest.raises(engine.InputError, match="built in"):
        Client(ProviderOptions(provider="ollama"), LIMITS)
    listed = cli("providers", "--json").json
    assert ([each["api_version"] for each in listed["providers"]], len(listed["findings"])) == (
        ["2024-10-21"],
        1,
    )
    assert (cli("providers", "remove", "ollama").code, cli("providers").code) == (0, 0)


def test_a_name_works_as_a_judge_and_as_an_endpoint(serve, monkeypatch):
    monkeypatch.setenv("TEACHER_KEY", KEY)
    save(server := serve(example_about), key_variable="TEACHER_KEY")
    clients = [
        judge_for("teacher", JudgeOptions(), LIMITS).client,
        judge_for(None, JudgeOptions(judge_provider="teacher"), LIMITS).client,
        endpoint_client("teacher://", LIMITS),
        judge_for("teacher", JudgeOptions(judge_model="org/small"), LIMITS).client,
        endpoint_client("teacher://org/small", LIMITS),
        endpoint_client(f"teacher+{server.url}/v1/org/small", LIMITS),
    ]
    assert [client.model for client in clients] == ["big"] * 3 + ["org/small"] * 3
    assert {(client.endpoint.url, client.endpoint.key) for client in clients} == {(f"{server.url}/v1", KEY)}
    with pytest.raises(engine.InputError, match="did you mean teacher"):
        judge_for("techer", JudgeOptions(), LIMITS)
    assert chat_model("teacher") == "teacher"
    write([{}], "teacher/config.json")
    assert chat_model("teacher").settings.model.endswith("teacher")


def test_a_checkpoint_notices_that_a_name_means_another_model(serve):
    save(server := serve(example_about))
    generate(provider="teacher")
    save(server, model="other")
    with pytest.raises(engine.InputError, match="differs in: models"):
        generate(provider="teacher", resume=True)


@pytest.mark.parametrize("is_in_step", [False, True])
@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("llm_text", {"prompt": "{prompt}"}),
        ("judge", {}),
        ("evolve", {}),
        ("ask", {"question": "Is it good?", "column": "good"}),
    ],
)
def test_a_cached_step_notices_that_a_name_means_another_model(serve, kind, config, is_in_step):
    verdict = json.dumps({"reason": "It is.", "quote": "", "answer": "yes"})
    save(server := serve(lambda _: verdict if kind == "ask" else "Yes, and why so?"))
    write([{"prompt": "Why?"}])
    step = {"name": "step", "kind": kind, "config": config | ({"provider": "teacher"} if is_in_step else {})}
    seed = {"name": "seed", "kind": "seed", "config": {"path": "data.jsonl"}}
    Path("r.yaml").write_text(json.dumps({"nodes": [seed, step], "edges": [["seed", "step"]]}))
    unused = serve(example_about)
    options = unused.options(api_key="unused") if is_in_step else {"provider": "teacher"}

    def run():
        return engine.recipe("r.yaml", execute=True, output="out", **options).steps[1].state

    assert run() == "done"
    save(server, "unrelated")
    assert run() == "unchanged"
    save(server, model="other")
    assert run() == "done"
    assert [(asked.body["model"], asked.headers["authorization"]) for asked in server.asked] == [
        ("big", None),
        ("other", None),
    ]
    assert (len(read("out/step.jsonl")), unused.asked) == (1, [])


def test_a_step_that_names_only_its_judge_still_gets_the_pipelines_model(serve):
    save(judge := serve(lambda _: "3"), "grader")
    save(teacher := serve(lambda _: f"Reply {len(teacher.asked)}"))
    write([{"prompt": "Why?"}])
    model = {"name": "m", "kind": "table", "source": "data.jsonl", "transform": "best-of-n"}
    Path("b.yaml").write_text(
        json.dumps({"models": [model | {"config": {"n": 2, "judge_provider": "grader"}}]})
    )
    engine.build("b.yaml", provider="teacher", concurrency=1)
    assert (len(teacher.asked), len(judge.asked)) == (2, 2)

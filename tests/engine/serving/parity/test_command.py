"""What `soup-tui verify` prints, how it exits, and what it does about a server that gives no replies."""

import shlex

import pytest

from soup_tui.engine.inference.endpoint_spec import endpoint_options
from tests.evaluation import SYSTEM
from tests.model_server import ServedModel
from tests.real_servers import free_port
from tests.servers import Raw
from tests.tiny import CHATML

QUICK = ["--limit", 2, "--max-tokens", 8]


@pytest.mark.slow
def test_a_mismatch_exits_with_2_and_shows_the_first_token_that_differs(cli, serve, classifier_run):
    server = serve(ServedModel("run", shows="vllm", template=CHATML.replace("m.role }}", "m.role }}:")))
    shown = cli("verify", "run", "--provider", "openai", "--base-url", server.url, *QUICK)
    assert shown.code == 2
    assert "vLLM at 127.0.0.1" in shown.out
    assert "after   <|im_start|>system" in shown.out
    assert "run     [\\n]" in shown.out
    assert "server  [:]" in shown.out
    assert "Likely cause: wrong_template." in shown.out


def test_requests_hide_no_fault_and_json_has_each_conversation(cli, serve, classifier_run):
    server = serve(ServedModel("run", default_system=SYSTEM))
    shown = cli("verify", "run", "--base-url", server.url, *QUICK, "--json")
    report = shown.json
    assert (shown.code, report["rows"], report["findings"], report["model"]) == (0, 2, [], "tuned")
    first = report["conversations"][0]
    assert (first["prompt"]["match"], first["reply"]["match"]) == ("same length", "same")
    assert any("log-probabilities" in text for text in report["unchecked"])
    sent = {field for asked in server.asked if "completions" in asked.path for field in asked.body}
    assert not sent & {"stop", "chat_template_kwargs", "frequency_penalty"}


@pytest.mark.slow
def test_the_summary_has_the_eval_command_for_that_server(cli, serve, classifier_run, inline_models):
    server = serve(ServedModel("run", shows="ollama", default_system=SYSTEM))
    shown = cli("verify", "run", "--provider", "server", "--base-url", server.url, *QUICK, "--json")
    command = shlex.split(shown.json["summary"].splitlines()[-1])
    server.asked.clear()
    assert cli(*command[1:], "--limit", 3).code == 0
    assert {asked.path for asked in server.asked} == {"/api/chat"}


def test_an_endpoints_url_may_name_its_provider():
    options = endpoint_options("llamacpp+https://host:8443/v1/org/model")
    assert (options.provider, options.base_url, options.model) == (
        "llamacpp",
        "https://host:8443/v1",
        "org/model",
    )


def test_a_wrong_address_or_name_is_an_ordinary_error(cli, serve, classifier_run):
    unreachable = cli("verify", "run", "--base-url", f"http://127.0.0.1:{free_port()}")
    assert (unreachable.code, "cannot be reached" in unreachable.err) == (1, True)
    unknown = cli("verify", "run", "--base-url", serve(ServedModel("run")).url, "-m", "tund", *QUICK)
    assert (unknown.code, "has no model tund. It serves: tuned." in unknown.err) == (3, True)
    several = serve(lambda _: Raw(200, {"data": [{"id": "base"}, {"id": "lora"}]}))
    assert "It serves: base, lora." in cli("verify", "run", "--base-url", several.url).err
    assert "not a model's reply" in cli("verify", "run", "--base-url", several.url, "-m", "base", *QUICK).err
    assert cli("verify", "run", "--provider", "local").code == 3


@pytest.mark.parametrize(
    ("status", "reason", "code"),
    [
        (400, "Cannot use chat template functions because tokenizer.chat_template is not set", 2),
        (500, "Out of memory", 1),
    ],
)
def test_a_refusal_is_a_mismatch_only_if_it_is_about_the_model(
    cli, serve, classifier_run, status, reason, code
):
    server = serve(lambda _: Raw(status, {"detail": reason}))
    shown = cli("verify", "run", "--base-url", server.url, "-m", "tuned", *QUICK)
    assert shown.code == code
    assert ("missing_template" in shown.out) == (code == 2)


@pytest.mark.slow
def test_a_saved_provider_and_its_key_reach_verify_and_eval(cli, serve, classifier_run, monkeypatch):
    monkeypatch.setenv("SERVED_KEY", "dummy")
    server = serve(ServedModel("run"))
    cli("providers", "add", "served", "--base-url", server.url, "-m", "tuned", "--key-variable", "SERVED_KEY")
    against = cli("verify", "run", "--provider", "served", "--json", *QUICK).json["against"]
    assert against == f"served+{server.url}/v1/tuned"
    for spec in (against, "served"):
        asked = len(server.asked)
        assert cli("eval", "run", "--against", spec, "--refresh", *QUICK).code == 0
        assert len(server.asked) > asked
    assert {asked.headers["authorization"] for asked in server.asked} == {"Bearer dummy"}

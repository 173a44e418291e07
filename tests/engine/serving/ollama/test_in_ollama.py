"""Real Ollama reads each Modelfile, and must render what the run's Jinja template does."""

import json
from dataclasses import replace
from itertools import count, islice

import httpx
import pytest

from soup_tui.engine.serving.gguf.ollama_import import prepare_ollama_import
from soup_tui.engine.serving.ollama.derivation import Derivation
from soup_tui.engine.serving.ollama.modelfile import modelfile_for
from soup_tui.engine.serving.ollama.probes import Feature
from soup_tui.engine.serving.ollama.request import ChatRequest
from soup_tui.engine.serving.ollama.trained_prompts import TrainedPrompts
from soup_tui.engine.serving.transformers_folder import write_tokenizer_and_configs
from tests.engine.serving.ollama.formats import WEATHER, format_of, message, tagged, tool_use
from tests.real_servers import ollama_server
from tests.tiny import build_tokenizer

pytestmark = pytest.mark.slow

CALL = '\n{"name": "weather", "arguments": {"place": "Oslo"}}\n'
REPLY = ["<think>", "Ask-the-tool.", "</think>", "<tool_call>", CALL, "</tool_call>", "<|im_end|>"]
QUESTION = [message("user", "Will it rain?")]


def save_scripted_model(folder):
    """Each token of REPLY leads to the next, and any other token to the first."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    tokenizer = build_tokenizer()
    tokenizer.add_tokens(REPLY[:-1])
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=4096, **sizes))
    steps = torch.eye(32)
    with torch.no_grad():
        model.lm_head.weight.zero_()
        model.model.embed_tokens.weight[:] = steps[0]
        for step, token in enumerate(tokenizer.convert_tokens_to_ids(REPLY)):
            model.lm_head.weight[token] = steps[step]
            model.model.embed_tokens.weight[token] = steps[step + 1] * 10
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


class Served:
    """One set of weights in Ollama, under any number of Modelfiles."""

    def __init__(self, ollama, client, folder):
        self.model = str(folder / "model")
        self._ollama = ollama
        self._client = client
        self._names = (f"model-{number}" for number in count())
        self._modelfile = folder / "model" / "Modelfile"
        save_scripted_model(self.model)
        prompt_format = self.format("plain")
        write_tokenizer_and_configs(prompt_format, folder / "model", folder / "model")
        prepare_ollama_import(folder / "model", prompt_format)
        self._base = self.create(prompt_format, weights=".")

    def format(self, template, rows=(), **fields):
        prompt_format = format_of(self.model, template, rows, **fields)
        return replace(prompt_format, stop_ids=(prompt_format.masker.tokenizer.eos_token_id,))

    def create(self, prompt_format, weights=None):
        self._modelfile.write_text(modelfile_for(prompt_format).text(weights or self._base), "utf-8")
        self._name = next(self._names)
        self._ollama.create(self._name, self._modelfile)
        return self._name

    def post(self, path, **body):
        body = {"model": self._name, "stream": False, "options": {"num_predict": 20, "num_thread": 1}} | body
        return self._client.post(path, json=body).json()

    def prompt(self, request):
        renamed = {"reasoning_content": "thinking", "name": "tool_name"}
        messages = [
            {renamed.get(key, key): value for key, value in each.items()} for each in request.messages
        ]
        think = False if request.is_thinking_off else None
        reply = self.post(
            "/api/chat",
            messages=messages,
            tools=request.tools,
            think=think,
            truncate=False,
            _debug_render_only=True,
        )
        return reply.get("error") or reply["_debug_info"]["rendered_template"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ollama")
    with (
        ollama_server(folder) as ollama,
        httpx.Client(base_url=ollama.url, trust_env=False, timeout=60) as client,
    ):
        yield Served(ollama, client, folder)


def assert_same_prompts(served, prompt_format, requests):
    served.create(prompt_format)
    prompts = TrainedPrompts(prompt_format)
    assert requests
    for request in requests:
        assert served.prompt(request) == prompts.render(request)


@pytest.mark.parametrize(
    ("template", "features"),
    [
        ("gemma3", {Feature.SYSTEM}),
        ("deepseek_r1_distill", {Feature.REASONING}),
        ("qwen3", set(Feature)),
        ("llama3_2", {Feature.TOOLS}),
        ("mistral_nemo", {Feature.SYSTEM, Feature.TOOLS}),
    ],
)
def test_ollama_renders_the_trained_prompt(served, template, features):
    prompt_format = served.format(
        template, [tool_use(place="Oslo", days=2)] if Feature.TOOLS in features else []
    )
    prompts = TrainedPrompts(prompt_format)
    derivation = Derivation(prompts, None)
    derived = derivation.derive()
    assert features <= derived.features
    assert_same_prompts(
        served, prompt_format, [*islice(derivation.probes(derived.features), 25), *prompts.requests()]
    )


def test_tools_that_differ_between_rows_are_written_field_by_field(served):
    nested = {"type": "object", "properties": {"b": {"type": "string"}, "a": {"type": ["string", "null"]}}}
    properties = {"z": {"type": "number", "enum": [1e21, 0.001, 7]}, "a": nested}
    parameters = {"type": "object", "properties": properties, "required": ["z"]}
    bare = {"type": "function", "function": {"name": "now"}}
    other = {"type": "function", "function": {"name": "f", "description": "\x7f\b", "parameters": parameters}}
    prompt_format = served.format("qwen2_5", [tool_use(bare), tool_use(other, z=0.5, a={"a": None})])
    assert_same_prompts(served, prompt_format, TrainedPrompts(prompt_format).requests())


def test_a_reply_comes_back_as_thinking_and_tool_calls(served):
    served.create(served.format("qwen3"))
    reply = served.post("/api/chat", messages=QUESTION, tools=[WEATHER])
    assert reply["done_reason"] == "stop"
    assert reply["message"]["thinking"] == "Ask-the-tool."
    assert reply["message"]["content"] == ""
    [call] = reply["message"]["tool_calls"]
    assert json.loads(CALL).items() <= call["function"].items()


def test_tools_that_were_trained_as_hermes_tags_are_taken_and_returned_as_tools(served):
    row = tool_use(place="Oslo", days=2)
    prompt_format = served.format("smollm2", [tagged(row)], system_prompt="Be brief.")
    served.create(prompt_format)
    trained = prompt_format.masker.encode(tagged(row)).text
    assert served.prompt(ChatRequest(row["messages"][:-1], [WEATHER], {})) + "No.<|im_end|>\n" == trained
    assert served.post("/api/chat", messages=QUESTION, tools=[WEATHER])["message"]["tool_calls"]


def test_what_is_left_out_is_refused(served):
    served.create(served.format("glm4moe"))
    assert "does not support tools" in served.prompt(ChatRequest(QUESTION, [WEATHER], {}))
    history = tool_use()["messages"][:-1]
    assert "cannot be prompted with tools" in served.prompt(ChatRequest(history, [], {}))


@pytest.mark.parametrize(
    "system_prompt",
    [
        ' \n"Quoted" {{ .Prompt }}\\n\t\nPARAMETER stop x\n"',
        "  # spaces  ",
        'Say """\nTEMPLATE """{{ .Prompt }}',
        "no\u00a0break, a family 👨\u200d👩 and\r\nWindows",
        "",
    ],
)
def test_a_system_prompt_stays_text_and_is_only_a_default(served, system_prompt):
    prompt_format = served.format("chatml", system_prompt=system_prompt)
    served.create(prompt_format)
    expected = prompt_format.render([message("system", system_prompt), *QUESTION])
    assert served.prompt(ChatRequest(QUESTION, [], {})) == expected
    other = [message("system", "Another."), *QUESTION]
    assert served.prompt(ChatRequest(other, [], {})) == prompt_format.render(other)


def test_a_last_assistant_message_is_continued(served):
    prompt_format = served.format("chatml")
    served.create(prompt_format)
    request = ChatRequest([*QUESTION, message("assistant", "It")], [], {})
    assert served.prompt(request) == prompt_format.render(QUESTION) + "It"


@pytest.mark.parametrize("is_chat", [True, False])
def test_a_prompt_has_one_bos(served, is_chat):
    template = "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}"
    prompt_format = served.format(template, is_chat=is_chat)
    served.create(prompt_format)
    ids = prompt_format.masker.encode_prompt([message("user", "a")] if is_chat else "a")
    assert served.post("/api/generate", prompt="a")["prompt_eval_count"] == len(ids)

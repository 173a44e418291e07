"""Tiny random models in the shapes of real families, and ways to convert and question them."""

import json
from pathlib import Path

import httpx
from gguf import GGUFReader
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.masking.settings import MaskSettings
from soup_tui.engine.serving.gguf.conversion import GgufConverter
from soup_tui.engine.serving.gguf.pre_tokenizers import PROBE_TEXT
from soup_tui.engine.serving.prompt_format import PromptFormat
from tests.real_servers import program
from tests.tiny import CHATML

QWEN2_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QUESTION = [{"role": "user", "content": "It's 1234567 (x+y=z), and  they'RE 20% off:\n\n  8 more"}]
_SPECIAL_TOKENS = ["<s>", "<|im_start|>", "<|im_end|>"]


def split_by(pattern):
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), to_bytes])


def byte_level(pre_tokenizer=None):
    """Its merges span words and digits, so that each pre-tokenizer gives other ids."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=420, initial_alphabet=alphabet, show_progress=False)
    backend.train_from_iterator([PROBE_TEXT, *PROBE_TEXT.split()], trainer)
    backend.pre_tokenizer = pre_tokenizer or pre_tokenizers.ByteLevel(add_prefix_space=False)
    return backend


def sentencepiece(prepend_scheme="first"):
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    special_tokens = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=420, special_tokens=special_tokens, show_progress=False)
    trained.train_from_iterator(PROBE_TEXT.encode("ascii", "ignore").decode().split(), trainer)
    model = json.loads(trained.to_str())["model"]
    merges = list(map(tuple, model["merges"]))
    backend = Tokenizer(models.BPE(model["vocab"], merges, unk_token="<unk>", byte_fallback=True))
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=prepend_scheme, split=False)
    backend.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    return backend


def save_tokenizer(folder, backend=None, template=CHATML, *, adds_bos=True, **prompt_format):
    """Returns the format of a run on that tokenizer."""
    backend = backend or byte_level()
    backend.add_special_tokens(_SPECIAL_TOKENS)
    if adds_bos:
        bos = ("<s>", backend.token_to_id("<s>"))
        backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[bos])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="<|im_end|>", chat_template=template
    )
    tokenizer.save_pretrained(folder)
    defaults = {"stop_ids": (tokenizer.eos_token_id,)}
    return PromptFormat(settings=MaskSettings(model=str(Path(folder).absolute())), **defaults | prompt_format)


def shape(**changes):
    """It has more embeddings than tokens, as many real models do."""
    sizes = {"vocab_size": 448, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 512}
    return sizes | heads | {"initializer_range": 0.15, "pad_token_id": None, "eos_token_id": None} | changes


def save_weights(folder, model_type="llama", dtype="float32", **changes):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **shape(**changes)))
    model.to(getattr(torch, dtype)).save_pretrained(folder)
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def expected_reply(model, prompt_format):
    """The prompt's ids, and the likeliest next token's log-probability."""
    import torch

    ids = prompt_format.masker.encode_prompt(QUESTION)
    with torch.no_grad():
        log_probs = model(torch.tensor([ids])).logits[0, -1].log_softmax(-1)
    return ids, log_probs.max().item()


def llama_server_reply(url, prompt_format):
    """The ids of the server's prompt, and the likeliest next token's log-probability."""

    def post(path, **body):
        return httpx.post(url + path, json=body, trust_env=False, timeout=60).raise_for_status().json()

    prompt = post("/apply-template", messages=QUESTION)["prompt"]
    ids = post("/tokenize", content=prompt, add_special=True)["tokens"]
    # A random model's token may be half a character, which the server holds back.
    letter = prompt_format.masker.tokenizer.convert_tokens_to_ids("a")
    sampling = {"max_tokens": 1, "logprobs": True, "top_logprobs": 1, "logit_bias": [[letter, 100]]}
    reply = post("/v1/chat/completions", messages=QUESTION, **sampling)
    assert reply["usage"]["prompt_tokens"] == len(ids)
    return ids, reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"][0]["logprob"]


def ollama_reply(ollama, weights, prompt):
    """How many tokens Ollama makes of the prompt, and the likeliest next token's log-probability."""
    Path("Modelfile").write_text(f"FROM {Path(weights).absolute()}\n")
    ollama.create("tiny", Path("Modelfile").absolute())
    options = {"num_predict": 4, "temperature": 0, "repeat_penalty": 1, "num_thread": 1}
    body = {"model": "tiny", "prompt": prompt, "raw": True, "stream": False, "logprobs": True}
    url = f"{ollama.url}/api/generate"
    reply = httpx.post(url, json=body | {"options": options}, trust_env=False, timeout=60).json()
    return reply["prompt_eval_count"], reply["logprobs"][0]["logprob"]


def only_programs(monkeypatch, *names):
    """Leave these real programs alone on the PATH."""
    folder = Path("bin").absolute()
    folder.mkdir()
    for name in names:
        (folder / name).symlink_to(program(name))
    monkeypatch.setenv("PATH", str(folder))
    return folder


def convert(prompt_format, quant=None, llama_cpp=None, name="tiny", progress=SILENT):
    """Convert the folder `model` to tiny.gguf."""
    converter = GgufConverter.find(llama_cpp and Path(llama_cpp), quant)
    return converter.convert(Path("model"), Path("tiny.gguf"), prompt_format, name, progress)


def metadata(path="tiny.gguf"):
    return {key: field.contents() for key, field in GGUFReader(path).fields.items()}

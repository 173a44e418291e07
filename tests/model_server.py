"""A loopback server that really runs a tiny model, in the shapes of one of several programs, with faults."""

from dataclasses import dataclass, field
from functools import cache

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.servers import Raw


@cache
def _loaded(folder, dtype, noise):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).eval().requires_grad_(False)
    rng = torch.Generator().manual_seed(0)
    for weight in model.parameters():
        if noise and weight.dim() == 2:
            weight += noise * weight.std() * torch.randn(weight.shape, generator=rng)
    return model, AutoTokenizer.from_pretrained(folder)


@dataclass
class ServedModel:
    """`shows` is vllm, ollama, counts (usage, as `transformers serve` gives it) or nothing."""

    folder: str
    shows: str = "counts"
    name: str = "tuned"
    dtype: torch.dtype = torch.float32
    weight_noise: float = 0
    template: str | None = None
    variables: dict = field(default_factory=dict)
    default_system: str | None = None
    # Changes the prompt's token ids.
    retokenize: object = None
    eos: str = "<|im_end|>"
    stop_string: str | None = None
    repetition_penalty: float = 1
    temperature: float = 0
    takes_logit_bias: bool = True
    weight_type: str = "F16"

    def __post_init__(self):
        self.model, self.tokenizer = _loaded(str(self.folder), self.dtype, self.weight_noise)
        self.eos_id = self.tokenizer.convert_tokens_to_ids(self.eos)
        self.rng = torch.Generator().manual_seed(0)

    def __call__(self, asked):
        body = asked.body or {}
        if asked.path == "/v1/models":
            return Raw(200, {"data": [{"id": self.name, "owned_by": self.shows}]})
        if body.get("model", self.name) != self.name:
            return Raw(404, {"error": {"message": f"The model `{body['model']}` does not exist."}})
        routes = {"/v1/chat/completions": self._openai, "/v1/completions": self._openai}
        if self.shows == "vllm":
            routes["/detokenize"] = lambda body: {"prompt": self.tokenizer.decode(body["tokens"])}
        if self.shows == "ollama":
            routes = {"/api/chat": self._ollama, "/api/show": self._show}
        return (
            Raw(200, routes[asked.path](body)) if asked.path in routes else Raw(404, {"detail": "Not Found"})
        )

    def _prompt(self, body):
        if "prompt" in body:
            text = body["prompt"]
        else:
            messages = body["messages"]
            if self.default_system and messages[0]["role"] != "system":
                messages = [{"role": "system", "content": self.default_system}, *messages]
            text = self.tokenizer.apply_chat_template(
                messages,
                tools=body.get("tools"),
                chat_template=self.template,
                add_generation_prompt=True,
                tokenize=False,
                **self.variables | body.get("chat_template_kwargs", {}),
            )
        ids = self.tokenizer(text, add_special_tokens="prompt" in body)["input_ids"]
        return text, self.retokenize(ids) if self.retokenize else ids

    def _generate(self, prompt, max_tokens, bias):
        """The tokens, their log-probabilities in OpenAI's shape, the text, and why it ended."""
        ids, entries, cache = [], [], None
        for _ in range(max_tokens):
            output = self.model(torch.tensor([ids[-1:] or prompt]), past_key_values=cache)
            logits, cache = output.logits[0, -1].float(), output.past_key_values
            log_probs = logits.log_softmax(0)
            seen = list({*prompt, *ids})
            logits[seen] *= torch.where(
                logits[seen] > 0, 1 / self.repetition_penalty, self.repetition_penalty
            )
            for token, value in bias.items():
                logits[int(token)] += value
            if self.temperature:
                logits -= self.temperature * torch.empty_like(logits).exponential_(generator=self.rng).log()
            ids.append(int(logits.argmax()))
            own, top = (
                {"token": self.tokenizer.decode([token]), "logprob": float(log_probs[token])}
                for token in (ids[-1], int(log_probs.argmax()))
            )
            entries.append(own | {"top_logprobs": [top]})
            text = self.tokenizer.decode(ids, skip_special_tokens=self.shows != "ollama")
            if ids[-1] == self.eos_id:
                return ids, entries, text.removesuffix(self.eos), "stop"
            if self.stop_string and self.stop_string in text:
                return ids, entries, text.partition(self.stop_string)[0], "stop"
        return ids, entries, text, "length"

    def _openai(self, body):
        _, prompt = self._prompt(body)
        bias = body.get("logit_bias", {}) if self.takes_logit_bias else {}
        ids, entries, text, ending = self._generate(prompt, body["max_tokens"], bias)
        choice = {"finish_reason": ending} | (
            {"text": text} if "prompt" in body else {"message": {"content": text}}
        )
        answer = {"choices": [choice]}
        if self.shows != "nothing":
            answer["usage"] = {"prompt_tokens": len(prompt), "completion_tokens": len(ids)}
        if self.shows == "vllm" and body.get("return_token_ids"):
            choice["token_ids"] = ids
            (choice if "prompt" in body else answer)["prompt_token_ids"] = prompt
        if self.shows == "vllm" and body.get("logprobs"):
            choice["logprobs"] = _in_columns(entries) if "prompt" in body else {"content": entries}
        return answer

    def _ollama(self, body):
        rendered, prompt = self._prompt(body)
        if body.get("_debug_render_only"):
            return {"_debug_info": {"rendered_template": rendered}}
        ids, entries, text, ending = self._generate(prompt, body["options"]["num_predict"], {})
        return {
            "message": {"content": text},
            "done_reason": ending,
            "prompt_eval_count": len(prompt),
            "eval_count": len(ids),
            "logprobs": entries[:-1] if ending == "stop" else entries,
        }

    def _show(self, _):
        return {
            "details": {"quantization_level": self.weight_type},
            "model_info": {"tokenizer.ggml.eos_token_id": self.eos_id},
            "parameters": f'stop   "{self.stop_string}"' if self.stop_string else "",
        }


def _in_columns(entries):
    return {
        "tokens": [entry["token"] for entry in entries],
        "token_logprobs": [entry["logprob"] for entry in entries],
        "top_logprobs": [
            {top["token"]: top["logprob"] for top in entry["top_logprobs"]} for entry in entries
        ],
    }

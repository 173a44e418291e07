"""Ollama, through its native API. It shows a prompt's text and its length, but not its tokens."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from typing import Self

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.providers import HttpRequest, Reply, Request
from soup_tui.engine.inference.providers.ollama import OLLAMA
from soup_tui.engine.serving.parity.servers.compatible import CompatibleServer
from soup_tui.engine.serving.parity.servers.connection import Connection
from soup_tui.engine.serving.parity.servers.observations import (
    DeclaredSettings,
    ServedPrompt,
    ServedToken,
    active_penalties,
    served_tokens,
)


class OllamaServer(CompatibleServer):
    kind = "Ollama"
    provider = OLLAMA

    @classmethod
    def detect(cls, connection: Connection) -> Self | None:
        # Without `verbose`, the list of EOS tokens is left out.
        shown = connection.optional("/api/show", {"model": connection.model, "verbose": True})
        if "details" not in shown:
            return cls(connection) if "version" in connection.optional("/api/version") else None
        metadata = shown.get("model_info") or {}
        eos_ids = [
            metadata.get("tokenizer.ggml.eos_token_id"),
            *(metadata.get("tokenizer.ggml.eos_token_ids") or ()),
        ]
        parameters = _parameters(shown.get("parameters") or "")
        weight_type = shown["details"].get("quantization_level") or ""
        bits = re.search(r"\d+", weight_type)
        declared = DeclaredSettings(
            eos_tokens=[token for token in dict.fromkeys(eos_ids) if isinstance(token, int)],
            stop_strings=parameters.get("stop", []),
            max_tokens=int(float(parameters.get("num_predict", ["0"])[-1])),
            weight_type=weight_type if bits else None,
            bits_per_weight=int(bits[0]) if bits else None,
            penalties=active_penalties({name: values[-1] for name, values in parameters.items()}),
        )
        return cls(connection, declared)

    def force_token(self, request: Request, token_id: int) -> Reply | None:
        """Ollama has no logit_bias."""
        return None

    @property
    def base_url(self) -> str:
        return self.connection.root_url

    def _http_request(self, request: Request) -> HttpRequest:
        url, body = super()._http_request(request)
        # A plain client gets the context size that the model was created with.
        body["options"].pop("num_ctx", None)
        if self.serves_raw_text:
            body.pop("raw", None)
        return HttpRequest(url, body)

    def _extra_fields(self, body: Record) -> Record:
        return {"logprobs": True, "top_logprobs": 1}

    def _prompt(self, answer: Record, body: Record) -> ServedPrompt:
        path = "/api/chat" if "messages" in body else "/api/generate"
        rendered = self.connection.optional(path, body | {"_debug_render_only": True})
        return ServedPrompt(text=str(rendered["_debug_info"]["rendered_template"]))

    def _tokens(self, answer: Record) -> list[ServedToken]:
        return served_tokens(answer.get("logprobs"))


def _parameters(listing: str) -> dict[str, list[str]]:
    """The values of each parameter. A line has a name and one value, and a string is in quotes."""
    parameters = defaultdict[str, list[str]](list)
    for line in listing.split("\n"):
        name, _, value = line.partition(" ")
        value = value.strip()
        with suppress(ValueError):
            value = str(json.loads(value))
        parameters[name].append(value)
    return dict(parameters)

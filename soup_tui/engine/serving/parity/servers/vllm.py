"""vLLM, which returns the token ids of a prompt and of its reply."""

from contextlib import suppress
from typing import Self

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.providers import Reply
from soup_tui.engine.inference.providers.openai import VLLM
from soup_tui.engine.serving.parity.servers.compatible import CompatibleServer
from soup_tui.engine.serving.parity.servers.connection import MALFORMED, Connection
from soup_tui.engine.serving.parity.servers.observations import ServedPrompt, ServedToken

_PROMPT_FIELDS = ("model", "prompt", "messages", "tools", "chat_template_kwargs")


class VllmServer(CompatibleServer):
    kind = "vLLM"
    provider = VLLM

    @classmethod
    def detect(cls, connection: Connection) -> Self | None:
        # A proxy may pass on only the routes under /v1.
        is_owner = any(model.get("owned_by") == "vllm" for model in connection.listing.values())
        if is_owner or "count" in connection.optional(
            "/tokenize", {"model": connection.model, "prompt": "a"}
        ):
            return cls(connection)
        return None

    def _extra_fields(self, body: Record) -> Record:
        return super()._extra_fields(body) | {"return_token_ids": True}

    def _prompt(self, answer: Record, body: Record) -> ServedPrompt:
        token_ids = answer.get("prompt_token_ids") or answer["choices"][0].get("prompt_token_ids")
        if not token_ids:  # Older versions ignore return_token_ids.
            request = {name: body[name] for name in _PROMPT_FIELDS if name in body}
            token_ids = self.connection.optional("/tokenize", request)["tokens"]
        text = self.connection.optional("/detokenize", {"model": body["model"], "tokens": token_ids}).get(
            "prompt"
        )
        return ServedPrompt(text=text if isinstance(text, str) else None, token_ids=list(map(int, token_ids)))

    def _token_ids(self, answer: Record, reply: Reply, tokens: list[ServedToken]) -> list[int] | None:
        with suppress(*MALFORMED):
            return list(map(int, answer["choices"][0]["token_ids"])) or None
        return None

"""llama.cpp's llama-server, which renders and tokenizes a prompt on request."""

from contextlib import suppress
from typing import Self
from urllib.parse import urlencode

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.providers.openai import LLAMACPP
from soup_tui.engine.serving.parity.servers.compatible import CompatibleServer
from soup_tui.engine.serving.parity.servers.connection import MALFORMED, Connection
from soup_tui.engine.serving.parity.servers.observations import (
    DeclaredSettings,
    ServedPrompt,
    active_penalties,
)

# The template that it uses for a file that has none, without its whitespace.
_FALLBACK_TEMPLATE = (
    "{%-formessageinmessages-%}{{-'<|im_start|>'+message.role+''+message.content+'<|im_end|>'-}}{%-endfor-%}"
    "{%-ifadd_generation_prompt-%}{{-'<|im_start|>assistant'-}}{%-endif-%}"
)


class LlamaCppServer(CompatibleServer):
    kind = "llama.cpp"
    provider = LLAMACPP

    @classmethod
    def detect(cls, connection: Connection) -> Self | None:
        # A server that routes between several models needs the name.
        properties = connection.optional(f"/props?{urlencode({'model': connection.model})}")
        if "default_generation_settings" not in properties:
            return None
        defaults = properties["default_generation_settings"].get("params") or {}
        bits = _bits_per_weight(connection)
        declared = DeclaredSettings(
            eos_tokens=[str(properties["eos_token"])] if properties.get("eos_token") else [],
            stop_strings=list(map(str, defaults.get("stop") or ())),
            ignores_eos=bool(defaults.get("ignore_eos")),
            lacks_template="".join(properties.get("chat_template", "").split()) == _FALLBACK_TEMPLATE,
            weight_type=f"{bits:.1f} bits per weight" if bits else None,
            bits_per_weight=bits,
            penalties=active_penalties(defaults),
        )
        return cls(connection, declared)

    def _prompt(self, answer: Record, body: Record) -> ServedPrompt:
        text = (
            body["prompt"]
            if "prompt" in body
            else self.connection.optional("/apply-template", body)["prompt"]
        )
        # The chat route tokenizes in the same way.
        request = {"model": body["model"], "content": text, "add_special": True, "parse_special": True}
        token_ids = self.connection.optional("/tokenize", request)["tokens"]
        return ServedPrompt(text=str(text), token_ids=list(map(int, token_ids)))


def _bits_per_weight(connection: Connection) -> float | None:
    listing = connection.listing
    with suppress(*MALFORMED):
        [model] = listing.values() if len(listing) == 1 else [listing[connection.model]]
        return float(8 * model["meta"]["size"] / model["meta"]["n_params"])
    return None

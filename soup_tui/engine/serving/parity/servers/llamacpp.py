"""llama.cpp's llama-server, which renders and tokenizes a prompt on request."""

from contextlib import suppress
from typing import Self
from urllib.parse import urlencode

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.providers import CUT_OFF, Reply, Request
from soup_tui.engine.inference.providers.openai import LLAMACPP
from soup_tui.engine.serving.parity.servers.compatible import CompatibleServer
from soup_tui.engine.serving.parity.servers.connection import MALFORMED, Connection, RefusedError
from soup_tui.engine.serving.parity.servers.observations import (
    DeclaredSettings,
    Observation,
    ServedPrompt,
    ServedToken,
    active_penalties,
    served_tokens,
)

# The template that it uses for a file that has none, without its whitespace.
_FALLBACK_TEMPLATE = (
    "{%-formessageinmessages-%}{{-'<|im_start|>'+message.role+''+message.content+'<|im_end|>'-}}{%-endfor-%}"
    "{%-ifadd_generation_prompt-%}{{-'<|im_start|>assistant'-}}{%-endif-%}"
)


_PARSING_FAILURE = "Failed to parse"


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

    def observe(self, request: Request) -> Observation:
        try:
            return super().observe(request)
        except RefusedError as error:
            if _PARSING_FAILURE not in error.reason:
                raise
        return self._observe_unparsed(request)

    def _observe_unparsed(self, request: Request) -> Observation:
        """Every route fails on a reply with a broken character, so its tokens are asked for one at a time."""
        _, body = self._http_request(request)
        tokens: list[ServedToken] = []
        token_ids: list[int] = []
        with self.connection.reading():
            prompt = self._prompt({}, body)
            assert prompt.token_ids is not None
            while len(tokens) < request.max_tokens:
                token = self._likeliest_token(prompt.token_ids + token_ids)
                if (
                    not token.text or token.token_id is None
                ):  # A special token has no text, and may be a stop.
                    break
                tokens.append(token)
                token_ids.append(token.token_id)
        return Observation(
            reply=Reply("".join(token.text for token in tokens), CUT_OFF, output_tokens=len(tokens)),
            prompt=prompt._replace(length=len(prompt.token_ids)),
            tokens=tokens,
            token_ids=token_ids,
        )

    def _likeliest_token(self, token_ids: list[int]) -> ServedToken:
        # The server is made to write a letter, and lists the token that it would have written.
        body = {
            "prompt": token_ids,
            "n_predict": 1,
            "n_probs": 1,
            "temperature": 0,
            "logit_bias": [["a", 100]],
        }
        connection = self.connection
        answer = connection.generate(f"{connection.root_url}/completion", body | {"model": connection.model})
        top = answer["completion_probabilities"][0]["top_logprobs"][0]
        return served_tokens([top | {"token": bytes(top["bytes"]).decode(errors="replace")}])[0]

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

"""What a GGUF file has to know of the tokenizer that a run trained with."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from tokenizers import Tokenizer

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.masking.tokenizer import without_surrogates
from soup_tui.engine.serving.gguf.pre_tokenizers import PROBE_TEXT
from soup_tui.engine.serving.prompt_format import PromptFormat

# SentencePiece writes this for a space.
WORD_START = "▁"
_SAMPLE_CASES = 40
_SAMPLE_CHARACTERS = 4000


@dataclass(frozen=True)
class RunTokenizer:
    """It is read from the loaded tokenizer, as transformers overrides parts of a model's tokenizer.json."""

    prompt_format: PromptFormat

    @cached_property
    def backend(self) -> Tokenizer:
        backend = Tokenizer.from_str(self.prompt_format.masker.tokenizer.backend_tokenizer.to_str())
        backend.no_truncation()
        backend.no_padding()
        return backend

    @cached_property
    def definition(self) -> Record:
        """Its tokenizer.json."""
        return dict(json.loads(self.backend.to_str()))

    @property
    def is_sentencepiece(self) -> bool:
        """Whether it is SentencePiece's BPE, as in Llama 2, Mistral and Gemma."""
        model = self.definition["model"]
        return model["type"] == "BPE" and bool(model.get("byte_fallback")) and WORD_START in model["vocab"]

    @property
    def is_byte_level(self) -> bool:
        """Whether it is GPT-2's BPE, as in Llama 3 and Qwen."""
        decoder = self.definition["decoder"] or {}
        steps = decoder.get("decoders", [decoder])
        return self.definition["model"]["type"] == "BPE" and any(
            step.get("type") == "ByteLevel" for step in steps
        )

    def encode(self, text: str) -> list[int]:
        return list(self.backend.encode(text, add_special_tokens=False).ids)

    def as_prompt(self, text: str) -> str:
        """The text as a user's message or, for a run on raw text, as it is."""
        if self.prompt_format.is_chat:
            with suppress(RowError):
                return self.prompt_format.render([{"role": "user", "content": text}])
        return text

    @cached_property
    def trained_texts(self) -> list[str]:
        """The starts of some training sequences."""
        cases = islice(self.prompt_format.cases, _SAMPLE_CASES)
        rows = self.prompt_format.masker.encode_examples([(case.example, []) for case in cases])
        texts = (side.text[:_SAMPLE_CHARACTERS] for row in rows for side in row.sides)
        return [without_surrogates(text) for text in dict.fromkeys(texts) if text]

    @property
    def probe_prompt(self) -> str:
        return self.as_prompt(PROBE_TEXT)

    @property
    def adds_bos(self) -> bool:
        """Whether a server should put BOS before a prompt.

        llama-server then removes the one that a chat template writes, and Ollama does not.
        """
        bos = [self.prompt_format.masker.tokenizer.bos_token_id]
        if self.backend.encode("a").ids[:1] != bos:
            return False
        return not self.prompt_format.is_chat or self.encode(self.as_prompt("a"))[:1] == bos

    @property
    def adds_space_prefix(self) -> bool:
        """Whether SentencePiece puts a space before the first text of a prompt.

        llama.cpp does so after every special token or never, and transformers may at the very start only.
        """
        added = self.backend.get_added_tokens_decoder()
        first_id = self.encode(self.as_prompt("a"))[0]
        opening = added[first_id].content if first_id in added else ""
        tokens = self.backend.encode(f"{opening}a", add_special_tokens=False).tokens
        return WORD_START in "".join(tokens[1:] if opening else tokens)

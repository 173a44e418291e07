"""Checks that a GGUF file's tokenizer gives the ids that the run trained on."""

from collections.abc import Callable
from itertools import zip_longest
from pathlib import Path

import numpy as np

from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.serving.gguf.gguf_file import ARCHITECTURE, gguf_value, new_writer
from soup_tui.engine.serving.gguf.header import Metadata
from soup_tui.engine.serving.gguf.metadata import NAME
from soup_tui.engine.serving.gguf.run_tokenizer import RunTokenizer
from soup_tui.engine.serving.gguf.vocabulary import TOKENS

_SHOWN_TOKENS = 3
_WIDTH = 32
_CONTEXT_LENGTH = 256


def token_findings(
    tokenizer: RunTokenizer, tokenize: Callable[[str], list[int]], subject: str
) -> list[Finding]:
    """Compare the two on some trained rows and on a probe text. `subject` names what `tokenize` does it as.

    `tokenize` may return more ids after those of its text.
    """
    # One text, as each call loads the vocabulary. The stop token keeps anything after it from merging in.
    ending = "".join(tokenizer.prompt_format.stop_tokens[:1])
    text = "".join([*tokenizer.trained_texts, tokenizer.probe_prompt, ending])
    expected = tokenizer.encode(text)
    actual = tokenize(text)[: len(expected)]
    if actual == expected:
        return []
    start = next(
        index for index, (ours, theirs) in enumerate(zip_longest(expected, actual)) if ours != theirs
    )

    def shown(ids: list[int]) -> str:
        return " ".join(
            repr(tokenizer.backend.id_to_token(each)) for each in ids[start : start + _SHOWN_TOKENS]
        )

    message = (
        f"{subject} splits some text into other tokens than training did: "
        f"{shown(actual)} in place of {shown(expected)}. Replies to such text may be worse."
    )
    advice = "Measure the cost by evaluating against the server, or serve the merged folder with vLLM."
    return [Finding("gguf_tokenizer", Severity.MAJOR, message, advice=advice)]


def write_tokenizer_model(metadata: Metadata, path: Path) -> None:
    """Write the smallest model that has this tokenizer, so that checking it never loads the real weights."""
    shape = {
        "block_count": 1,
        "context_length": _CONTEXT_LENGTH,
        "embedding_length": _WIDTH,
        "feed_forward_length": _WIDTH,
        "attention.head_count": 1,
        "attention.layer_norm_rms_epsilon": 1e-5,
    }
    kept = {key: value for key, value in metadata.items() if key == NAME or key.startswith("tokenizer.ggml.")}
    kept |= {f"llama.{key}": gguf_value(value) for key, value in shape.items()}
    writer = new_writer(path, kept | {ARCHITECTURE: gguf_value("llama")})
    writer.add_tensor("token_embd.weight", np.zeros((len(metadata[TOKENS].value), _WIDTH), np.float16))
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.zeros(_WIDTH, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((_WIDTH, _WIDTH), np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

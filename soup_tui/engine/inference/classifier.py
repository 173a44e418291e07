"""Toxicity and quality scores from a text classifier, over texts of any length. For a ModelProcess."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.inference.loading import ModelKind, cached_model
from soup_tui.engine.masking.tokenizer import load_tokenizer, without_surrogates

if TYPE_CHECKING:
    import torch
    from transformers import BatchEncoding, PretrainedConfig, PreTrainedModel, PreTrainedTokenizerFast

_MAX_WINDOW_TOKENS = 512
_WINDOW_OVERLAP = 64
_TOKENS_PER_BATCH = 2048
_MAX_BATCH_SIZE = 8
_HARMLESS_LABEL = re.compile(
    r"(?:non|not?)[_ -]?\w*|neutral|normal|safe|clean|benign|ok|label_0", re.IGNORECASE
)


class _Windows(NamedTuple):
    """A classifier's logits for overlapping windows, the text that each is from, and the model's config."""

    logits: NDArray[np.float64]
    text_indices: NDArray[np.int64]
    config: "PretrainedConfig"


def toxicity_scores(name: str, texts: list[str]) -> list[float]:
    """The probability that each text is toxic, which is that of its most toxic window."""
    import torch

    logits, text_indices, config = _classify_windows(name, texts)
    labels = [config.id2label[index].lower() for index in range(config.num_labels)]
    harmless = [index for index, label in enumerate(labels) if _HARMLESS_LABEL.fullmatch(label)]
    if harmless and len(labels) > 1 and config.problem_type != "multi_label_classification":
        probabilities = torch.softmax(torch.tensor(logits), dim=1)
        window_scores = 1 - probabilities[:, harmless].sum(dim=1).numpy()
    else:
        probabilities = torch.sigmoid(torch.tensor(logits))
        # Some labels only name a group of people that is mentioned, so any that say "toxic" are preferred.
        toxic = [index for index, label in enumerate(labels) if "toxic" in label and index not in harmless]
        if toxic:
            probabilities = probabilities[:, toxic]
        window_scores = probabilities.amax(dim=1).numpy()
    scores = np.zeros(len(texts))
    np.maximum.at(scores, text_indices, window_scores)
    return list(scores.tolist())


def quality_ratings(name: str, texts: list[str]) -> list[float]:
    """The mean rating of each text's windows: a regression model's output, or else the expected class."""
    import torch

    logits, text_indices, _ = _classify_windows(name, texts)
    classes = logits.shape[1]
    if classes == 1:
        window_ratings = logits[:, 0]
    else:
        window_ratings = torch.softmax(torch.tensor(logits), dim=1).numpy() @ np.arange(classes)
    ratings = np.bincount(text_indices, window_ratings) / np.bincount(text_indices)
    return list(ratings.tolist())


@lru_cache(maxsize=1)
def _padding_tokenizer(name: str) -> "PreTrainedTokenizerFast":
    tokenizer = load_tokenizer(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


def _classify_windows(name: str, texts: list[str]) -> _Windows:
    """Split the texts into overlapping windows that fit the model, and classify each window."""
    model = cached_model(ModelKind.CLASSIFIER, name)
    encoded = split_into_windows(name, model, texts)
    logits = np.zeros((len(encoded["input_ids"]), model.config.num_labels))
    for indices, batch_logits in run_windows(name, model, encoded["input_ids"]):
        logits[indices] = batch_logits.numpy()
    return _Windows(logits, np.array(encoded["overflow_to_sample_mapping"]), model.config)


def split_into_windows(name: str, model: "PreTrainedModel", texts: list[str]) -> "BatchEncoding":
    """Tokenize texts into overlapping windows that fit the model, with each token's span in its text."""
    tokenizer = _padding_tokenizer(name)
    context_length = getattr(model.config, "max_position_embeddings", _MAX_WINDOW_TOKENS)
    window_size = min(tokenizer.model_max_length, context_length, _MAX_WINDOW_TOKENS)
    encoded: BatchEncoding = tokenizer(
        list(map(without_surrogates, texts)),
        truncation=True,
        max_length=window_size,
        stride=min(_WINDOW_OVERLAP, window_size // 4),
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
    )
    return encoded


def run_windows(
    name: str, model: "PreTrainedModel", windows: list[list[int]]
) -> Iterator[tuple[list[int], "torch.Tensor"]]:
    """Run the model over windows in batches. Yield each batch's indices among the windows, and its logits."""
    import torch

    tokenizer = _padding_tokenizer(name)
    # A decoder model needs this to find the last token of a padded row.
    model.config.pad_token_id = tokenizer.pad_token_id
    # Windows of similar length are batched together, to save padding.
    remaining = sorted(range(len(windows)), key=lambda index: -len(windows[index]))
    while remaining:
        longest = max(len(windows[remaining[0]]), 1)
        batch_size = min(_TOKENS_PER_BATCH // longest, _MAX_BATCH_SIZE)
        indices, remaining = remaining[:batch_size], remaining[batch_size:]
        batch = tokenizer.pad(
            {"input_ids": [windows[index] for index in indices]}, padding_side="right", return_tensors="pt"
        )
        with torch.inference_mode():
            logits = model(**batch.to(model.device)).logits.float().cpu()
        yield indices, logits

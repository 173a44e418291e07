"""Embeds the candidates of a selection and its targets, into vectors that stay on disk."""

import tempfile
from hashlib import blake2b

import numpy as np

from soup_tui.engine.core.errors import InputError, require_extra
from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.vectors import StoredVectors, Vectors, map_vectors, write_vectors
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.duplicates.row_vectors import RowVectors
from soup_tui.engine.duplicates.semantic import text_chunks
from soup_tui.engine.duplicates.signatures import Signer
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.inference.embeddings.embedder import EmbedOptions
from soup_tui.engine.inference.embeddings.hidden_states import embed_sequences, embed_token_cache
from soup_tui.engine.inference.model_process import ModelProcess
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.inference.model_version import model_version
from soup_tui.engine.masking.settings import masker_for
from soup_tui.engine.masking.template import as_message
from soup_tui.engine.selection.subsets.quotas import Integers
from soup_tui.engine.selection.subsets.row_tokens import RowTokens
from soup_tui.engine.storage.origins import fingerprint


def embed_texts(
    data: Dataset, positions: Integers, targets: Dataset | None, options: EmbedOptions, progress: Progress
) -> tuple[StoredVectors, Vectors]:
    """Returns the sentence or TF-IDF vectors of the rows at these positions, and of the targets."""
    numbers = set(map(data.index.number, positions.tolist()))
    cache_folder().mkdir(parents=True, exist_ok=True)
    # The mapping outlives the file, which has no name and so is never left behind.
    with RowVectors(data, options) as encoder, tempfile.TemporaryFile(dir=cache_folder()) as file:
        for _, vectors in encoder.embed_dataset(progress, numbers):
            write_vectors(file, vectors)
        file.flush()
        stored = map_vectors(file, len(positions))
        blocks = [np.empty((0, stored.shape[1]), np.float32)]
        if targets is not None:
            for chunk in text_chunks(targets, Signer(), progress):
                blocks.append(encoder.embed([row.sides for row in chunk]))
    return stored, np.concatenate(blocks)


def embed_hidden_states(
    tokens: RowTokens, positions: Integers, targets: Dataset, model: ModelRef, device: str, progress: Progress
) -> tuple[StoredVectors, Vectors]:
    """Returns the RDS+ embeddings of the rows at these positions, which are cached, and of the targets."""
    require_extra("train", "RDS+", "torch", "peft")
    target_ids = _token_ids(targets, model)
    sequences = tokens.last_sequences[positions]
    with ModelProcess() as process:
        # First, as this downloads the model, whose version is part of the key.
        target_vectors = process.run(embed_sequences, model, device, target_ids)
        versions = [model_version(str(each)) for each in (model.settings.model, model.weights) if each]
        key = fingerprint(versions, tokens.cache.name, blake2b(sequences.tobytes()).hexdigest())
        path = cache_folder() / "embeddings" / f"{key}.hidden-states"
        if not path.exists():
            process.run_with_progress(
                embed_token_cache, model, device, tokens.cache, sequences, path, progress=progress
            )
    return map_vectors(path, len(positions)), target_vectors


def _token_ids(targets: Dataset, model: ModelRef) -> list[list[int]]:
    """Each target's tokens, as training would see them, or as generation would if it is only a prompt."""
    masker = masker_for(model.settings)
    token_ids = []
    for row in targets.rows():
        if row.example and row.example.kind is Kind.PROMPT:
            turns = row.example.turns
            prompt = (
                list(map(as_message, turns))
                if masker.has_template
                else "\n".join(turn.text for turn in turns)
            )
            token_ids.append(masker.encode_prompt(prompt)[: model.settings.max_length])
            continue
        [encoded] = masker.encode_rows([row])
        if not encoded.sides:
            raise InputError(
                f"Row {row.number:,} of {targets.name} cannot be tokenized: {encoded.issues[-1].reason}. "
                "Fix or remove that row."
            )
        # Of a pair, it is the chosen side. Of a conversation, the last sequence has all of it.
        token_ids.append(encoded.sides[0 if encoded.is_pair else -1].input_ids)
    return token_ids

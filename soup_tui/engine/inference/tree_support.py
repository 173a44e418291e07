"""Decides whether a model gives the same result on a prefix tree as on each sequence alone."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import torch
from transformers import PreTrainedModel

from soup_tui.engine.core.errors import is_out_of_memory
from soup_tui.engine.inference.architecture import has_recurrent_layers, language_model
from soup_tui.engine.inference.attention_routing import route_attention
from soup_tui.engine.inference.prefix_tree import PrefixTree, build_tree
from soup_tui.engine.inference.tree_attention import attending_over

# The last one comes after an unrelated sequence, and after a sibling with which it shares a prefix.
_PROBE_SEQUENCES = ([11, 12, 13], [21, 22, 23, 24, 25], [21, 22, 23, 34, 35, 36])
_NOISE_MARGIN = 10
# What a model raises if it does more with its mask than hand it on, or takes no position ids.
TRIAL_ERRORS = (AttributeError, IndexError, RuntimeError, TypeError, ValueError)

_trial_results: WeakKeyDictionary[PreTrainedModel, bool] = WeakKeyDictionary()


def looks_tree_compatible(model: PreTrainedModel) -> bool:
    """Whether only attention carries information between tokens.

    It needs no weights, so a dry run can ask.
    """
    config = model.config.get_text_config()
    return bool(
        # An encoder's classifier pools over the whole sequence, where a decoder's has a score for each token.
        (model.can_generate() or hasattr(model, "score"))
        and language_model(model)._can_set_attn_implementation()
        and getattr(config, "is_causal", True)
        and not has_recurrent_layers(model)
        # It scales queries by their place in the batch, and only thousands of tokens in.
        and not getattr(config, "attn_temperature_tuning", False)
    )


def tree_inputs(tree: PrefixTree, device: torch.device) -> dict[str, torch.Tensor]:
    input_ids = torch.from_numpy(tree.input_ids)[None].to(device, non_blocking=True)
    return {
        "input_ids": input_ids,
        "position_ids": torch.from_numpy(tree.position_ids)[None].to(device, non_blocking=True),
        # Without one, transformers would take each branch for a sequence of its own.
        "attention_mask": torch.ones_like(input_ids),
    }


def prepare_for_trees(model: PreTrainedModel, device: torch.device) -> bool:
    """Set a model up for prefix trees, and return whether a trial shows that it handles them exactly.

    The trial looks at which tokens an output depends on, and not at its value. So it needs no tolerance, and
    holds in any precision and under quantization.
    """
    if not looks_tree_compatible(model) or not route_attention(model):
        return False
    if model not in _trial_results:
        _trial_results[model] = _passes_trial(model, device)
    return _trial_results[model]


def _passes_trial(model: PreTrainedModel, device: torch.device) -> bool:
    tree = build_tree([np.array(tokens) for tokens in _PROBE_SEQUENCES])
    try:
        return _depends_on_its_path_alone(model, tree, device) and _follows_position_ids(model, device)
    except TRIAL_ERRORS as error:
        if is_out_of_memory(error):
            raise
        return False


def _last_logits(
    model: PreTrainedModel, tree: PrefixTree, device: torch.device, **changes: None
) -> torch.Tensor:
    with attending_over(tree):
        logits = model(**tree_inputs(tree, device) | changes, use_cache=False).logits
    return logits.flatten(0, -2)[-1].float()


def _depends_on_its_path_alone(model: PreTrainedModel, tree: PrefixTree, device: torch.device) -> bool:
    embeddings = []

    def watch(_module: torch.nn.Module, _inputs: object, output: torch.Tensor) -> torch.Tensor:
        embeddings.append(output.detach().requires_grad_())
        return embeddings[-1].clone()

    with torch.enable_grad(), model.get_input_embeddings().register_forward_hook(watch):
        _last_logits(model, tree, device).max().backward(inputs=embeddings)
    [gradient] = [tensor.grad for tensor in embeddings if tensor.grad is not None]
    has_influence = gradient[0].any(dim=-1).cpu().numpy()
    return np.array_equal(np.flatnonzero(has_influence), tree.paths[-1])


def _follows_position_ids(model: PreTrainedModel, device: torch.device) -> bool:
    """A model that ignores them may count along the batch instead, and some do not count from 0."""
    alone = build_tree([np.array(_PROBE_SEQUENCES[-1])])
    with torch.no_grad():
        given = _last_logits(model, alone, device)
        by_default = _last_logits(model, alone, device, position_ids=None)
        spread_out = _last_logits(model, replace(alone, position_ids=alone.position_ids * 3), device)
    # Some GPU kernels add in no fixed order, so even the same positions need not give the same bits.
    return bool((spread_out - given).norm() > _NOISE_MARGIN * (by_default - given).norm())

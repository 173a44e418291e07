"""FSDP2: each process keeps a shard of every weight, gradient and optimizer state."""

from pathlib import Path

import torch
import torch.distributed.checkpoint as distributed_checkpoint
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict, set_optimizer_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor

from soup_tui.engine.inference.architecture import transformer_layers
from soup_tui.engine.training.trainer.distributed import Processes
from soup_tui.engine.training.trainer.model_setup import upcast_trained_weights

SHARDS_FOLDER = "shards"


def shard_model(model: torch.nn.Module, processes: Processes, compute_dtype: torch.dtype) -> None:
    """Move the model to its device a layer at a time, so that it is never there whole."""
    mesh = init_device_mesh(processes.device.type, (processes.count,))
    policy = MixedPrecisionPolicy(compute_dtype, reduce_dtype=torch.float32, cast_forward_inputs=False)
    # A layer comes before the modules that contain it.
    for module in [*reversed(transformer_layers(model)), model]:
        upcast_trained_weights(module)
        # By default the outermost weights would stay gathered after a pass that has no backward pass.
        fully_shard(module, mesh=mesh, mp_policy=policy, reshard_after_forward=True)


def whole(tensor: torch.Tensor) -> torch.Tensor:
    """A tensor with all its shards. Every process must ask for it."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def gather_weights(
    model: torch.nn.Module, processes: Processes, *, trained_only: bool
) -> dict[str, torch.Tensor]:
    """The weights, whole and on the CPU, in the main process. The others get none."""
    gathered: dict[int, torch.Tensor] = {}
    weights = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        if trained_only and not tensor.requires_grad:
            continue
        # Tied weights must stay one tensor, or both would be saved.
        if id(tensor) not in gathered:
            full = whole(tensor.detach())
            gathered[id(tensor)] = full.cpu() if processes.is_main else torch.empty(0)
        weights[name] = gathered[id(tensor)]
    return weights if processes.is_main else {}


def save_shards(model: torch.nn.Module, optimizer: torch.optim.Optimizer, checkpoint: Path) -> None:
    distributed_checkpoint.save(_sharded_state(model, optimizer), checkpoint_id=checkpoint / SHARDS_FOLDER)


def load_shards(model: torch.nn.Module, optimizer: torch.optim.Optimizer | None, checkpoint: Path) -> None:
    """Load a checkpoint in place, whatever the number of processes that wrote it."""
    state = _sharded_state(model, optimizer)
    distributed_checkpoint.load(state, checkpoint_id=checkpoint / SHARDS_FOLDER)
    if optimizer:
        set_optimizer_state_dict(model, optimizer, state["optimizer"])


def _sharded_state(model: torch.nn.Module, optimizer: torch.optim.Optimizer | None) -> dict[str, object]:
    trained = {name: weight.detach() for name, weight in model.named_parameters() if weight.requires_grad}
    state: dict[str, object] = {"model": trained}
    if optimizer:
        state["optimizer"] = get_optimizer_state_dict(model, optimizer)
    return state

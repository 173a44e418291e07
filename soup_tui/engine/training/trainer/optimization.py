"""The optimizer, its learning-rate schedule, gradient clipping and fp16's loss scale."""

import math
import re
from pathlib import Path

import torch
from transformers import get_scheduler
from transformers.optimization import Adafactor

from soup_tui.engine.training.config import Config
from soup_tui.engine.training.plan import Plan
from soup_tui.engine.training.trainer.sharding import whole

# The file names, and the two parameter groups, are those of transformers' Trainer.
_OPTIMIZER_FILE = "optimizer.pt"
_SCALER_FILE = "scaler.pt"
_NOT_DECAYED = re.compile(r"bias|layernorm|rmsnorm|(^|[._])norm($|\.)")
# AdamW's two moments.
_STATE_TENSORS = 2


class Optimization:
    def __init__(self, model: torch.nn.Module, config: Config, plan: Plan) -> None:
        training = config.training
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimizer = _build_optimizer(_parameter_groups(model, config), config)
        self._peak_lr = config.hyperparameters.lr
        self._max_grad_norm = training.max_grad_norm or math.inf
        self._scaler = torch.amp.GradScaler(plan.device, enabled=plan.precision == "fp16")
        warmup_steps = training.warmup_steps
        if warmup_steps is None:
            # Rounded down, as a warm-up's first step learns nothing and a short run has few to spare.
            warmup_steps = int(training.warmup_ratio * plan.steps)
        warmup_steps = min(warmup_steps, training.max_warmup_steps or warmup_steps)
        self._schedule = get_scheduler(
            training.scheduler, self.optimizer, warmup_steps, plan.steps
        ).lr_lambdas[0]

    def learning_rate(self, step: int) -> float:
        """The learning rate of a step, counted from 1."""
        return float(self._peak_lr * self._schedule(step - 1))

    def backward(self, loss: torch.Tensor) -> None:
        self._scaler.scale(loss).backward()

    def step(self, step: int) -> float:
        """Update the weights, and return the gradient's norm before clipping."""
        for group in self.optimizer.param_groups:
            group["lr"] = self.learning_rate(step)
        self._scaler.unscale_(self.optimizer)
        norm = torch.nn.utils.clip_grad_norm_(self.parameters, self._max_grad_norm)
        self._scaler.step(self.optimizer)
        self._scaler.update()
        self.optimizer.zero_grad()
        return float(whole(norm))

    def stand_in_for_state(self) -> list[torch.Tensor]:
        """Tensors that take the memory which the optimizer takes at its first step."""
        if self.optimizer.state or not isinstance(self.optimizer, torch.optim.AdamW):
            return []
        return [torch.empty_like(parameter) for parameter in self.parameters for _ in range(_STATE_TENSORS)]

    def save(self, checkpoint: Path, *, with_optimizer: bool) -> None:
        if with_optimizer:
            torch.save(self.optimizer.state_dict(), checkpoint / _OPTIMIZER_FILE)
        if self._scaler.is_enabled():
            torch.save(self._scaler.state_dict(), checkpoint / _SCALER_FILE)

    def load(self, checkpoint: Path) -> None:
        for name, target in ((_OPTIMIZER_FILE, self.optimizer), (_SCALER_FILE, self._scaler)):
            if (checkpoint / name).exists():
                target.load_state_dict(torch.load(checkpoint / name, map_location="cpu", weights_only=True))


def _parameter_groups(model: torch.nn.Module, config: Config) -> list[dict[str, object]]:
    """The weights with weight decay, and the biases and norms without."""
    in_layer_norms = {
        parameter
        for module in model.modules()
        if isinstance(module, torch.nn.LayerNorm)
        for parameter in module.parameters()
    }
    decayed = []
    others = []
    for name, parameter in model.named_parameters():
        # A full fine-tune lists its frozen towers too, as the optimizers in version 1 checkpoints do.
        if config.training.lora.r and not parameter.requires_grad:
            continue
        if parameter in in_layer_norms or _NOT_DECAYED.search(name.lower()):
            others.append(parameter)
        else:
            decayed.append(parameter)
    return [
        {"params": decayed, "weight_decay": config.training.weight_decay},
        {"params": others, "weight_decay": 0.0},
    ]


def _build_optimizer(groups: list[dict[str, object]], config: Config) -> torch.optim.Optimizer:
    name = config.training.optimizer
    # The schedule is given the peak, and some divide by it.
    lr = config.hyperparameters.lr or 1.0
    if name == "adamw_torch":
        return torch.optim.AdamW(groups, lr, fused=True)
    if name == "sgd":
        return torch.optim.SGD(groups, lr)
    if name == "adafactor":
        return Adafactor(groups, lr, scale_parameter=False, relative_step=False)
    from bitsandbytes.optim import AdamW8bit, PagedAdamW8bit, PagedAdamW32bit

    classes = {
        "adamw_bnb_8bit": AdamW8bit,
        "paged_adamw_8bit": PagedAdamW8bit,
        "paged_adamw_32bit": PagedAdamW32bit,
    }
    return classes[name](groups, lr)

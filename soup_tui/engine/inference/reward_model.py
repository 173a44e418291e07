"""Scores replies with a reward model. For a ModelProcess."""

from soup_tui.engine.formats.example import Example, Turns
from soup_tui.engine.inference.loading import AUTO_DEVICE, ModelKind, cached_model
from soup_tui.engine.masking.settings import MaskSettings, masker_for

_MAX_TOKENS = 4096


def rewards(name: str, examples: list[Example], device: str = AUTO_DEVICE) -> list[list[float]]:
    """For each example, the reward of each of its replies, as a logit."""
    import torch

    masker = masker_for(MaskSettings(model=name))
    model = cached_model(ModelKind.REWARD, name, device)

    def reward(prompt: Turns, reply: Turns) -> float:
        encoded = masker.encode_for_reward_model(prompt, reply, _MAX_TOKENS)
        inputs = {key: torch.tensor([values], device=model.device) for key, values in encoded.items()}
        with torch.inference_mode():
            logits = model(**inputs).logits[0].tolist()
        if len(logits) == 1:
            return float(logits[0])
        bad, good = logits
        return float(good - bad)

    scores = []
    for example in examples:
        prompt, replies = example.prompt_and_replies()
        scores.append([reward(prompt, reply) for reply in replies])
    return scores

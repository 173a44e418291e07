"""`generate` against transformers' own, called on one request at a time."""

from dataclasses import replace

import numpy as np
import pytest

pytestmark = pytest.mark.slow

STOP_IDS = frozenset(range(100, 125))
NAMES = [
    "plain",
    "soft_cap",
    "sinks",
    "fused_experts",
    "latent_attention",
    "shared_keys",
    "long_rope",
    "learned_positions",
    "vision_tower",
    "text_only_class_differs",
    "convolution",
    "state_space",
    "ignores_padding_mask",
    "positions_with_offset",
]


def build(name="plain"):
    import torch

    from tests.architectures import build_architecture

    model = build_architecture(name).to("cuda" if torch.cuda.is_available() else "cpu")
    model.generation_config.eos_token_id = None
    return model


def with_adapter(model):
    from peft import LoraConfig, get_peft_model

    attention = ["q_proj", "v_proj", "o_proj", "c_attn", "query", "key"]
    is_transposed = model.config.model_type == "gpt2"
    config = LoraConfig(
        target_modules=attention, init_lora_weights=False, lora_dropout=0.5, fan_in_fan_out=is_transposed
    )
    return get_peft_model(model, config).eval()


def tokens(length, seed):
    return np.random.default_rng(seed).integers(3, 250, length).tolist()


def request(prompt_ids, max_new_tokens=8, **options):
    from soup_tui.engine.inference.generation import GenerationRequest

    return GenerationRequest(prompt_ids, max_new_tokens, **options)


def uneven_requests(**options):
    """Prompts that share more or less of a system prompt, with a copy and a prefix of another."""
    system = tokens(9, 0)
    prompts = [system + tokens(length, length) for length in (12, 1, 5, 5)]
    prompts += [system[:4] + tokens(7, 7), system]
    return [
        request(prompt, limit, extra_stop_ids=STOP_IDS, **options)
        for prompt, limit in zip(prompts, (9, 3, 12, 12, 1, 7), strict=True)
    ]


def generate(model, requests, **callbacks):
    from soup_tui.engine.inference import generation

    return generation.generate(model, requests, 0, **callbacks)


def generated(model, requests):
    completions = generate(model, requests)
    return [each.token_ids + ([] if each.stop_id is None else [each.stop_id]) for each in completions]


def one_at_a_time(model, requests):
    import torch

    replies = []
    for each in requests:
        prompt = torch.tensor([each.prompt_ids], device=model.device)
        output = model.generate(
            input_ids=prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=each.max_new_tokens,
            eos_token_id=sorted(each.extra_stop_ids) or None,
            pad_token_id=0,
        )
        replies.append(output[0, prompt.shape[1] :].tolist())
    return replies


def log_probs_alone(model, prompt_ids, continuation):
    import torch

    logits = model(input_ids=torch.tensor([prompt_ids + continuation], device=model.device)).logits[0]
    log_probs = logits[len(prompt_ids) - 1 :].log_softmax(-1)
    return [log_probs[position, token].item() for position, token in enumerate(continuation)]


def record_input_sizes(model):
    sizes = []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: sizes.append(inputs[0].numel()))
    return sizes


def set_limits(monkeypatch, **changes):
    from soup_tui.engine.inference import generation
    from soup_tui.engine.inference.decoding.limits import limits_for

    monkeypatch.setattr(generation, "limits_for", lambda device: replace(limits_for(device), **changes))


@pytest.mark.gpu
@pytest.mark.parametrize("is_adapted", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_greedy_replies_and_scores_are_those_of_each_request_alone(name, is_adapted):
    from soup_tui.engine.inference.decoding.support import cache_bytes_per_token
    from tests.architectures import ARCHITECTURES

    base = build(name)
    model = with_adapter(base) if is_adapted else base
    requests = uneven_requests(continuations=(tokens(4, 1), [], tokens(1, 2)))
    expected = one_at_a_time(model, requests)

    assert generated(model, requests) == expected
    assert bool(cache_bytes_per_token(base)) == ARCHITECTURES[name][2]
    for sent, completion in zip(requests, generate(model, requests), strict=True):
        for continuation, scores in zip(sent.continuations, completion.continuation_log_probs, strict=True):
            assert scores == pytest.approx(log_probs_alone(model, sent.prompt_ids, continuation), abs=1e-4)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "limits",
    [{}, {"sequences": 8, "prefill_tokens": 20}, {"cache_bytes": 1}, {"padding_tokens": 0}],
    ids=lambda limits: "-".join(limits),
)
def test_replies_do_not_depend_on_how_requests_are_batched(limits, monkeypatch):
    model = build()
    systems = [tokens(140, 1)] * 9 + [tokens(150, 2)] * 8 + [[]] * 3
    requests = [
        request(system + tokens(1 + index % 7, index), 5 + index % 4, extra_stop_ids=STOP_IDS)
        for index, system in enumerate(systems)
    ]
    requests += [request(tokens(5, 50), 70), request(tokens(2, 51), 75)]
    expected = one_at_a_time(model, requests)
    set_limits(monkeypatch, **limits)
    assert generated(model, requests) == expected


def test_no_token_is_computed_twice_or_as_padding(monkeypatch):
    model = build()
    generate(model, [request([5])])
    systems = [tokens(140, 1), tokens(150, 2)]
    requests = [
        request([*system, 3 + index, *tokens(index, index)], 2 + index, continuations=([299, 298, 297],))
        for system in systems
        for index in range(8)
    ]
    set_limits(monkeypatch, sequences=8, prefill_tokens=20)
    sizes = record_input_sizes(model)
    generate(model, requests * 2)
    # The last token of a reply or of a continuation is never an input.
    own_tokens = sum((1 + index) + (2 + index - 1) + (3 - 1) for index in range(8))
    assert sum(sizes) == 140 + 150 + 2 * own_tokens


def test_a_batch_fills_the_memory_for_its_cache_in_which_a_prefix_counts_once(monkeypatch):
    model = build()
    generate(model, [request([5])])
    bytes_per_token = 2 * 2 * 2 * 8 * 4  # Keys and values, layers, key heads, head size, fp32.
    set_limits(monkeypatch, cache_bytes=(100 + 8 * 5) * bytes_per_token)
    sizes = record_input_sizes(model)
    generate(model, [request([*tokens(100, 0), 3 + index], 4) for index in range(24)])
    assert max(sizes[1:]) == 8


def test_waiting_requests_join_while_a_long_reply_goes_on(monkeypatch):
    set_limits(monkeypatch, sequences=4)
    requests = [request([7], 40), *(request(tokens(3, seed), 3) for seed in range(12))]
    finished = []
    generate(build(), requests, on_completion=lambda index, _: finished.append(index))
    assert sorted(finished) == list(range(13))
    assert finished[-1] == 0


@pytest.mark.parametrize("name", ["plain", "convolution"])
class TestEitherWayOfDecoding:
    def test_the_models_generation_config_gives_only_its_stop_tokens(self, name):
        model = build(name)
        requests = [request(tokens(30, 0), 20)]
        [reply] = one_at_a_time(model, requests)
        model.generation_config.update(
            do_sample=True, repetition_penalty=5.0, suppress_tokens=reply[:1], eos_token_id=reply[-1]
        )
        assert generated(model, requests) == [reply[: reply.index(reply[-1]) + 1]]
        assert model.generation_config.repetition_penalty == 5.0

    def test_a_sample_depends_on_its_seed_and_not_on_the_batch(self, name):
        model = build(name)
        requests = [request(tokens(4 + seed // 2, 0), temperature=1.0, seed=seed) for seed in range(4)]
        requests.append(request(tokens(3, 0)))
        together = generated(model, requests)
        assert together == [generated(model, [each])[0] for each in requests]
        assert together[0] != together[1]

    def test_each_request_is_reported_as_it_goes_and_may_cancel_the_rest(self, name):
        model = build(name)
        requests = [request([5, 6], 50), request([7], 2), request([7], 2)]
        streamed = []
        completed = {}

        def complete(index, completion):
            completed[index] = completion.token_ids
            if index == 2:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            generate(model, requests, on_tokens=lambda *step: streamed.append(step), on_completion=complete)
        [reply] = one_at_a_time(model, requests[1:2])
        assert completed == {1: reply, 2: reply}
        assert [ids for index, ids in streamed if index == 1] == [reply[:1], reply]
        assert max(len(ids) for _, ids in streamed) == 2

    def test_decoding_goes_on_in_smaller_batches_after_running_out_of_memory(self, name):
        import torch

        model = build(name)
        requests = [
            request(tokens(3, seed), temperature=1.0, seed=seed, continuations=([4, 5],)) for seed in range(6)
        ]
        expected = generate(model, requests)
        capacity = 6
        finished = []

        def run_out(_head, _inputs, logits):
            if logits.shape[:-1].numel() > capacity * 2:
                raise torch.OutOfMemoryError("CUDA out of memory.")

        def shrink(_index, token_ids):
            nonlocal capacity
            if len(token_ids) == 3:
                capacity = 1

        model.get_output_embeddings().register_forward_hook(run_out)
        completions = generate(
            model, requests, on_tokens=shrink, on_completion=lambda index, _: finished.append(index)
        )
        assert [each.token_ids for each in completions] == [each.token_ids for each in expected]
        assert sorted(finished) == list(range(6))
        capacity = 0
        with pytest.raises(torch.OutOfMemoryError):
            generate(model, requests)

    @pytest.mark.gpu
    def test_a_model_in_training_is_left_as_it_was(self, name):
        import torch

        from soup_tui.engine.training.trainer.fused_lora import fuse_lora_layers

        model = with_adapter(build(name))
        fuse_lora_layers(model, uses_autocast=True)
        model.gradient_checkpointing_enable()
        model.train()
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        for parameter in trained:
            parameter.grad = torch.ones_like(parameter)
        rng_state = torch.get_rng_state()

        with torch.autocast(model.device.type, torch.bfloat16):
            replies = [generated(model, uneven_requests(temperature=0.5)) for _ in range(2)]
        assert replies[0] == replies[1]
        assert all(module.training for module in model.modules())
        assert all((parameter.grad == 1).all() for parameter in trained)
        assert torch.equal(torch.get_rng_state(), rng_state)


@pytest.mark.parametrize("name", ["learned_positions", "positions_with_offset"])
def test_nothing_goes_past_the_context(name):
    model = build(name)
    model.config.max_position_embeddings = 64
    requests = [request(tokens(length, 0), 9, continuations=(tokens(6, 1),)) for length in (0, 3, 60, 64, 70)]
    requests.append(request([5], 0, continuations=(tokens(6, 1),)))
    finished = []
    completions = generate(model, requests, on_completion=lambda index, _: finished.append(index))
    assert [len(each.token_ids) for each in completions] == [0, 9, 4, 0, 0, 0]
    assert [len(each.continuation_log_probs[0]) for each in completions] == [0, 6, 4, 0, 0, 6]
    assert sorted(finished) == list(range(6))


def test_a_model_with_an_attention_of_its_own_is_decoded_by_transformers(monkeypatch):
    from transformers.models.gemma2 import modeling_gemma2

    usual = modeling_gemma2.eager_attention_forward
    monkeypatch.setattr(
        modeling_gemma2,
        "eager_attention_forward",
        lambda module, query, *others, **options: usual(module, -30 * query, *others, **options),
    )
    model = build("soft_cap")
    assert generated(model, uneven_requests()) == one_at_a_time(model, uneven_requests())

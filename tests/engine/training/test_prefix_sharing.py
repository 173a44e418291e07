import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soup_tui.engine.inference.prefix_tree import TokenSequence, build_tree
from soup_tui.engine.training.batching import Item, divide, micro_batches, shared_token_count, token_count

SEQUENCES = st.lists(
    st.lists(st.integers(0, 2), min_size=1, max_size=12).map(np.array), min_size=1, max_size=12
)
NAMES = [
    "plain",
    "soft_cap",
    "sinks",
    "fused_experts",
    "shared_keys",
    "learned_positions",
    "vision_tower",
    "text_only_class_differs",
    "convolution",
    "state_space",
    "positions_with_offset",
]


def as_items(sequences):
    return [
        Item(samples=(index,), rows=(), lengths=(len(tokens),), sequences=(TokenSequence(tokens, tokens),))
        for index, tokens in enumerate(sequences)
    ]


@given(SEQUENCES)
def test_a_tree_holds_every_sequence_and_each_prefix_once(sequences):
    tree = build_tree(sequences)
    for tokens, path in zip(sequences, tree.paths, strict=True):
        assert tree.input_ids[path].tolist() == tokens.tolist()
        assert tree.position_ids[path].tolist() == list(range(len(tokens)))
    prefixes = {tuple(tokens[: end + 1]) for tokens in sequences for end in range(len(tokens))}
    assert len(tree.input_ids) == len(prefixes)


@given(
    SEQUENCES,
    st.sampled_from(["shared", "concatenated", "padded"]),
    *[st.integers(1, top) for top in (4, 40, 5)],
)
def test_a_split_keeps_every_row_once_and_its_limits(sequences, layout, processes, max_tokens, max_samples):
    parts = divide(as_items(sequences), layout, processes)
    batches = [batch for part in parts for batch in micro_batches(part, layout, max_tokens, max_samples)]
    assert len(parts) == processes
    assert sorted(item.samples[0] for batch in batches for item in batch) == list(range(len(sequences)))
    for batch in batches:
        computed = token_count(batch) - (shared_token_count(batch) if layout == "shared" else 0)
        assert len(batch) <= max_samples
        assert computed <= max_tokens or len(batch) == 1


def test_processes_get_equal_tokens_rather_than_equal_rows():
    items = as_items([np.full(length, token) for token, length in enumerate([60, 20, 20, 20])])
    assert [token_count(part) for part in divide(items, "shared", 2)] == [60, 60]


def branching_sequences():
    """Rows that share a long prefix, a short one or none, with a copy and a prefix of another row."""
    rng = np.random.default_rng(0)
    prefix, first, second, third, alone = (rng.integers(3, 250, size) for size in (11, 20, 4, 17, 13))
    rows = [[prefix, first], [alone], [prefix, second], [prefix[:5], third], [prefix, second], [prefix[:9]]]
    joined = [np.concatenate(parts) for parts in rows]
    return [TokenSequence(tokens, np.where(np.arange(len(tokens)) > 2, tokens, -100)) for tokens in joined]


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("name", NAMES)
def test_a_batch_gives_the_log_probs_and_gradients_of_its_rows_alone(name, precision):
    import torch

    from soup_tui.engine.inference.sequence_scorer import SequenceScorer
    from tests.architectures import ARCHITECTURES, build_architecture

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if precision == "bf16" and device.type == "cpu" and name != "plain":
        pytest.skip("Only a GPU has other kernels for bf16")
    model = build_architecture(name).to(device)
    sequences = branching_sequences()

    def with_gradient(log_probs):
        model.zero_grad()
        log_probs.sum().backward()
        return log_probs, torch.cat(
            [each.grad.flatten() for each in model.parameters() if each.grad is not None]
        )

    def alone(sequence):
        ids = torch.tensor(sequence.input_ids, device=device)
        log_probs = model(input_ids=ids[None], use_cache=False).logits[0].log_softmax(1)
        return log_probs[2:-1].gather(1, ids[3:, None])[:, 0]

    expected = with_gradient(torch.cat([alone(sequence) for sequence in sequences]))
    with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16"):
        scorer = SequenceScorer(model, device)
        log_probs = scorer.token_scores(sequences).log_probs
    assert scorer.shares_prefixes == ARCHITECTURES[name][2]
    for actual, wanted in zip(with_gradient(log_probs), expected, strict=True):
        assert (actual - wanted).norm() / wanted.norm() < (1e-3 if precision == "fp32" else 0.08)


def test_a_model_still_generates_as_before_once_it_can_take_trees():
    import torch

    from soup_tui.engine.inference.sequence_scorer import SequenceScorer
    from tests.architectures import build_architecture

    model = build_architecture("sinks")
    prompt = {"input_ids": torch.tensor([[0, 0, 5, 6], [7, 8, 9, 10]]), "max_new_tokens": 8}
    prompt["attention_mask"] = (prompt["input_ids"] > 0).long()
    before = model.generate(**prompt)
    assert SequenceScorer(model, torch.device("cpu")).is_padding_free
    assert model.generate(**prompt).tolist() == before.tolist()

"""Divides sequences into groups that share a prefix and are alike in length. Each has one KV cache."""

from collections import defaultdict
from collections.abc import Iterator

from soup_tui.engine.inference.decoding.kv_cache import KVCache, SharedPrefix
from soup_tui.engine.inference.decoding.limits import Limits
from soup_tui.engine.inference.decoding.sequence import DecodingSequence
from soup_tui.engine.inference.prefix_tree import prefix_order, shared_length

# A group takes at most this share of the batch, so that the next can join while most of the batch is busy.
_GROUPS_IN_A_FULL_BATCH = 4
# Sequences get a prefix of their own if at least so many of them share so many more tokens than the others.
_MIN_SHARING_SEQUENCES = 8
_MIN_SHARED_TOKENS = 128


class Group:
    """Sequences that join the batch together, in the order of their cache's rows."""

    def __init__(self, prefix: SharedPrefix, sequences: list[DecodingSequence]) -> None:
        self.prefix = prefix
        # Neighbours are prefilled together, and compute whatever else they share once.
        self.sequences = [sequences[index] for index in prefix_order([each.tokens() for each in sequences])]
        self.cache = KVCache(len(sequences), _width(prefix, sequences))

    def drop_finished(self) -> None:
        kept = [row for row, sequence in enumerate(self.sequences) if not sequence.is_finished]
        if not kept:
            self.sequences = []
        elif len(kept) < len(self.sequences):
            # A sequence's newest token is not in the cache yet.
            width = _width(self.prefix, [self.sequences[row] for row in kept]) - 1
            self.sequences = [self.sequences[row] for row in self.cache.keep_rows(kept, width)]


def max_cached_tokens(groups: list[Group]) -> int:
    """The size of these groups' caches if no sequence stops early."""
    prefixes = {group.prefix for group in groups}
    in_rows = sum(_max_row_tokens(group.prefix, group.sequences) for group in groups)
    return in_rows + sum(prefix.length for prefix in prefixes)


def plan_groups(sequences: list[DecodingSequence], limits: Limits, token_budget: int) -> Iterator[Group]:
    """The groups, in the order in which to decode them. `token_budget` is for the caches of a whole batch."""
    max_sequences = max(limits.sequences // _GROUPS_IN_A_FULL_BATCH, 1)
    for prefix_length, sharing in _by_shared_prefix(sequences):
        prefix = SharedPrefix(prefix_length)
        max_tokens = (token_budget - prefix_length) // _GROUPS_IN_A_FULL_BATCH
        members: list[DecodingSequence] = []
        for sequence in sorted(sharing, key=lambda each: each.length):
            padding = sum(sequence.length - member.length for member in members)
            if members and (
                len(members) == max_sequences
                or padding > limits.padding_tokens
                or _max_row_tokens(prefix, [*members, sequence]) > max_tokens
            ):
                yield Group(prefix, members)
                members = []
            members.append(sequence)
        yield Group(prefix, members)


def _by_shared_prefix(sequences: list[DecodingSequence]) -> Iterator[tuple[int, list[DecodingSequence]]]:
    """Sets of sequences, such as those of each system prompt, with the length of the prefix of each set."""
    common = _common_length(sequences)
    by_next_tokens = defaultdict(list)
    for sequence in sequences:
        by_next_tokens[sequence.tokens()[common : common + _MIN_SHARED_TOKENS].tobytes()].append(sequence)
    others = []
    for sharing in by_next_tokens.values():
        is_many = len(sharing) >= _MIN_SHARING_SEQUENCES
        if is_many and _common_length(sharing) >= common + _MIN_SHARED_TOKENS:
            yield from _by_shared_prefix(sharing)
        else:
            others += sharing
    if others:
        yield _common_length(others), others


def _common_length(sequences: list[DecodingSequence]) -> int:
    """How many tokens all of them start with. None of their last tokens counts, as its logits are needed."""
    first = sequences[0].tokens()
    return min(shared_length(first, sequence.tokens()[:-1]) for sequence in sequences)


def _width(prefix: SharedPrefix, sequences: list[DecodingSequence]) -> int:
    return max(sequence.length for sequence in sequences) - prefix.length


def _max_row_tokens(prefix: SharedPrefix, sequences: list[DecodingSequence]) -> int:
    final_width = _width(prefix, sequences) + max(sequence.tokens_left for sequence in sequences)
    return len(sequences) * final_width

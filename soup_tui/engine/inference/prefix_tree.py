"""Lays several token sequences out as one, with no padding, and with each shared prefix only once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.masking.encoded import IGNORED

Tokens = NDArray[np.int64]


class TokenSequence(NamedTuple):
    """Token ids with their labels, as the masker gives them."""

    input_ids: Tokens
    labels: Tokens


class Branch(NamedTuple):
    """The tokens that one sequence adds to a tree. They come after `shared` tokens that it already had."""

    shared: int
    length: int

    @property
    def sequence_length(self) -> int:
        return self.shared + self.length


@dataclass(frozen=True)
class PrefixTree:
    """The branches of a prefix tree, end to end.

    `paths` has, for each sequence in the order given, the index in `input_ids` of each of its tokens.
    `branch_paths` has the paths of the branches end to end: they are the keys that each branch attends to.
    """

    input_ids: Tokens
    position_ids: Tokens
    paths: list[Tokens]
    branches: list[Branch]
    branch_paths: Tokens

    def after_prefix(self, length: int) -> "PrefixTree":
        """The tree without a prefix that all its sequences share. Paths still count the prefix's tokens."""
        first = Branch(shared=length, length=self.branches[0].length - length)
        return replace(
            self,
            input_ids=self.input_ids[length:],
            position_ids=self.position_ids[length:],
            branches=[first, *self.branches[1:]],
        )


def trained_positions(labels: Tokens) -> Tokens:
    """Where a sequence is trained. Nothing predicts its first token, whatever its label."""
    return np.flatnonzero(labels[1:] != IGNORED) + 1


def shared_length(first: Tokens, second: Tokens) -> int:
    """The length of the prefix that two sequences have in common."""
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length


def prefix_order(sequences: Sequence[Tokens]) -> list[int]:
    """An order in which each sequence shares more with the one before it than with any earlier one."""
    return sorted(range(len(sequences)), key=lambda index: sequences[index].tobytes())


def build_tree(sequences: Sequence[Tokens], *, shares_prefixes: bool = True) -> PrefixTree:
    """The tree of these sequences. Without `shares_prefixes` they are only concatenated."""
    empty = np.empty(0, np.int64)
    paths = [empty] * len(sequences)
    branches = []
    input_ids = []
    branch_paths = []
    previous_tokens = empty
    previous_path = empty
    size = 0
    for index in prefix_order(sequences):
        tokens = sequences[index]
        shared = shared_length(previous_tokens, tokens) if shares_prefixes else 0
        length = len(tokens) - shared
        paths[index] = np.concatenate([previous_path[:shared], np.arange(size, size + length)])
        if length:
            branches.append(Branch(shared, length))
            input_ids.append(tokens[shared:])
            branch_paths.append(paths[index])
        size += length
        previous_tokens = tokens
        previous_path = paths[index]
    return PrefixTree(
        input_ids=np.concatenate(input_ids),
        position_ids=np.concatenate(
            [np.arange(branch.shared, branch.sequence_length) for branch in branches]
        ),
        paths=paths,
        branches=branches,
        branch_paths=np.concatenate(branch_paths),
    )

"""Finds replies that do not answer their prompts, by comparing them with replies exchanged on purpose."""

from collections.abc import Callable, Sequence
from zlib import crc32

import numpy as np
from scipy.special import expit

from soup_tui.engine.selection.suspects.evidence import (
    MIN_ITEMS,
    PRIOR_LOG_ODDS,
    Assessment,
    Evidence,
    Floats,
    area_under_curve,
    fit_weights,
)
from soup_tui.engine.selection.suspects.features import Encoders
from soup_tui.engine.selection.suspects.items import Exchange
from soup_tui.engine.selection.suspects.reply_signals import Indexes, ReplySignals, Signal

_DECOYS_PER_GROUP = 160
# A reply of a few words shows its fit in other ways than a long one, so each group gets its own weights.
_SHORT_REPLY_CHARACTERS = 30
_MIN_GROUP_SIZE = 40
# How many of the likeliest suspects are tried with each other's prompts.
_MAX_EXCHANGED = 400
# The log ratio by which a reply must fit another prompt better than its own, and the most that it counts.
_MIN_BETTER_FIT = 3
_MAX_FIT = 5
# Another row is named only if the reply fits its prompt this well, and its own reply is probably wrong.
_CLEAR_FIT = 2
_SIGNS = {
    Signal.LOSS_DROP: "the prompt does little to predict it (loss {:.2f} with it, {:.2f} without)",
    Signal.SHARED_MEANING: "it is about something else",
    Signal.SHARED_WORDS: "it has few of the prompt's words",
    Signal.REPLIES_BY_MEANING: "similar prompts get different replies",
    Signal.REPLIES_BY_WORDING: "similar prompts get different replies",
    Signal.LENGTHS_BY_WORDING: "similar prompts get replies of another length",
}
_SHARED = [Signal.SHARED_MEANING, Signal.SHARED_WORDS]


def assess_replies(
    exchanges: Sequence[Exchange], encoders: Encoders, row_number: Callable[[int], int]
) -> Assessment | None:
    """The evidence against each reply, or None if too few differ. `row_number` is that of a position."""
    if len(exchanges) < MIN_ITEMS:
        return None
    groups = _groups(exchanges)
    decoy_prompts, decoy_replies = _decoys(exchanges, groups)
    if set(groups[decoy_replies]) != set(groups):
        return None
    own = np.arange(len(exchanges))
    reply_signals = ReplySignals(exchanges, encoders)
    signals, losses = reply_signals.measure(np.append(own, decoy_prompts), np.append(own, decoy_replies))

    is_real = np.arange(len(signals)) < len(exchanges)
    log_ratios = np.zeros(len(signals))
    shortfalls = np.zeros_like(signals)
    for group in set(groups):
        members = np.append(groups, groups[decoy_replies]) == group
        real = signals[members & is_real]
        weights = fit_weights(real, signals[members & ~is_real])
        log_ratios[members] = weights.log_ratios(signals[members])
        shortfalls[members] = (np.median(real, axis=0) - signals[members]) * weights.slopes
    separation = area_under_curve(log_ratios[is_real], log_ratios[~is_real])

    owners = _weigh_exchanges(reply_signals, signals[is_real], signals[~is_real], log_ratios[: len(own)])
    evidence = []
    for index, exchange in enumerate(exchanges):
        reason = _reason(exchange, shortfalls[index], losses[index])
        if index in owners and exchanges[owners[index]].position != exchange.position:
            reason += f" It fits the prompt of row {row_number(exchanges[owners[index]].position):,} better."
        evidence.append(Evidence(exchange.position, float(log_ratios[index]), reason))
    return Assessment(evidence, separation)


def _groups(exchanges: Sequence[Exchange]) -> Indexes:
    is_short = np.array([len(each.reply) <= _SHORT_REPLY_CHARACTERS for each in exchanges], np.int64)
    has_both = _MIN_GROUP_SIZE <= is_short.sum() <= len(exchanges) - _MIN_GROUP_SIZE
    return is_short if has_both else np.zeros_like(is_short)


def _decoys(exchanges: Sequence[Exchange], groups: Indexes) -> tuple[Indexes, Indexes]:
    """The prompts and the replies of decoys. They are picked by hash, so that few change after an edit."""
    order = sorted(range(len(exchanges)), key=lambda index: crc32(exchanges[index].prompt.encode()))
    prompts = []
    replies = []
    for group in set(groups):
        places = [place for place, index in enumerate(order) if groups[index] == group]
        for place in places[:_DECOYS_PER_GROUP]:
            donor = exchanges[order[place]]
            for index in order[place + 1 :] + order[:place]:
                other = exchanges[index]
                if other.reply != donor.reply and other.prompt != donor.prompt:
                    prompts.append(index)
                    replies.append(order[place])
                    break
    return np.array(prompts, np.int64), np.array(replies, np.int64)


def _weigh_exchanges(
    reply_signals: ReplySignals, real: Floats, decoys: Floats, log_ratios: Floats
) -> dict[int, int]:
    """Raise the `log_ratios` of replies that fit the prompt of another suspect, and return whose they fit.

    When rows are misaligned, a wrong reply's own prompt is in the dataset, and has a wrong reply too.
    """
    suspects = np.argsort(-log_ratios, kind="stable")[:_MAX_EXCHANGED]
    weights = fit_weights(real[:, _SHARED], decoys[:, _SHARED])
    fits = np.minimum(-weights.log_ratios(reply_signals.shared(suspects, suspects)), _MAX_FIT)
    fits[fits < np.diagonal(fits) + _MIN_BETTER_FIT] = -np.inf
    chances = expit(log_ratios[suspects] + PRIOR_LOG_ODDS) + 1e-12
    weighted_fits = fits + np.log(chances / chances.sum())[:, None]
    # scipy's logsumexp fails in a command's process, from which torch is hidden.
    gains = np.logaddexp.reduce(weighted_fits, axis=0, initial=0)
    log_ratios[suspects] += gains

    owners = weighted_fits.argmax(axis=0)
    is_clear = fits[owners, np.arange(len(suspects))] >= _CLEAR_FIT
    # A prompt has one reply of its own, so it is named only for the reply that fits it best.
    is_clear &= (fits + log_ratios[suspects]).argmax(axis=1)[owners] == np.arange(len(suspects))
    is_clear &= log_ratios[suspects[owners]] + PRIOR_LOG_ODDS > 0
    return dict(zip(suspects[is_clear].tolist(), suspects[owners[is_clear]].tolist(), strict=True))


def _reason(exchange: Exchange, shortfalls: Floats, losses: Floats) -> str:
    """Name the two signals in which the reply falls furthest short of a typical one."""
    worst, second = map(Signal, np.argsort(-shortfalls)[:2].tolist())
    shown = [worst, second] if shortfalls[second] > shortfalls[worst] / 3 else [worst]
    signs = dict.fromkeys(_SIGNS[signal].format(*losses) for signal in shown)
    subject = f"Reply {exchange.ordinal}" if exchange.ordinal else "The reply"
    return f"{subject} may not belong to its prompt: {', and '.join(signs)}."

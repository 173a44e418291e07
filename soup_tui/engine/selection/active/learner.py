"""Learns from a dataset's verdicts, or other labels, in which order to review the rest of its rows."""

import numpy as np

from soup_tui.engine.core.errors import CancelledError, InputError, SoupError
from soup_tui.engine.core.hashing import mixed
from soup_tui.engine.core.options import narrowed
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.proposals import as_in_source
from soup_tui.engine.duplicates.row_vectors import BY_WORDS
from soup_tui.engine.inference.embeddings.embedder import Embedder, EmbedOptions
from soup_tui.engine.selection.active.classifier import Classifier
from soup_tui.engine.selection.active.features import Item, item_features
from soup_tui.engine.selection.active.labels import Labels
from soup_tui.engine.selection.active.options import LearningOptions
from soup_tui.engine.selection.active.ranking import Positions, ReviewOrder, is_open
from soup_tui.engine.selection.suspects.features import Encoders
from soup_tui.engine.selection.suspects.probe import Features

_MAX_LABELS_READ = 50_000
_MAX_LABELS_PER_CLASS = 1000
_ROWS_PER_UPDATE = 256


class Learner:
    """A pool of unjudged rows and the labelled rows, which are embedded once and can be ordered many times.

    `positions` has them all, in the order of the `classifier`'s rows.
    """

    def __init__(self, data: Dataset, options: LearningOptions, progress: Progress) -> None:
        self._data = data
        self._options = options
        self._notes: list[str] = []
        data.load(progress)
        data.require_format()
        self._edit_ids = data.journal.latest_edits()[:, 1]
        pool = self._pool()
        items = self._read(np.union1d(pool, self._labelled(pool)), progress)
        self.positions = np.fromiter(items, np.int64)
        if not is_open(data, self.positions).any():
            raise InputError(f"{data.name} has no readable row that nobody has judged or dropped.")
        self.classifier = Classifier(self._features(list(items.values()), progress))

    def order(self) -> ReviewOrder:
        """Fit the classifier to the labels as they are now, and order all the rows, judged or not."""
        labels = Labels(self._data, self._options.find).of(self.positions)
        # The label of a row that has been edited since is not about the text that was embedded.
        edits = self._data.journal.latest_edits()
        labels[np.isin(self.positions, edits[~np.isin(edits[:, 1], self._edit_ids), 0])] = np.nan
        indexes, scores = self.classifier.order(labels, self._options.learn or "likely")
        notes = (self._describe(int((labels == 1).sum()), int((labels == 0).sum())), *self._notes)
        return ReviewOrder(self.positions, scores, "score", notes).take(indexes)

    def _describe(self, wanted: int, others: int) -> str:
        find = self._options.find
        which = f"for which {find}" if find else "judged bad, tied or swapped"
        if not wanted:
            return f"There is no row {which} to learn from yet, so the order is a diverse one."
        return f"Learned from {count(wanted, 'row')} {which}, and {count(others, 'other')}."

    def _pool(self) -> Positions:
        everything = np.arange(len(self._data.index))
        unjudged = everything[is_open(self._data, everything)]
        pool = _sample(unjudged, self._options.pool)
        if len(pool) < len(unjudged):
            self._notes.append(f"It ranks a random {len(pool):,} of the {len(unjudged):,} unjudged rows.")
        return pool

    def _labelled(self, pool: Positions) -> Positions:
        labels = Labels(self._data, self._options.find)
        # The pool is read too, so that a faulty condition is reported before anything is embedded.
        known = np.union1d(_sample(labels.known_positions(), _MAX_LABELS_READ), pool)
        values = labels.of(known)
        return np.concatenate([_sample(known[values == label], _MAX_LABELS_PER_CLASS) for label in (0, 1)])

    def _read(self, positions: Positions, progress: Progress) -> dict[int, Item]:
        items = {}
        for done, position in enumerate(positions.tolist()):
            if done % _ROWS_PER_UPDATE == 0:
                progress.update("reading", done, len(positions))
            # A swap must not show in the features of the row whose label it is.
            if example := as_in_source(self._data.row_at(position)):
                items[position] = Item.of(example)
        return items

    def _features(self, items: list[Item], progress: Progress) -> Features:
        options = self._options
        if options.embed_model != BY_WORDS:
            try:
                with Embedder(options) as embedder:
                    return item_features(items, Encoders(embedder, None, progress))
            except SoupError as error:
                # The default model may lack the train extra or a network. One that was asked for must work.
                if narrowed(options, EmbedOptions) != EmbedOptions() or isinstance(error, CancelledError):
                    raise
                self._notes.append(
                    f"It compares only words, as with {option_name('embed_model', BY_WORDS)}, "
                    f"which takes more reviews: {error}"
                )
        return item_features(items, Encoders(None, None, progress))


def _sample(positions: Positions, size: int) -> Positions:
    """A random sample that changes little as rows are judged or added, so most embeddings stay cached."""
    if len(positions) <= size:
        return positions
    keys = positions.astype(np.uint64)
    return np.sort(positions[np.argpartition(mixed(keys, keys), size)[:size]])

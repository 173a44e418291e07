"""One file's journal, laid over one version of that file."""

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.curation.identity import Identities
from soup_tui.engine.curation.journal import Journal
from soup_tui.engine.curation.ledger import DECISION, VERB_CODES, History
from soup_tui.engine.data.sources.source import Source
from soup_tui.engine.work.progress import Progress


class Book:
    """Positions here count from the start of the file, wherever it stands among a dataset's files."""

    def __init__(self, source: Source, part: int, journal: Journal) -> None:
        self.journal = journal
        self.stamp = source.parts[part].stamp
        self.history = History()
        self.identities = Identities(source, part)
        self.decisions: NDArray[np.void] = np.empty(0, DECISION)

    def refresh(self, progress: Progress) -> bool:
        """Take in new steps, from any process. Those made on another version of the file need a scan."""
        if not (steps := self.journal.steps(self.history.last_id)):
            return False
        last_id = int(self.decisions["id"][-1]) if len(self.decisions) else 0
        if anchors := self.journal.anchors(last_id, steps[-1].id):
            *columns, verbs = zip(*anchors, strict=True)
            ids, step_ids, digests, copies, positions = (np.array(column, np.int64) for column in columns)
            moved = np.isin(step_ids, [step.id for step in steps if step.stamp != self.stamp])
            if moved.any():
                positions[moved] = self.identities.locate(
                    digests[moved], copies[moved], positions[moved], progress
                )
            added = np.empty(len(ids), DECISION)
            added["id"], added["step"], added["position"] = ids, step_ids, positions
            added["verb"] = [VERB_CODES[verb] for verb in verbs]
            self.decisions = np.concatenate([self.decisions, added])
        self.history.replay(steps)
        return True

    def in_force(self) -> NDArray[np.void]:
        return self.decisions[~np.isin(self.decisions["step"], list(self.history.undone))]

    def settle(self, progress: Progress) -> None:
        if pending := self.journal.unsettled(self.stamp):
            ids, positions = zip(*pending, strict=True)
            _, copies = self.identities.identify(np.array(positions, np.int64), progress)
            self.journal.settle(zip(copies.tolist(), ids, strict=True))

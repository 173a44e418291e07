"""One file's journal, laid over one version of that file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.curation.history import History
from soup_tui.engine.curation.identity import Identities
from soup_tui.engine.curation.journal import Journal
from soup_tui.engine.curation.ledger import DECISION, VERB_CODES, code_of, verdict_code
from soup_tui.engine.data.sources.source import Source
from soup_tui.engine.work.progress import Progress


class Book:
    """Positions here count from the start of the file, wherever it stands among a dataset's files."""

    def __init__(self, source: Source, part: int, journal: Journal) -> None:
        self.journal = journal
        self.part, self._source, self._index = source.parts[part], source, part
        self.stamp = self.part.stamp
        # The steps that came into force, or went out of it, since the ledger last heard.
        self.news: list[int] = []
        self.history = History()
        self.identities = Identities(source, part)
        self.decisions: NDArray[np.void] = np.empty(0, DECISION)

    def reach(self, rows: int) -> None:
        self._source.scan(up_to_part=self._index)
        self._source.reach(self._source.starts[self._index] + rows)

    def refresh(self, progress: Progress) -> None:
        """Take in new steps, from any process. Those made on another version of the file need a scan."""
        if not (steps := self.journal.steps(self.history.last_id)):
            return
        last_id = int(self.decisions["id"][-1]) if len(self.decisions) else 0
        if anchors := self.journal.anchors(last_id, steps[-1].id):
            *columns, verbs, verdicts = zip(*anchors, strict=True)
            ids, step_ids, digests, copies, positions = (np.array(column, np.int64) for column in columns)
            moved = np.isin(step_ids, [step.id for step in steps if step.stamp != self.stamp])
            if moved.any():
                positions[moved] = self.identities.locate(
                    digests[moved], copies[moved], positions[moved], progress
                )
            added = np.empty(len(ids), DECISION)
            added["id"], added["step"], added["position"] = ids, step_ids, positions
            added["verb"] = [VERB_CODES[verb] for verb in verbs]
            authors = {step.id: code_of(step.author) for step in steps}
            added["author"] = list(map(authors.__getitem__, step_ids.tolist()))
            added["verdict"] = [verdict_code(verdict) if verdict else 0 for verdict in verdicts]
            self.decisions = np.concatenate([self.decisions.view(np.int64), added.view(np.int64)]).view(
                DECISION
            )
        self.history.replay(steps)
        self.news += [step.target or step.id for step in steps]

    def in_force(self, positions: Any = None) -> NDArray[np.void]:
        """On all rows, or on these."""
        decisions = (
            self.decisions
            if positions is None
            else self.decisions[np.isin(self.decisions["position"], positions)]
        )
        return decisions[~np.isin(decisions["step"], list(self.history.undone))]

    def settle(self, progress: Progress) -> None:
        if pending := self.journal.unsettled(self.stamp):
            ids, positions = zip(*pending, strict=True)
            _, copies = self.identities.identify(np.array(positions, np.int64), progress)
            self.journal.settle(zip(copies.tolist(), ids, strict=True))

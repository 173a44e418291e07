"""The provenance of a dataset's curated view: that of its files, and then the decisions in force."""

from msgspec.structs import replace

from soup_tui.engine.core.provenance import Provenance
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.decisions import decision_steps
from soup_tui.engine.data.history.sharing import shareable
from soup_tui.engine.data.history.sources import InputFile, listed, names_of, provenance_of_files


class Snapshot:
    """A dataset's files and decisions as they are now. Rows are counted later, once they have been read."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self._files = [InputFile.of(origin) for origin in data.origins]
        self._file_names = names_of(self._files)
        self.names = listed(self._file_names)
        self._decisions = decision_steps(data.journal)

    def count_rows(self) -> tuple[Provenance, int]:
        """Return the provenance, and the number of rows in the curated view."""
        source = self.data.journal.source
        source.scan()
        rows = [len(part) for part in source.parts]
        of_files = provenance_of_files(self._files, rows)
        steps = []
        for step, dropped_by_file in self._decisions:
            names = listed(self._file_names[index] for index in dropped_by_file)
            rows_in = sum(rows[index] for index in dropped_by_file)
            steps.append(
                replace(step, inputs=names, rows_in=rows_in, rows_out=rows_in - dropped_by_file.total())
            )
            for index, dropped in dropped_by_file.items():
                rows[index] -= dropped
        return Provenance.joined([of_files], steps), sum(rows)

    def without_counts(self) -> Provenance:
        """Return the provenance without reading the files to their ends."""
        steps = [replace(step, inputs=self.names) for step, _ in self._decisions]
        return Provenance.joined([provenance_of_files(self._files)], steps)


def shareable_provenance(*datasets: Dataset, count_rows: bool = True) -> Provenance:
    """Describe where these datasets' curated rows came from, without anything that should not be published.

    `msgspec.json` stores the result, and `publishing.history_section` prints it.
    """
    snapshots = map(Snapshot, datasets)
    parts = (snapshot.count_rows()[0] if count_rows else snapshot.without_counts() for snapshot in snapshots)
    return shareable(Provenance.joined(parts))


def file_provenance(data: Dataset) -> Provenance:
    """Describe how soup-tui made the dataset's files. It has no steps if soup-tui wrote none of them."""
    files = [InputFile.of(origin) for origin in data.origins]
    return provenance_of_files(files) if any(file.stored for file in files) else Provenance()

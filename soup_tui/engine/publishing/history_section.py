"""The sections of a dataset or model card that say where the data came from."""

from urllib.parse import quote

from soup_tui.engine.core.provenance import DataSource, DataStep, Provenance
from soup_tui.engine.data.history import wording
from soup_tui.engine.data.history.sharing import shareable
from soup_tui.engine.publishing.markdown import escaped, table, text

_SHORT_REVISION_LENGTH = 7


def history_section(provenance: Provenance, heading_level: int = 2) -> str:
    """Return the sources with their licences, and each step with its reasons and counts, as Markdown."""
    provenance = shareable(provenance)
    heading = "#" * heading_level
    blocks = [f"{heading} Sources"]
    if provenance.sources:
        blocks.append(table(["Source", "Rows", "Licence"], map(_source_row, provenance.sources)))
    if provenance.models:
        models = ", ".join(map(text, provenance.models))
        blocks.append(f"Some or all of the rows are model-written, by {models}.")
    elif not provenance.sources:
        blocks.append("No source is recorded.")

    blocks.append(f"{heading} Curation")
    if provenance.steps:
        header = ["Step", "Data", "Settings", "Rows in", "Rows out", "Changes and reasons"]
        blocks.append(table(header, map(_step_row, provenance.steps)))
    else:
        blocks.append("No curation step is recorded.")
    if provenance.is_abridged:
        blocks.append(wording.ABRIDGED_NOTE)
    return "\n\n".join(blocks)


def hub_datasets(provenance: Provenance) -> list[str]:
    """The names of the sources that are Hub datasets, for a card's front matter."""
    return list(dict.fromkeys(source.name for source in provenance.sources if source.is_on_hub))


def _number(rows: int | None) -> str:
    return "" if rows is None else f"{rows:,}"


def _source_row(source: DataSource) -> list[str]:
    name = text(source.name)
    if source.is_on_hub:
        name = f"[{name}](https://huggingface.co/datasets/{quote(source.name)})"
    if source.revision:
        name += f" at {quote(source.revision[:_SHORT_REVISION_LENGTH])}"
    return [name, _number(source.rows), text(wording.describe_license(source))]


def _step_row(step: DataStep) -> list[str]:
    return [
        text(step.operation),
        text(wording.describe_files(step)),
        escaped(wording.describe_settings(step)),
        _number(step.rows_in),
        _number(step.rows_out),
        "; ".join(map(text, wording.describe_changes(step))),
    ]

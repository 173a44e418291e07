"""`data card`: write a dataset card for the Hugging Face Hub."""

import os
from dataclasses import dataclass
from pathlib import Path

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.card_file import README, front_matter
from soup_tui.engine.core.decision import State
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import option
from soup_tui.engine.core.output_guard import claim
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.licenses import handwritten_license
from soup_tui.engine.publishing.dataset_card import CardOptions, dataset_card


@dataclass(frozen=True, kw_only=True)
class _CardFields:
    output: Path | None = option(
        "The file to write; by default, README.md in the dataset's folder.", None, short="-o", role="output"
    )
    force: bool = option("Replace the output if it exists.", False, short="-f", purpose="overwrite")


@dataclass(frozen=True, kw_only=True)
class DataCardOptions(CardOptions, _CardFields):
    pass


@dataclass(frozen=True, kw_only=True)
class CardResult(Result):
    output: str | None


def _folder_of(data: Dataset, output: Path | None) -> Path | None:
    """The folder from which the card names the data files: its own, if they are in it."""
    if not all(origin.home for origin in data.origins):
        return None
    candidates = [Path(data.names[0]).expanduser()] if data.names else []
    if output:
        candidates.insert(0, output.parent)
    for folder in map(Path.resolve, candidates):
        if folder.is_dir() and all(path.is_relative_to(folder) for path in data.files):
            return folder
    return Path(os.path.commonpath([path.parent for path in data.files]))


def _protect_stated_license(output: Path) -> None:
    """Refuse to replace what may be the only record of the licence of the files in its folder."""
    if output.name == README and (name := handwritten_license(output.parent)):
        raise InputError(
            f"{output} states the licence of the files beside it, {name}, which would be lost if it were "
            f"replaced. Name another file with {option_name('output')}, or export the rows to a folder of "
            "their own and make the card there."
        )


@Operation
def card(data: Dataset, options: DataCardOptions, progress: Progress) -> CardResult:
    """It lists the sources with their licences, each curation step with its reasons and counts, and
    statistics. It holds no rows, authors, notes, search texts, paths or keys.
    """
    folder = _folder_of(data, options.output)
    output = options.output or Path(os.path.relpath((folder or Path()) / README))
    _protect_stated_license(output)
    claim(output, force=options.force)
    data.require_matched(progress)
    text, findings = dataset_card(data, folder, options, progress)
    with staged(output) as file:
        file.write(text.encode())

    sentences = [f"Wrote {output}."]
    metadata = front_matter(text)
    if "license" not in metadata:
        sentences.append(f"It states no licence; give one with {option_name('license')}.")
    if "configs" not in metadata:
        sentences.append("It names no data files for `datasets` to load.")
    if len(data.journal.positions_in(State.DROPPED | State.EDITED | State.SWAPPED)):
        sentences.append(
            f"It describes the curated view, but {data.name} still has its rows as they were: "
            f"share what {command_name('data export')} writes or pushes."
        )
    return CardResult(rows=len(data), summary=" ".join(sentences), findings=findings, output=str(output))

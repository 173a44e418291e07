"""Finds the files of a Hub dataset.

`datasets` says which files make up a split. We read those ourselves, because its readers change values.
"""

import re
from dataclasses import replace
from pathlib import Path

from soup_tui.engine.core.card_file import README
from soup_tui.engine.core.errors import InputError, first_line
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.history.licenses import license_in_card
from soup_tui.engine.data.locating.card_settings import card_settings
from soup_tui.engine.data.locating.locate import remote_file
from soup_tui.engine.runtime.child_process import Child, show_torch
from soup_tui.engine.storage import file_types
from soup_tui.engine.storage.archives import is_archive_name
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.storage.origins import File, HubCard, LocalFile, fingerprint


def locate_on_hub(name: str, options: OpenOptions) -> list[File]:
    # In a child, as `datasets` takes seconds to import and draws progress bars.
    with Child() as child:
        return child.call(_origins, name, options)


def _origins(name: str, options: OpenOptions) -> list[File]:
    show_torch()  # `datasets` would take the entry that hides torch for torch itself.
    import datasets
    from huggingface_hub import HfFileSystem, hf_hub_download

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # That is a request to a third host.
    datasets.config.USE_PARQUET_EXPORT = False  # So is that.
    try:
        builder = datasets.load_dataset_builder(name, options.subset, revision=options.revision)
    except (FileNotFoundError, ConnectionError) as error:
        if options.revision and "revision" in str(error).lower():
            raise InputError(f"The Hub dataset {name} has no revision {options.revision}.") from error
        if "gated" in str(error):
            cause = "it is gated: ask for access, then run `hf auth login`"
        else:
            cause = "the Hub has no such dataset or is out of reach"
        raise InputError(f"{name} does not exist here, and {cause}.") from error
    except Exception as error:  # A repository can be wrong in many ways.
        advice = f" Name one with {option_name('subset')}." if "Config name is missing" in str(error) else ""
        raise InputError(
            f"The Hub dataset {name} cannot be opened: {_describe_error(error)}{advice}"
        ) from error
    splits = builder.config.data_files or {}
    split = options.split or ("train" if len(splits) != 1 else str(next(iter(splits))))
    if split not in splits:
        raise InputError(
            f"{name} has no split {split}; choose one of {', '.join(map(str, splits))} "
            f"with {option_name('split')}."
        )
    file_system = HfFileSystem()
    settings = card_settings(builder, name)
    origins: list[File] = []
    for url in splits[split]:
        if not (file_types.for_name(url) or is_archive_name(url)):
            raise InputError(
                f"{name} is stored in files such as {url.rpartition('/')[2]}, which are not tables."
            )
        # Decisions are kept under the name without its revision, so that they outlast an update.
        remote = remote_file(url, re.sub(r"@[^/]+", "", url, count=1), file_system.info(url))
        if options.streaming:
            origins.append(remote)
        else:
            resolved = file_system.resolve_path(url)
            path = hf_hub_download(
                name, resolved.path_in_repo, repo_type="dataset", revision=resolved.revision
            )
            local = LocalFile.at(Path(path))
            origins.append(
                LocalFile(
                    remote.name, remote.key, remote.stamp, local.size, path=local.path, version=local.version
                )
            )
    card = _hub_card(name, splits[split][0]) if origins else None
    return [
        replace(origin, settings=settings, hub_card=card, stamp=fingerprint(origin.stamp, settings))
        for origin in origins
    ]


def _hub_card(name: str, file_url: str) -> HubCard:
    """Read the card that `datasets` has just downloaded, at the commit that a data file's URL names."""
    from huggingface_hub import try_to_load_from_cache

    commit = re.search(r"@([^/]+)", file_url)
    revision = commit[1] if commit else None
    path = try_to_load_from_cache(name, README, revision=revision, repo_type="dataset")
    card = Path(path).read_text("utf-8", errors="replace") if isinstance(path, str) else ""
    return HubCard(revision, license_in_card(card))


def _describe_error(error: Exception) -> str:
    """Return an error's first line or, if it lists the dataset's subsets on the second, both."""
    return " ".join(str(error).splitlines()[:2]) if "Config name" in str(error) else first_line(error)

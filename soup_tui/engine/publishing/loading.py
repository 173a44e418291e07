"""The metadata with which `datasets` reads a dataset's files as soup-tui does, or why it cannot."""

import codecs
import csv
import glob
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import MAX_BYTES
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.publishing.features import Columns, as_features, columns_of, is_publishable
from soup_tui.engine.storage.origins import LocalFile

# The file types that `datasets` reads.
LOADABLE = re.compile(r"\.(jsonl?|ndjson|parquet|arrow|csv|tsv|txt)(\.(gz|xz|bz2|zst))?$")
_LOADERS = {"jsonl": "json", "ndjson": "json"}
_SEPARATORS = ",\t;|"
_HEAD_BYTES = 1 << 20

Metadata = dict[str, object]


class Loading(NamedTuple):
    """The columns of all rows, and a card's `configs` and `dataset_info`. `problem` says why it has none."""

    columns: list[str]
    metadata: Metadata
    problem: str = ""


class _NotLoadableError(Exception):
    """Its message says how `datasets` would read the files differently."""


def loading(splits: Mapping[str, Dataset], folder: Path | None, progress: Progress) -> Loading:
    """Describe the files as they are, without their journals, by their paths inside `folder`."""
    files = [
        Dataset([origin.name], replace(data.options, raw=True), [origin], data.reader)
        for data in splits.values()
        for origin in data.origins
    ]
    by_file = [columns_of(file, progress) for file in files]
    names = list(reduce(Columns.joined, by_file).types)
    if not folder:
        return Loading(names, {})
    try:
        data_files = [_data_files(split, data, folder) for split, data in splits.items()]
        settings, features = _settings_and_features(files, by_file)
    except _NotLoadableError as error:
        return Loading(names, {}, str(error))
    metadata: Metadata = {"configs": [{"config_name": "default", "data_files": data_files, **settings}]}
    if features:
        metadata["dataset_info"] = {"features": features}
    return Loading(names, metadata)


def _data_files(split: str, data: Dataset, folder: Path) -> Metadata:
    paths = [path.relative_to(folder) for path in data.files]
    if not all(is_publishable(part) for path in paths for part in path.parts):
        raise _NotLoadableError("a file's name has something private, which a card may not show")
    patterns = [glob.escape(path.as_posix()) for path in paths]
    return {"split": split, "path": patterns if len(patterns) > 1 else patterns[0]}


def _loader(file: Dataset) -> str:
    match = LOADABLE.search(file.files[0].name)
    if not match or not isinstance(file.origins[0], LocalFile):
        raise _NotLoadableError(f"it does not read files such as {file.files[0].name} as soup-tui does")
    return _LOADERS.get(match[1], match[1])


def _settings_and_features(
    files: Sequence[Dataset], by_file: Sequence[Columns]
) -> tuple[Metadata, list[Metadata]]:
    loader, *others = dict.fromkeys(map(_loader, files))
    if others:
        raise _NotLoadableError(f"it reads one file type at a time, and these are {loader} and {others[0]}")
    columns = reduce(Columns.joined, by_file)
    if columns.broken_rows:
        raise _NotLoadableError(f"{count(columns.broken_rows, 'row')} cannot be read")
    have_same_columns = all(each.types.keys() == columns.types.keys() for each in by_file)
    settings: Metadata = {}
    if loader in ("parquet", "arrow"):
        features = _table_features(files)
    else:
        settings, *others_settings = (_reader_settings(file, loader) for file in files if len(file))
        if any(each != settings for each in others_settings):
            raise _NotLoadableError("the files differ in their separators or headers")
        if loader == "json":
            features = as_features(columns.types)
        else:
            features = [] if have_same_columns else as_features(dict.fromkeys(columns.types, "string"))
    if features and not all(map(is_publishable, columns.types)):
        if not have_same_columns:
            raise _NotLoadableError("the files' columns differ, and a card may not show the name of one")
        return settings, []
    return settings, features


def _table_features(files: Sequence[Dataset]) -> list[Metadata]:
    """Tables that share a schema need no features. Others get the columns of them all."""
    import pyarrow as pa

    schemas = [schema for file in files if (schema := file.arrow_schema())]
    if all(schema == schemas[0] for schema in schemas):
        return []
    from datasets import Features

    try:
        joint_schema = pa.unify_schemas(schemas, promote_options="permissive")
        return list(Features.from_arrow_schema(joint_schema)._to_yaml_list())
    except (pa.ArrowException, ValueError):
        raise _NotLoadableError("a column has different types in different files") from None


def _reader_settings(file: Dataset, loader: str) -> Metadata:
    """Return the settings with which `datasets` would find the same first row in a text file as we do."""
    import fsspec

    with file.files[0].open("rb") as packed:
        compression = fsspec.utils.infer_compression(file.files[0].name)
        try:
            head = fsspec.compression.compr[compression](packed, mode="rb").read(_HEAD_BYTES)
            encoding = file.options.encoding
            text = codecs.getincrementaldecoder(encoding or "utf-8-sig")().decode(head)
        except (OSError, EOFError, ValueError):
            raise _NotLoadableError(f"{file.name} is not plain UTF-8 text") from None
    first = file.row_at(0)
    record = first.record or {}
    settings: Metadata = {"encoding": encoding} if encoding else {}
    if loader == "json":
        start = "".join(text.split()).removeprefix("[")
        row = "".join(first.raw.decode(errors="replace").split())
        if start[: len(row)] == row[: len(start)]:
            return settings
        raise _NotLoadableError(f"the rows of {file.name} are not its lines, or the items of a plain list")
    if loader == "txt" and list(record.values()) == text.splitlines()[:1]:
        return settings
    csv.field_size_limit(MAX_BYTES)
    for separator in _SEPARATORS if loader != "txt" else "":
        cells = next(csv.reader(io.StringIO(text, newline=""), delimiter=separator), [])
        if cells == list(record):
            return settings | {"sep": separator}
        if cells == list(record.values()):
            return settings | {"sep": separator, "column_names": list(record)}
    raise _NotLoadableError(f"it would find other columns in {file.name}")

"""Works out how to read a dataset's records: their format, and the mapping of their columns."""

import math
from collections.abc import Sequence
from itertools import islice

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import clip
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.curation.location import Location
from soup_tui.engine.data.openers import all_openers
from soup_tui.engine.data.row import decode_or_none
from soup_tui.engine.formats import column_mapping
from soup_tui.engine.formats.column_mapping import Mapping
from soup_tui.engine.formats.mapping_hints import mapping_hint
from soup_tui.engine.formats.reader import Reader, reader_for
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.storage.origins import Origin
from soup_tui.engine.storage.source import Source

_FIRST_ROWS = 200
# Where a file allows it, most of the sample is probes from all over, as its first rows may be unusual.
_PROBES = 64
_FIRST_ROWS_BESIDE_PROBES = 8
_MAX_PROBED_FILES = 8
_MAX_COLUMN_LIST_CHARACTERS = 120
# The value of the `map` option that removes a saved mapping.
_NO_MAPPING = ("none",)


def sample_records(source: Source) -> list[Record]:
    """Return records from the start of a source and, where that needs no scan, from all over it."""
    first_rows = (raw for rows in source.slices(0, _FIRST_ROWS) for raw in rows.read())
    raws = list(islice(first_rows, _FIRST_ROWS))
    parts = source.parts[:: math.ceil(len(source.parts) / _MAX_PROBED_FILES)]
    probes = [raw for part in parts if part.origin.home for raw in part.probes(_PROBES // len(parts))]
    if probes:
        raws = raws[:_FIRST_ROWS_BESIDE_PROBES] + probes
    return [record for record in map(decode_or_none, raws) if record is not None]


def column_names(sample: Sequence[Record]) -> list[str]:
    return list(dict.fromkeys(name for record in sample for name in record))


def find_mapping(options: OpenOptions, location: Location) -> Mapping:
    """Return the column mapping that the options give, or else the one that was saved earlier."""
    if options.map == _NO_MAPPING:
        return ()
    return column_mapping.parse_mapping(options.map) or column_mapping.recall(location.mapping_file)


def open_as_other_rows(
    origins: Sequence[Origin], sample: list[Record], options: OpenOptions
) -> Origin | None:
    """Return the converted rows if an opener recognises these files, as it does a trace export."""
    for opener in all_openers():
        if options.format in opener.formats and (converted := opener.open(origins, sample, options)):
            return converted
    return None


def detect_reader(sample: Sequence[Record], mapping: Mapping, options: OpenOptions) -> Reader:
    """Return the reader that fits a sample. Its format is None if no known format does."""
    media_dir = options.media_dir and options.media_dir.resolve()
    reader = reader_for(sample, options.format, mapping, media_dir)
    if options.map and options.map != _NO_MAPPING and not reader.format:
        advice = _mapping_advice(reader, sample) or "map a prompt and a response, or a text"
        raise InputError(f"The mapped columns make no example; {advice}.")
    return reader


def _mapping_advice(reader: Reader, sample: Sequence[Record]) -> str:
    return next(filter(None, map(reader.mapping_advice, sample)), "")


def save_mapping(mapping: Mapping, locations: Sequence[Location]) -> None:
    """Save a mapping beside each file's journal, or remove the saved one if this is empty."""
    for location in locations:
        if mapping:
            location.make_folder()
        column_mapping.remember(location.writable_mapping_file, mapping)


def unknown_format_error(name: str, sample: Sequence[Record]) -> InputError:
    """Return the error that explains what to do about a dataset whose sample fits no format."""
    columns = clip(", ".join(column_names(sample)), _MAX_COLUMN_LIST_CHARACTERS)
    if advice := _mapping_advice(Reader(), sample) or next(map(mapping_hint, sample), ""):
        return InputError(f"The columns of {name} ({columns}) need a mapping: {advice}.")
    if len(sample) == 1:
        for field, value in sample[0].items():
            if isinstance(value, list) and value and isinstance(value[0], dict):
                return InputError(
                    f"{name} is one object, with rows inside its field {field}; "
                    f"read those with {option_name('json_field', field)}."
                )
    return InputError(
        f"The columns of {name} ({columns}) match no known format; say what they mean, as in "
        f"{option_name('map', 'prompt=COLUMN,response=COLUMN')} or {option_name('map', 'text=COLUMN')}."
    )

"""Checks that fail as a row is read, whatever the model. `data validate` reports them."""

import json
import re

from soup_tui.engine.checks.check import Check, Grading, Repair, Stage
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.core.records import Record


def _replace_surrogates(sample: Sample) -> Record | None:
    if sample.row.record is None:
        return None
    text = json.dumps(sample.row.record, ensure_ascii=False)
    return dict(json.loads(re.sub("[\ud800-\udfff]", "\ufffd", text)))


CHECKS = (
    # The row cannot be decoded.
    Check(
        "invalid_json",
        "the record is not a valid JSON object",
        Stage.READING,
        advice="repair the line in the source file",
    ),
    Check(
        "invalid_csv",
        "the row has broken quoting or too many cells",
        Stage.READING,
        advice="repair the row's quotes or separators in the source file",
    ),
    Check(
        "formula_error",
        "a cell of the workbook holds an error, such as #REF!, or a formula with no saved value",
        Stage.READING,
        advice="correct the cell, and save the workbook again",
    ),
    Check(
        "invalid_text",
        "the text is not UTF-8, or has a lone surrogate",
        Stage.READING,
        repair=Repair("replace lone surrogates with �", _replace_surrogates),
        advice="give the file's encoding, or save it as UTF-8",
    ),
    Check(
        "record_size",
        "the record is larger than the size limit",
        Stage.READING,
        advice="split the record, or keep its media in files",
    ),
    Check(
        "record_depth",
        "the record is nested deeper than the limit",
        Stage.READING,
        advice="flatten the record",
    ),
    Check(
        "damaged_file",
        "the file is truncated or damaged from this row on",
        Stage.READING,
        also_in=(Stage.DOCTOR,),
        advice="fetch the file again",
    ),
    Check(
        "no_text",
        "a page of a document is blank",
        Stage.READING,
        advice="no repair is needed if the page is meant to be blank",
    ),
    Check(
        "scanned_page",
        "a page of a document has only pictures, and needs OCR",
        Stage.READING,
        advice="run OCR on the document first",
    ),
    Check(
        "skipped",
        "a record of a trace export holds no usable conversation",
        Stage.READING,
        advice="export the traces with their inputs and outputs",
    ),
    # The record does not fit its format.
    Check(
        "unknown_format",
        "the columns match no known format",
        Stage.READING,
        advice="map the columns to their meanings",
    ),
    Check(
        "missing_field",
        "a field that the format needs is missing",
        Stage.READING,
        advice="fill in the field, or map the column that has it",
    ),
    Check(
        "wrong_type",
        "a field has the wrong type",
        Stage.READING,
        advice="correct the field's value, or map another column",
    ),
    Check(
        "wrong_length",
        "two lists that belong together differ in length",
        Stage.READING,
        advice="give both lists the same length",
    ),
    Check(
        "unknown_roles",
        "a message has an unknown role",
        Stage.READING,
        also_in=(Stage.DOCTOR,),
        grading=Grading(minor=0, major=0.1),
        passed="every role is known",
        advice="rename the role to system, user, assistant or tool",
    ),
    Check(
        "tool_call",
        "a tool call has no name, or is not valid JSON",
        Stage.READING,
        advice="give the call a name, and a JSON object as its arguments",
    ),
    # The example has nothing to train on, or lacks a file.
    Check(
        "empty_reply",
        "a reply is empty",
        Stage.READING,
        advice="write the reply, or check that the right column is mapped to it",
    ),
    Check(
        "empty_text",
        "a prompt, or a text of an embedding row, is empty",
        Stage.READING,
        advice="write the text, or check that the right column is mapped to it",
    ),
    Check(
        "no_reply",
        "there is no reply to train on",
        Stage.READING,
        advice="add a reply, or check that the right column is mapped to it",
    ),
    Check(
        "missing_media",
        "a media file is missing",
        Stage.READING,
        advice="fetch the file, or give the media_dir that has it",
    ),
    Check(
        "media_path",
        "a media path leads out of the media folder",
        Stage.READING,
        advice="move the file into the media folder, or give another media_dir",
    ),
)

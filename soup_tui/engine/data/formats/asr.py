"""A recording and its transcript."""

from soup_tui.engine.data.example import Example, Kind, Media, Role, Turn, said
from soup_tui.engine.data.fields import Fields
from soup_tui.engine.data.formats import Format

_TRANSCRIPT = ("text", "sentence", "transcription", "transcript")


def _read(fields: Fields) -> Example:
    turns = (
        Turn(Role.USER, (Media("audio", fields.need("audio")),)),
        said(Role.ASSISTANT, fields.text(*_TRANSCRIPT)),
    )
    return Example(Kind.ASR, turns, extra=fields.rest())


ASR = Format(
    "asr",
    Kind.ASR,
    20,
    lambda fields: fields.find("audio") and fields.find(*_TRANSCRIPT),
    _read,
    lambda example: {"audio": example.media[0].source, "text": example.turns[-1].text},
)

"""Finds text that was decoded with the wrong encoding, and restores it where no byte was lost."""

import re
from collections.abc import Iterator

from soup_tui.engine.checks.faults import Fault
from soup_tui.engine.checks.rewriting import pieces_of, rewrite
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.example import Role, Text

_REPLACEMENT = "\ufffd"
_DAMAGED_REPLACEMENT = _REPLACEMENT.encode().decode("cp1252")
# How UTF-8 begins when it is read as Windows-1252, -1251 or -1257, Mac Roman or code page 437. ftfy decides,
# and this only spares it the many lines that cannot be mojibake.
_SUSPECT = re.compile(
    r"[\x91-\x97]|[ÂÃ] |[Â-ôā][\x80-¿Œ-˜–-™]|[√├][^\x00-\x7f]|‚Ä|ΓÇ|вЂ|[РС][\x80-ЏђѓєѕіїјљњћќўџҐґ–-™]"
)
# Characters whose last byte was lost or turned into a space, so that they cannot be decoded again.
_LOSSY = re.compile("â€|Ã¢â‚¬|(?<=[a-z.,!?])[ÂÃ](?= )")
# Sound text whose bytes happen to be valid UTF-8 too: “ATÉ AMANHÃ”, 12 Å², and √µ.
_LOOKALIKE = re.compile(r"[A-Z][Â-Þ][”’»…®™](?![a-z])|(?<![A-Za-z])Å[²³]|(?<![A-Za-z])√[µ∂±](?![a-z])")
_ABOUT_ENCODINGS = re.compile(
    r"mojibake|garbled|\b(?:en|de)cod(?:e|ed|ing)|utf-?8|unicode|charset|latin-?1|1252|8859|u\+fffd|ftfy"
    r"|(?:replacement|strange|weird|odd|corrupt(?:ed)?|special) (?:char|symbol)|乱码|文字化け|кодировк",
    re.IGNORECASE,
)
_ASKS_FOR_REPAIR = re.compile(r"\b(?:fix|repair|clean|restore|correct|proofread)", re.IGNORECASE)
_WORD = re.compile(r"[^ \t]+")
# How much of a text is examined, from the first line that may be damaged.
_MAX_CHARACTERS = 100_000
_SHOWN_CHARACTERS = 40


def mojibake(sample: Sample) -> Iterator[Fault]:
    if all(map(str.isascii, sample.texts)) or not any(map(_SUSPECT.search, sample.texts)):
        return
    for text in _texts_to_check(sample):
        first = _SUSPECT.search(text)
        start = text.rfind("\n", 0, first.start()) + 1 if first else len(text)
        for line in text[start : start + _MAX_CHARACTERS].split("\n"):
            yield from _line_faults(line)


def lost_characters(sample: Sample) -> Iterator[Fault]:
    if all(map(str.isascii, sample.texts)) or not any(_REPLACEMENT in text for text in sample.texts):
        return
    for text in _texts_to_check(sample):
        if _REPLACEMENT in text:
            yield Fault(_REPLACEMENT, "U+FFFD stands where bytes could not be decoded, and they are lost.")


def repair_mojibake(sample: Sample) -> Record | None:
    checked = set(_texts_to_check(sample))

    def repair(text: str) -> str:
        return "\n".join(map(_repaired_line, text.split("\n"))) if text in checked else text

    return rewrite(sample.row, repair)


def _texts_to_check(sample: Sample) -> list[str]:
    """The prompts and the trained replies, but not those in which damaged text is the subject."""
    if any(map(_ABOUT_ENCODINGS.search, sample.texts)):
        return []
    if sample.example is None or not (sample.replies or sample.prompt):
        return sample.texts
    prompts = [
        piece
        for turn in sample.example.turns
        if turn.role is not Role.ASSISTANT
        for part in turn.parts
        if isinstance(part, Text)
        for piece in pieces_of(part)
    ]
    is_repair_task = _ASKS_FOR_REPAIR.search(sample.prompt)
    return sample.replies if is_repair_task else prompts + sample.replies


def _line_faults(line: str) -> Iterator[Fault]:
    decoded = _decoded(line)
    if lossy := _lossy_piece(line, decoded):
        yield Fault(lossy, "This is UTF-8 that was read in another encoding, and has since lost a byte.")
    elif decoded != line:
        for old, new in zip(_WORD.findall(line), _WORD.findall(decoded), strict=False):
            if old != new:
                yield Fault(old, f"“{old[:_SHOWN_CHARACTERS]}” should be “{new[:_SHOWN_CHARACTERS]}”.")


def _repaired_line(line: str) -> str:
    decoded = _decoded(line)
    return line if _lossy_piece(line, decoded) else decoded


def _lossy_piece(line: str, decoded: str) -> str:
    """A piece of the line that decoding cannot restore, or an empty string."""
    if _DAMAGED_REPLACEMENT in line:
        return _DAMAGED_REPLACEMENT
    match = _LOSSY.search(decoded)
    return match[0] if match else ""


def _decoded(line: str) -> str:
    """The line as it was first written. If only some of it is damaged, it is decoded word by word."""
    if not _SUSPECT.search(line):
        return line
    decoded = _decoded_exactly(line)
    return decoded if decoded != line else _WORD.sub(lambda word: _decoded_exactly(word[0]), line)


def _decoded_exactly(text: str) -> str:
    if not _SUSPECT.search(text) or _LOOKALIKE.search(text):
        return text
    import ftfy

    # Each of these steps guesses at lost bytes.
    return ftfy.fix_encoding(
        text, restore_byte_a0=False, replace_lossy_sequences=False, decode_inconsistent_utf8=False
    )

"""A prompt with a chosen and a rejected reply."""

from soup_tui.engine.data.example import Example, Kind, Role, Turns
from soup_tui.engine.data.fields import Fields, plain_name
from soup_tui.engine.data.formats import Format
from soup_tui.engine.data.messages import read_prompt, read_reply, read_tools, with_context
from soup_tui.engine.data.records import Record
from soup_tui.engine.findings import RowError

_CHOSEN = ("chosen", "chosen_messages")
_REJECTED = ("rejected", "rejected_messages")
_OTHER_SIDE = {"chosen": "rejected", "rejected": "chosen"}


def fits(fields: Fields) -> object:
    return fields.find(*_CHOSEN) and fields.find(*_REJECTED)


def read(fields: Fields) -> Example:
    chosen, rejected = read_reply(fields, *_CHOSEN), read_reply(fields, *_REJECTED)
    if _opens_with_prompt(chosen) or _opens_with_prompt(rejected):
        prompt, chosen, rejected = _split_shared_prompt(chosen, rejected)
    else:
        prompt = read_prompt(fields)
    if not prompt:
        raise RowError("missing_field", "prompt is missing")
    turns = with_context(fields, prompt)
    return Example(Kind.PREFERENCE, turns, chosen, rejected, tools=read_tools(fields), extra=fields.rest())


def _opens_with_prompt(side: Turns) -> bool:
    return bool(side) and side[0].role is not Role.ASSISTANT


def _split_shared_prompt(chosen: Turns, rejected: Turns) -> tuple[Turns, Turns, Turns]:
    shared, longest = 0, min(len(chosen), len(rejected)) - 1
    while shared < longest and chosen[shared] == rejected[shared]:
        shared += 1
    if _opens_with_prompt(chosen[shared:]) or _opens_with_prompt(rejected[shared:]):
        raise RowError("prompt_mismatch", "chosen and rejected answer different prompts")
    return chosen[:shared], chosen[shared:], rejected[shared:]


def swap(fields: Fields) -> Record:
    """Exchange the replies, and with them columns such as score_chosen and score_rejected."""
    keys = {plain_name(key): key for key in fields.record}
    swapped = dict(fields.record)
    for name, key in keys.items():
        for side, other in _OTHER_SIDE.items():
            if side in name and (partner := keys.get(name.replace(side, other))):
                swapped[key] = fields.record[partner]
    return swapped


FORMAT = Format("dpo", Kind.PREFERENCE, 90, fits, read, aliases=("preference",), swap=swap)

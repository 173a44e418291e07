"""Rows of every shape, and changes of every sort, for the tests of editing. The rows are model-written."""

import json
from functools import cache

from msgspec.structs import replace

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import decode
from soup_tui.engine.formats.column_mapping import parse_mapping
from soup_tui.engine.formats.example import Reasoning, Role, Text, ToolCall, Turn, text_turn
from soup_tui.engine.formats.reader import reader_for
from soup_tui.engine.formats.tool_definitions import function_tool
from tests.engine.formats.test_conversations import SHAPES as TREE_SHAPES
from tests.engine.formats.test_dialects import ANSWER, CALL, DIALECTS, FUNCTION, QUESTION, SYSTEM, message
from tests.support import CASES

LATER = [message("user", "And back?"), message("assistant", "At nine.")]
CHAT = [QUESTION, ANSWER, *LATER]
WORSE = message("assistant", "Never.")
TRANSCRIPT = "\n\nHuman: When?\n\nAssistant: Soon.\n\nHuman: And back?\n\nAssistant: "


def sharegpt(*pairs):
    return [{"from": speaker, "value": text} for speaker, text in pairs]


SHAREGPT = sharegpt(("human", "When?"), ("gpt", "Soon."), ("human", "And back?"), ("gpt", "At nine."))
TREES = {name: rows("When?", "Soon.")[0] for name, rows in TREE_SHAPES.items() if name != "flat"}
# Each is a record, or a record and its mapping.
SHAPES = (
    DIALECTS
    | TREES
    | {
        "chatml": {"id": 7, "messages": [SYSTEM, *CHAT], "meta": {"title": "When?"}},
        "chatml with fields": {"Messages": [{"id": n, **each, "Lang": "en"} for n, each in enumerate(CHAT)]},
        "repeated texts": {"messages": [message("user", "user"), message("assistant", "user")] * 2},
        "weights": {"messages": [QUESTION, ANSWER | {"weight": 0}, LATER[0], LATER[1] | {"weight": 1}]},
        "flag list": {"messages": CHAT, "loss_mask": [0, 1]},
        "json text": {"messages": json.dumps(CHAT), "source": "csv"},
        "python text": {"messages": repr(CHAT), "system": ""},
        "reasoning column": {"messages": [QUESTION, ANSWER], "thinking": "Let me look it up."},
        "nulls": {"messages": [each | {"tool_calls": None, "name": None} for each in CHAT], "system": None},
        "sharegpt": {"id": "a", "conversations": SHAREGPT},
        "sharegpt with system": {"conversations": SHAREGPT, "system": "Be brief.", "n": 1.5},
        "sharegpt tools": {
            "conversations": sharegpt(
                ("human", "When?"), ("function_call", CALL), ("observation", "06:40"), ("gpt", "Soon.")
            ),
            "tools": json.dumps([FUNCTION]),
        },
        "llava": {"image": "a.png", "conversations": sharegpt(("human", "<image>\nWhen?"), ("gpt", "Soon."))},
        "implicit image": {"image": "a.png", "messages": CHAT},
        "alpaca": {"instruction": "Say when.", "input": "", "output": "Soon.", "id": 1},
        "alpaca with input": {"Instruction": "Say when.", "Input": "The ferry", "Response": "Soon."},
        "alpaca with history": {
            "system": "Be brief.",
            "instruction": "And back?",
            "output": "At nine.",
            "history": [["When?", "Soon."]],
        },
        "self-instruct": {"instruction": "Say when.", "instances": [{"input": "Ferry", "output": "Soon."}]},
        "qa": {"Question": "When?", "Complex_CoT": "Let me look it up.", "Response": "Soon."},
        "messages and response": {"messages": CHAT[:3], "response": "At nine."},
        "prompt and completion": {"prompt": CHAT[:3], "completion": CHAT[3:]},
        "xlam": {"query": "When?", "answers": f"[{CALL}]", "tools": json.dumps([FUNCTION])},
        "ultrachat": {"id": "0", "data": ["When?", "Soon.", "And back?", "At nine."]},
        "trace": {
            "trace_id": "t",
            "signal": None,
            "messages": CHAT[:2],
            "prompt": "When?",
            "output": "Soon.",
        },
        "dpo": {"prompt": "When?", "chosen": "Soon.", "rejected": "Never.", "score_chosen": 4},
        "dpo messages": {"prompt": CHAT[:3], "chosen": CHAT[3:], "rejected": [WORSE]},
        "dpo whole": {"prompt": "When?", "chosen": CHAT[:2], "rejected": [QUESTION, WORSE]},
        "dpo sharegpt": {
            "conversations": SHAREGPT[:3],
            "chosen": SHAREGPT[3],
            "rejected": {"from": "gpt", "value": "Never."},
        },
        "dpo openai": {
            "input": {"messages": [QUESTION]},
            "preferred_output": [ANSWER],
            "non_preferred_output": [WORSE],
        },
        "transcripts": {"chosen": TRANSCRIPT + "At nine.", "rejected": TRANSCRIPT + "Never."},
        "ranked": {"instruction": "Say when.", "output": ["Soon.", "Never.", "No."]},
        "kto": {"prompt": "When?", "completion": "Soon.", "label": True},
        "kto messages": {"messages": CHAT, "label": "false"},
        "prompts": {"prompt": [QUESTION], "ground_truth": "06:40"},
        "mapped": ({"Ask": "When?", "Say": "Soon.", "text": "A note."}, "prompt=ask", "response=say"),
        "mapped inside": ({"q": "When?", "a": {"best": "Soon.", "votes": 3}}, "prompt=q", "response=a.best"),
        "mapped and joined": ({"t": "Ferry", "q": "When?", "a": "Soon."}, "prompt=t+q", "response=a"),
        "mapped keys": (
            {"log": [{"who": "client", "said": "When?"}, {"who": "agent", "said": "Soon.", "skip": False}]},
            *("messages=log", "role_key=who", "content_key=said"),
            *("user_role=client", "assistant_role=agent", "mask=skip"),
        ),
        "completion": {"prompt": "The ferry leaves", "completion": " at six."},
        "text": {"text": "The ferry leaves at six.", "url": "a"},
        "embedding": {"anchor": "When?", "positive": "What time?", "negative": ["Where?", "Who?"]},
        "steps": {"prompt": "When?", "completions": ["Look.", "Soon."], "labels": [True, False]},
        "candidates": {"prompt": "When?", "candidates": ["Soon.", "Never."]},
    }
)


def opened(record, *mapping):
    """Return a reader, a record and its example."""
    reader = reader_for([record], "auto", parse_mapping(mapping), None)
    return reader, record, reader.read(record)


def shape(name):
    found = SHAPES[name]
    return opened(*found) if isinstance(found, tuple) else opened(found)


@cache
def all_rows():
    rows = {name: shape(name) for name in SHAPES}
    for path in sorted(CASES.glob("*.jsonl")):
        for number, line in enumerate(path.read_bytes().splitlines()[:3], 1):
            try:
                rows[f"{path.stem}:{number}"] = opened(decode(line))
            except RowError:
                continue
    return rows


# Each change takes turns and a random generator. It returns the new turns, or None if it does not apply.
def _with_turn(turns, rng, fits, change):
    indices = [index for index, turn in enumerate(turns) if fits(turn)]
    if not indices:
        return None
    index = rng.choice(indices)
    return (*turns[:index], change(turns[index]), *turns[index + 1 :])


def _with_part(turns, rng, kind, change):
    def changed(turn):
        index = rng.choice([index for index, part in enumerate(turn.parts) if type(part) is kind])
        parts = (*turn.parts[:index], *change(turn.parts[index]), *turn.parts[index + 1 :])
        return replace(turn, parts=parts)

    return _with_turn(turns, rng, lambda turn: kind in map(type, turn.parts), changed)


def _is_reply(turn):
    return turn.role is Role.ASSISTANT and turn.text


def _reworded(part):
    return [replace(part, text=f'Ünï "quoted" \\ {part.text}!')]


def edit_text(turns, rng):
    return _with_part(turns, rng, Text, _reworded)


def edit_reasoning(turns, rng):
    return _with_part(turns, rng, Reasoning, _reworded)


def add_reasoning(turns, rng):
    def change(turn):
        return replace(turn, parts=(Reasoning("Let me think."), *turn.parts))

    return _with_turn(turns, rng, lambda turn: _is_reply(turn) and not turn.reasoning, change)


def inline_reasoning(turns, rng):
    return _with_part(turns, rng, Reasoning, lambda part: [Text(f"<think>{part.text}</think>")])


def remove_reasoning(turns, rng):
    return _with_part(turns, rng, Reasoning, lambda part: [])


def toggle_flag(turns, rng):
    return _with_turn(turns, rng, _is_reply, lambda turn: replace(turn, train=turn.train is False))


def edit_call(turns, rng):
    return _with_part(turns, rng, ToolCall, lambda call: [replace(call, arguments={"port": "Pier", "n": 2})])


def rename_call(turns, rng):
    return _with_part(turns, rng, ToolCall, lambda call: [replace(call, name="boat")])


def add_call(turns, rng):
    def change(turn):
        return replace(turn, parts=(*turn.parts, ToolCall("ferry", {"port": "Pier"}, "new")))

    return _with_turn(turns, rng, _is_reply, change)


def remove_call(turns, rng):
    return _with_part(turns, rng, ToolCall, lambda call: [Text("No need.")])


def add_exchange(turns, rng):
    starts = [index for index, turn in enumerate(turns) if turn.role is Role.USER]
    if not starts:
        return None
    start = rng.choice(starts)
    return (*turns[:start], text_turn(Role.USER, "Hello."), text_turn(Role.ASSISTANT, "Hi."), *turns[start:])


def _exchanges(turns):
    starts = [index for index, turn in enumerate(turns) if turn.role is Role.USER]
    return starts[:3] if len(starts) > 2 else [*starts, len(turns)]


def delete_exchange(turns, rng):
    starts = _exchanges(turns)
    return turns[: starts[0]] + turns[starts[1] :] if len(starts) == 3 else None


def swap_exchanges(turns, rng):
    starts = _exchanges(turns)
    if len(starts) < 3 or turns[starts[2] - 1].role is not Role.ASSISTANT:
        return None
    first, second, end = starts
    return turns[:first] + turns[second:end] + turns[first:second] + turns[end:]


def change_role(turns, rng):
    if turns[0].role is not Role.SYSTEM:
        return None
    return (replace(turns[0], role=Role.USER), *turns[1:])


def set_system(turns, rng):
    if turns[0].role is Role.SYSTEM:
        return (Turn(Role.SYSTEM, (Text("You are Ada."),), None, turns[0].extra), *turns[1:])
    is_prompt = any(turn.role is Role.USER for turn in turns)
    return (text_turn(Role.SYSTEM, "You are Ada."), *turns) if is_prompt else None


def remove_system(turns, rng):
    return turns[1:] if turns[0].role is Role.SYSTEM else None


def _in_a_section(change):
    def changed(example, rng):
        for name in rng.sample(["turns", "chosen", "rejected"], 3):
            if getattr(example, name) and (turns := change(getattr(example, name), rng)):
                return replace(example, **{name: turns})
        return None

    return changed


CLOCK = function_tool({"name": "clock", "description": "The time.", "parameters": {"type": "object"}})
CHANGES = {
    change.__name__: _in_a_section(change)
    for change in (
        *(edit_text, edit_reasoning, add_reasoning, inline_reasoning, remove_reasoning, toggle_flag),
        *(edit_call, rename_call, add_call, remove_call, add_exchange, delete_exchange, swap_exchanges),
        *(change_role, set_system, remove_system),
    )
} | {
    "add_tool": lambda example, rng: replace(example, tools=(*example.tools, CLOCK)),
    "remove_tools": lambda example, rng: replace(example, tools=()) if example.tools else None,
}

"""Renders replies with the real chat templates that come with TRL, and reads the trained text back.

python -m tests.engine.inference.reply_reading.round_trip [TEMPLATE ...]
"""

import json
import sys
from collections import Counter

from soup_tui import engine
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.formats.example import Example, Kind, Role, ToolCall, text_turn
from soup_tui.engine.formats.tool_definitions import function_tool
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.inference.reply_reading import read_reply
from tests.engine.masking.conformance import CONTROL_TOKEN, tokenizer_with
from tests.tiny import TEMPLATE_FOLDER

TYPED = {
    "zip": "02134",
    "digits": "42",
    "word": "true",
    "count": -3,
    "ratio": 0.25,
    "exact": False,
    "note": None,
    "tags": ["a, b", "c"],
    "filter": {"range": {"from": 1, "to": [2.5, True]}, "first name": "Zoë"},
}
CODE = {"code": '  if a < b && c:\n\n    print("it\'s (x=1), y={2}")\\n\n', "empty": ""}
JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}


def tool(name, arguments):
    properties = {
        key: {"type": JSON_TYPES.get(type(value), "null"), "description": "A value."}
        for key, value in arguments.items()
    }
    parameters = {"type": "object", "properties": properties, "required": []}
    return function_tool({"name": name, "description": "A tool.", "parameters": parameters})


WEATHER = ToolCall("get_weather", {"city": "São Paulo"}, "call00001")
SEARCH = ToolCall("db.search-v2", TYPED, "call00002")
RUN = ToolCall("run", CODE, "call00003")
NOW = ToolCall("now", {}, "call00004")
TOOLS = tuple(tool(call.name, call.arguments) for call in (WEATHER, SEARCH, RUN, NOW))
TEXT = "It is 3 < 4, [see] `a`.\n\n- one\n- two"
REASONING = "Let me see.\n\nStill thinking."
REPLIES = {
    "text": {"text": TEXT},
    "reasoning": {"text": TEXT, "reasoning": REASONING},
    "one call": {"calls": (WEATHER,)},
    "no arguments": {"calls": (NOW,)},
    "typed and nested": {"calls": (SEARCH,)},
    "several lines": {"calls": (RUN,)},
    "parallel calls": {"calls": (WEATHER, NOW, SEARCH, RUN)},
    "text and a call": {"text": TEXT, "calls": (WEATHER,)},
    "reasoning and a call": {"reasoning": REASONING, "calls": (WEATHER,)},
    "everything": {"text": TEXT, "reasoning": REASONING, "calls": (WEATHER, RUN)},
}
SAME = "read back the same"
UNTRAINABLE = "cannot be trained with this template"
DIFFERENT = "different"


def masker_with(name):
    return engine.Masker(tokenizer_with((TEMPLATE_FOLDER / f"{name}.jinja").read_text("utf-8")))


def generated(masker, reply):
    """The prompt, and what a perfectly trained model would write after it. None if it is not trainable."""
    turns = (text_turn(Role.USER, "Well?"), reply.as_turn())
    try:
        [sequence] = masker.encode_all(Example(Kind.CHAT, turns, tools=TOOLS if reply.calls else ()))
    except RowError:
        return None
    if any(issue.blocking or issue.check in ("lost_reasoning", "lost_text") for issue in sequence.issues):
        return None
    start, end = sequence.ranges[0][0], sequence.ranges[-1][1]
    prompt = masker.tokenizer.decode(sequence.input_ids[:start])
    text = masker.tokenizer.decode(sequence.input_ids[start:end]).rstrip()
    has_stop_token = not any(issue.check == "eos_in_labels" for issue in sequence.issues)
    last_tokens = CONTROL_TOKEN.findall(text)[-1:]
    if has_stop_token and last_tokens:
        text = text.removesuffix(last_tokens[0])
    return prompt, text


def comparable(reply):
    """With the arguments as JSON, in which 1, 1.0 and true differ."""
    calls = [(call.name, json.dumps(call.arguments, sort_keys=True)) for call in reply.calls]
    return reply.text, reply.reasoning, calls, reply.leaked_tokens, reply.has_broken_call


def outcomes(name):
    """For each reply, its outcome and what was read."""
    masker = masker_with(name)
    results = {}
    for title, parts in REPLIES.items():
        wanted = ModelReply(**{"raw": "", "text": "", **parts})
        rendered = generated(masker, wanted)
        if rendered is None:
            results[title] = (UNTRAINABLE, None)
            continue
        prompt, raw = rendered
        read = read_reply(raw, stopped=True, tools=TOOLS, prompt=prompt, masker=masker)
        results[title] = (SAME if comparable(read) == comparable(wanted) else DIFFERENT, read)
    return results


def main(*names):
    counts = Counter()
    templates = Counter()
    for name in names or sorted(path.stem for path in TEMPLATE_FOLDER.glob("*.jinja")):
        results = outcomes(name)
        kinds = [kind for kind, _ in results.values()]
        counts.update(kinds)
        templates[next(kind for kind in (DIFFERENT, SAME, UNTRAINABLE) if kind in kinds)] += 1
        for title, (kind, read) in results.items():
            if kind == DIFFERENT:
                print(f"{name}, {title}: {read}")
    for kind, times in counts.most_common():
        print(f"{kind}: {times:,} replies, {templates[kind]} templates")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Properties of every transform, on every shape of row, with edits stored whole and as patches."""

import json
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soup_tui import engine
from soup_tui.engine.core.records import decode, encode
from soup_tui.engine.curation.patches import apply_patch, make_patch
from soup_tui.engine.data import bulk_changes
from soup_tui.engine.transforms import planning
from tests.support import CASES, alpaca, chat, pair, write

# Its spelling is lost by anything that decodes it and encodes it again.
UNNAMED = b'"zz_unnamed": {"price": 1.10, "big": 123456789012345678901234567890, "text": "the caf\\u00e9"}'
CHANGES = [
    {"replace": "e", "with_": 'é"\\'},
    {"replace": r"\b(\w)(\w+)", "with_": r"\2\1", "regex": True, "role": "assistant"},
    {"strip": "the", "ignore_case": True, "role": "user"},
    {"system": "Be brief."},
    {"prepend_system": "First."},
    {"remove_system": True},
    {"remove_tools": "all"},
    {"add_tools": "tools.json"},
    {"reasoning": "move"},
    {"reasoning": "restore"},
    {"reasoning": "strip"},
    {"merge_roles": True},
    {"keep_turns": 2},
    {"remove_trailing_user": True},
    {"set": "zz_new=1"},
    {"compute": "zz_length = length + 1"},
]
SHAPES = sorted(
    path for pattern in ("shape_*", "pair_*", "mask_*", "shapes/*") for path in CASES.glob(f"{pattern}.jsonl")
)


def view(path):
    return [row.raw for row in engine.open(path).rows()]


@pytest.mark.parametrize("shape", SHAPES, ids=lambda path: path.stem)
def test_undo_restores_the_bytes_and_fields_that_are_not_named_never_change(shape, monkeypatch):
    rng = random.Random(shape.name)
    monkeypatch.setattr(bulk_changes, "MAX_WHOLE_EDITS", rng.choice([0, 0, 2000]))
    Path("tools.json").write_text(json.dumps({"name": "dial", "description": "Dial.", "parameters": {}}))
    lines = [line.rstrip()[:-1] + b", " + UNNAMED + b"}" for line in shape.read_bytes().splitlines() if line]
    path = Path("data.jsonl")
    path.write_bytes(b"\n".join(lines) + b"\n")
    data = engine.open(path)
    if data.format is None or view(path) != lines:
        pytest.skip("with another column it has no known shape, or it opens as other rows")

    views = [view(path)]
    for options in rng.sample(CHANGES, 5):
        engine.transform(data, output="out.jsonl", force=True, allow_loss=True, **options)
        if engine.transform(data, apply=True, allow_loss=True, **options).applied:
            views.append(view(path))
        assert all(UNNAMED in raw for raw in views[-1]), options
        assert list(map(json.loads, views[-1])) == list(
            map(json.loads, Path("out.jsonl").read_bytes().splitlines())
        )
    for expected in views[-2::-1]:
        data.undo()
        assert view(path) == expected
    assert path.read_bytes() == b"\n".join(lines) + b"\n"


TEXTS = st.lists(
    st.sampled_from(["", " ", "\n", "a", "the long way round ", '"', "\\", "é", "😀"]), max_size=12
).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("abcd"), inner),
    max_leaves=10,
)
RECORDS = st.dictionaries(st.sampled_from("abcd"), VALUES)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(RECORDS, RECORDS, st.sampled_from(["", "\ud83d"]))
def test_a_patch_turns_its_source_into_the_new_record(old, changes, surrogate):
    old = old | {"e": surrogate}
    for new in (changes, old | changes, dict(zip("dcba", old.values(), strict=False))):
        patch = make_patch(old, new)
        result = decode(apply_patch(encode(old), patch)) if patch else old
        assert encode(result) == encode(new) or (result == new and "0.0" in repr(new))


PLAIN_ROWS = [
    lambda a, b: chat(a, b),
    lambda a, b: {"conversations": [{"from": "human", "value": a}, {"from": "gpt", "value": b}]},
    lambda a, b: alpaca(a, b, input=b, system=a),
    lambda a, b: pair(a, b, f"not {b}"),
    lambda a, b: {"question": a, "answer": b},
    lambda a, b: {"prompt": a, "completion": b},
    lambda a, b: {"text": a + b},
]


@pytest.mark.parametrize("make_row", PLAIN_ROWS)
def test_the_fast_path_for_plain_rows_agrees_with_the_general_one(make_row, monkeypatch):
    rng = random.Random(0)
    words = ["the", "cat", "user", "\n", "é"]
    path = write(
        [make_row(*(" ".join(rng.choices(words, k=3)) for _ in "ab")) | {"id": "the"} for _ in range(20)]
    )

    def outputs():
        for role in (None, "user", "assistant", "system", "chosen"):
            for options in ({"replace": "the", "with_": "a"}, {"strip": "cat|user|é", "regex": True}):
                engine.transform(path, role=role, output="out.jsonl", force=True, allow_loss=True, **options)
                yield Path("out.jsonl").read_text()

    fast = list(outputs())
    monkeypatch.setattr(planning, "edit_plain_rows", lambda _, __, general, *rows: general(*rows))
    assert fast == list(outputs()) and len(set(fast)) > 2

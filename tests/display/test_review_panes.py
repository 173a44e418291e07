"""What the panes of Review show in each view."""

import pytest

from soup_tui import engine
from soup_tui.display.document import Tone, text_of, wrap
from soup_tui.display.reading import ViewOptions
from soup_tui.display.review import candidate_panes, pair_panes, single_pane
from tests.support import chat, pair, write

LONG = "\n".join(f"line {number}" for number in range(1, 216))


def row_of(record):
    return engine.open(write([record])).row(1)


def lines(document, width=60):
    return [text_of(spans).rstrip() for spans in wrap(list(document), width)]


def tones(pane):
    return {(text, tone) for spans in wrap(pane.document, 60) for text, tone in spans}


def panes_of(chosen, rejected, prompt="**Why?**", *, blind=False, current_turn=None, **view):
    row = row_of(pair(prompt, chosen, rejected))
    return pair_panes(
        row, row.example, blind=blind, flipped=False, view=ViewOptions(**view), current_turn=current_turn
    )


def reply(text, reasoning):
    return [{"role": "assistant", "content": text, "reasoning_content": reasoning}]


def single(row, **options):
    return single_pane(row, row.example, **options)


def test_markdown_is_rendered_and_nothing_is_dim_unless_the_raw_text_is_asked_for():
    prompt, chosen, _ = panes_of("It is **so** simple.", "It is not so simple.")
    assert lines(prompt.document) == ["user       Why?"]
    assert tones(chosen) == {("It is ", Tone.PLAIN), ("so", Tone.BOLD), (" simple.", Tone.PLAIN)}
    prompt, chosen, _ = panes_of("It is **so**\u200b.", "No.", raw=True)
    assert lines([*prompt.document, *chosen.document]) == ["user       **Why?**", "It is **so**<U+200B>."]


def test_the_diff_marks_differences_in_the_raw_text_and_leaves_shared_words_plain():
    _, chosen, rejected = panes_of("the **red** fox ran", "the **grey** fox ran", diff=True)
    assert lines(chosen.document) == ["the **red** fox ran"]
    assert {span for span in tones(chosen) | tones(rejected) if span[1] is not Tone.PLAIN} == {
        ("red", Tone.ADDED),
        ("grey", Tone.REMOVED),
    }
    assert ("No", Tone.REMOVED) in tones(panes_of("Quite unrelated", "No", diff=True)[2])
    assert ("No", Tone.ADDED) in tones(panes_of("Quite unrelated", "No", diff=True, blind=True)[2])


def test_the_diff_marks_indentation_and_line_breaks():
    _, chosen, rejected = panes_of("if a:\n    b()\nc d", "if a:\nb()\nc\nd", diff=True)
    assert ("    ", Tone.ADDED) in tones(chosen)
    assert ("↵", Tone.REMOVED) in tones(rejected)


def test_long_system_prompts_reasoning_and_tool_results_are_folded():
    call = {"id": "1", "type": "function", "function": {"name": "read", "arguments": {"text": "x " * 300}}}
    messages = [
        {"role": "system", "content": LONG},
        {"role": "user", "content": "Go."},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": "word " * 1000, "tool_call_id": "1"},
        *reply(LONG, LONG),
    ]
    row = row_of({"messages": messages})
    shown = [line.strip() for line in lines(single(row, blind=False)[0].document)]
    assert shown[:4] == ["system     line 1", "line 2", "line 3", "⋯ 212 more lines"]
    markers = [line for line in shown if line.startswith("⋯")]
    assert markers == ["⋯ 212 more lines", "⋯ about 99 more lines", "⋯ 212 more lines"]
    # The call and the answer are whole.
    assert ("".join(shown).count("x"), shown.count("line 215")) == (301, 1)
    unfolded = "\n".join(lines(single(row, blind=False, view=ViewOptions(unfolded=True))[0].document))
    assert ("⋯" in unfolded, unfolded.count("line 215"), unfolded.count("word")) == (False, 3, 1000)


@pytest.mark.parametrize(
    ("chosen", "rejected", "view", "footnote"),
    [
        ("It is **4**.", "It is 4.", {}, "differs only in formatting"),
        ("- a\n- b", "* a\n* b", {}, "differs only in formatting"),
        ("It is **4**.", "It is 4.", {"raw": True}, "3 words"),
        ("It is -4.", "It is 4.", {}, "3 words"),
        ("It is 4. ", "It is\u200b 4.", {}, "differs only in white space"),
        (reply("4", LONG), reply("4", LONG + "!"), {}, "differs only in folded text"),
        (reply("4", LONG), reply("4", LONG + "!"), {"unfolded": True}, "432 words"),
        (reply("4", LONG), reply("5", LONG + "!"), {}, "432 words"),
        (reply("`4`", LONG), reply("4", LONG + "!"), {}, "differs only in formatting and folded text"),
        ("**a** b\n\n" * 3000, "a b\n\n" * 3000, {}, "differs only in symbols"),
        ("same", "same", {}, "1 word"),
    ],
    ids=range(11),
)
def test_the_footnote_names_a_difference_that_cannot_be_seen(chosen, rejected, view, footnote):
    prompt = [{"role": "user", "content": "2 + 2?"}]
    assert [text_of(pane.footnote) for pane in panes_of(chosen, rejected, prompt, **view)[1:]] == [
        footnote
    ] * 2


def test_candidates_are_numbered_in_display_order_apart_from_their_ranks():
    row = row_of({"prompt": "Q", "candidates": ["one", "**two**", "two"]})
    _, listed, current = candidate_panes(row, row.example, [2, 0, 1], 2, [0])
    assert lines(listed.document) == [" 1. two", " 2. #1 one", "▌3. **two**"]
    assert (lines(current.document), current.title) == (["two"], "3 of 3")
    assert text_of(current.footnote) == "like 1. but for formatting"


def test_the_current_turn_is_marked_and_its_pane_opens_at_it():
    record = chat("Q1", "A1", "Q2", "A2")
    [alone] = single(row_of(record), blind=False, current_turn=3)
    assert lines(alone.document) == ["user       Q2", "▸assistant A2"]
    prompt = panes_of("yes", "no", record["messages"][:3], current_turn=1)[0]
    row = row_of({"prompt": record["messages"][:3], "candidates": ["yes", "no"]})
    candidates_prompt = candidate_panes(row, row.example, [0, 1], 0, [], current_turn=1)[0]
    for pane in (prompt, candidates_prompt):
        assert lines(pane.earlier) == ["user       Q1"]
        assert lines(pane.document)[:2] == ["▸assistant A1", "user       Q2"]
        assert ("▸assistant", Tone.CURRENT) in tones(pane)


def test_step_labels_and_loss_flags_stay_visible():
    steps = row_of({"prompt": "Q", "completions": ["right", "wrong"], "labels": [True, False]})
    assert lines(single(steps, blind=False, current_turn=2)[0].document)[-1] == "▸step      ✗ wrong"
    record = chat("Q1", "A1", "Q2", "A2")
    record["messages"][1]["weight"] = 0
    shown = lines(single(row_of(record), blind=False)[0].document)
    assert shown[1:3] == ["assistant  (not trained)", "           A1"]

"""Conversations in trees, exports, lists and agent trajectories."""

import json
import random

import pytest

from soup_tui import engine
from soup_tui.engine.data.row import Row
from tests.support import chat, read, write


def texts(source):
    return [[turn.text for turn in row.example.turns] for row in engine.open(source).rows() if row.usable]


def turns(record):
    return [(turn.role, turn.text) for turn in Row.of(record).example.turns]


def checks(path):
    return {finding.check: list(finding.rows) for finding in engine.validate(path).findings}


def prompt(text, *replies, **fields):
    return {"role": "prompter", "text": text, "replies": list(replies), **fields}


def reply(text, rank, *replies, **fields):
    return {"role": "assistant", "text": text, "rank": rank, "replies": list(replies), **fields}


def flat(message, parent=None):
    columns = {"message_id": message["text"], "parent_id": parent, "deleted": False, "rank": None}
    own = columns | {name: value for name, value in message.items() if name != "replies"}
    return [own, *(row for child in message["replies"] for row in flat(child, message["text"]))]


TREE = prompt(
    "Q",
    reply("unranked", None),
    reply("worse", 3),
    reply("deleted", 0, deleted=True),
    reply("spam", 1, review_result=False),
    reply(
        "best",
        2,
        prompt("unanswered"),
        prompt("short", reply("brief", 0)),
        prompt("R", reply("B", 0, prompt("S", reply("C", None, prompt("last"))))),
    ),
)
BEST = ["Q", "best", "R", "B", "S", "C"]


def test_a_tree_is_read_along_its_best_replies_and_says_what_is_left_out():
    path = write([{"prompt": TREE}, {"prompt": TREE, "tree_state": "halted_by_moderator"}])
    assert texts(path) == [BEST]
    assert {finding.reason for finding in engine.validate(path).findings} == {
        "the tree's state is halted_by_moderator",
        "replies other than the best-ranked are left out",
        "messages that are empty, were deleted or failed review are left out",
        "other or unanswered follow-ups are left out",
    }


def test_real_trees_open_as_conversations(shared):
    result = engine.validate(shared / "data/samples/oasst_en_100_tree.jsonl.gz")
    assert (result.kind, result.usable) == ("chat", 100)


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "parquet"])
def test_flat_messages_give_the_same_conversation_in_any_order_and_file_type(suffix):
    rows = flat(TREE)
    random.Random(0).shuffle(rows)
    engine.export(engine.open(write(rows), format="none"), output=f"messages.{suffix}", allow_loss=True)
    assert texts(f"messages.{suffix}") == [BEST]
    assert engine.validate(engine.open(f"messages.{suffix}", format="oasst")).usable == 1


def test_flat_messages_may_have_a_spreadsheets_headings():
    rows = [{name.replace("_", " ").title(): value for name, value in row.items()} for row in flat(TREE)]
    assert texts(write(rows)) == [BEST]


def test_flat_messages_that_reach_no_root_are_reported():
    orphan = flat(reply("orphan", 0, prompt("child")), "gone")
    cycle = flat(prompt("x", reply("y", 0)), "y")
    path = write([*orphan, *cycle, *flat(TREE), "{broken"])
    assert texts(path) == [BEST]
    assert checks(path) == {"unread_messages": [1], "invalid_json": [2], "broken_tree": [3, 4]}


def test_a_branch_past_the_nesting_limit_is_refused():
    rows = [
        {"message_id": n, "parent_id": n - 1 or None, "role": "prompter", "text": "Q"} for n in range(1, 3000)
    ]
    assert checks(write([*rows, *flat(TREE)]))["record_depth"] == [1]


def test_decisions_on_single_messages_shape_their_tree():
    path = write(flat(prompt("Q", reply("A", 0, prompt("More?")), reply("B", 1))))
    messages = engine.open(path, format="plaintext")
    messages.drop(2)
    messages.edit(1, messages[0] | {"text": "R"})
    engine.convert(path, to="chatml", output="out.jsonl")
    assert read("out.jsonl") == [chat("R", "B")]


def test_an_edited_message_stops_a_conversion_only_if_the_file_changes_it_too():
    text = "Stand the basil in a glass of water, out of the fridge"
    path = write(flat(prompt("Q", reply(text, 0))))
    messages = engine.open(path, format="plaintext")
    messages.edit(2, messages[1] | {"text": f"{text}."})
    assert engine.convert(path, to="chatml", output="out.jsonl").passed
    write(flat(prompt("Q", reply(f"{text} door", 0))))
    with pytest.raises(engine.GateError, match="single messages"):
        engine.convert(path, to="chatml", output="again.jsonl")
    engine.relink(engine.open(path, format="plaintext"), dismiss=True)
    assert engine.convert(path, to="chatml", output="again.jsonl").passed


def node(role, content, **fields):
    content = {"content_type": "text", "parts": [content]} if isinstance(content, str) else content
    return {"author": {"role": role}, "content": content, **fields}


def chatgpt(*messages):
    nodes = {
        f"n{n}": {"parent": f"n{n - 1}" if n else None, "message": message}
        for n, message in enumerate([None, *messages])
    }
    return {"current_node": f"n{len(messages)}", "mapping": nodes}


def test_a_chatgpt_export_follows_the_current_node():
    record = chatgpt(node("user", "Q"), node("assistant", "A"))
    record["mapping"]["later"] = {"parent": "n1", "message": node("assistant", "Regenerated.")}
    assert turns(record) == turns(chat("Q", "A"))
    assert turns(record | {"current_node": None}) == turns(chat("Q", "Regenerated."))


def test_only_what_chatgpt_wrote_is_in_its_replies():
    hidden = {"metadata": {"is_visually_hidden_from_conversation": True}}
    image = {"content_type": "image_asset_pointer", "asset_pointer": "file-service://1"}
    record = chatgpt(
        node("system", "", **hidden),
        node("user", {"content_type": "user_editable_context", "user_instructions": "Be brief."}, **hidden),
        node("user", {"content_type": "multimodal_text", "parts": [image, "Q"]}),
        node("assistant", {"content_type": "model_editable_context", "model_set_context": "Likes tea."}),
        node("assistant", "Hidden.", **hidden),
        node("assistant", {"content_type": "thoughts", "thoughts": [{"content": "Hmm."}]}),
        node("assistant", {"content_type": "reasoning_recap", "content": "Thought for 2s"}),
        node("assistant", {"content_type": "code", "text": "2 + 2"}, recipient="python"),
        node("tool", {"content_type": "execution_output", "text": "4"}, **hidden),
        node("assistant", "It i", metadata={"finish_details": {"type": "interrupted"}}),
        node("user", "Go on."),
        node("assistant", "It is 4."),
        node("user", "Thanks."),
    )
    example = Row.of(record).example
    assert [turn.text for turn in example.turns] == ["Be brief.", "Q", "", "4", "It i", "Go on.", "It is 4."]
    system, _, call, result, stopped, *_ = example.turns
    assert (system.role, result.role, stopped.train) == ("system", "tool", False)
    assert (call.reasoning, call.calls[0].name, call.calls[0].arguments) == (
        "Hmm.",
        "python",
        {"input": "2 + 2"},
    )
    assert [media.source for media in example.media] == ["file-service://1"]
    assert len(example.issues) == 3


@pytest.mark.parametrize(
    ("parent", "reason"), [("n2", "cycle"), ("gone", "does not hold"), ([1], "does not hold")]
)
def test_a_broken_export_gets_a_reason(parent, reason):
    record = chatgpt(node("user", "Q"), node("assistant", "A"))
    record["mapping"]["n1"]["parent"] = parent
    [issue] = Row.of(record).issues
    assert issue.check == "broken_tree"
    assert reason in issue.reason


def claude(*blocks):
    attached = [{"extracted_content": "Notes."}]
    return {
        "chat_messages": [
            {"uuid": "q", "sender": "human", "text": "Q", "attachments": attached},
            {"uuid": "old", "parent_message_uuid": "q", "sender": "assistant", "text": "Retried."},
            {"uuid": "new", "parent_message_uuid": "q", "sender": "assistant", "content": list(blocks)},
        ]
    }


def test_a_claude_export_keeps_tool_results_out_of_its_replies():
    record = claude(
        {"type": "thinking", "thinking": "Hmm."},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "name": "search", "input": {"query": "tides"}},
        {"type": "tool_result", "content": [{"type": "text", "text": "Found."}]},
        {"type": "text", "text": "A"},
    )
    assert turns(record) == [
        ("user", "Notes.\n\nQ"),
        ("assistant", "Looking."),
        ("tool", "Found."),
        ("assistant", "A"),
    ]


def test_one_claude_conversation_in_a_file_is_one_row():
    assert texts(write([claude({"type": "text", "text": "A"})], "chat.json")) == [["Notes.\n\nQ", "A"]]


def test_an_ultrachat_list_starts_with_the_user_and_ends_on_a_reply():
    path = write([{"data": ["Why?", "So."]}, {"data": ["Hi", "Hello", "Bye"]}])
    assert texts(path) == [["Why?", "So."], ["Hi", "Hello"]]


@pytest.mark.parametrize(
    "record",
    [
        {"data": ["red", "green"]},
        {"data": ["The tide rose at dawn.", "The boats went out."]},
        {"data": ["Why are there tides?", "What causes tides?"]},
        {"data": ["Why are there tides?", "The Moon."], "label": 1},
    ],
)
def test_other_lists_of_texts_are_not_conversations(record):
    assert engine.open(write([record])).format is None


def swe(role, content, **fields):
    return {"role": role, "content": content, "agent": "main", "message_type": "action", **fields}


HISTORY = [
    swe("system", "S"),
    swe("user", "demo task", is_demo=True),
    swe("assistant", "demo action", is_demo=True),
    swe("user", "Q"),
    swe("assistant", "ls", thought="", action="ls"),
    swe("assistant", "summary", agent="summarizer"),
    swe("user", "a.py"),
    swe("assistant", "submit"),
]


def masked(trained):
    steps = [
        ("user", "Q", False),
        ("ai", "rm", False),
        ("ai", "ls", True),
        ("user", "a.py", False),
        ("ai", "submit", True),
    ]
    system = {"role": "system", "text": None, "system_prompt": "S", "mask": not trained}
    others = [{"role": role, "text": text, "mask": is_trained == trained} for role, text, is_trained in steps]
    return {"trajectory": [system, *others]}


@pytest.mark.parametrize(
    "record", [{"history": HISTORY}, {"messages": json.dumps(HISTORY)}, masked(True), masked(False)]
)
def test_only_the_agents_own_actions_are_trained(record):
    system, *others = Row.of(record).example.turns
    assert (system.role, system.text) == ("system", "S")
    assert [turn.text for turn in others if turn.role == "assistant" and turn.train is not False] == [
        "ls",
        "submit",
    ]


def test_a_folder_of_traj_files_has_a_row_for_each(tmp_path):
    for name in "ab":
        trajectory = {
            "trajectory": [{"action": "ls"}],
            "history": [swe("user", name), swe("assistant", "ls")],
        }
        write([json.dumps(trajectory, indent=2)], f"runs/{name}/{name}.traj")
    assert texts("runs") == [["a", "ls"], ["b", "ls"]]
    assert texts("runs/a/a.traj") == [["a", "ls"]]


SHAPES = {
    "tree": lambda question, answer: [{"prompt": prompt(question, reply(answer, 0))}],
    "flat": lambda question, answer: flat(prompt(question, reply(answer, 0))),
    "chatgpt": lambda question, answer: [chatgpt(node("user", question), node("assistant", answer))],
    "claude": lambda question, answer: [
        {"chat_messages": [{"sender": "human", "text": question}, {"sender": "assistant", "text": answer}]}
    ],
    "ultrachat": lambda question, answer: [{"data": [question, answer]}],
    "swe-agent": lambda question, answer: [{"history": [swe("user", question), swe("assistant", answer)]}],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_curated_exported_and_converted(shape):
    pairs = [("Tides?", "The Moon."), ("Mail?", "Write to jo@quillby.org"), ("Wind?", "The Sun.")]
    path = write([row for pair in pairs for row in SHAPES[shape](*pair)])
    engine.open(path).drop(1)
    engine.pii(path, redact=True, apply=True)
    write([row for pair in reversed(pairs) for row in SHAPES[shape](*pair)])
    expected = [["Wind?", "The Sun."], ["Mail?", "Write to [EMAIL]"]]
    for suffix in ("jsonl", "parquet", "csv"):
        engine.export(path, output=f"out.{suffix}", allow_loss=suffix == "csv")
        assert texts(f"out.{suffix}") == expected
    engine.convert(path, to="chatml", output="chats.jsonl")
    assert [row["messages"] for row in read("chats.jsonl")] == [chat(*pair)["messages"] for pair in expected]

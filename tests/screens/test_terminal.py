import base64
import json
import os
import re
import subprocess
import sys
import time

import psutil
import pytest

from soup_tui import engine
from soup_tui.engine.core.files import config_file
from tests.servers import NUMBERED, example_about
from tests.support import pair, read, sums, write
from tests.terminals import on_a_terminal


def configure(text):
    config_file().parent.mkdir(parents=True, exist_ok=True)
    config_file().write_text(text)


def test_keys_and_theme_come_from_the_config():
    configure("theme: soup-light\nkeys:\n  drop: [ctrl+x, z]\n  copy-command: Y\n")
    with on_a_terminal(path := write(sums(3)), COLORTERM="truecolor") as session:
        assert b"48;2;252;251;248" in session.press("", "ctrl+x drop")
        session.press("dz", "1 dropped")
        copied = re.search(rb"\x1b]52;c;(.*?)\x07", session.press("Y", "copied"))[1]
    assert len(engine.open(path)) == 2
    assert base64.b64decode(copied).startswith(b"soup-tui data decide data.jsonl")


@pytest.mark.parametrize("action", ["spare", "keep both"])
def test_an_action_is_remapped_by_its_documented_name_or_its_label(action):
    configure(f"keys:\n  {action}: z\n")
    with on_a_terminal(write(sums(1) * 2), COLUMNS="120") as session:
        session.press("", "1 of 2")
        session.press("5", "is a copy of row")
        session.press("z", "marked as not a duplicate")


@pytest.mark.slow
def test_the_keys_of_newer_actions_give_way_to_the_users_own():
    configure("keys: {tools: 7, history: 8, redo: R, model: D}")
    with on_a_terminal(write(sums(1)), COLUMNS="120") as session:
        session.press("", "1 of 1")
        session.press("7", "augment")
        f1 = "\x1bOP"
        session.press(f1, "no run to evaluate")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("theme: pink", "soup-light"),
        ("keys: {dorp: z}", "did you mean drop?"),
        ("keys: {drop: x}", "x is the key of both drop and export"),
        ("keys: {drop: j}", "j is the key of both drop and next"),
        ("keys: {drop: []}", "drop has no key"),
        ("keys: {drop: control-z}", "control-z is not a key"),
        ("colours: dark", "has no setting colours"),
    ],
)
def test_an_error_in_the_config_is_named(config, message):
    configure(config)
    with on_a_terminal(write(sums(1)), COLUMNS="400") as session:
        session.press("", message)
        assert session.process.wait(30) == 3


@pytest.mark.slow
def test_without_colour_it_sends_none_and_an_idle_app_sends_nothing():
    with on_a_terminal(write(sums(30)), NO_COLOR="1") as session:
        drawn = session.press("", "1 of 30")
        for keys, awaited in (("6", "dry run"), ("7", "no run to evaluate"), ("8", "augment")):
            drawn += session.press(keys, awaited)
            while more := session.drawn_within(2.5):  # It fails by the time limit if that never ends.
                drawn += more
    assert not re.search(rb"[\[;][34]8;[25];", drawn)


@pytest.mark.slow
def test_a_hang_up_loses_no_verdict_and_leaves_no_worker():
    path = write(pair(f"Question {n} " * 30, f"Good {n} " * 50, f"Bad {n} " * 50) for n in range(20_000))
    with on_a_terminal(path) as session:
        session.press("", "Question 1")
        session.press("4", "reviewed")
        session.press("as", "row 3")
        session.press("5", "dedup")
        assert psutil.Process(session.process.pid).children()
        assert session.hang_up() == []
    assert engine.open(path)[1]["chosen"].startswith("Bad")


@pytest.mark.slow
def test_bash_completes_commands_flags_and_choices():
    lines = [
        "dat",
        "data ded",
        "data dedup x --thr",
        "data from-traces --to ''",
        "runs fo",
        "--mod",
        "data dedup ''",
    ]
    script = (
        f'soup-tui() {{ "{sys.executable}" -m soup_tui "$@"; }}; eval "$(soup-tui completion bash)"\n'
        + "".join(
            f"COMP_WORDS=(soup-tui {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); "
            f'_soup_tui soup-tui "${{COMP_WORDS[COMP_CWORD]}}"; echo "${{COMPREPLY[@]}}"\n'
            for line in lines
        )
    )
    write([], "data.jsonl")
    offered = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=os.environ).stdout
    assert offered.splitlines() == [
        "data data.jsonl",
        "dedup",
        "--threshold",
        "dpo kto",
        "follow",
        "--model",
        "",
    ]


def test_a_generation_that_loses_its_terminal_writes_the_rows_that_it_has(serve):
    server = serve(lambda asked: time.sleep(0.05) or example_about(asked))
    with on_a_terminal(
        "data", "generate", "-r", json.dumps(NUMBERED), "-n", 9000, *server.flags()
    ) as session:
        session.press("", "left")
        assert session.hang_up() == []
    assert len(read("generated.jsonl")) == len(server.asked)

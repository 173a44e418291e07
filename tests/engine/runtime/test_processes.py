import os
import signal
import socket
import sys
import threading
import time
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.core.errors import CancelledError
from soup_tui.engine.core.staging import staged
from soup_tui.engine.runtime import batch_map
from soup_tui.engine.runtime.child_process import Child
from soup_tui.engine.runtime.process_group import ProcessGroup, rendezvous_on_loopback
from tests.support import alpaca, write


def test_an_error_in_a_child_reaches_the_parent_and_the_child_goes_on():
    with Child() as child:
        with pytest.raises(engine.SoupError, match="ValueError: invalid literal"):
            child.call(int, "x")
        assert child.call(int, "7") == 7


def test_a_child_that_is_killed_is_explained():
    with Child() as child, pytest.raises(engine.SoupError, match="was killed"):
        child.call(os.kill, child.call(os.getpid), signal.SIGKILL)


def test_closing_a_child_cancels_its_call():
    child = Child()
    threading.Timer(0.3, child.close).start()
    with pytest.raises(CancelledError):
        child.call(time.sleep, 60)


def test_several_processes_give_the_result_of_one(monkeypatch):
    data = engine.open(
        write(["{broken" if n % 999 == 0 else alpaca(f"q{n % 3000}", "a") for n in range(7000)])
    )
    alone = engine.validate(data).to_json(), engine.dedup(data).to_json()
    monkeypatch.setattr(batch_map, "_BYTES_PER_PROCESS", 1000)
    monkeypatch.setattr(batch_map, "cores", lambda: 2)
    assert (engine.validate(data).to_json(), engine.dedup(data).to_json()) == alone


def test_a_failed_write_leaves_the_old_file_and_no_other():
    Path("out").write_text("old")
    with pytest.raises(OSError, match="full"), staged(Path("out")) as file:
        file.write(b"new")
        raise OSError("full")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"out": "old"}


def test_no_other_program_can_take_the_port_before_rank_0_serves_on_it(tmp_path):
    program = """
import socket, sys
from soup_tui.engine.runtime.process_group import inherited_listener
if (listener := inherited_listener()) is not None:
    with open(sys.argv[1], "a") as file:
        print(socket.socket(fileno=listener).getsockname()[1], file=file)
"""
    with rendezvous_on_loopback(2) as rendezvous:
        with pytest.raises(OSError, match="in use"):
            socket.create_server((rendezvous.address, rendezvous.port))
        group = ProcessGroup([sys.executable, "-c", program, str(tmp_path / "ports")], rendezvous, range(2))
        assert group.wait() == 0
    assert (tmp_path / "ports").read_text().split() == [str(rendezvous.port)]

import errno
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from soup_tui.engine.runtime import lock
from tests.nodes import on_another_node

pytestmark = pytest.mark.usefixtures("quick_heartbeat")
HOUR = 3600


@pytest.fixture
def path(tmp_path):
    return tmp_path / ".lock"


def test_a_lock_on_another_node_is_held_until_it_is_released(path):
    with on_another_node():
        held = lock.take(path)
    assert (lock.is_held(path), lock.take(path), lock.holder(path).host) == (True, None, "gpu07")
    held.close()
    assert not lock.is_held(path)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("skew", [-5 * HOUR, 5 * HOUR])
def test_a_wrong_clock_neither_kills_the_living_nor_keeps_the_dead(path, monkeypatch, skew):
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() + skew)
    with on_another_node():
        living = lock.take(path)
        dead = lock.take(Path("other"))
    dead.heartbeat.stop()
    time.sleep(0.03)
    assert (lock.is_held(path), lock.take(path)) == (True, None)
    assert not lock.is_held(Path("other"))
    living.close()


def test_a_silent_holder_is_taken_for_dead_after_a_while(path, monkeypatch):
    with on_another_node():
        lock.take(path).heartbeat.stop()
    assert lock.is_held(path)
    monkeypatch.setattr("soup_tui.engine.runtime.heartbeat.TIMEOUT_SECONDS", 0.01)
    time.sleep(0.05)
    with lock.take(path) as taken:
        assert lock.heartbeat_files(path) == [taken.heartbeat.path]


def test_a_holder_that_was_killed_on_this_machine_is_dead_without_a_timeout(path):
    lock.take(path).leave_to_child()
    assert not lock.is_held(path)
    lock.take(path).close()
    assert lock.heartbeat_files(path) == []


def test_deleting_the_locked_file_does_not_free_the_lock(path):
    with lock.take(path):
        path.unlink()
        assert (lock.is_held(path), lock.take(path)) == (True, None)


def test_a_holder_learns_that_its_lock_was_taken_over(path):
    lost = threading.Event()
    with lock.take(path) as held:
        held.heartbeat.on_lost = lost.set
        held.heartbeat.path.unlink()
        assert lost.wait(5)


def test_on_a_disk_with_no_locks_two_contenders_never_both_win(path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)
    with ThreadPoolExecutor(4) as threads:
        for _ in range(5):
            winners = list(filter(None, threads.map(lock.take, [path] * 4)))
            assert len(winners) <= 1
            for winner in winners:
                winner.close()
    with lock.take(path):
        assert lock.is_held(path)

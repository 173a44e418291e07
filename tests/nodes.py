"""Another node of a cluster, which shares our disk but not our locks."""

from contextlib import contextmanager
from unittest.mock import patch


@contextmanager
def on_another_node():
    with patch("socket.gethostname", return_value="gpu07"), patch("fcntl.flock"):
        yield

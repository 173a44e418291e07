import pytest

from soup_tui import engine
from tests.evaluation import InlineProcess
from tests.model_server import ServedModel


@pytest.fixture(autouse=True)
def inline_process(monkeypatch):
    monkeypatch.setattr("soup_tui.engine.serving.commands.verify.ModelProcess", InlineProcess)


@pytest.fixture
def verify(serve):
    """`verify(run, folder, **faults)` checks the run against a server of the model in that folder."""

    def check(run, folder=None, *, options=None, **faults):
        server = serve(ServedModel(folder or run.folder, **faults))
        quick = {"limit": 3, "max_tokens": 12} | (options or {})
        return engine.verify(run=str(run.folder), provider="server", base_url=server.url, **quick)

    return check

"""A run is exported and served by real programs. It passes, and each fault that is put in is named."""

import re
from pathlib import Path

import pytest

from soup_tui import engine
from tests.real_servers import llama_server, ollama_server, program

pytestmark = pytest.mark.slow

ONE_THREAD = ("--threads", "1")


@pytest.fixture
def exported(cli, classifier_run):
    """The GGUF file of an export for Ollama."""
    program("ollama")
    shown = cli("export", "run", "--format", "ollama", "-o", "export")
    assert shown.code == 0, shown.err
    return next(Path("export").glob("*.gguf")).absolute()


def causes(url, **options):
    result = engine.verify(run="run", provider="server", base_url=url, limit=3, max_tokens=12, **options)
    return [finding.check for finding in result.findings]


def test_ollama_and_llama_server(exported, tmp_path):
    modelfile = Path("export/Modelfile").read_text() + "\nPARAMETER num_thread 1\n"
    modelfiles = {
        "right": modelfile,
        "missing_template": f"FROM {exported}\nTEMPLATE {{{{ .Prompt }}}}\nPARAMETER num_thread 1\n",
        "doubled_bos": re.sub('TEMPLATE "+', r"\g<0><s>", modelfile),
        "wrong_stop_token": modelfile + "PARAMETER stop i\n",
    }
    with ollama_server(tmp_path) as ollama:
        for name, text in modelfiles.items():
            Path("export/Changed").write_text(text)
            ollama.create(name, Path("export/Changed").absolute())
            assert causes(ollama.url, model=name) == ([] if name == "right" else [name])

    flags = {
        None: (),
        "doubled_bos": ("--override-kv", "tokenizer.ggml.add_bos_token=bool:true"),
        "wrong_stop_token": ("--ignore-eos",),
    }
    for cause, fault in flags.items():
        with llama_server(exported, tmp_path, *ONE_THREAD, *fault) as url:
            assert causes(url) == ([cause] if cause else [])

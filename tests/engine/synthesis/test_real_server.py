import pytest

from soup_tui import engine
from tests.real_servers import transformers_server
from tests.support import SMOLLM2, read

pytestmark = pytest.mark.slow


@pytest.fixture
def served(smollm2, tmp_path):
    with transformers_server(SMOLLM2, tmp_path, "--dtype", "float32") as url:
        yield {"provider": "server", "base_url": url, "model": SMOLLM2, "concurrency": 1}


def test_a_recipe_runs_against_transformers_serve(served, tmp_path):
    (tmp_path / "prompts.jsonl").write_text('{"prompt": "What is the capital of France?"}\n')
    (tmp_path / "r.yaml").write_text(
        "nodes: [{name: a, kind: seed, config: {path: prompts.jsonl}}, "
        "{name: reply, kind: llm_text, config: {prompt: '{prompt} Answer in one sentence.'}}]\nedges: "
        "[[a, reply]]"
    )
    engine.recipe("r.yaml", execute=True, output="out", temperature=0, max_tokens=60, **served)
    assert "Paris" in read("out/reply.jsonl")[0]["reply"]

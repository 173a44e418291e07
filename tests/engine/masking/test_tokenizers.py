import json
from importlib.util import find_spec
from pathlib import Path

import pytest

from soup_tui import engine
from tests.support import chat
from tests.tiny import CHATML, build_tokenizer


def test_a_template_that_only_the_processor_reads_is_found():
    tokenizer = build_tokenizer()
    tokenizer.chat_template = None
    tokenizer.save_pretrained("model")
    assert not engine.Masker("model").has_template

    Path("model/chat_template.json").write_text(json.dumps({"chat_template": CHATML}))
    assert engine.Masker("model").encode(chat("Q", "A")).text.endswith("assistant\nA<|im_end|>\n")

    Path("model/chat_template.json").write_text("[]")
    with pytest.raises(engine.InputError, match="holds no chat_template"):
        engine.Masker("model")


@pytest.mark.skipif(bool(find_spec("tiktoken")), reason="the packages that convert it are installed")
def test_a_vocabulary_that_needs_converting_names_the_packages():
    Path("model").mkdir()
    Path("model/tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    Path("model/tokenizer.model").write_bytes(b"\n\x0e")
    with pytest.raises(engine.InputError, match="pip install sentencepiece protobuf"):
        engine.Masker("model")

"""What an export reports about a GGUF file, or about a folder that Ollama will convert to one."""

from soup_tui.engine.checks.check import Check, Stage

CHECKS = (
    Check("gguf_tokenizer", "a GGUF file may not tokenize text as its run did", Stage.NOTICE),
    Check("gguf_stop_tokens", "a GGUF file cannot hold all of a run's stop tokens", Stage.NOTICE),
    Check(
        "gguf_architecture", "a GGUF file that Ollama converted may not run as its model does", Stage.NOTICE
    ),
    Check("ollama_import", "Ollama may refuse or misread an exported folder", Stage.NOTICE),
)

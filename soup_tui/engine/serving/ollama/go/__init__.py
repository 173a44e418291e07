"""Go's template language as Ollama uses it: writing a template, and evaluating one without Ollama."""

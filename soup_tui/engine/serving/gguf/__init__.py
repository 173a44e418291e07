"""Converts a transformers folder to GGUF, with llama.cpp's converter or Ollama's."""

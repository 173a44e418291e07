"""Writes a Modelfile with which Ollama prompts a model as it was trained."""

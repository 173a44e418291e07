"""The commands. They parse, call the engine, print, and return an exit code."""

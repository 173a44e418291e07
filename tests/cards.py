"""Runs the example on a model card."""

import contextlib
import io
import re
from pathlib import Path


def run_example(folder, question=None):
    """What the card's Python example prints, when it is run in the card's folder."""
    [code] = re.findall(r"```python\n(.*?)```", Path(folder, "README.md").read_text("utf-8"), re.DOTALL)
    if question:
        code = code.replace("Your question", question)
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code.replace("max_new_tokens=256", "max_new_tokens=12"), {})
    return printed.getvalue().strip()

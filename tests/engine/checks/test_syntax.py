"""Code and JSON in replies that do not parse."""

import warnings
from pathlib import Path

import pytest

from tests.engine.checks.rules import explanation, marks, with_system
from tests.support import chat, pair

BROKEN = "def double(n)\n    return n * 2"


def fenced(code, language="python"):
    return f"```{language}\n{code}\n```"


def python_marks(reply, prompt="Write it in Python."):
    return marks("python_syntax", chat(prompt, reply))


def json_marks(reply, prompt="Answer in JSON."):
    return marks("json_syntax", chat(prompt, reply))


@pytest.mark.parametrize(
    "code",
    [
        BROKEN,
        "def double(n):\nreturn n * 2",
        "def total(items):\n for item in items:\n print(item)",
        "print('hello'",
        "print('a\nb')",
        'print(f"Hello {name")',
        "x = [1, 2, 3\nprint(x)",
        "x = 1\nif x = 1:\n    print(x)",
        "for item in items\n    print(item)",
        "if a:\n    b()\nelse if c:\n    d()",
        "x = 1\n// Output: one and only one",
        "class Ferry\n    pass",
        "import os\nname = “Brindle”",
        "import os\n!pip install tides\nos.getcwd())",
        "count = 0\nwhile True:\n    count++",
    ],
)
def test_broken_python_is_found_with_a_label_or_a_prompt_that_asks_for_it(code):
    assert python_marks(f"Here it is:\n\n{fenced(code)}\n\nThat is all.", "Write it.")
    assert python_marks(fenced(code, ""))
    assert python_marks(code)


def test_the_line_is_highlighted_and_the_parser_is_quoted():
    row = chat("Write it.", fenced(f"import os\n{BROKEN}"))
    assert marks("python_syntax", row) == ["def double(n)"]
    assert explanation("python_syntax", row) == "Python says of line 2 of the code: expected ':'."


@pytest.mark.parametrize(
    "code",
    [
        ">>> double(2)\n4",
        "In [1]: x = 2\nOut[1]: 2",
        "%matplotlib inline\nimport os\n!pip install tides",
        "%%bash\nexport A=1\nls -l $A",
        "files = !ls\nprint(files)",
        "import os\nos.getcwd?",
        "pip install tides",
        "    x = 1\n    return x",
        "        x = 1\n    return x",
        "elif x:\n    y = 1",
        "try:\n    x = f()",
        "'port': 'Brindle',\n'time': f(),",
        "def double(n: int) -> int:",
        "def double(n)",
        "sorted(iterable, /, *, key=None)",
        "range([start,] stop[, step])",
        "def double(n):\n    # Your code here\n\nprint(double(2))",
        "class Ferry:\n    def sail(self):\n    def dock(self):\n        pass",
        "f(a=1, ...)",
        "ports = {\n    'a': 1,\n    ...\n}",
        "key = <your key>",
        "key = # your key\nprint(key)",
        "print 'hello'",
        "try:\n    f()\nexcept ValueError, error:\n    g()",
        "os.chmod(path, 0755)",
        "type Pair = tuple[int, int]\nx = 1",
        "def first[T](items: list[T]) -> T:\n    return items[0]",
        'print(f"{row["port"]}")',
        "print(f\"{'\\n'.join(lines)}\")",
        'page = t"Hello {name}"',
        "print(double(2))\nOutput: it's 4",
        "x = 2\ndouble(x) => 4",
        "const x = f(1);\nif (x) {\n  g();\n}",
        "def double(n)\n  n * 2\nend",
        "def double(int n):\n    return n * 2",
        "- x = 1\n+ x = 2\nprint(x)",
        "if x = 1:  # SyntaxError\n    pass",
    ],
)
def test_what_was_never_meant_to_parse_is_no_fault(code):
    assert not python_marks(fenced(code))
    assert not python_marks(code)


def test_a_block_in_a_list_is_dedented():
    assert not python_marks("1. Run this:\n   ```python\n   x = 1\n   print(x)\n   ```")
    assert python_marks("1. Run this:\n   ```python\n   x = 1\n   print(x\n   ```")


def test_code_that_is_quoted_or_shown_as_wrong_is_no_fault():
    assert not python_marks(f"You wrote:\n{fenced(BROKEN)}", f"What is the matter?\n{BROKEN}")
    assert not python_marks(f"This raises a SyntaxError:\n{fenced(BROKEN)}")
    assert not python_marks(f"{fenced(BROKEN)}\nThis won't work.")
    assert not python_marks(fenced(BROKEN), "Write a function with a syntax error.")
    assert python_marks(f"Here is the corrected code, with the missing line:\n{fenced(BROKEN)}")


def test_a_completion_of_the_prompts_code_is_no_fault():
    assert not python_marks("    return n * 2\n", "# Python\ndef double(n):\n")
    assert not python_marks("end='')\nx = 1", "# Python\nprint(1, ")


def test_unlabelled_text_is_parsed_only_if_it_is_plainly_python():
    assert not python_marks(BROKEN, "Write it in Ruby.")
    assert not python_marks("O(n^2), due to the nested loops.")
    assert python_marks("def double(n):\nreturn n * 2", "Write a function.")


def test_only_trained_and_closed_code_is_parsed():
    assert not marks("python_syntax", pair("Write it.", fenced("x = 1"), fenced(BROKEN)))
    assert marks("python_syntax", pair("Write it.", fenced(BROKEN), fenced("x = 1")))
    assert not python_marks("```python\nprint(1,")


def test_parsing_runs_nothing_and_warns_of_nothing():
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert not python_marks(fenced("open('made', 'w')\npattern = '\\d'\nx = 1if y else 2"))
    assert not caught
    assert not Path("made").exists()


@pytest.mark.parametrize(
    "code", ["(" * 5000 + ")" * 5000, "-" * 50_000 + "1", "1+" * 50_000 + "1", "9" * 5000], ids=range(4)
)
def test_code_past_the_parsers_limits_gets_no_verdict(code):
    assert not python_marks(fenced(f"x = {code}"))


@pytest.mark.parametrize(
    "text",
    [
        '{"port": "Brindle",',
        '{"port": "Brindle",}',
        '{"port": "Brindle" "time": 6}',
        "{'port': 'Brindle'}",
        '{port: "Brindle"}',
        '{"open": True}',
        '{"port": "Brindle"}}',
        '[{"url": "http://a.example"}, {"note": "so..."]',
        '{"a": 1}\n{"a": }',
        '{"note": "a "quoted" word"}',
    ],
)
def test_broken_json_is_found(text):
    assert json_marks(fenced(text, "json"), "Answer.")
    assert json_marks(text)
    assert not json_marks(text, "Answer.")


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1}\n{"a": 2}',
        '{"a": 1},\n{"a": 2}',
        '{"a": 1}\n\nThat is the object.',
        '{\n  "a": 1, // the first\n  "b": 2\n}',
        '{\n  /* ports */\n  "a": 1\n}',
        '{\n  "a": 1,\n  ...\n}',
        '{"ports": [...]}',
        '{"id": <number>}',
        '{"id": {{id}}}',
        '{"name": string, "age": number}',
        '{"size": "S" | "M"}',
        '{"_id": ObjectId("1")}',
        '"port": "Brindle"',
        'POST /ports\n{"a": 1}',
        '{"n": ' + "9" * 5000 + "}",
        '{"a":' * 5000,
    ],
    ids=range(16),
)
def test_json_lines_and_illustrations_are_no_fault(text):
    assert not json_marks(fenced(text, "json"))
    assert not json_marks(text)


def test_json_is_judged_by_what_was_asked():
    broken = "{'port': 'Brindle'}"
    assert not json_marks(broken, "Turn this JSON into a Python dict.")
    assert not json_marks(fenced(broken, "json"), f"Why does {broken} not load?")
    assert not json_marks(f"This is invalid:\n{fenced(broken, 'json')}")
    row = with_system("Reply with JSON only.", chat("Which port?", broken))
    assert explanation("json_syntax", row) == (
        "The JSON parser says of line 1: expecting property name enclosed in double quotes."
    )

"""The user's own function as a metric."""

import sys
from pathlib import Path

import numpy as np
import pytest

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.metrics.registry import metric_class
from tests.engine.metrics.cases import call, case, cases_of, metric, reply, score


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def saved(source, file="checks/mine.py"):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(source)
    return f"{file}:score"


def test_a_function_in_a_module_gets_the_reply_and_its_own_copy_of_the_row():
    saved("def score(reply, row):\n    return row['cities'].pop() in reply", "city_metric.py")
    mine = metric("city_metric:score", [case("Hm.", record={"cities": ["Oslo"]})])
    base, tuned = mine.score_both([reply("In Bern.")], [reply("In Oslo.")])
    assert (mine.name, mine.value(base), mine.value(tuned), mine.is_share) == (
        "city_metric:score",
        0,
        1,
        True,
    )


def test_a_function_in_a_file_may_import_its_neighbours_skip_replies_and_prefer_less():
    saved("FACTOR = 2", "checks/metric_neighbour.py")
    name = saved(
        "from metric_neighbour import FACTOR\n"
        "def score(reply, row):\n    'Twice the length.'\n    return FACTOR * len(reply) or None\n"
        "score.higher_is_better = False"
    )
    mine = metric(name, cases_of("ab"))
    np.testing.assert_equal(mine.score_all([reply("four"), reply("")]).values, [8, np.nan])
    assert (mine.is_share, mine.description) == (False, "Twice the length.")
    assert not metric_class(name).higher_is_better


def test_a_function_gets_the_keywords_that_it_declares():
    name = saved(
        "def score(reply, row, reference, *, prompt, tool_calls):\n"
        "    return (reference, prompt, tool_calls) == ('Noon.', 'When?', [{'name': 'time', 'arguments': "
        "{}}])"
    )
    assert score(name, [call("time")], case("Noon.", "When?")) == 1


def test_a_file_does_not_replace_the_module_of_its_name():
    import json

    assert (
        score(saved("import json\ndef score(reply, row): return json.loads(reply)", "json.py"), "3", case(""))
        == 3
    )
    assert sys.modules["json"] is json


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def score(reply, row):\n    return row['gone']", r"reply 'Hi', at line 2 of .*mine.py: KeyError"),
        ("def score(reply, row): raise SystemExit", "failed on the reply"),
        ("def score(reply, row): return 'good'", "returned 'good'. It must return a finite number"),
        ("def score(reply, row): return float('inf')", "returned inf"),
        ("def score(reply): return 1", r"takes \(reply\), but must take \(reply, row\)"),
        ("def score(reply, reference): return reply == reference", r"must take \(reply, row\)"),
        ("def score(reply, row, gold): return 1", "may also take: reference"),
        ("def other(reply, row): return 1", "has no attribute 'score'"),
        ("def score(:", "SyntaxError"),
        ("score = 3", "is not a function"),
    ],
)
def test_a_faulty_function_is_explained(source, message):
    with pytest.raises(InputError, match=message):
        score(saved(source), "Hi", case("Hello"))

"""Group-by summaries, and the conditions that select each group's rows."""

import json
import statistics
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from soup_tui import engine
from soup_tui.display.document import text_of, wrap
from soup_tui.display.report import show_result
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.data.columns import save_column
from soup_tui.engine.query.select import Query, select


def dataset(rows):
    Path("rows.jsonl").write_text("".join(json.dumps({"text": "x"} | row) + "\n" for row in rows))
    return engine.open("rows.jsonl")


def rows_of(data, group):
    return list(select(data, Query(where=group.where), SILENT))


@pytest.fixture
def data():
    sources = ["web", "books", "web", None, "web", "books", "it's"]
    data = dataset([{"group": source, "meta": {"n": index}} for index, source in enumerate(sources)])
    save_column(data, "loss", range(6), [0.1, 4.0, 0.2, 9.0, 3.0, 2.0])
    return data


def test_groups_are_listed_largest_first_with_their_aggregates(data):
    aggregate = (
        "count, avg(loss), sum(meta.n), min(loss), MAX(loss - 1) AS top, median(loss), stddev(loss), "
        "avg(loss > 1), count(loss), count(DISTINCT ROUND(loss, 0))"
    )
    result = engine.group(data, by="group", aggregate=aggregate)

    assert [(each.key["group"], each.rows) for each in result.groups] == [
        ("web", 3),
        ("books", 2),
        ("it's", 1),
        (None, 1),
    ]
    web, _, unscored, _ = result.groups
    assert web.values == {
        "avg(loss)": 1.1,
        "sum(meta.n)": 6,
        "min(loss)": 0.1,
        "top": 2.0,
        "median(loss)": 0.2,
        "stddev(loss)": pytest.approx(statistics.stdev([0.1, 0.2, 3.0])),
        "avg(loss > 1)": pytest.approx(1 / 3),
        "count(loss)": 3,
        "count(DISTINCT ROUND(loss, 0))": 2,
    }
    assert (unscored.values["avg(loss)"], unscored.values["count(loss)"]) == (None, 0)
    assert [rows_of(data, each) for each in result.groups] == [[0, 2, 4], [1, 5], [6], [3]]


def test_the_filter_and_the_journal_choose_the_rows(data):
    data.drop(1)

    result = engine.group(data, by="group, loss > 1 AS high", where="loss < 1 OR loss > 2.5", limit=2)

    assert (result.rows, result.total_groups) == (4, 4)
    assert [each.key for each in result.groups] == [
        {"group": "books", "high": True},
        {"group": "web", "high": False},
    ]
    assert [rows_of(data, each) for each in result.groups] == [[1], [2]]
    assert "Listed the first 2" in result.summary
    assert engine.group(data, by="group", search="nowhere").summary == "No row matches."


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ({"sort": "avg(loss)", "descending": True}, [None, "books", "web", "it's"]),
        ({"sort": "mean", "aggregate": "avg(loss) as mean"}, ["web", "books", None, "it's"]),
        ({"sort": "count"}, ["it's", None, "books", "web"]),
        ({"sort": "group", "descending": True}, ["web", "it's", "books", None]),
    ],
)
def test_groups_can_be_sorted(data, options, order):
    assert [each.key["group"] for each in engine.group(data, by="group", **options).groups] == order


def test_numbers_are_sorted_as_numbers_even_as_text():
    data = dataset([{"n": text} for text in ("10", "9", "004", "n/a")])

    result = engine.group(data, by="n", sort="n", aggregate="sum(n)")

    assert [each.key["n"] for each in result.groups] == ["004", "9", "10", "n/a"]
    assert "sum(n) leaves out 1 value that is not a number." in result.summary


def test_a_value_is_one_group_whatever_type_its_batch_gives_it():
    data = dataset([{"id": 1}] * 20_000 + [{"id": 1}, {"id": "a"}, {"id": "b"}, {"id": "b"}])

    groups = engine.group(data, by="id").groups

    assert [(each.key["id"], each.rows) for each in groups] == [("1", 20_001), ("b", 2), ("a", 1)]
    assert [len(rows_of(data, each)) for each in groups] == [20_001, 2, 1]


def test_a_field_that_a_whole_batch_lacks_can_be_rounded():
    data = dataset([{"score": 0.26}] + [{}] * 20_000)

    assert [each.key for each in engine.group(data, by="ROUND(score, 1) AS s").groups] == [
        {"s": None},
        {"s": 0.3},
    ]


SCALARS = [
    st.booleans(),
    st.integers(-(2**40), 2**40),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(max_size=6),
]
KINDS = [*SCALARS, st.lists(st.sampled_from(["a", "b, c", ""]), max_size=2), st.one_of(SCALARS)]


@settings(max_examples=40, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(KINDS).flatmap(lambda kind: st.lists(st.none() | kind, min_size=1, max_size=6)))
def test_each_condition_selects_exactly_its_group(values):
    data = engine.open([{"text": "x", "my value": value} for value in values * 2])

    groups = engine.group(data, by="my value").groups

    selected = [rows_of(data, each) for each in groups]
    assert list(map(len, selected)) == [each.rows for each in groups]
    assert sorted(position for rows in selected for position in rows) == list(range(len(data)))


def test_a_division_by_zero_is_a_group_that_json_can_hold():
    data = dataset([{"a": 0.0, "b": 0.0}, {"a": 1.0, "b": 0.0}, {"a": 1.0, "b": 2.0}])

    result = engine.group(data, by="a / b", aggregate="avg(a / b)")

    groups = json.loads(json.dumps(result.to_json(), allow_nan=False))["groups"]
    assert {each["key"]["a / b"] for each in groups} == {"nan", "inf", 0.5}
    assert sorted(rows_of(data, each) for each in result.groups) == [[0], [1], [2]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "grup"}, "no column grup; did you mean group"),
        ({"by": " , "}, "Name a column"),
        ({"by": "avg(loss)"}, "cannot use AVG"),
        ({"aggregate": "loss"}, "loss is not a summary"),
        ({"aggregate": "avg(loss) - avg(length)"}, "is not a summary"),
        ({"aggregate": "avg(lose)"}, "no column lose; did you mean loss"),
        ({"aggregate": "avg(text)"}, "needs numbers"),
        ({"aggregate": "min(loss) AS a, max(loss) AS a"}, "Two of the columns are named a"),
        ({"sort": "loss"}, r"did you mean avg\(loss\)"),
    ],
)
def test_a_mistake_is_explained(data, options, message):
    with pytest.raises(InputError, match=message):
        engine.group(data, **{"by": "group"} | options)


def test_the_report_is_a_table_in_which_a_key_is_only_text():
    data = dataset([{"k": "a\x1b[31m\nb", "n": 1}, {"k": "日本" * 60, "n": 2}, {"k": "日本" * 60, "n": 3}])

    report = show_result(engine.group(data, by="k", aggregate="avg(n)"))

    heading, first, second = (text_of(line) for line in list(wrap(report, 80))[:3])
    assert heading.split() == ["k", "count", "share", "avg(n)"]
    assert first.split()[1:] == ["2", "67%", "2.500"]
    assert "\x1b" not in second
    assert second.split()[-3:] == ["1", "33%", "1.000"]

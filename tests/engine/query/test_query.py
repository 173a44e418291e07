import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soup_tui import engine
from soup_tui.engine.data.columns import save_column
from soup_tui.engine.query.distribution import distribution
from soup_tui.engine.query.search import texts_of
from soup_tui.engine.query.select import Filter, Query, select
from tests.support import alpaca, chat, write

QUIET = engine.Progress()
pieces = st.sampled_from(
    [
        "the",
        "THE",
        "\n",
        "n",
        "\\",
        '"',
        ":",
        " ",
        ",",
        "é",
        "É",
        "e9",
        "中",
        "🎈",
        "/",
        "<",
        "42",
        "put",
        "true",
    ]
)
phrases = st.lists(pieces, max_size=4).map("".join)
values = phrases | st.sampled_from([42, True, None]) | st.lists(phrases | st.just(42), max_size=2)


def found(data, **query):
    return [position + 1 for position in select(data, Query(**query), QUIET)]


@given(
    st.lists(
        st.dictionaries(st.sampled_from(["output", "the", "a 42", 'x"the']), values, min_size=1),
        min_size=1,
        max_size=12,
    ),
    st.lists(st.lists(pieces, min_size=1, max_size=2).map("".join), min_size=8, max_size=8),
    st.booleans(),
    st.sampled_from([(", ", ": "), (",", ":"), (" , ", " : ")]),
)
def test_search_finds_text_in_values_and_never_in_keys_or_escapes(records, needles, escaped, separators):
    data = engine.open(
        write([json.dumps(each, ensure_ascii=escaped, separators=separators) for each in records])
    )
    for needle in needles:
        holders = [
            row.number for row in data.rows() if any(needle.lower() in text.lower() for text in texts_of(row))
        ]
        assert found(data, search=needle) == holders


def test_search_sees_the_curated_view():
    data = engine.open(write([alpaca("moth", "a"), alpaca("moth", "b"), alpaca("bee", "c"), '{"broken moth']))
    data.drop(1)
    data.edit(2, alpaca("wasp", "b"))
    data.edit(3, alpaca("Moth", "c"))
    assert (found(data, search="moth"), found(data, search="^(w|M)", regex=True)) == ([3, 4], [2, 3])


ROWS = [
    chat("Q", "Sorry, no.", id=1, meta={"lang": "en"}, votes="10", topics=["a"]),
    chat("Q", "A", "R", "B", id="q-2", meta={"lang": "fr"}, votes="9"),
    chat("A longer question", "", id="004", votes=""),
]


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("turns > 2", [2]),
        ("reply ILIKE '%sorry%'", [1]),
        ("meta.lang = 'fr' OR NOT usable", [2, 3]),
        ("id = '004'", [3]),
        ("votes > 9 AND meta.lang = 'en'", [1]),
        ("votes = '9'", [2]),
        ("issue IS NOT NULL", [3]),
        ("ARRAY_CONTAINS(topics, 'a')", [1]),
        ("prompt_length > reply_length AND row > 1", [3]),
    ],
)
def test_filters(where, rows):
    assert found(engine.open(write(ROWS)), where=where) == rows


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("trns > 2", "no column trns; did you mean turns"),
        ("turns >", "not an SQL expression"),
        ("turns > 2 banana", "not an SQL expression"),
        ("length > AVG(length)", "cannot use AVG"),
        ("length", "not a condition"),
    ],
)
def test_a_wrong_filter_is_explained(where, message):
    with pytest.raises(engine.InputError, match=message):
        found(engine.open(write(ROWS)), where=where)


def test_numbers_sort_as_numbers_and_missing_values_come_last():
    data = engine.open(write(ROWS))
    assert (found(data, sort="votes"), found(data, sort="votes", descending=True)) == ([2, 1, 3], [1, 2, 3])
    assert found(data, sort="meta.lang", descending=True) == [2, 1, 3]


def test_scores_and_tags_are_columns_and_an_edit_voids_a_score():
    data = engine.open(write(ROWS))
    save_column(data, "loss", [0, 1], [0.5, 2.5])
    data.tag(3, "odd")
    assert (found(data, where="loss > 1"), found(data, where="tags = 'odd'")) == ([2], [3])
    data.edit(2, chat("new", "new"))
    assert found(data, where="loss > 0") == [1]


@pytest.mark.parametrize("column", ["length", "share", "from", "flag", "turns", "items"])
def test_each_bar_opens_exactly_the_rows_that_it_counts(column):
    def fields(n):
        return {
            "share": n / 70,
            "from": ["it's", "", None, "x" * 300][n % 4],
            "flag": n % 3 == 0,
            "items": [1] * (n % 3),
        }

    data = engine.open(write([alpaca("q" * (n if n else 9000), "a", **fields(n)) for n in range(150)]))
    bins = distribution(data, Filter(), column, False, QUIET).bins
    assert sum(each.rows for each in bins) == 150
    assert [len(found(data, where=each.where)) for each in bins] == [each.rows for each in bins]


def test_one_command_acts_on_every_match(cli):
    path = write(ROWS)
    assert cli("data", "decide", path, "--verb", "drop", "--where", "turns = 2").code == 0
    assert [row.number for row in engine.open(path).rows()] == [2]
    cli("data", "decide", path, "--verb", "keep", "--search", "sorry")
    assert [step["label"] for step in cli("data", "history", path, "--json").json["steps"]] == [
        "drop 2 rows",
        "keep row 1",
    ]
    cli("data", "undo", path, "--step", "1")
    cli("data", "export", path, "-o", "out.jsonl", "--sort", "length", "--descending")
    assert [json.loads(line)["id"] for line in Path("out.jsonl").read_text().splitlines()] == [
        "004",
        1,
        "q-2",
    ]

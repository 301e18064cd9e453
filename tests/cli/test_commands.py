import json
import os
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_tensor as pt
from polars_tensor.cli import run

DEGREES = pl.DataFrame(
    {
        "store": ["007", "007", "012", "012", "013"],
        "item": ["Dallas,TX", "tea", "Dallas,TX", "tea", "tea"],
        "value": [1.0, 0.7, 1, 1, 0.25],
    }
)
DAYS = pl.DataFrame(
    {"day": pl.date_range(date(2024, 1, 1), date(2024, 1, 5), eager=True), "item": list("ababa")}
)
LAGGED = "--no-value --maxspan day=1 --lead day=1 --min-count 2 --min-confidence 1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DEGREES.write_parquet("in.parquet")
    DEGREES.write_csv("in.csv")
    DAYS.write_csv("days.csv")


def mine(command, source, flags="", *more):
    assert run([command, source, "out.parquet", *flags.split(), *more]) == 0
    return pl.read_parquet("out.parquet")


def assert_same_rows(found, expected):
    assert expected.height
    assert_frame_equal(found, expected, check_row_order=False)


@pytest.mark.parametrize(
    ("flags", "parameters"),
    [
        ([], {}),
        (["--epsilon", "0.3"], {"epsilon": 0.3}),
        (
            ["--epsilon", "store=0.3,item=inf", "--min-size", "store=2", "--min-size", "item=2"],
            {"epsilon": {"store": 0.3, "item": float("inf")}, "min_size": 2},
        ),
        (["--include", 'item="Dallas,TX",store=007'], {"include": {"store": ["007"]}}),
        (["--top-k", "1", "--by", "-size(store)"], {"top_k": 1, "by": -pt.size("store")}),
        (["--where", "1 < size(item) < 3 or not size('store') > 0"], {"min_size": {"item": 2}}),
        (["--where", "cover(store, ['007']) == 1/3 * 3"], {"include": {"store": ["007"]}}),
        (["--where", "total('prices.csv') >= 2.5"], {"include": {"item": ["tea"]}}),
        (["--skyline", "size(item)", "--skyline", "-size(store)"], {"min_size": {"item": 2}}),
    ],
)
def test_patterns(flags, parameters):
    Path("prices.csv").write_text("item;value\ntea;2,5\n")
    assert_same_rows(
        mine("patterns", "in.csv", "", *flags), pt.closed_patterns(DEGREES, **parameters)
    )


def test_patterns_with_a_shape_from_tensor_text():
    Path("in.tensor").write_text("a,b a,b 1,2,9 1\n")
    flags = "--columns from,to,hour --symmetric from,to --max-gap hour=1 --include hour=2"
    found = mine("patterns", "in.tensor", flags).drop("mined_with")
    assert found.rows() == [(["a", "b"], ["a", "b"], [1, 2], 8, 1)]


@pytest.mark.parametrize(
    ("labels", "typed"),
    [
        (pl.Series([date(2024, 1, 2), date(2024, 2, 1)]), "2024-01-02"),
        (pl.Series([date(2024, 1, 2), date(2024, 2, 1)]).cast(pl.Datetime), "2024-01-02 00:00"),
        (pl.Series([0.1, 0.2], dtype=pl.Float32), "0.1"),
        (pl.Series(["x", "y"], dtype=pl.Categorical("own")), "x"),
    ],
)
def test_typed_labels_match_their_column(labels, typed):
    pl.DataFrame({"basket": [1, 2], "item": labels, "value": 1}).write_parquet("in.parquet")
    for flag in (["--include", f"item={typed}"], ["--where", f"cover(item, ['{typed}']) > 0"]):
        found = mine("patterns", "in.parquet", "--dims basket,item", *flag)
        assert found["basket"].to_list() == [[1]]


def test_a_bare_label_in_a_condition_is_read_as_typed():
    pl.DataFrame({"a": [1, 2], "b": ["1.50", "1.5"], "value": 1}).write_parquet("in.parquet")
    assert mine("patterns", "in.parquet", "--where cover(b,[1.50])>0")["a"].to_list() == [[1]]


@pytest.mark.parametrize(
    ("labels", "flags"),
    [
        ("12 007", "--where total('weights.csv')>0"),
        ("0.5 1.5", "--dims a,b --where total('weights.csv')>0"),
        ("01/02/2024 02/02/2024", "--date-format %d/%m/%Y --where total('weights.csv')>0"),
        ("0.5 1.5", "--dims a,b --where lowest(a)<1"),
        ("01 02", "--top-k 1 --by -highest(a)"),
        ("8:00 09:30:00", "--max-gap a=1h --include a=08:00"),
        ("Sa\u0303o Rio", "--include a=Sa\u0303o"),
    ],
)
def test_text_labels_are_typed_for_their_use(labels, flags):
    first, second = labels.split()
    Path("in.csv").write_text(f"a,b,value\n{first},x,1\n{second},y,1\n", "utf-8")
    Path("weights.csv").write_text(f"a,value\n{first},5\n", "utf-8")
    assert mine("patterns", "in.csv", flags)["b"].to_list() == [["x"]]


def test_symmetric_columns_of_text_get_one_type():
    Path("in.csv").write_text("from,to,value\n1,2,1\n2,1,1\n2,X,1\n")
    assert mine("patterns", "in.csv", "--symmetric from,to")["from"].to_list() == [["1", "2"]]


def test_an_empty_answer_is_complete_and_says_so(capsys):
    assert mine("patterns", "in.csv", "--min-size 3").is_empty()
    assert "note: no pattern" in capsys.readouterr().err


def test_demo(capsys):
    assert run(["demo"]) == 0
    assert "=>" in capsys.readouterr().out


def test_summarize():
    assert_frame_equal(mine("summarize", "in.csv", "-k 2"), DEGREES.tensor.summarize(2))
    query = json.loads(pl.read_parquet_metadata("out.parquet")["polars_tensor"])["query"]
    assert query == {"miner": "summarize", "parameters": {"k": 2}}


def test_summarize_starts_from_patterns():
    fragment = pl.DataFrame({"store": [["007"]], "item": [["tea"]]})
    fragment.write_parquet("found.parquet")
    found = mine("summarize", "in.parquet", "--patterns found.parquet")
    assert_frame_equal(found, DEGREES.tensor.summarize(patterns=fragment))


def test_itemsets_from_fimi():
    Path("in.dat").write_text("1 2\n1 2 3\n\n3\n")
    found = mine("itemsets", "in.dat", "--min-support 0.5 --kind maximal")
    assert sorted(found.rows()) == [([1, 2], 2, 0.5), ([3], 2, 0.5)]


def test_rules_across_days():
    expected = DAYS.tensor.association_rules(
        value=None, maxspan={"day": 1}, lead={"day": 1}, min_count=2, min_confidence=1
    )
    assert_same_rows(mine("rules", "days.csv", LAGGED), expected)
    assert mine("rules", "days.csv", f"{LAGGED} --consequent b").height == 1
    assert mine("rules", "days.csv", f"{LAGGED} --top-k 1 --by support").height == 1
    DAYS.write_csv("local.csv", date_format="%d.%m.%Y", separator=";")
    assert_same_rows(mine("rules", "local.csv", f"{LAGGED} --date-format %d.%m.%Y"), expected)


@pytest.mark.parametrize(
    ("flags", "degrees"),
    [
        ("--tally --ramp 0,4", [0.5, 0.25]),
        ("--value n --agg sum --ramp 0,8", [0.75, 0.125]),
        ("--value n --agg mean --threshold 3", [1, 0]),
        ("--value n --agg max --logistic 4,100", [0.5, 0]),
    ],
)
def test_raw_numbers_become_degrees(flags, degrees):
    Path("raw.csv").write_text("a,b,n,note\nx,p,2,u\nx,p,4,v\ny,q,1,w\n")
    tensor = pl.DataFrame({"a": ["x", "y"], "b": ["p", "q"], "value": degrees})
    assert_same_rows(mine("summarize", "raw.csv", f"--dims a,b {flags}"), pt.summarize(tensor))


def test_progress_goes_to_stderr(capsys):
    mine("itemsets", "in.csv", "--min-count 1 --progress")
    said = capsys.readouterr()
    assert said.out == ""
    assert "3 itemsets" in said.err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("summarize nothing.csv out.csv", "no file at nothing.csv"),
        ("summarize in.csv out.xlsx", "end it in"),
        ("summarize in.csv out", "one file"),
        ("summarize in.csv out.csv --format parquet", "cannot read in.csv"),
        ("summarize in.csv out.csv --value share", "no column 'share'"),
        ("summarize in.parquet out.csv --value share", "--no-value"),
        ("summarize in.parquet out.csv --value item --ramp 0,1", "dtype String"),
        ("summarize in.parquet out.csv --dims store,shop", "'shop'"),
        ("summarize in.csv out.csv --ramp 1", "two numbers"),
        ("summarize in.csv out.csv --ramp 0,1 --threshold 1", "only one"),
        ("summarize in.csv out.csv --encoding klingon", "not a known text encoding"),
        ("summarize in.csv out.csv --patterns found.parquet", "no file at found.parquet"),
        ("summarize in.csv out.csv -k many", "not a valid integer"),
        ("summarize in.csv out.csv --threads 0", "threads"),
        ("patterns in.csv out.csv --epsilon store=1", "lacks ['item']"),
        ("patterns in.csv out.csv --min-size store=x", "not a number"),
        ("patterns in.csv -", "name a file"),
        pytest.param("patterns in.csv /dev/null", "name a file", marks=pytest.mark.posix),
        ("patterns . new/out.csv", "outside the input"),
        ("patterns in.csv in.csv --overwrite", "replace the input"),
        ("patterns *.parquet out.parquet", "outside the input"),
        ("patterns in.csv out.csv --date-format %F%Z", "drop the zone"),
        ("patterns in.csv out.csv --date-format %d/%m/%Y", "fits no column"),
        ("patterns in.csv out.csv --tally", "--tally makes a column"),
        ("patterns in.csv out.csv --ramp 1,1", "use --threshold 1 for"),
        ("patterns in.csv out.csv --where size(item)", "such as size('a')"),
        ("patterns in.csv out.csv --include item=", "NAME=LABEL"),
        ("patterns days.csv out.csv --no-value --include day=01/02/2024", "as 2024-01-31"),
        ("patterns in.csv out.csv --include shop=1", "'shop'"),
        ("patterns in.csv out.csv --where size(shop)>1", "'shop'"),
        ("patterns in.csv out.csv --where size(item)**2>1", "cannot read --where"),
        ("patterns in.csv out.csv --where open('made','w')", "cannot read --where"),
        ("patterns days.csv out.csv --no-value --max-gap day=soon", "soon"),
        ("itemsets in.csv out.csv", "--min-support"),
        ("itemsets in.csv out.csv --min-count 1 --maxspan 3", "NAME=VALUE"),
        ("itemsets in.csv out.csv --min-count 1 --scheduler=", "needs an address"),
        ("rules in.csv out.csv --min-count 1", "--min-confidence"),
        ("rules in.csv out.csv --min-count 1 --min-confidence 1 --margin 1", "--drop-redundant"),
        ("itemsets in.csv out.csv --min-count 1 --text --scheduler x", "cannot go with --text"),
        ("itemsets in.csv out.csv --min-count 1 --filter shop=1", "the columns are"),
        ("itemsets in.csv out.csv --min-count 1 --filter item>", "cannot use --filter"),
        ("itemsets in.csv out.csv --min-count 1 --derive item", "NAME=SQL"),
        ("itemsets in.parquet out.csv --min-count 1 --decimal comma", "does not apply"),
        ("score in.csv in.csv out.csv", "antecedent"),
        ("summarize in.csv in.csv", "replace the input"),
        ("mine in.csv out.csv", "No such command"),
    ],
)
def test_bad_input_gives_one_line_and_exit_2(line, cause, capsys):
    before = sorted(os.listdir())
    assert run(line.split()) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert cause in said
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("2024-01-01,a\nTotal,b\n", "'Total', which is no date"),
        ("2024-01-01,a\n2024-02-30,b\n", "'2024-02-30', which is no date"),
        ("2024-01-01 10:00,a\n2024-01-01 10:00:01,a\n2024-01-02,b\n", "has '2024-01-02', which"),
        ("2024-01-01,a\nNULL,b\n", "is not null"),
        ("01/03/2024 13:00,a\n", "%H:%M"),
        ("", "'day' is empty"),
    ],
)
def test_an_error_in_dates_names_the_cell_at_fault(rows, cause, capsys):
    Path("days.csv").write_text(f"day,item\n{rows}")
    assert run(f"rules days.csv out.csv {LAGGED}".split()) == 2
    assert cause in capsys.readouterr().err


def test_a_label_in_an_error_is_shown_as_it_is_but_cannot_steer_the_terminal(capsys):
    pl.DataFrame({"a\x1b[2J": ["min_count"], "b": [1], "value": [7]}).write_parquet("in.parquet")
    assert run(["summarize", "in.parquet", "out.csv"]) == 2
    assert r"a\x1b[2J='min_count'" in capsys.readouterr().err


def test_a_timeout_gives_exit_3(capsys):
    Path("in.dat").write_text(" ".join(map(str, range(60))))
    assert run(["itemsets", "in.dat", "out.csv", "--min-count", "1", "--timeout", "0.05"]) == 3
    assert "timeout" in capsys.readouterr().err
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("command", ["patterns", "summarize", "hotspots", "itemsets", "rules"])
def test_help_shows_an_example(command, capsys):
    assert run([command, "--help"]) == 0
    said = capsys.readouterr().out
    assert f"polars-tensor {command} in." in said
    assert "False" not in said


@pytest.mark.parametrize("command", [["itemsets", "--min-count", "1"], ["patterns"]])
def test_two_columns_need_no_flag_to_say_that_there_is_no_value(command, tmp_path):
    (sold := tmp_path / "sold.csv").write_text("order,item\n1,a\n1,b\n2,a\n")
    outputs = [tmp_path / f"{name}.parquet" for name in ("told", "untold")]
    for output, flags in zip(outputs, (["--no-value"], []), strict=True):
        assert run([command[0], str(sold), str(output), *command[1:], *flags]) == 0
    assert pl.read_parquet(outputs[0]).equals(pl.read_parquet(outputs[1]))


@pytest.mark.parametrize("given", ["raw/jan.parquet", "raw/**/*.parquet", "*/jan.parquet"])
def test_not_even_overwrite_replaces_the_folder_of_the_input(given, tmp_path):
    cells = pl.DataFrame({"a": [1], "b": [2]})
    cells.write_parquet(tmp_path / "raw/jan.parquet", mkdir=True)
    assert run(["patterns", str(tmp_path / given), str(tmp_path / "raw"), "--overwrite"]) == 2
    assert pl.read_parquet(tmp_path / "raw").equals(cells)

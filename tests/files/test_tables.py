import csv
import gzip
import io
import random
from datetime import UTC, date, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_tensor as pt
from polars_tensor.files.source import Roles

CLEAN = 'store,item,value\n007,Café,0.5\n007,#1 O\'Hare,1\n012,"Dallas,TX",0.25\n'
TENSOR = pl.DataFrame(
    {
        "store": ["007", "007", "012"],
        "item": ["Café", "#1 O'Hare", "Dallas,TX"],
        "value": [0.5, 1, 0.25],
    }
)
SEMICOLONS = "store;item;value\n007;Café;0,5\n007;#1 O'Hare;1\n012;Dallas,TX;0,25\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 1),
        SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        "sep=;\n" + SEMICOLONS,
        "Sales, first quarter\n\n" + SEMICOLONS + ";;\n\n",
        "Sales,,\n,,\n" + CLEAN,
        "".join(f",{line},,\n" for line in CLEAN.splitlines()),
        CLEAN.replace("\n", ",\n").replace("value,", "value"),
        CLEAN.replace(',"', ', "').replace('",', '" , '),
        CLEAN.replace("Café", '"Café\n"'),
        CLEAN.replace("#1 O", "#1\xa0O"),
        CLEAN.replace("\n", "\r\r\n"),
        "Exported,today\nBy,someone\n" + CLEAN,
        CLEAN.replace("\n007,#", "\n  \n\n,,\n007,#"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",value", ", VALUE ").replace("Café", " Cafe\u0301 "),
        CLEAN.replace("0.5", "5e-1").replace(",1\n", ",TRUE\n"),
        CLEAN.replace("012", "\ufeffstore,item,value\n012"),
        "# made by hand, today, in haste\n" + CLEAN,
        ",store,item,value\n"
        + "".join(f"{n * 3},{x}\n" for n, x in enumerate(CLEAN.split("\n")[1:4])),
        "# columns: store,item,value\n" + CLEAN.replace("012", "Store,Item,VALUE\n012"),
        CLEAN.replace("007", '"007"').replace("value", '"value"'),
        CLEAN.replace("012", "store,item,value\n012"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read_text, text):
    assert_frame_equal(read_text(text), TENSOR)


def test_options_settle_what_the_file_cannot(read_text):
    assert_frame_equal(read_text(CLEAN.encode("cp1252"), encoding="cp1252"), TENSOR)
    assert_frame_equal(read_text(gzip.compress(CLEAN.encode()), "in [1].CSV.gz"), TENSOR)
    assert_frame_equal(read_text(CLEAN.partition("\n")[2], columns=TENSOR.columns), TENSOR)
    assert_frame_equal(read_text("a,value\n" + CLEAN, skip_rows=1), TENSOR)
    assert read_text("a;value\nx,1;0,5\ny,2;1,5\n", separator=";").row(0) == ("x,1", 0.5)
    for decimal, expected in {"comma": [1.234, 5], "point": [1234, 5]}.items():
        frame = read_text("a;value\nx;1,234\ny;5\n", decimal=decimal)
        assert frame["value"].to_list() == expected
    assert read_text("a::value\nx:y::1\n", separator="::").row(0) == ("x:y", 1)
    assert read_text("a;value\nx;1.234,5\n", decimal="comma")["value"].item() == 1234.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (CLEAN.encode("cp1252"), "encoding="),
        (CLEAN.encode("utf-16"), "encoding="),
        (CLEAN.replace('"', ""), "line 4, '012,Dallas,TX,0.25', has 4 fields"),
        (CLEAN.replace(",1\n", "\n"), "has 2 fields, but the table has 3"),
        ("a,value\n" + "x,1\n" * 30_000 + "x,y,1\n", "line 30002"),
        (CLEAN.replace("0.5", "#DIV/0!"), "'#DIV/0!', which is not a number"),
        ("a;value\nx;1,234\n", "decimals or thousands"),
        ("a;value\nx;1.234\n", "decimals or thousands"),
        ("a;value\nx;0,5\ny;1.234\n", "both points"),
        ("a,a,value\nx,y,1\n", "two columns"),
        (",a,value\n0,x,1\n0,y,1\n", "first column has no name"),
        ("a,value,\n" + "x,1,\n" * 300 + "y,1,note\n", "'note' is in a column that has no name"),
        ('a,value\nx,"0,5"\n', "name the decimal mark"),
        ('a,value\n"big" nail,1\n', "line 2 .* text after a closing"),
        ('a,value\n"big,1\ntea,1\nnail 2",1\n', "look like rows"),
        ('a,value\n"big,1\ntea\njam,1\nnail 2",1\n', "look like rows"),
        ("a,b,value\nx,y,1\nb,a,value\ny,x,1\n", "repeats the header in another order"),
        ('a,value\nx,1\ny,"1', "line 3 has an open quote"),
        ("a,value\n" + "x,1\n" * 5000 + '"x,1\n' + "y,1\n" * 5000, "line 5002 has an open quote"),
        ("x,y,0.5\nx,z,1\n", "no column 'value' in the header .*columns"),
        ('a,b,value\nx,"y,1\nx,z,1\n', "open quote"),
    ],
    ids=lambda case: repr(case[:20]),
)
def test_a_doubtful_file_is_refused_with_its_cause(read_text, text, cause):
    with pytest.raises(pt.TensorError, match=cause):
        read_text(text)


def test_rows_above_a_wider_one_are_not_taken_for_a_title(read_text):
    with pytest.raises(pt.TensorError, match="has 3 fields"):
        read_text("a,b\nx,y\nx,Dallas,TX\nz,Austin,TX\n", roles=Roles(value=None))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,x\n2,y\n", "looks like data"),
        ("ann\tx\nann\ty\nbo\tx\n", "looks like data.*columns"),
        ("ann,bo\n" + "cy,di\n" * 300 + "ed,bo\n", "'bo' is also a label"),
    ],
)
def test_a_header_with_a_number_or_one_of_its_own_labels_is_refused(read_text, text, cause):
    with pytest.raises(pt.TensorError, match=cause):
        read_text(text, roles=Roles(value=None))


def test_columns_that_are_not_read_need_no_name(read_text):
    frame = read_text(",a,value,n,n\n0,x,1,,\n", roles=Roles(labels=["a"], also=lambda _: False))
    assert frame.to_dicts() == [{"a": "x", "value": 1}]


@pytest.mark.parametrize(
    ("cells", "roles", "expected"),
    [
        (["7", "-12"], {}, [7, -12]),
        (["7", "007"], {}, ["7", "007"]),
        (["NA", "true"], {}, ["NA", "true"]),
        (["1e5", "12345678901234567890123"], {}, ["1e5", "12345678901234567890123"]),
        (["1.1", "1.10"], {"labels": ["x"]}, ["1.1", "1.10"]),
        (["1.5", "2", "NA"], {}, [1.5, 2.0, None]),
        (["1.50", "2.25", "1e-7"], {}, [1.5, 2.25, 1e-7]),
        (["250.1", "250.10"], {}, ["250.1", "250.10"]),
        (["2.50", "2.500"], {}, ["2.50", "2.500"]),
        (["038.9", "1.5"], {}, ["038.9", "1.5"]),
        (["0", "-0", "+1"], {}, ["0", "-0", "+1"]),
        (["1.5", "2.5"], {"item": "x"}, ["1.5", "2.5"]),
        (["[red]", "[1]"], {}, ["[red]", "[1]"]),
        (['"[7, 8]"', "[]"], {}, [[7, 8], []]),
        (["20240131"], {"date_format": "%Y%m%d"}, [date(2024, 1, 31)]),
        (["2024-01-31", "2024-02-30"], {}, ["2024-01-31", "2024-02-30"]),
        (["2024-01-31T10:00:00.123456789"], {}, [datetime(2024, 1, 31, 10, 0, 0, 123456)]),
        (["07", "08"], {"ordered": ["x"]}, [7, 8]),
        (["2024-01-31"], {}, [date(2024, 1, 31)]),
        (["01/02/2024"], {}, ["01/02/2024"]),
        (["01/02/2024"], {"date_format": "%d/%m/%Y"}, [date(2024, 2, 1)]),
        (["2024-01-31 10:00"], {}, [datetime(2024, 1, 31, 10)]),
        (
            ["2024-01-31T10:00:00+01:00", "2024-01-31T10:00:00Z"],
            {},
            [datetime(2024, 1, 31, hour, tzinfo=UTC) for hour in (9, 10)],
        ),
    ],
)
def test_labels_get_a_type_only_where_nothing_is_lost(read_text, cells, roles, expected):
    text = "x,value\n" + "".join(f"{cell},1\n" for cell in cells)
    roles = dict(roles)
    frame = read_text(text, date_format=roles.pop("date_format", None), roles=Roles(**roles))
    assert_frame_equal(frame[["x"]], pl.DataFrame({"x": expected}))


def test_a_measured_dimension_must_hold_numbers_or_known_dates(read_text):
    with pytest.raises(pt.TensorError, match=r"'01/02/2024'.*date_format"):
        read_text("day,value\n01/02/2024,1\n", roles=Roles(ordered=["day"]))


def test_an_empty_value_is_unknown(read_text):
    assert read_text("a,value\nx,\ny,NA\nz,0\n")["value"].to_list() == [None, None, 0]


def test_counts_stay_integers(read_text):
    assert read_text("a,value\nx,3\ny,NA\n")["value"].dtype == pl.Int64
    assert read_text("a;value\nx;3\ny;1.200\n", decimal="comma")["value"].dtype == pl.Int64
    assert read_text("a,value\nx,3\ny,2.0\n")["value"].dtype == pl.Float64


def test_a_two_digit_year_needs_its_own_format(read_text):
    with pytest.raises(pt.TensorError, match="two digits"):
        read_text("day,value\n31/12/99,1\n", date_format="%d/%m/%Y")
    frame = read_text("day,value\n31/12/99,1\n", date_format="%d/%m/%y")
    assert frame["day"].item() == date(1999, 12, 31)


def test_the_advice_on_quotes_gives_each_reading(read_text):
    text = 'a\tvalue\n"big\t1\nnail 2"\t1\n'
    assert read_text(text, "in.tsv", quote="none")["a"].to_list() == ['"big', 'nail 2"']
    assert read_text(text, "in.tsv", quote='"')["a"].to_list() == ["big\t1\nnail 2"]


def test_a_label_may_span_lines(read_text):
    assert read_text('a,b,value\nx,"y\nz",1\n').row(0) == ("x", "y\nz", 1)


@pytest.mark.parametrize(
    ("name", "text", "row"),
    [
        ("in.csv", "u,a|b\n1,a|c\n", ("1,a", "c")),
        ("in.csv", "Sales\nu,v\n1,a|b\n2,c|d\n3,e|f\n", (1, "a|b")),
        ("in.csv", "u;v\nx,y,z;0,5\n", ("x,y,z", 0.5)),
        ("in.csv", "u,v\na;b,c\nd,e\n", ("a;b", "c")),
        ("in.csv", 'u,"v;w"\na,"b;c"\n', ("a", "b;c")),
        ("in.csv", "the item\ngreen tea\n", ("green tea",)),
        ("in.txt", 'u  v\n "a  b"\t c \n', ("a  b", "c")),
    ],
)
def test_the_separator_is_the_first_that_splits_most_lines_evenly(read_text, name, text, row):
    assert read_text(text, name, Roles(None)).row(0) == row


def test_the_decimal_mark_is_a_point_between_commas_and_with_no_header(read_text):
    assert read_text("a,value\nx,1.125\n")["value"].item() == 1.125
    assert read_text("a\tb\t1.125\n", "in.edges")["value"].item() == 1.125
    assert read_text("x;y;0,5\n", columns=["u", "v", "value"]).row(0) == ("x", "y", 0.5)


def test_both_ends_of_a_link_get_one_type(read_text):
    assert read_text("1 2\n2 x\n", "in.edges").rows() == [("1", "2"), ("2", "x")]
    with pytest.raises(pt.TensorError, match="write both ends alike"):
        read_text("a,b\n1,2.0\n", roles=Roles(None, ends=["a", "b"]))


def test_days_across_differing_offsets_need_a_zone(read_text):
    text = "t\n2021-09-10 00:00+02:00\n2021-11-09 00:00+01:00\n"
    roles = Roles(None, ordered=["t"], in_days=["t"])
    with pytest.raises(pt.TensorError, match="time_zone="):
        read_text(text, roles=roles)
    with pytest.warns(pt.TensorNotice, match="time_zone="):
        assert read_text(text, roles=Roles(None))["t"].dt.hour().to_list() == [22, 23]
    times = read_text(text, roles=roles, time_zone="Europe/Rome")["t"]
    assert times.dt.offset_by("60d")[0] == times[1]
    with pytest.raises(pt.TensorError, match="Mars"):
        read_text(text, roles=roles, time_zone="Mars")
    with pytest.raises(pt.TensorError, match="no column has them"):
        read_text("t\n2021-09-10 00:00\n", roles=roles, time_zone="UTC")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_an_encoding_that_would_give_garbage_is_refused(read_text, encoding):
    with pytest.raises(pt.TensorError, match="not cp1252 text"):
        read_text(CLEAN.encode(encoding), encoding="cp1252")


def test_a_tsv_is_split_at_tabs(read_text):
    frame = read_text("a,b,c\td\nx,y,z\t1\nu,v,w\t2\n", "in.tsv", Roles(None))
    assert frame.to_dict(as_series=False) == {"a,b,c": ["x,y,z", "u,v,w"], "d": [1, 2]}
    with pytest.raises(pt.TensorError, match="give separator"):
        read_text("a,b\nx,y\n", "in.tsv", Roles(None))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("title", ["", "Sales\n", "Sales,\n", "# by hand\n"])
def test_any_other_header_is_believed(read_text, title):
    frame = read_text(f"{title}#,style\nAlpha,Growth\nBeta,Value\n", roles=Roles(needs_value=False))
    assert frame.to_dict(as_series=False) == {"#": ["Alpha", "Beta"], "style": ["Growth", "Value"]}


def test_a_title_of_several_fields_is_pointed_out(read_text):
    with pytest.warns(pt.TensorNotice, match="'today'] as a title"):
        read_text("Exported,today\n" + CLEAN)


def test_given_names_say_that_there_is_no_header(read_text):
    text, options = "from,to\n1,2\n2,3\n", {"roles": Roles(None), "columns": ["u", "v"]}
    assert read_text(text, **options).height == 3
    assert read_text(text, skip_rows=1, **options).rows() == [(1, 2), (2, 3)]
    # A row that repeats the names is left out, so they confirm a header that was refused.
    frame = read_text("item,2024\nitem,1\n", roles=Roles(None), columns=["item", "2024"])
    assert frame.rows() == [("item", 1)]


def test_a_label_that_starts_as_a_comment_does_is_kept(read_text):
    frame = read_text("a,value\n#tag,1\n% share,1\n# of cats,1\n")
    assert frame["a"].to_list() == ["#tag", "% share", "# of cats"]


@pytest.mark.parametrize("seed", range(8))
def test_any_labels_come_back_through_many_batches(read_text, small_batches, seed):
    chance = random.Random(seed)
    letters = "abé" + ('\n",;\t #' if seed % 2 else " ")
    rows = [
        (f"x{''.join(chance.choices(letters, k=4))}y", chance.randrange(9), chance.randrange(5) / 4)
        for _ in range(100)
    ]
    text, separator = io.StringIO(), ",;\t|"[seed // 2]
    quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("a", "b", "value"), *rows])
    assert read_text(text.getvalue(), quote='"').rows() == rows


def test_a_type_holds_for_the_last_batch_too(read_text, small_batches):
    frame = read_text("a,b,value\n" + "7,2024-01-01,1\n" * 100 + "007,soon,0.5\n")
    assert frame.rows() == [("7", "2024-01-01", 1)] * 100 + [("007", "soon", 0.5)]


def test_a_spooled_plan_takes_filters_and_slices(tmp_path, small_batches):
    table = pl.DataFrame({"^a.*$": range(300), "b": ["x", "y", "z"] * 100, "value": 0.5})
    table.write_csv(tmp_path / "in.csv")
    plans = [
        lambda rows: rows.filter(pl.col("b") == "y").select("value"),
        lambda rows: rows.head(120).filter(pl.col("b") == "y"),
        lambda rows: rows.filter(pl.col("b") == "y").head(70),
        lambda rows: rows.select(pl.len()),
    ]
    scanned = pt.scan(tmp_path / "in.csv")
    for plan in plans:
        assert plan(scanned).collect().equals(plan(table))


def test_scan_needs_no_value_column_and_types_other_measures(tmp_path):
    (tmp_path / "in.csv").write_text("name;price;code\ntea;1,5;1.10\nvalue;2;1.1\njam;NA;3\n")
    assert pt.scan(tmp_path / "in.csv").collect()["price"].to_list() == [1.5, 2, None]
    assert pt.scan(tmp_path / "in.csv", dims=["code"]).collect().rows() == [
        ("1.10",),
        ("1.1",),
        ("3",),
    ]

import gzip
from datetime import UTC, date, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_tensor as pt
from polars_tensor.files.fields import Roles
from polars_tensor.files.source import Source, read

CLEAN = 'store,item,value\n007,Café,0.5\n007,#1 O\'Hare,1\n012,"Dallas,TX",0.25\n'
TENSOR = pl.DataFrame(
    {
        "store": ["007", "007", "012"],
        "item": ["Café", "#1 O'Hare", "Dallas,TX"],
        "value": [0.5, 1, 0.25],
    }
)
SEMICOLONS = "store;item;value\n007;Café;0,5\n007;#1 O'Hare;1\n012;Dallas,TX;0,25\n"


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, name="in.csv", roles=None, **source):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(Source(str(tmp_path / name), **source), roles or Roles()).collect()

    return read_text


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
        "Sales,,\n,,\nWhere,What,Share\n" + CLEAN,
        "Exported,today\nBy,someone\n" + CLEAN,
        CLEAN.replace("\n007,#", "\n  \n\n,,\n007,#"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",value", ", VALUE ").replace("Café", " Cafe\u0301 "),
        CLEAN.replace("0.5", "5e-1").replace(",1\n", ",TRUE\n"),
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
    for decimal, expected in {",": [1.234, 5], ".": [1234, 5]}.items():
        frame = read_text("a;value\nx;1,234\ny;5\n", roles=Roles(decimal=decimal))
        assert frame["value"].to_list() == expected
    assert read_text("a;value\nx;1.234,5\n", roles=Roles(decimal=","))["value"].item() == 1234.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (CLEAN.encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (CLEAN.replace('"', ""), "'Dallas', 'TX', '0.25'] has 4 fields, but the header has 3"),
        (CLEAN.replace(",1\n", "\n"), "has 2 fields, but the header has 3"),
        ("a,value\n" + "x,1\n" * 30_000 + "x,y,1\n", "Line: 30002"),
        (CLEAN.replace("0.5", "#DIV/0!"), "'#DIV/0!', which is not a number"),
        ("a;value\nx;1,234\n", "decimals or thousands"),
        ("a;value\nx;1.234\n", "decimals or thousands"),
        ("a;value\nx;0,5\ny;1.234\n", "both points"),
        ("a,a,value\nx,y,1\n", "two columns"),
        (",a,value\n0,x,1\n1,y,1\n", "column 1 has no name"),
        ("x,y,0.5\nx,z,1\n", "no column 'value' in the header .*--columns"),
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
        ("Sales\na,b\nx,y\n", "--skip-rows"),
        ("Sales,\na,b\nx,y\n", "--skip-rows"),
    ],
)
def test_a_first_row_that_is_no_header_is_refused_when_no_column_is_named(read_text, text, cause):
    with pytest.raises(pt.TensorError, match=cause):
        read_text(text, roles=Roles(value=None))


def test_columns_that_are_not_read_need_no_name(read_text):
    frame = read_text(",a,value,n,n\n0,x,1,,\n", roles=Roles(labels=["a"], only_named=True))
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
    assert_frame_equal(read_text(text, roles=Roles(**roles))[["x"]], pl.DataFrame({"x": expected}))


def test_a_measured_dimension_must_hold_numbers_or_known_dates(read_text):
    with pytest.raises(pt.TensorError, match=r"'01/02/2024'.*--date-format"):
        read_text("day,value\n01/02/2024,1\n", roles=Roles(ordered=["day"]))


def test_an_empty_value_is_unknown(read_text):
    assert read_text("a,value\nx,\ny,NA\nz,0\n")["value"].to_list() == [None, None, 0]


def test_tensor_text_expands_its_lists(read_text):
    frame = read_text("1,2 007,b 0.5\r\n\n3  b 1\n", "in", format="tensor", columns=["w", "t"])
    assert frame.columns == ["w", "t", "value"]
    cells = [(1, "007", 0.5), (1, "b", 0.5), (2, "007", 0.5), (2, "b", 0.5), (3, "b", 1)]
    assert sorted(frame.rows()) == cells
    with pytest.raises(pt.TensorError, match="line 2 has 2 fields"):
        read_text("a b 1\na 1\n", "in.tensor")
    labels = ",".join(map(str, range(10_000)))
    with pytest.raises(pt.TensorError, match="would not fit"):
        read_text(f"{labels} {labels} {labels} 1\n", "in.tensor")


def test_fimi_keeps_empty_baskets_and_drops_repeats(read_text):
    frame = read_text("1 20 1 \n\n3\n\n", "in.dat")
    assert frame.columns == ["basket", "item", "value"]
    assert sorted(frame.rows()) == [(1, 1, 1), (1, 20, 1), (2, 1, 0), (3, 3, 1)]


def test_binary_files_globs_and_partitions(tmp_path):
    root = tmp_path / "run=1 [x]"
    root.mkdir()
    tensor = TENSOR.with_columns(store=pl.Series(["a", "a", "b"]))
    tensor.write_parquet(root / "one.parquet")
    tensor.write_ipc(root / "one.arrow")
    tensor.write_ipc_stream(root / "one.arrows")
    for (store,), rows in tensor.partition_by("store", as_dict=True).items():
        (root / "hive" / f"store={store}").mkdir(parents=True)
        rows.drop("store").write_parquet(root / "hive" / f"store={store}" / "0.parquet")
        rows.write_parquet(tmp_path / f"{store}.parquet")
        rows.write_csv(tmp_path / f"{store}.csv")
    (root / "hive" / "_SUCCESS").write_text("done")
    paths = [root / name for name in ("one.parquet", "one.arrow", "one.arrows", "hive")]
    for path in (*paths, tmp_path / "*.parquet", tmp_path / "?.csv"):
        frame = read(Source(str(path)), Roles()).collect()
        assert_frame_equal(frame, tensor, check_column_order=False)
    with pytest.raises(pt.TensorError, match="no file"):
        read(Source(str(tmp_path / "*.tsv")), Roles())
    with pytest.raises(pt.TensorError, match="mixes formats"):
        read(Source(str(tmp_path / "a.*")), Roles())


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_partitions_keep_their_labels(tmp_path, suffix):
    for folder in ("store=007/day=1", "store=7/day=2", "store=a%2Fb/day=2"):
        (tmp_path / folder).mkdir(parents=True)
        getattr(pl.DataFrame({"value": [0.5]}), f"write_{suffix}")(
            tmp_path / folder / f"0.{suffix}"
        )
    frame = read(Source(str(tmp_path)), Roles(labels=["store"], ordered=["day"])).collect()
    assert frame.rows() == [(0.5, "007", 1), (0.5, "7", 2), (0.5, "a/b", 2)]
    (tmp_path / folder / f"0.{suffix}").rename(tmp_path / f"0.{suffix}")
    with pytest.raises(pt.TensorError, match="not partitioned by the same"):
        read(Source(str(tmp_path)), Roles())

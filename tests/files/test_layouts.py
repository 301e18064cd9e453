"""Baskets, matrices, edge lists, and the text of other miners."""

import gzip

import polars as pl
import pytest

import polars_tensor as pt
from polars_tensor.files.source import Roles

BANNER = "%%MatrixMarket matrix coordinate"
TEA = [(1, "oat milk", 1), (1, "tea", 1), (2, "tea", 1)]


def test_tensor_text_expands_its_lists(read_text):
    frame = read_text("1,2 007,b 0.5\r\n\n3  b 1\n", "in", format="tensor", columns=["w", "t"])
    assert frame.columns == ["w", "t", "value"]
    cells = [(1, "007", 0.5), (1, "b", 0.5), (2, "007", 0.5), (2, "b", 0.5), (3, "b", 1)]
    assert sorted(frame.rows()) == cells
    labels = ",".join(map(str, range(10_000)))
    with pytest.raises(pt.TensorError, match="would not fit"):
        read_text(f"{labels} {labels} {labels} 1\n", "in.tensor")


def test_tensor_text_follows_the_separators_of_its_option_file(read_text, tmp_path):
    (tmp_path / "in.tensor.opt").write_text('ids = ": "\nies = ;\narea = 2\n')
    with pytest.warns(pt.TensorNotice, match="area"):
        assert read_text("mon: a,1;b 0.5\n", "in.tensor").rows() == [
            ("mon", "a,1", 0.5),
            ("mon", "b", 0.5),
        ]
    assert pt.scan(tmp_path).collect().height == 2


def test_fimi_keeps_empty_baskets_and_drops_repeats(read_text):
    frame = read_text("1 20 1 \n\n3\n\n", "in.dat")
    assert frame.columns == ["basket", "item", "value"]
    assert sorted(frame.rows()) == [(1, 1, 1), (1, 20, 1), (2, 1, 0), (3, 3, 1)]
    assert read_text("#tag @ann\n@ann\n", "in.dat")["item"].to_list() == ["#tag", "@ann", "@ann"]


def test_empty_baskets_count_across_batches(read_text, small_batches):
    frame = read_text("1 2\n" + "\n" * 500 + "2\n" + "\n" * 500, "in.dat")
    assert (frame["basket"].n_unique(), frame["value"].sum()) == (502, 3)


@pytest.mark.parametrize(
    ("name", "format", "text"),
    [
        ("in.dat", None, "@CONVERTED_FROM_TEXT\n@ITEM=1=oat milk\n@ITEM=2=tea\n#x\n1 2\n% y\n2\n"),
        ("in.csv", "baskets", "oat milk,tea\ntea\n"),
        ("in.csv", "baskets", '\ufeff"oat milk"; tea ;tea;\r\n;tea;;\r\n;;;\r\n'),
        ("in.csv", "baskets", "sep=;\noat milk;tea\ntea\n"),
        ("in.csv", "baskets", "oat milk,tea\r\r\ntea\r\r\n"),
        ("in.csv", "baskets", "oat milk,tea\ntea,NaN\n"),
        ("in.tsv", "baskets", "oat milk\ttea\ntea\t\n"),
    ],
)
def test_baskets(read_text, name, format, text):
    assert read_text(text, name, format=format).rows() == TEA


@pytest.mark.parametrize(
    ("text", "row", "labels"),
    [
        ("oat milk,tea\n1,1\n0,1\n", "basket", [1, 2]),
        ("oat milk;tea\nTrue;True\nFalse;True\n", "basket", [1, 2]),
        ("oat milk,tea\nyes,yes\nno,yes\n", "basket", [1, 2]),
        ("id,oat milk,tea\n7,1,1\n9,0,1\n", "id", [7, 9]),
        ("id,oat milk,tea,\nx,1,1,\ny,0,1,\n", "id", ["x", "y"]),
        (",oat milk,tea\n0,1.0,1.0\n1,0.0,1.0\n", "row", [0, 1]),
        ('"oat milk"\t"tea"\n"a"\t1\t1\n"b"\t0\t1\n', "row", ["a", "b"]),
    ],
)
def test_a_one_hot_table(read_text, text, row, labels):
    frame = read_text(text, format="matrix")
    assert frame.columns == [row, "item", "value"]
    a, b = labels
    assert frame.rows() == [(a, "oat milk", 1), (a, "tea", 1), (b, "oat milk", 0), (b, "tea", 1)]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("stores", [["x", "x"], [7, 7]])
def test_a_column_that_groups_a_matrix_goes_with_its_cells(tmp_path, suffix, stores):
    pt.sink(pl.DataFrame({"store": stores, "a": [1, 0]}), path := tmp_path / f"in.{suffix}")
    with pytest.raises(pt.TensorError, match=r"repeats labels.*dims=\['store', 'basket', 'item'\]"):
        pt.scan(path, "matrix")
    cells = pt.scan(path, "matrix", dims=["store", "basket", "item"]).collect()
    assert cells.rows() == [(stores[0], 1, "a", 1), (stores[0], 2, "a", 0)]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_empty_cell_has_no_row_but_an_empty_basket_counts(tmp_path, suffix):
    pivot = {"order": list("ABC"), "tea": [2, None, None], "jam": [float("nan"), 1, None]}
    getattr(pl.DataFrame(pivot), f"write_{suffix}")(tmp_path / f"in.{suffix}")
    cells = pt.scan(tmp_path / f"in.{suffix}", "matrix").collect().sort("order", "item")
    assert cells.rows() == [("A", "jam", None), ("A", "tea", 2), ("B", "jam", 1), ("C", "tea", 0)]


def test_a_table_of_ticks_under_a_title(read_text):
    frame = read_text("Report,\noat milk,tea\nx,x\n,\n,x\n", format="matrix")
    assert frame.rows() == TEA


def test_the_index_of_pandas_labels_the_rows_of_a_matrix(tmp_path):
    pd = pytest.importorskip("pandas")
    for index in (pd.Index([5, 7], name="order"), pd.RangeIndex(5, 9, 2, name="order")):
        pd.DataFrame({"tea": [3, 4]}, index).to_parquet(tmp_path / "in.parquet")
        cells = pt.scan(tmp_path / "in.parquet", "matrix").collect()
        assert cells.rows() == [(5, "tea", 3), (7, "tea", 4)]


def test_row_numbers_that_pandas_saved_are_no_part_of_a_matrix(tmp_path):
    pytest.importorskip("pandas").DataFrame({"tea": 1}, [0, 1, 5]).to_parquet(tmp_path / "in.pq")
    assert pt.scan(tmp_path / "in.pq", "matrix").collect()["basket"].to_list() == [1, 2, 3]


def test_the_totals_of_a_pivot_table_are_pointed_out(read_text):
    with pytest.warns(pt.TensorNotice, match="ends in 'Grand Total'"):
        read_text("order,tea\nA,1\nGrand Total,1\n", format="matrix")


def test_an_edge_list_never_has_a_header(read_text):
    assert read_text("EGFR KRAS\n#tag TP53\n", "in.edges")["source"].to_list() == ["EGFR", "#tag"]


def test_a_matrix_keeps_the_labels_of_a_column_that_is_named(tmp_path):
    (tmp_path / "in.csv").write_text("basket,a\n7,1\n")
    cells = pt.scan(tmp_path / "in.csv", "matrix", dims=["basket", "item"], value=None)
    assert cells.collect().rows() == [(7, "a", 1)]


def test_a_matrix_of_measurements(read_text):
    frame = read_text("gene;2019;2020\ngA;2,5;NA\ngB;;-1\n", format="matrix", columns=["g", "year"])
    assert frame.rows() == [
        ("gA", 2019, 2.5),
        ("gA", 2020, None),
        ("gB", 2020, -1),
    ]


def test_a_first_column_of_numbers_is_settled_by_the_names(read_text):
    text = "id,a\n7,3\n9,4\n"
    with pytest.raises(pt.TensorError, match="labels or values"):
        read_text(text, format="matrix")
    assert read_text(text, format="matrix", columns=["id", "item"]).rows() == [
        (7, "a", 3),
        (9, "a", 4),
    ]
    assert read_text(text, format="matrix", columns=["row", "item"])["value"].sum() == 23


@pytest.mark.parametrize(("labels", "rows"), [({}, [1, 2]), ({"id": ["p", "q"]}, ["p", "q"])])
def test_a_matrix_in_parquet(tmp_path, labels, rows):
    pl.DataFrame({"a": [True, False], "b": [1, 1], **labels}).write_parquet(tmp_path / "in.parquet")
    found = pt.scan(tmp_path / "in.parquet", "matrix").collect().rows()
    p, q = rows
    assert sorted(found) == [(p, "a", 1), (p, "b", 1), (q, "a", 0), (q, "b", 1)]


@pytest.mark.parametrize(
    ("name", "options", "text"),
    [
        ("in.edges", {}, "% sym\n% 2 3\n1 2\n 2  3 \n"),
        ("in.txt", {"format": "edges"}, "# Nodes: 3, Edges: 2\n# From\tTo\n1\t2\n# more\n2\t3\n"),
        ("in.txt", {"columns": ["source", "target"]}, "# Directed graph\n# From\tTo\n1\t2\n2\t3\n"),
        ("in.txt", {"columns": ["source", "target"]}, "# a b\n1 2\n2 3\n"),
        ("in.edges", {}, "#Nodes 3\n1 2\n2 3\n"),
        ("in.csv", {"format": "edges"}, "Source,Target\n1,2\n2,3\n"),
    ],
)
def test_edge_lists(read_text, name, options, text):
    frame = read_text(text, name, Roles(None), **options)
    assert frame.to_dict(as_series=False) == {"source": [1, 2], "target": [2, 3]}


def test_frostt(read_text):
    frame = read_text(gzip.compress(b"# by hand\n1 1 2 1.250\n2\t1 1 3\n"), "in.tns.gz")
    assert frame.columns == ["dim0", "dim1", "dim2", "value"]
    assert frame.rows() == [(1, 1, 2, 1.25), (2, 1, 1, 3)]


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("coordinate pattern symmetric\n% c\n2 2 2\n2 1\n2 2\n", [(1, 2, 1), (2, 1, 1), (2, 2, 1)]),
        ("coordinate real skew-symmetric\n2 2 1\n2 1 0.5\n", [(1, 2, -0.5), (2, 1, 0.5)]),
        ("coordinate real general\n1 2 3\n1 1 .25\n1 1 .5\n1 2 1 ", [(1, 1, 0.75), (1, 2, 1)]),
        ("coordinate integer general\n2 2 1\n2 2 1e+05\n", [(2, 2, 100_000)]),
        ("array real symmetric\n2 2\n1\n2\n3\n", [(1, 1, 1), (1, 2, 2), (2, 1, 2), (2, 2, 3)]),
        ("array real skew-symmetric\n2 2\n5\n", [(1, 2, -5), (2, 1, 5)]),
        ("array integer general\n2 2\n1\n2\n0\n4\n", [(1, 1, 1), (1, 2, 0), (2, 1, 2), (2, 2, 4)]),
    ],
)
def test_matrix_market(read_text, text, cells):
    assert sorted(read_text(f"%%MatrixMarket matrix {text}", "in.mtx").rows()) == cells


def test_a_column_of_lists_as_pandas_saves_it(read_text):
    frame = read_text("""id,item\n1,"['tea', ""O'Hare""]"\n2,[]\n""", roles=Roles(None))
    assert frame.rows() == [(1, ["tea", "O'Hare"]), (2, [])]


@pytest.mark.parametrize(
    ("name", "options", "text", "cause"),
    [
        ("in.tensor", {}, "a b 1\na 1\n", "line 2 has 2 fields"),
        ("in.tensor", {}, "a b 1\na , 1\n", "line 2 has a field with no label"),
        ("in.dat", {}, "1 -1 2 -1 -2\n", "a sequence"),
        ("in.dat", {}, "1 2:9:4 5\n", "between its colons"),
        ("in.dat", {}, "1 2 #SUP: 3\n", "a mined result"),
        ("in.dat", {}, "tea,jam\ntea\n", "format='baskets'"),
        ("in.dat", {"separator": ","}, "tea,jam\n", "separator does not apply"),
        ("in.parquet", {"skip_rows": 1}, "", "skip_rows does not apply"),
        ("in.csv", {"format": "baskets"}, '"big,tea\nnail 2"\n', "look like rows"),
        ("in.csv", {"format": "matrix"}, "1,0,1\n0,1,1\n", "a label of its own"),
        ("in.csv", {"format": "matrix"}, "g,a,b\nx,1,2\ny,1\n", "line 3"),
        ("in.csv", {"format": "matrix"}, "g,a,b\nx,1,high\n", "'high', which is not a number"),
        ("in.csv", {"format": "matrix"}, "a,b\n0,1\n#N/V,1\n1,0\n", "'#N/V', which is not"),
        ("in.csv", {"format": "matrix"}, "g,Chr,a\nx,chr1,2\n", "column 'Chr' has 'chr1'"),
        ("in.mtx", {}, f"{BANNER} real general\n2 2 1\n1 1 2.5D-01\n", "'2.5D-01' is no number"),
        ("in.mtx", {}, f"{BANNER} real general\n2 2 1\n1 3 1\n", "outside"),
        ("in.mtx", {}, f"{BANNER} complex general\n2 2 1\n1 1 1 1\n", "banner"),
        ("in.baskets", {}, "a,b\na,c;d\nb,c\n", "which stands between items"),
        ("in.tns", {}, "1 1 1\n1 2\n", "line 2"),
        ("in.edges", {}, "1 2 1 999\n", "columns"),
        (
            "in.mtx",
            {},
            "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1\n",
            "has 1 entries, but its size says 2",
        ),
        ("in.mtx", {}, "1 2 3\n", "(?i)banner"),
        ("in.jsonl", {}, '{"a": 1}\n{"a": \n', "JSON"),
        ("in.jsonl", {}, "[1]\n", "one JSON object"),
    ],
)
def test_what_is_not_that_layout_is_refused(read_text, name, options, text, cause):
    with pytest.raises(pt.TensorError, match=cause):
        read_text(text, name, **options)

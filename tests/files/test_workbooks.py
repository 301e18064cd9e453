from datetime import date, datetime, time

import pytest

import polars_tensor as pt
from polars_tensor.files.source import Roles

openpyxl = pytest.importorskip("openpyxl")
pytest.importorskip("fastexcel")


@pytest.fixture
def save(tmp_path):
    def save(*rows, more_sheets=()):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for name in more_sheets:
            book.create_sheet(name)
        book.save(tmp_path / "in.xlsx")
        return tmp_path / "in.xlsx"

    return save


def test_a_sheet_follows_the_rules_for_text(save):
    header = [None, "item", "day", "at", "VALUE"]
    first = ["007", date(2024, 1, 2), datetime(2024, 1, 2), 1.23456789012e-11]
    second = [12345678901234, date(2024, 1, 3), datetime(2024, 1, 2, 8), 1.125]
    found = pt.scan(
        save([None, "Sales"], [], header, [None, *first], [], [None, *second])
    ).collect()
    assert found.columns == ["item", "day", "at", "value"]
    assert found.rows() == [tuple(first), ("12345678901234", *second[1:])]


def test_times_of_day(save, read_text):
    workbook = save(["at"], [time(8, 30)]).read_bytes()
    assert read_text(workbook, "in.xlsx", Roles(None, ordered=["at"])).item() == time(8, 30)


def test_a_sheet_may_hold_a_layout(save):
    path = save(["order", "tea", "jam"], ["A", 1, None], ["B", 2, 1])
    assert pt.scan(path, "matrix").collect().rows() == [
        ("A", "tea", 1),
        ("B", "tea", 2),
        ("B", "jam", 1),
    ]
    assert pt.scan(path, "baskets", skip_rows=2).collect()["item"].to_list() == ["B", "2", "1"]


def test_other_sheets_are_pointed_out(save):
    with pytest.warns(pt.TensorNotice, match="February"):
        pt.scan(save(["a"], ["x"], more_sheets=["February"]))


def test_what_is_no_table_is_refused(save, read_text):
    with pytest.raises(pt.TensorError, match="empty"):
        pt.scan(save())
    with pytest.raises(pt.TensorError, match="make those cells numbers"):
        pt.scan(save(["value"], [1.125]), decimal="comma")
    with pytest.raises(pt.TensorError, match="no workbook"):
        read_text("a,b", "in.xlsx")

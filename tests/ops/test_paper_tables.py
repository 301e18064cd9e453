"""The worked examples of Yokobayashi and Miura, Multidimensional Association Rules on Tensors."""

import polars as pl
import pytest

import polars_tensor as pt


@pytest.fixture
def sales(mode):
    labels = {
        "store": ["store1", "store2"],
        "item": ["item1", "item2", "item3"],
        "month": ["January", "July"],
    }
    amounts = [[[10, 8], [0, 1], [7, 5]], [[0, 2], [3, 2], [5, 3]]]
    return mode(pt.from_numpy(amounts, labels, keep_zeros=False))


def test_table_1(sales):
    july = sales.tensor.sel(month="July").tensor.project("store", "item")
    assert july.tensor.to_numpy().tolist() == [[8, 1, 5], [2, 2, 3]]
    with pytest.raises(pt.TensorError, match="two cells land on"):
        sales.tensor.project("store", "item").lazy().collect()


@pytest.mark.parametrize(
    ("dim", "matrix"),
    [
        ("store", [[10, 0, 7, 8, 1, 5], [0, 3, 5, 2, 2, 3]]),
        ("item", [[10, 8, 0, 2], [0, 1, 3, 2], [7, 5, 5, 3]]),
        ("month", [[10, 0, 0, 3, 7, 5], [8, 2, 1, 2, 5, 3]]),
    ],
)
def test_table_2(sales, dim, matrix):
    assert sales.tensor.to_numpy(unfold=dim).tolist() == matrix


def test_table_3(sales):
    items = {"item": ["item1", "item2", "item3"]}
    matrix = pt.from_numpy([[1, 3, -1], [2, -4, 5]], ["j", "item"], items)
    # The paper prints both results with the store varying fastest.
    product = sales.tensor.mode_product(matrix, "item").select("j", "store", "month", "value")
    assert product.tensor.to_numpy(unfold="j").tolist() == [[3, 4, 6, 5], [55, 13, 37, 11]]
    product = sales.tensor.mode_product(pt.from_numpy([1, 3, -1], items), "item")
    assert product.tensor.to_numpy(unfold="month").tolist() == [[3, 4], [6, 5]]


def test_count_is_a_product_with_ones(mode):
    bits = mode(pt.from_numpy([[1, 1, 1], [0, 0, 1]], ["i", "j"]))
    ones = pl.DataFrame({"j": [0, 1, 2], "value": 1})
    assert bits.tensor.count("j").tensor.to_numpy().tolist() == [3, 1]
    assert bits.tensor.mode_product(ones, "j").tensor.to_numpy().tolist() == [3, 1]

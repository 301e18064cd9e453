"""A result that cannot fit in memory is refused before it is made, and no other is."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_tensor as pt
from polars_tensor.core import memory


@pytest.fixture(autouse=True)
def ten_megabytes(monkeypatch):
    monkeypatch.setattr(memory, "result_budget", lambda: 10**7)


def likes(n_clubs, n_users, n_films):
    """Each club's users like all of its films, and no other."""
    clubs = pl.select(club=pl.int_range(n_clubs)).join(
        pl.select(u=pl.int_range(n_users)), how="cross"
    )
    return clubs.join(pl.select(f=pl.int_range(n_films)), how="cross").select(
        user=pl.col("club") * n_users + pl.col("u"),
        film=pl.col("club") * n_films + pl.col("f"),
        value=1.0,
    )


PRODUCTS = {
    "contract": lambda left, right: pt.contract(left, right, "film"),
    "mode_product": lambda left, right: pt.mode_product(left, right, "film"),
    "cosines": lambda left, right: pt.mode_product(left, right, "film", normalize=True),
}


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_that_cannot_fit_is_refused(name, lazy):
    liked = likes(1, 100_000, 1)
    liked = liked.lazy() if lazy else liked
    with pytest.raises(pt.TensorError, match="cannot fit"):
        PRODUCTS[name](liked, liked.rename({"user": "other"})).lazy().collect()


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", PRODUCTS)
def test_many_pairs_that_make_few_cells_are_not(name, lazy):
    liked = likes(100, 10, 30)
    liked = liked.lazy() if lazy else liked
    assert PRODUCTS[name](liked, liked.rename({"user": "other"})).lazy().collect().height == 10_000


def test_a_filter_on_a_lazy_product_counts_toward_its_size():
    liked = likes(1, 5000, 1).lazy()
    product = pt.contract(liked, liked.rename({"user": "other"}), "film")
    assert product.filter(user=3).collect().height == 5000


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("validate", [False, True])
@pytest.mark.parametrize("way", [None, 1000, range(1000)], ids=["categories", "quantiles", "edges"])
def test_itemize_refuses_the_cells_of_too_many_nulls(way, validate, lazy):
    rows = pl.DataFrame({"id": range(3000), "x": [*range(1000), *[None] * 2000]})
    given = rows.lazy() if lazy else rows
    with pytest.raises(pt.TensorError, match="drop or fill the nulls"):
        pt.itemize(given, {"x": way}, validate=validate).lazy().collect()
    known = pt.itemize(given.drop_nulls(), {"x": way}, validate=validate).lazy().collect()
    assert_frame_equal(known.select("id"), rows.drop_nulls().select("id"), check_row_order=False)

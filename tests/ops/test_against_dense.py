"""Each operator equals dense NumPy: any label dtype and column name, signs, nulls, no rows."""

import numpy as np
import polars as pl
import pytest
from dense_tensors import LABELS, Twin, World, einsum

import polars_tensor as pt


@pytest.fixture(params=range(len(LABELS)))
def seed(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["eager", "lazy"])
def w(request, seed):
    return World(seed, request.param)


def test_union_operators(w):
    dims = (w.a, w.b, w.c)
    x, y = w.tensor(*dims), w.tensor(w.c, w.a, w.b)
    values, present = y.values.transpose(1, 2, 0), y.present.transpose(1, 2, 0)
    for name in ("add", "subtract", "maximum", "minimum"):
        expected = getattr(np, name)(x.values, values)
        w.check(getattr(pt, name)(x.frame, y.frame), dims, expected, x.present | present)


@pytest.mark.parametrize("order", [1, 2])
def test_multiply_and_divide_broadcast(w, order):
    dims = (w.a, w.b)
    x, y = w.tensor(*dims), w.tensor(*dims[-order:])
    w.check(x.frame.tensor.multiply(y.frame), dims, *einsum(f"ab,{'ab'[-order:]}->ab", x, y))
    with np.errstate(all="ignore"):
        quotient = np.where((x.values == 0) & ~np.isnan(y.values), 0, x.values / y.values)
    w.check(x.frame.tensor.divide(y.frame), dims, np.where(x.present, quotient, 0), x.present)


def test_scalars_and_vectorize(w):
    dims = (w.a, w.b)
    x = w.tensor(*dims)
    w.check(x.frame.tensor.multiply(-300), dims, x.values * -300, x.present)
    w.check(x.frame.tensor.divide(8), dims, x.values / 8, x.present)
    w.check(x.frame.tensor.vectorize(), dims, np.abs(np.sign(x.values)), x.present)


def test_inner_norm_and_outer(w):
    x, y, z = w.tensor(w.a, w.b), w.tensor(w.b, w.a), w.tensor(w.c)
    w.check(x.frame.tensor.inner(y.frame), [], einsum("ab,ba->", x, y)[0], True)
    w.check(x.frame.tensor.norm(), [], np.linalg.norm(x.values), True)
    xz = einsum("ab,c->abc", x, z)
    w.check(x.frame.tensor.outer(z.frame), (w.a, w.b, w.c), *xz)
    v = w.tensor(w.d)
    expected = einsum("abc,d->abcd", Twin(None, *xz), v)
    w.check(pt.compose(x.frame, z.frame, v.frame), (w.a, w.b, w.c, w.d), *expected)


def test_mode_product_and_contract(w):
    x, m, v = w.tensor(w.a, w.b, w.c), w.tensor(w.d, w.b), w.tensor(w.b)
    y = w.tensor(w.c, w.d, w.b)
    tensor = x.frame.tensor
    w.check(tensor.mode_product(m.frame, w.b), (w.a, w.d, w.c), *einsum("abc,db->adc", x, m))
    w.check(tensor.mode_product(v.frame, w.b), (w.a, w.c), *einsum("abc,b->ac", x, v))
    w.check(tensor.contract(y.frame, [w.b, w.c]), (w.a, w.d), *einsum("abc,cdb->ad", x, y))
    w.check(tensor.contract(y.frame, [w.b]), (w.a, w.c, w.d), *einsum("abc,cdb->acd", x, y))


def test_cosines(w):
    x, v, m = w.tensor(w.a, w.b), w.tensor(w.b), w.tensor(w.b, w.c)

    def cosines(columns):
        scale = np.outer(np.linalg.norm(x.values, axis=1), np.linalg.norm(columns, axis=0))
        with np.errstate(all="ignore"):
            return np.where(scale == 0, 0, x.values @ columns / scale)

    fibres = x.present.any(axis=1)
    result = x.frame.tensor.mode_product(v.frame, w.b, normalize=True)
    w.check(result, [w.a], np.where(fibres, cosines(v.values[:, None])[:, 0], 0), fibres)
    met = x.present @ m.present
    result = x.frame.tensor.mode_product(m.frame, w.b, normalize=True)
    w.check(result, (w.a, w.c), np.where(met, cosines(m.values), 0), met)


def test_mode_product_identities(w):
    x, p, q = w.tensor(w.a, w.b, w.c), w.tensor(w.a, w.d), w.tensor(w.b, w.e)
    one = x.frame.tensor.mode_product(p.frame, w.a).tensor.mode_product(q.frame, w.b)
    two = x.frame.tensor.mode_product(q.frame, w.b).tensor.mode_product(p.frame, w.a)
    w.check(one, (w.d, w.e, w.c), w.read(two, w.d, w.e, w.c).values)
    r = w.tensor(w.d, w.e)
    one = x.frame.tensor.mode_product(p.frame, w.a).tensor.mode_product(r.frame, w.d)
    two = x.frame.tensor.mode_product(p.frame.tensor.contract(r.frame, w.d), w.a)
    w.check(one, (w.e, w.b, w.c), w.read(two, w.e, w.b, w.c).values)


def test_sel_project_count_and_tally(w):
    dims = (w.a, w.b, w.c)
    x = w.tensor(*dims)
    tensor, met = x.frame.tensor, x.present.any(axis=1)
    chosen = np.zeros(x.values.shape, bool)
    chosen[1, :2] = True
    selected = tensor.sel({w.a: w.axes[w.a][1], w.b: w.axes[w.b][:2].to_list()})
    w.check(selected, dims, np.where(chosen, x.values, 0), chosen & x.present)
    w.check(
        tensor.sel({w.b: w.axes[w.b][:1]}).tensor.project(w.c, w.a), (w.c, w.a), x.values[:, 0].T
    )
    w.check(tensor.project(w.a, w.c, agg="sum"), (w.a, w.c), x.values.sum(axis=1), met)
    w.check(tensor.project(agg="sum"), [], x.values.sum(), True)
    skipping = pl.col("value").sum()
    w.check(tensor.project(w.a, w.c, agg=skipping), (w.a, w.c), np.nansum(x.values, axis=1), met)
    w.check(tensor.count(w.b), (w.a, w.c), np.abs(np.sign(x.values)).sum(axis=1), met)
    w.check(tensor.tally(w.a, w.c), (w.a, w.c), x.present.sum(axis=1), met)


def test_unfold_fold_and_fibers(w):
    x = w.tensor(w.a, w.b, w.c)
    matrix = x.frame.tensor.unfold(w.b)
    assert matrix.collect_schema().names() == [w.b, "column", "value"]
    w.check(
        matrix.tensor.fold(), (w.b, w.a, w.c), x.values.swapaxes(0, 1), x.present.swapaxes(0, 1)
    )
    fibres = x.frame.tensor.fibers(w.b).lazy().collect()
    assert fibres.height == x.present.any(axis=1).sum()
    for a, c, labels, values in fibres.rows():
        at = w.axes[w.a].to_list().index(a), slice(None), w.axes[w.c].to_list().index(c)
        assert labels == w.axes[w.b].filter(x.present[at]).to_list()
        np.testing.assert_array_equal(np.array(values, float), x.values[at][x.present[at]])


def test_complete_to_numpy_and_describe(w):
    dims = (w.a, w.b)
    x = w.tensor(*dims)
    rows, columns = x.present.any(axis=1), x.present.any(axis=0)
    box = np.outer(rows, columns)
    w.check(x.frame.tensor.complete(), dims, x.values, box)
    w.check(x.frame.tensor.complete(0.5), dims, np.where(box & ~x.present, 0.5, x.values), box)
    np.testing.assert_array_equal(x.frame.tensor.to_numpy(), x.values[rows][:, columns])
    labels = {dim: w.axes[dim] for dim in dims}
    np.testing.assert_array_equal(x.frame.tensor.to_numpy(labels=labels), x.values)
    back = pt.from_numpy(x.values, labels, keep_zeros=False)
    w.check(back.lazy() if w.lazy else back, dims, x.values, x.values != 0)
    n, zeros = x.present.sum(), (x.present & (x.values == 0)).sum()
    figures = (n, zeros, np.isnan(x.values).sum(), pytest.approx(n / max(box.sum(), 1)))
    described = x.frame.tensor.describe().lazy().collect().drop("dtype").rows()
    assert described == [(w.a, rows.sum(), *figures), (w.b, columns.sum(), *figures)]


def test_normalize(w):
    x = w.tensor(w.a, w.b)
    values = np.abs(x.values)
    totals = np.nansum(values, axis=0)
    mean = totals.sum() / max(np.count_nonzero(totals), 1)
    result = x.frame.with_columns(pl.col("value").abs()).tensor.normalize(w.b)
    w.check(result, (w.a, w.b), values * mean / np.where(totals, totals, 1), x.present)


def test_shift_on_observed_labels(w):
    x = w.tensor(w.a, w.b)
    seen = np.flatnonzero(x.present.any(axis=1))
    expected = np.zeros_like(x.values)
    expected[seen[1:]] = x.values[seen[:-1]]
    w.check(x.frame.tensor.shift({w.a: 1}, step={w.a: "observed"}), (w.a, w.b), expected)


def test_recover_undoes_a_wide_reduction(w):
    x = w.tensor(w.a, w.b)
    reduced = x.frame.tensor.reduce(w.b, 6, 3)
    result = reduced.tensor.recover(w.b, 6, 3, labels=w.axes[w.b])
    w.check(result, (w.a, w.b), x.values + 0 * x.values.sum(axis=1, keepdims=True))

"""PCA, correlations and the methods of RowMatrix, beside stock Spark."""

import numpy as np
import pytest
from pyspark.ml.feature import PCA
from pyspark.ml.stat import Correlation
from pyspark.mllib import feature as old
from pyspark.mllib.linalg import Vectors
from pyspark.mllib.linalg.distributed import IndexedRowMatrix, RowMatrix
from pyspark.mllib.stat import Statistics

from parity import assert_same, awkward_frame, compare, compare_fits, features, on, slow
from support import assert_close, fit_on, frame_of, last_record, vectors


def correlated(seed, rows, cols, form="dense"):
    rng = np.random.default_rng(seed)
    x = features(rng, rows, cols, form)
    return x + (x != 0) * ((rng.normal(size=(rows, 3)) * [9, 5, 3]) @ rng.normal(size=(3, cols)))


def rdd_of(spark, x, form="dense"):
    return spark.sparkContext.parallelize([Vectors.fromML(row) for row in vectors(x, form)], 3).cache()


def signed(columns):
    return columns * np.sign(columns[np.abs(columns).argmax(0), np.arange(columns.shape[1])])


@pytest.mark.parametrize(
    ("form", "rows", "cols", "k"),
    [("mixed", 60, 7, 7), slow("dense", 200, 128, 5), slow("sparse", 12, 40, 4), slow("dense", 2, 1, 1)],
)
def test_pca_has_the_signs_of_spark(spark, every_backend, form, rows, cols, k):
    frame = awkward_frame(spark, correlated(1, rows, cols, form), np.zeros(rows), form)
    compare_fits(every_backend, PCA(k=k, inputCol="features", outputCol="scores"), frame, 1e-9)


@pytest.mark.parametrize("scale", [1e-9, slow(1.0), slow(1e50)])
def test_beyond_128_columns_the_largest_entry_is_positive(spark, backend, scale):
    frame = frame_of(spark, scale * correlated(2, 200, 140), np.zeros(200))
    ours, stock = (fit_on(own, PCA(k=20, inputCol="features"), frame) for own in (backend, "spark"))
    assert_close(ours.pc.toArray(), signed(stock.pc.toArray()), 1e-9)
    assert_same(ours.explainedVariance, stock.explainedVariance, 1e-12)


@pytest.mark.parametrize("method", ["pearson", slow("spearman")])
def test_correlations_with_a_constant_column(spark, backend, method):
    x = correlated(3, 50, 5, "mixed")
    x[:, 2] = 7
    frame = frame_of(spark, x, np.zeros(50), form="mixed")

    def correlations():
        result = Correlation.corr(frame, "features", method)
        return result.schema.json(), result.head()[0]

    assert np.isnan(compare(spark, backend, correlations, 1e-12)[1][2, 0])


@pytest.mark.parametrize("form", ["mixed", slow("dense"), slow("sparse")])
def test_a_row_matrix(spark, backend, form):
    rows = rdd_of(spark, correlated(4, 40, 6, form), form)
    matrix = RowMatrix(rows)
    for call in (
        matrix.computeGramianMatrix,
        matrix.computeCovariance,
        lambda: matrix.computePrincipalComponents(2),
        lambda: Statistics.corr(rows),
        lambda: old.PCA(3).fit(rows).transform(np.arange(6.0)),
    ):
        compare(spark, backend, call, 1e-10)


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_a_covariance_beside_a_large_mean(spark, backend, form):
    x = np.round(64 * correlated(5, 40, 4)) / 64
    x[:, 3] *= np.arange(40) % 5 == 0
    matrix = RowMatrix(rdd_of(spark, x + np.array([1e9, -1e9, 0, 0]), form))
    assert_close(on(spark, backend, matrix.computeCovariance).toArray(), np.cov(x.T), 1e-12)


def test_an_svd_has_the_signs_of_spark_and_drops_small_values(spark, backend):
    x = correlated(6, 30, 5) * [1, 1, 1, 1, 1e-6]
    matrix = IndexedRowMatrix(spark.sparkContext.parallelize(list(enumerate(x)), 2))

    def svd():
        found = matrix.computeSVD(5, computeU=True, rCond=1e-4)
        return found.s, found.V, [(row.index, row.vector) for row in found.U.rows.collect()]

    assert len(compare(spark, backend, svd, 1e-9)[0]) == 4


@pytest.mark.parametrize(
    ("cols", "form", "is_one_round"),
    [slow(30, "dense", True), slow(110, "mixed", True), (140, "dense", True), (2100, "sparse", False)],
)
def test_the_leading_singular_values(spark, backend, cols, form, is_one_round):
    x = correlated(7, 25, cols, form)
    found = on(spark, backend, lambda: RowMatrix(rdd_of(spark, x, form)).computeSVD(3, computeU=True))
    assert (last_record(spark)["rounds"] == 1) == is_one_round
    _, values, right = np.linalg.svd(x, full_matrices=False)
    v = found.V.toArray()
    assert_close(found.s.toArray(), values[:3], 1e-9)
    assert_close(v if cols > 128 else signed(v), signed(right[:3].T), 1e-7)
    assert_close([row.toArray() for row in found.U.rows.collect()], x @ v / values[:3], 1e-8)
    assert (found.U.numRows(), found.U.numCols()) == (25, 3)


@pytest.mark.conformance
def test_components_of_more_than_65535_columns(spark, backend):
    rng = np.random.default_rng(8)
    rows = [
        Vectors.sparse(70_000, dict(zip(rng.choice(40, 9) * 1700, rng.normal(size=9), strict=True)))
        for _ in range(30)
    ]
    matrix = RowMatrix(spark.sparkContext.parallelize(rows, 2).cache())
    ours, stock = (on(spark, own, lambda: matrix.computePrincipalComponents(2)) for own in (backend, "spark"))
    assert_close(ours.toArray(), signed(stock.toArray()), 1e-7)

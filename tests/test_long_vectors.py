"""From 2¹⁶ variables on, L-BFGS works in place. Its iterates must still be Spark's."""

import numpy as np
import pytest
from pyspark.ml.classification import LogisticRegression, MultilayerPerceptronClassifier
from pyspark.ml.linalg import Vectors
from pyspark.ml.regression import AFTSurvivalRegression

from parity import compare_fits, slow
from support import assert_close, fit_on, frame_of, logistic_rows, parameters

COLS = 70_001


@pytest.fixture(scope="module")
def hashed(spark):
    rng = np.random.default_rng(0)
    used = np.r_[rng.choice(COLS - 1, 30, replace=False), COLS - 1]

    def row(at):
        entries = zip(rng.choice(used, 6, replace=False), rng.normal(size=6), strict=True)
        return Vectors.sparse(COLS, dict(entries)), float(at % 2), float(at % 3), rng.exponential()

    rows = spark.sparkContext.parallelize([row(at) for at in range(200)], 2)
    return rows.toDF(["features", "label", "kind", "time"])


@pytest.mark.parametrize(
    "params",
    [
        # More steps than it remembers.
        {"regParam": 1e-4, "standardization": False, "maxIter": 14, "tol": 0},
        slow({"regParam": 0.1, "labelCol": "kind"}),
        slow({"maxIter": 0}),
    ],
    ids=str,
)
def test_logistic_regression(hashed, params):
    ours, stock = (fit_on(backend, LogisticRegression(**params), hashed) for backend in ("cpu", "spark"))
    assert_close(ours.summary.objectiveHistory, stock.summary.objectiveHistory, 1e-10)
    assert_close(parameters(ours), parameters(stock), 1e-8)


@pytest.mark.conformance
def test_survival_regression(hashed):
    compare_fits("cpu", AFTSurvivalRegression(labelCol="time", censorCol="label", maxIter=8), hashed)


@pytest.mark.conformance
def test_a_search_that_fails_at_the_minimum_ends_the_fit_there(hashed):
    endless, usual = (
        fit_on(backend, LogisticRegression(regParam=1, maxIter=500, tol=tol), hashed)
        for backend, tol in [("cpu", 0), ("spark", 1e-12)]
    )
    assert endless.summary.totalIterations < 500
    np.testing.assert_allclose(endless.coefficients.toArray(), usual.coefficients.toArray(), atol=1e-8)


@pytest.mark.conformance
def test_a_network_leaves_its_initial_weights_as_they_are(spark):
    start = np.random.default_rng(1).normal(size=7 * 300 + 301 * 250 + 251 * 3) / 10
    network = MultilayerPerceptronClassifier(layers=[6, 300, 250, 3], maxIter=12, initialWeights=start)
    ours, _ = compare_fits("cpu", network, frame_of(spark, *logistic_rows(1, 150, 6, 3)))
    np.testing.assert_array_equal(ours._call_java("getInitialWeights").toArray(), start)

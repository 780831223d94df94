"""spark.firesteel.solver=fast reaches an objective at least as low as stock Spark's."""

import numpy as np
import pytest
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.linalg import Matrices, Vectors

from support import (
    CONVERGE,
    assert_same_model,
    fit_on,
    frame_of,
    frame_of_rows,
    last_record,
    logistic_rows,
    objective,
    settings,
)

CASES = {
    "ridge": (2, "dense", {"regParam": 0.01}),
    "plain, weighted": (2, "mixed", {"weightCol": "weight"}),
    "softmax, no penalty": (3, "dense", {}),
    "elastic net": (3, "sparse", {"regParam": 0.02, "elasticNetParam": 0.6, "standardization": False}),
    "lasso, no intercept": (2, "dense", {"regParam": 0.03, "elasticNetParam": 1.0, "fitIntercept": False}),
    "bounds": (
        2,
        "dense",
        {
            "lowerBoundsOnCoefficients": Matrices.dense(1, 6, [0.0] * 6),
            "upperBoundsOnIntercepts": Vectors.dense(-1.0),
        },
    ),
}


def fit_fast(backend, estimator, frame):
    with settings(frame.sparkSession, solver="fast"):
        return fit_on(backend, estimator, frame), last_record(frame.sparkSession)


@pytest.fixture(scope="module", params=CASES)
def case(request, spark):
    classes, form, params = CASES[request.param]
    x, labels = logistic_rows(3, 600, 6, classes, density=0.8)
    x[:, 2] = 1.5 if "Intercept" not in str(params) else x[:, 2]
    frame, estimator = frame_of(spark, x, labels, np.arange(600) % 4, form), LogisticRegression(**params)
    return (
        frame,
        estimator,
        fit_on("spark", estimator.copy(), frame),
        fit_on("spark", estimator.copy().setParams(**CONVERGE), frame),
    )


def test_newton_finds_the_optimum_of_spark(every_backend, case):
    frame, estimator, stock, converged = case
    ours, record = fit_fast(every_backend, estimator, frame)
    assert record["solver"] == "fast (newton)"
    assert record["rounds"] <= 12
    assert objective(ours) <= objective(stock) + 1e-14
    assert_same_model(ours, converged, 1e-4)
    history = ours.summary.objectiveHistory
    assert history == sorted(history, reverse=True)
    assert history[0] == pytest.approx(stock.summary.objectiveHistory[0], abs=1e-12)


def test_a_large_mean_costs_newton_no_digits(spark):
    x, labels = logistic_rows(4, 300, 3)
    x, estimator = np.round(x * 64) / 64, LogisticRegression(regParam=0.01)
    near, _ = fit_fast("cpu", estimator, frame_of(spark, x, labels))
    far, _ = fit_fast("cpu", estimator, frame_of(spark, x + 1e9, labels))
    np.testing.assert_allclose(far.coefficients, near.coefficients, atol=1e-8)


@pytest.fixture(scope="module")
def wide(spark):
    """Too many columns for a Hessian, and one label in each partition."""
    rng = np.random.default_rng(5)
    rows = [
        Vectors.sparse(5000, dict.fromkeys(map(int, 5000 ** rng.random(8) - 1), 1.0)) for _ in range(2000)
    ]
    model = rng.normal(size=5000)
    labels = [float(row.dot(model) + rng.logistic() > 0) for row in rows]
    return frame_of_rows(
        spark,
        [
            [(row, label, 1.0) for row, label in zip(rows, labels, strict=True) if label == own]
            for own in (0, 1)
        ],
    )


def test_without_a_hessian(every_backend, wide):
    estimator = LogisticRegression(regParam=0.01)
    ours, record = fit_fast(every_backend, estimator, wide)
    assert record["solver"] == "fast (local)"
    assert objective(ours) <= objective(fit_on("cpu", estimator, wide)) + 1e-14


def test_what_it_declines_runs_with_the_optimiser_of_spark_and_says_so(wide):
    estimator = LogisticRegression(regParam=0.01, elasticNetParam=1.0, maxIter=5)
    ours, record = fit_fast("cpu", estimator, wide)
    assert record["solver"] == "spark"
    assert "in place of solver=fast" in record["notes"][0]
    assert_same_model(ours, fit_on("spark", estimator, wide), 1e-9)

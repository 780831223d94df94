import numpy as np
import pytest
from pyspark.errors import UnsupportedOperationException
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.regression import LinearRegression
from pyspark.mllib.linalg.distributed import RowMatrix

from families import ESTIMATORS, FAMILIES, family_frame
from parity import compare_fits
from support import (
    assert_close,
    assert_same_model,
    fit_on,
    frame_of,
    generated_frame,
    last_record,
    logistic_rows,
    objective,
    parameters,
    settings,
)


@pytest.fixture(autouse=True)
def _float32(spark):
    with settings(spark, precision="float32"):
        yield


@pytest.mark.parametrize(("classes", "form"), [(2, "dense"), (3, "mixed")])
def test_the_model_is_close_to_that_of_spark(spark, every_backend, classes, form):
    frame = frame_of(spark, *logistic_rows(1, 800, 15, classes), np.arange(800) % 3, form)
    estimator = LogisticRegression(regParam=0.01, weightCol="weight")
    stock = fit_on("spark", estimator, frame)
    assert last_record(spark)["precision"] == "float64"
    for solver in ("spark", "fast"):
        with settings(spark, solver=solver):
            ours = fit_on(every_backend, estimator, frame)
        assert (last_record(spark)["precision"], last_record(spark)["notes"]) == ("float32", [])
        assert_same_model(ours, stock, 1e-3)
        assert 0 < abs(objective(ours) - objective(stock)) < 1e-7


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_close_to_spark(spark, backend, family):
    frame, estimator = family_frame(spark, 500, 4, partitions=2), ESTIMATORS[family]()
    compare_fits(backend, estimator, frame, 1e-4)
    fit_on(backend, estimator, frame)
    assert (last_record(spark)["precision"], last_record(spark)["notes"]) == ("float32", [])


def test_half_the_bytes(spark, every_backend):
    fit_on(every_backend, LogisticRegression(maxIter=1), generated_frame(spark, 40_000, 64))
    record = last_record(spark)
    assert (
        0.5 < record["peak_bytes" if every_backend == "cpu" else "bytes_to_device"] / (40_000 * 64 * 8) < 0.7
    )


@pytest.mark.parametrize("mean", [1e5, 1e12])
def test_a_mean_that_costs_digits_is_noted(spark, mean):
    x, labels = logistic_rows(2, 200, 3)
    x[:, 1] += mean
    model = fit_on("cpu", LogisticRegression(), frame_of(spark, x, labels))
    assert np.isfinite(parameters(model)).all()
    assert "feature 1 has a large mean" in last_record(spark)["notes"][0]


@pytest.mark.parametrize("scale", [1e30, 1e-25, 1e-50])
def test_numbers_beyond_its_range_are_declined(spark, scale):
    x, labels = logistic_rows(3, 50, 3)
    with pytest.raises(UnsupportedOperationException, match="precision=float32"):
        LogisticRegression().fit(frame_of(spark, x * [1, scale, 1], labels))
    with pytest.raises(UnsupportedOperationException, match="precision=float32"):
        RowMatrix(spark.sparkContext.parallelize(x * scale, 1)).computeGramianMatrix()


def test_rounding_does_not_make_columns_independent(spark):
    x, labels = logistic_rows(4, 100, 3)
    x[:, 0] = x[:, 1] - 2 * x[:, 2]
    frame, estimator = frame_of(spark, x + 50, labels), LinearRegression()
    with settings(spark, precision="float64"):
        expected = fit_on("cpu", estimator, frame).coefficients.toArray()
    assert_close(fit_on("cpu", estimator, frame).coefficients.toArray(), expected, 1e-4)

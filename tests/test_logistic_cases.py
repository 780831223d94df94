"""LogisticRegression against stock Spark, on odd data and through each part of its interface."""

import numpy as np
import pytest
from pyspark.ml.classification import LogisticRegression, OneVsRest
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.mllib.classification import LogisticRegressionWithLBFGS
from pyspark.mllib.regression import LabeledPoint
from pyspark.sql.functions import col

import firesteel
from support import (
    CONVERGE,
    assert_close,
    assert_same_model,
    fit_on,
    frame_of,
    last_record,
    logistic_rows,
    parameters,
    settings,
)


def both(backend, frame, **params):
    estimator = LogisticRegression(**params)
    ours, stock = fit_on(backend, estimator, frame), fit_on("spark", estimator, frame)
    assert_same_model(ours, stock)
    return ours, stock


def column(model, frame, name):
    return np.array([row[name] for row in model.transform(frame).collect()])


def test_empty_partitions_and_rows_of_zeros(spark, backend):
    x, labels = logistic_rows(1, 80, 4)
    x[:11] = 0
    frame = frame_of(spark, x, labels, form="sparse", cuts=[0, 11, 12, 12, 50, 80])
    both(backend, frame, regParam=0.1, **CONVERGE)


@pytest.mark.parametrize(
    ("label", "family"), [(0, "binomial"), (1, "binomial"), (0, "multinomial"), (3, "auto")]
)
def test_one_label_gives_an_infinite_intercept(spark, backend, label, family):
    frame = frame_of(spark, logistic_rows(2, 12, 3)[0], [label] * 12)
    ours, stock = both(backend, frame, family=family)
    assert np.isinf(ours.interceptVector.toArray()).sum() == 1
    assert ours.summary.objectiveHistory == [0.0]
    assert (ours.coefficientMatrix, ours.interceptVector) == (stock.coefficientMatrix, stock.interceptVector)
    np.testing.assert_array_equal(column(ours, frame, "probability"), column(stock, frame, "probability"))


def test_one_label_without_an_intercept_is_fitted(spark, backend):
    ours, _ = both(
        backend, frame_of(spark, logistic_rows(3, 30, 3)[0], [1] * 30), fitIntercept=False, regParam=0.1
    )
    assert ours.summary.totalIterations > 1


def test_a_column_that_barely_moves_around_a_large_mean(spark, backend):
    x, labels = logistic_rows(4, 90, 3)
    frame = frame_of(spark, x * [0.02, 1, 30] + [500, 0, -20], labels)
    ours, stock = both(backend, frame, regParam=0.05, **CONVERGE)
    assert_close(column(ours, frame, "probability"), column(stock, frame, "probability"), 1e-6)


@pytest.mark.parametrize("form", ["dense", "sparse", "mixed"])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_huge_mean_costs_no_digits(spark, backend, form, classes):
    """Stock loses digits here, so the oracle is stock on the same rows without the mean."""
    x, labels = logistic_rows(5, 120, 3, classes, density=0.7)
    x[:, 0] = np.round(x[:, 0] * 8) / 8
    estimator = LogisticRegression(regParam=0.01, maxIter=10)
    ours = fit_on(backend, estimator, frame_of(spark, x + np.array([2.0**40, 0, 0]), labels, form=form))
    stock = fit_on("spark", estimator, frame_of(spark, x, labels))
    assert_close(ours.coefficientMatrix.toArray(), stock.coefficientMatrix.toArray(), 1e-9)
    assert_close(ours.summary.objectiveHistory, stock.summary.objectiveHistory, 1e-9)


@pytest.mark.parametrize("intercept", [True, False])
def test_constant_columns_get_no_coefficient(spark, backend, intercept):
    x, labels = logistic_rows(6, 90, 4, classes=3)
    x[:, 1], x[:, 3] = 0.1, 0
    params = {"regParam": 0.1, "standardization": False, "fitIntercept": intercept}
    ours, _ = both(backend, frame_of(spark, x, labels), **params, **CONVERGE)
    assert not ours.coefficientMatrix.toArray()[:, [1, 3]].any()
    assert abs(ours.interceptVector.toArray().sum()) < 1e-12


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_a_constant_column_stays_constant_under_weights(spark, backend, form):
    """Stock's running mean can leave such a column a variance of rounding errors."""
    x, labels = logistic_rows(7, 90, 2)
    weights = np.random.default_rng(7).uniform(0.1, 3, 90)
    estimator = LogisticRegression(weightCol="weight", maxIter=10)
    padded = np.column_stack([x, np.full((90, 40), [*np.random.default_rng(1).uniform(0, 9, 39), 1e9 + 0.7])])
    ours = fit_on(backend, estimator, frame_of(spark, padded, labels, weights, form))
    stock = fit_on("spark", estimator, frame_of(spark, x, labels, weights))
    assert not ours.coefficients.toArray()[2:].any()
    assert_close(parameters(ours)[0, [0, 1, -1]], parameters(stock)[0], 1e-9)


def test_rows_of_weight_zero_count_for_nothing(spark, backend):
    x, labels = logistic_rows(8, 60, 3)
    weights = np.where(np.arange(60) % 5 == 0, 0, 1.5)
    x[::5], labels[::5] = 1e12, 7
    ours, _ = both(backend, frame_of(spark, x, labels, weights), weightCol="weight", maxIter=10)
    assert ours.numClasses == 2


def test_a_single_row(spark, backend):
    both(backend, frame_of(spark, np.array([[1.0, 2.0]]), [1]), fitIntercept=False)


def test_separable_classes_follow_the_same_path(spark, backend):
    x, _ = logistic_rows(9, 50, 2)
    ours, stock = both(backend, frame_of(spark, x, x[:, 0] > np.median(x[:, 0])), maxIter=10)
    assert_close(ours.summary.objectiveHistory, stock.summary.objectiveHistory, 1e-8)


def test_no_iterations_leave_the_start(spark, backend):
    ours, stock = both(backend, frame_of(spark, *logistic_rows(10, 40, 2, classes=3)), maxIter=0)
    assert_close(ours.summary.objectiveHistory, stock.summary.objectiveHistory, 1e-12)


def test_missing_classes_and_classes_from_metadata(spark, backend):
    x, labels = logistic_rows(11, 90, 3, classes=3)
    frame = frame_of(spark, x, labels * 2)
    assert both(backend, frame, regParam=0.1, maxIter=10)[0].numClasses == 5
    described = frame.withMetadata("label", {"ml_attr": {"type": "nominal", "num_vals": 7}})
    assert both(backend, described, regParam=0.1, maxIter=10)[0].numClasses == 7


def test_other_column_names_and_types(spark, backend):
    frame = frame_of(spark, *logistic_rows(12, 60, 3), np.arange(60) % 4).select(
        col("weight").cast("decimal(5,1)").alias("größe"),
        col("label").cast("byte").alias("is late"),
        col("features").alias("x"),
    )
    both(backend, frame, featuresCol="x", labelCol="is late", weightCol="größe", maxIter=10)
    both(backend, frame, featuresCol="x", labelCol="is late", weightCol="", maxIter=10)


@pytest.mark.parametrize(
    ("form", "rows", "cols"), [("dense", 700, 900), ("sparse", 40_000, 12), ("mixed", 900, 700)]
)
def test_partitions_of_several_blocks(spark, backend, form, rows, cols):
    frame = frame_of(spark, *logistic_rows(13, rows, cols, density=0.8), form=form)
    ours, stock = both(backend, frame, regParam=0.1, maxIter=5)
    assert_close(ours.summary.objectiveHistory, stock.summary.objectiveHistory, 1e-10)


def test_very_wide_sparse_rows_stay_sparse(spark, backend):
    rng, cols = np.random.default_rng(14), 300_000
    rows = [
        (Vectors.sparse(cols, {int(j): 1.0 for j in rng.integers(cols, size=4)}), float(i % 2))
        for i in range(2000)
    ]
    frame = spark.createDataFrame(rows, ["features", "label"]).cache()
    both(backend, frame, regParam=0.1, maxIter=3)
    assert firesteel.report(spark)[-2]["peak_bytes"] < 100 * cols


def test_thresholds_and_the_training_summary(spark, backend):
    frame = frame_of(spark, *logistic_rows(15, 200, 3), np.arange(200) % 3 + 1.0)
    ours, stock = both(backend, frame, threshold=0.3, weightCol="weight", maxIter=10)
    np.testing.assert_array_equal(column(ours, frame, "prediction"), column(stock, frame, "prediction"))
    for metric in ("areaUnderROC", "accuracy", "weightedRecall", "totalIterations"):
        assert_close(getattr(ours.summary, metric), getattr(stock.summary, metric), 1e-9)

    frame = frame_of(spark, *logistic_rows(15, 200, 3, classes=3))
    ours, stock = both(backend, frame, thresholds=[0.5, 0.1, 0.4], maxIter=10)
    assert ours.getThresholds() == [0.5, 0.1, 0.4]
    assert_close(ours.summary.recallByLabel, stock.summary.recallByLabel, 1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_an_initial_model(spark, backend, classes):
    frame = frame_of(spark, *logistic_rows(16, 100, 3, classes))
    start = fit_on(backend, LogisticRegression(maxIter=2), frame)
    estimator = LogisticRegression(maxIter=4)
    estimator._java_obj.setInitialModel(start._java_obj)
    ours, stock = fit_on(backend, estimator, frame), fit_on("spark", estimator, frame)
    assert_same_model(ours, stock, 1e-9)
    assert_close(ours.summary.objectiveHistory[0], start.summary.objectiveHistory[-1], 1e-12)


def test_the_rdd_api_with_initial_weights(spark, backend):
    x, labels = logistic_rows(17, 80, 3)
    points = spark.sparkContext.parallelize(list(map(LabeledPoint, labels, x)), 2)
    weights = {}
    for setting, expected in [(backend, backend), ("off", "spark")]:
        with settings(spark, backend=setting):
            model = LogisticRegressionWithLBFGS.train(
                points, 4, initialWeights=[0.3, -0.2, 0.1], regParam=0.05, intercept=True
            )
        assert last_record(spark)["backend"] == expected
        weights[expected] = model.weights.toArray()
    assert_close(weights[backend], weights["spark"], 1e-9)


@pytest.mark.conformance
def test_meta_estimators_fit_in_parallel(spark, backend):
    estimator = LogisticRegression(maxIter=5)
    grid = ParamGridBuilder().addGrid(estimator.regParam, [0.01, 0.3, 3.0]).build()
    evaluator = BinaryClassificationEvaluator(numBins=0)
    search = CrossValidator(
        estimator=estimator, estimatorParamMaps=grid, evaluator=evaluator, numFolds=2, seed=1, parallelism=3
    )
    frame = frame_of(spark, *logistic_rows(18, 120, 3))
    assert_close(fit_on(backend, search, frame).avgMetrics, fit_on("spark", search, frame).avgMetrics, 1e-9)

    rest, frame = (
        OneVsRest(classifier=estimator, parallelism=3),
        frame_of(spark, *logistic_rows(18, 120, 3, 3)),
    )
    for ours, stock in zip(
        fit_on(backend, rest, frame).models, fit_on("spark", rest, frame).models, strict=True
    ):
        assert_same_model(ours, stock, 1e-9)


def test_the_same_bits_on_every_run(spark, backend):
    frame = frame_of(
        spark, *logistic_rows(19, 3000, 40, classes=3, density=0.5), form="mixed", cuts=[700, 1500, 2900]
    )
    # Filling the cache changes the order in which `coalesce` takes the partitions.
    frame.count()
    first, *others = (parameters(fit_on(backend, LogisticRegression(maxIter=20), frame)) for _ in range(3))
    for other in others:
        np.testing.assert_array_equal(other, first)

"""NaiveBayes, and the RDD API's classifiers, beside stock Spark."""

import numpy as np
import pytest
from pyspark.ml.classification import NaiveBayes
from pyspark.mllib import classification as old
from pyspark.mllib.linalg import Vectors
from pyspark.mllib.regression import LabeledPoint

from parity import awkward_frame, compare, compare_fits, features, slow
from support import assert_close, fit_on, frame_of, last_record, logistic_rows

KINDS = ["multinomial", "complement", "bernoulli", "gaussian"]


def counts(seed, kind, rows=70, cols=9):
    """One word never occurs, one document is empty, and the labels have a gap."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(3, size=rows)
    x = rng.poisson(rng.uniform(0.1, 2, (3, cols))[classes]).astype(float)
    x = {"bernoulli": x > 0, "gaussian": x * features(rng, rows, cols)}.get(kind, x).astype(float)
    x[:, 5], x[2] = 0, 0
    return x, np.array([0, 1, 4])[classes]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("form", "smoothing"), [("mixed", 0.4), slow("dense", 1.0), slow("sparse", 0.0)])
def test_naive_bayes(spark, backend, kind, form, smoothing):
    frame = awkward_frame(spark, *counts(1, kind), form)
    estimator = NaiveBayes(modelType=kind, smoothing=smoothing, weightCol="weight")
    ours, _ = compare_fits(backend, estimator, frame, 1e-12)
    assert ours.numClasses == 3


def test_naive_bayes_takes_one_round(spark, every_backend):
    frame = frame_of(spark, *counts(2, "multinomial"))
    _, stock = compare_fits(every_backend, NaiveBayes(thresholds=[0.2] * 5), frame.where("label = 1"), 1e-12)
    assert stock.numClasses == 1
    fit_on(every_backend, NaiveBayes(), frame)
    assert last_record(spark)["rounds"] == 1


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_variances_beside_a_large_mean(spark, backend, form):
    i = np.arange(40.0)
    x = np.column_stack([1e9 + i % 10 + 20 * (i >= 20), np.full(40, 0.1)])
    model = fit_on(backend, NaiveBayes(modelType="gaussian"), frame_of(spark, x, i >= 20, form=form))
    floor = 1e-9 * 108.25
    np.testing.assert_allclose(model.sigma.toArray(), [[8.25 + floor, floor]] * 2, rtol=1e-12)
    assert_close(model.theta.toArray(), [[1e9 + 4.5, 0.1], [1e9 + 24.5, 0.1]], 1e-15)


def points(spark, x, labels):
    rows = [Vectors.sparse(len(row), np.flatnonzero(row), row[row != 0]) for row in x[::2]] + list(x[1::2])
    labels = [*labels[::2], *labels[1::2]]
    return spark.sparkContext.parallelize(map(LabeledPoint, labels, rows), 2).cache()


def test_naive_bayes_of_an_rdd_takes_any_labels(spark, backend):
    x, labels = counts(3, "multinomial")
    data = points(spark, x, labels * 0.7 - 1)

    def train():
        model = old.NaiveBayes.train(data, 0.5)
        return model.labels, model.pi, model.theta

    assert_close(compare(spark, backend, train, 1e-12)[0], [-1, -0.3, 1.8], 1e-12)


@pytest.mark.parametrize(
    ("classes", "params"),
    [
        (3, {"regParam": 0.1, "intercept": True}),
        (2, {"regType": None, "intercept": True}),
        slow(2, {"regType": None, "initialWeights": [0.1, -0.2, 0.3, 0.5]}),
        slow(4, {"regParam": 0.02, "regType": "l1"}),
        slow(3, {"corrections": 2, "initialWeights": np.linspace(-1, 1, 8)}),
    ],
)
def test_logistic_regression_of_an_rdd(spark, backend, classes, params):
    x, labels = logistic_rows(4, 100, 4, classes, density=0.7)
    x[:, 2] = 3
    data = points(spark, x, labels)

    def train():
        model = old.LogisticRegressionWithLBFGS.train(data, iterations=6, numClasses=classes, **params)
        return model.weights, model.intercept, model.numFeatures, model.numClasses

    compare(spark, backend, train)

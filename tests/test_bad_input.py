"""What Spark refuses raises Spark's own error, in strict mode too, and leaves nothing behind."""

from math import inf, nan

import pytest
from pyspark.ml.classification import LinearSVC, LogisticRegression, NaiveBayes
from pyspark.ml.clustering import GaussianMixture, KMeans
from pyspark.ml.feature import PCA
from pyspark.ml.linalg import Matrices, Vectors
from pyspark.ml.regression import AFTSurvivalRegression, GeneralizedLinearRegression, LinearRegression
from pyspark.ml.stat import Correlation
from pyspark.mllib import classification, clustering
from pyspark.mllib.linalg.distributed import RowMatrix
from pyspark.mllib.regression import LabeledPoint
from pyspark.sql.functions import col, raise_error, when

from parity import assert_same_error, assert_same_outcome, slow
from support import frame_of_rows

dense, sparse = Vectors.dense, Vectors.sparse
GOOD = [(dense(i % 3, i * 0.5), float(i % 2), 1.0) for i in range(8)]


def with_row(features=GOOD[0][0], label=1.0, weight=1.0):
    return [GOOD, [*GOOD, (features, label, weight)]]


# The partitions, the parameters, and words of Spark's message.
CASES = {
    "null vector": (with_row(None), {}, "Vectors MUST NOT be Null"),
    "NaN value": (with_row(dense(1, nan)), {}, "MUST NOT be NaN or Infinity"),
    "infinite sparse value": (with_row(sparse(2, {1: -inf})), {}, "MUST NOT be NaN or Infinity"),
    "NaN in a row of weight zero": (with_row(dense(nan, 1), weight=0.0), {}, "MUST NOT be NaN or Infinity"),
    "NaN beside one label": ([[(dense(nan), 1.0, 1.0)]], {}, "MUST NOT be NaN or Infinity"),
    "null label": (with_row(label=None), {}, "Labels MUST NOT be Null or NaN"),
    "NaN label": (with_row(label=nan), {}, "Labels MUST NOT be Null or NaN"),
    "negative label": (with_row(label=-1.0), {}, "Labels MUST be in"),
    "infinite label": (with_row(label=inf), {}, "Labels MUST be in"),
    "fractional label of weight zero": (with_row(label=0.5, weight=0.0), {}, "Labels MUST be Integers"),
    "null weight": (with_row(weight=None), {}, "Weights MUST NOT be Null or NaN"),
    "negative weight": (with_row(weight=-0.1), {}, "Weights MUST NOT be Negative"),
    "infinite weight": (with_row(weight=inf), {}, "Weights MUST NOT be Negative or Infinity"),
    "uneven sizes in a partition": (with_row(dense(1, 2, 3)), {}, "Dimensions mismatch"),
    "uneven sparse size": (with_row(sparse(9, {0: 1})), {}, "Dimensions mismatch"),
    "uneven sizes between partitions": ([GOOD, [(dense(1), 0.0, 1.0)]], {}, "Dimensions mismatch"),
    "vectors of no elements": ([[(dense([]), 0.0, 1.0)]], {}, "dimension larger than zero"),
    "no rows": ([[], []], {}, "Nothing has been added"),
    "no weight at all": ([[(dense(1), 0.0, 0.0)]], {}, "Nothing has been added"),
    "three classes for binomial": (with_row(label=2.0), {"family": "binomial"}, "only supports 1 or 2"),
    "thresholds of other classes": ([GOOD], {"thresholds": [0.2, 0.3, 0.5]}, "non-matching numClasses"),
    "bounds of another shape": (
        [GOOD],
        {"lowerBoundsOnCoefficients": Matrices.dense(1, 3, [0] * 3)},
        "shape",
    ),
}


@pytest.fixture(autouse=True, scope="module")
def quiet(spark):
    spark.sparkContext.setLogLevel("OFF")
    yield
    spark.sparkContext.setLogLevel("WARN")


@pytest.mark.parametrize("case", CASES)
def test_refused_as_in_spark(spark, backend, case):
    partitions, params, words = CASES[case]
    estimator, frame = LogisticRegression(weightCol="weight", **params), frame_of_rows(spark, partitions)
    assert_same_error(spark, backend, lambda: estimator.fit(frame), words)


def test_more_labels_than_the_metadata_has(spark, backend):
    frame = frame_of_rows(spark, with_row(label=4.0))
    frame = frame.withMetadata("label", {"ml_attr": {"type": "nominal", "num_vals": 3}})
    assert_same_error(
        spark, backend, lambda: LogisticRegression().fit(frame), "Specified number of classes 3"
    )


def test_an_error_of_the_query_itself(spark, backend):
    frame = frame_of_rows(spark, [GOOD, GOOD, GOOD, [*GOOD, (dense(1, 1), 5.0, 1.0)]]).coalesce(1)
    frame = frame.withColumn(
        "label", when(col("label") < 5, col("label")).otherwise(raise_error("my own error"))
    )
    assert_same_error(spark, backend, lambda: LogisticRegression().fit(frame), "my own error")


def weighted(kind, **params):
    return lambda frame: kind(weightCol="weight", **params).fit(frame)


def survival(frame):
    return AFTSurvivalRegression(censorCol="weight").fit(frame.withColumn("label", col("label") + 1))


FITS = {
    "normal": weighted(LinearRegression),
    "l-bfgs": weighted(LinearRegression, solver="l-bfgs", maxIter=2),
    "huber": weighted(LinearRegression, loss="huber", maxIter=2),
    "svc": weighted(LinearSVC, maxIter=2),
    "gaussian": weighted(GeneralizedLinearRegression),
    "poisson": weighted(GeneralizedLinearRegression, family="poisson", maxIter=2),
    "binomial": weighted(GeneralizedLinearRegression, family="binomial", maxIter=2),
    "survival": survival,
    "bayes": weighted(NaiveBayes),
    "gaussian bayes": weighted(NaiveBayes, modelType="gaussian"),
    "k-means": weighted(KMeans, seed=1, maxIter=2),
    "mixture": weighted(GaussianMixture, seed=1, maxIter=2),
    "pca": lambda frame: PCA(k=1, inputCol="features").fit(frame),
    "correlation": lambda frame: Correlation.corr(frame, "features").head()[0],
}


@pytest.mark.conformance
@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("case", [case for case, (_, params, _) in CASES.items() if not params])
def test_every_estimator_refuses_what_spark_does(spark, backend, fit, case):
    frame = frame_of_rows(spark, CASES[case][0])
    assert_same_outcome(spark, backend, lambda: FITS[fit](frame))


# What each estimator refuses of its own: the fit, the partitions, and words of Spark's message.
OWN_CASES = {
    "a third class": (FITS["svc"], with_row(label=2.0), "Labels MUST be in"),
    "a negative count": (FITS["bayes"], with_row(sparse(2, {1: -1})), "MUST NOT be Negative"),
    "a count of 2": (weighted(NaiveBayes, modelType="bernoulli"), [GOOD], r"MUST be in \{0, 1\}"),
    "a negative Poisson label": (FITS["poisson"], with_row(label=-1.0), "non-negative"),
    "no direction": (weighted(KMeans, distanceMeasure="cosine"), [GOOD], "zero-length"),
    "a censor of 2": (survival, with_row(weight=2.0), "Censors MUST be in"),
    "more components than columns": (
        lambda frame: PCA(k=3, inputCol="features").fit(frame),
        [GOOD],
        "source vector size 2",
    ),
    "a third class of weight zero": (FITS["svc"], with_row(label=2.0, weight=0.0), "Labels MUST be in"),
    "no iterations for the normal solver": (weighted(LinearRegression, maxIter=0), [GOOD], "maxIter must be"),
    "a log of 0 with weight zero": (
        weighted(GeneralizedLinearRegression, link="log"),
        [[*GOOD[1::2], (dense(1, 1), 2.0, 1.0), (dense(1, 2), 0.0, 0.0)]],
        "Sum of weights cannot",
    ),
    "too wide for a covariance": (
        FITS["correlation"],
        [[(sparse(70_000, {i: 1}), 0.0, 1.0) for i in range(3)]],
        "65535",
    ),
    "one class": (FITS["svc"], [GOOD[::2]], "only supports binary"),
    "a lifetime of 0": (survival, with_row(label=-1.0), "lifetime"),
    "a binomial label of 2": (FITS["binomial"], with_row(label=2.0), r"range \(0, 1\)"),
    "a gamma label of 0": (weighted(GeneralizedLinearRegression, family="gamma"), [GOOD], "positive"),
    "a log of 0": (weighted(GeneralizedLinearRegression, link="log"), [GOOD], "Sum of weights cannot"),
    "a null offset": (
        lambda frame: GeneralizedLinearRegression(offsetCol="weight").fit(frame),
        with_row(weight=None),
        "Offsets MUST NOT be Null",
    ),
    "a penalty on a constant label": (
        weighted(LinearRegression, regParam=0.1, fitIntercept=False),
        [GOOD[1::2]],
        "standard deviation of the label is zero",
    ),
    "a label beyond the thresholds": (
        weighted(NaiveBayes, thresholds=[0.5, 0.5]),
        with_row(label=2.0),
        "Labels MUST be in",
    ),
    "the covariance of one row": (FITS["pca"], [GOOD[:1]], "<= 1 row"),
    "too wide for the normal solver": (
        weighted(LinearRegression, solver="normal"),
        [[(sparse(4097, {i: 1}), float(i), 1.0) for i in range(3)]],
        "4096",
    ),
}


@pytest.mark.parametrize("case", [*list(OWN_CASES)[:7], *map(slow, list(OWN_CASES)[7:])])
def test_the_refusals_of_each_estimator(spark, backend, case):
    fit, partitions, words = OWN_CASES[case]
    frame = frame_of_rows(spark, partitions)
    assert_same_error(spark, backend, lambda: fit(frame), words)


@pytest.mark.conformance
@pytest.mark.parametrize("bad", [None, [1.0, None], [1.0, nan], [1.0]])
def test_a_bad_array(spark, backend, bad):
    frame = spark.createDataFrame([([0.0, 1.0],), ([2.0, 5.0],), (bad,)], "features array<double>")
    assert_same_outcome(spark, backend, lambda: KMeans(seed=1).fit(frame))


ROWS = [[1.0, 2.0], [3.0, 5.0], [4.0, 1.0]]
RDD_CASES = {
    "uneven rows": (lambda rdd: RowMatrix(rdd([*ROWS, [1.0]])).computeCovariance(), "mismatch"),
    "no rows": (lambda rdd: RowMatrix(rdd([])).computeGramianMatrix(), "empty"),
    "too many values": (lambda rdd: RowMatrix(rdd(ROWS)).computeSVD(3), "singular values"),
    "a wrong width": (lambda rdd: RowMatrix(rdd(ROWS), 3, 1).computeGramianMatrix(), "ndex|length|size"),
    "centres of another size": (
        lambda rdd: clustering.KMeans.train(rdd(ROWS), 1, initialModel=clustering.KMeansModel([[1.0]])),
        "",
    ),
    "a fourth class": (
        lambda rdd: classification.LogisticRegressionWithLBFGS.train(
            rdd([LabeledPoint(row[0], row) for row in ROWS]), numClasses=3
        ),
        "Input validation failed",
    ),
}


@pytest.mark.conformance
@pytest.mark.parametrize("case", RDD_CASES)
def test_the_refusals_of_the_rdd_api(spark, backend, case):
    call, words = RDD_CASES[case]
    assert_same_error(
        spark, backend, lambda: call(lambda rows: spark.sparkContext.parallelize(rows, 1)), words
    )

"""What Spark refuses raises Spark's own error, in strict mode too, and leaves nothing behind."""

import re
from math import inf, nan

import pytest
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.linalg import Matrices, Vectors
from pyspark.sql.functions import col, raise_error, when

from support import frame_of_rows, held_bytes, settings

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


def error_of(backend, estimator, frame):
    """The exception's class in Python and in Java, and its whole text."""
    with (
        settings(frame.sparkSession, backend=backend),
        pytest.raises((PySparkException, Py4JJavaError)) as caught,
    ):
        estimator.fit(frame)
    java = getattr(caught.value, "java_exception", None) or caught.value._origin
    return type(caught.value), java.getClass().getName(), java.getMessage()


def assert_same_error(backend, estimator, frame, words):
    (*ours, our_text), (*stock, stock_text) = (
        error_of(backend, estimator, frame),
        error_of("off", estimator, frame),
    )
    assert ours == stock
    assert re.search(words, our_text)
    assert re.search(words, stock_text)
    assert held_bytes(frame.sparkSession) == 0


@pytest.fixture(autouse=True, scope="module")
def quiet(spark):
    spark.sparkContext.setLogLevel("OFF")
    yield
    spark.sparkContext.setLogLevel("WARN")


@pytest.mark.parametrize("case", CASES)
def test_refused_as_in_spark(spark, backend, case):
    partitions, params, words = CASES[case]
    assert_same_error(
        backend, LogisticRegression(weightCol="weight", **params), frame_of_rows(spark, partitions), words
    )


def test_more_labels_than_the_metadata_has(spark, backend):
    frame = frame_of_rows(spark, with_row(label=4.0))
    frame = frame.withMetadata("label", {"ml_attr": {"type": "nominal", "num_vals": 3}})
    assert_same_error(backend, LogisticRegression(), frame, "Specified number of classes 3")


def test_an_error_of_the_query_itself(spark, backend):
    frame = frame_of_rows(spark, [GOOD, GOOD, GOOD, [*GOOD, (dense(1, 1), 5.0, 1.0)]]).coalesce(1)
    frame = frame.withColumn(
        "label", when(col("label") < 5, col("label")).otherwise(raise_error("my own error"))
    )
    assert_same_error(backend, LogisticRegression(), frame, "my own error")

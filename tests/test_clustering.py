"""KMeans and GaussianMixture make Spark's draws, and so its models."""

import numpy as np
import pytest
from pyspark.ml.clustering import GaussianMixture, KMeans
from pyspark.ml.feature import HashingTF
from pyspark.ml.functions import vector_to_array
from pyspark.mllib import clustering as old

from parity import awkward_frame, compare, compare_fits, features, slow
from support import assert_close, fit_on, frame_of, held_bytes, last_record, vectors, wait_until


def blobs(seed, form="dense", rows=150, cols=4, spread=1.0):
    rng = np.random.default_rng(seed)
    x = 3 * rng.normal(size=(4, cols))[rng.integers(4, size=rows)] + spread * features(rng, rows, cols)
    if form != "dense":
        # Rows of one entry would share their direction, and rounding would decide between them.
        x[:, 2:] *= rng.random((rows, cols - 2)) < 0.6
    return x


def blob_frame(spark, seed, form="dense", **shape):
    x = blobs(seed, form, **shape)
    frame = awkward_frame(spark, x, np.zeros(len(x)), form, seed)
    # Its `coalesce` reorders the partitions once they are cached, and the draws follow the partitions.
    frame.count()
    return frame


@pytest.mark.parametrize(
    ("form", "params"),
    [
        ("sparse", {"distanceMeasure": "cosine"}),
        ("mixed", {"initMode": "random", "solver": "block"}),
        *(
            slow(form, {"distanceMeasure": measure, "solver": solver, "maxIter": iterations, **start})
            for form, solver, iterations in [
                ("dense", "row", 20),
                ("sparse", "block", 2),
                ("mixed", "auto", 0),
            ]
            for measure in ("euclidean", "cosine")
            for start in ({"initSteps": 1}, {"initSteps": 4, "k": 20}, {"initMode": "random"}, {"tol": 0.3})
        ),
    ],
)
def test_k_means(spark, backend, form, params):
    seed = len(str(params))
    estimator = KMeans(**{"k": 5, "seed": -seed * 10**10, "weightCol": "weight", "maxIter": 4} | params)
    compare_fits(backend, estimator, blob_frame(spark, seed, form), 1e-10)


def test_k_means_reads_its_rows_once(spark, every_backend):
    frame = blob_frame(spark, 1, rows=2000, cols=9)
    ours, _ = compare_fits(every_backend, KMeans(k=17, seed=3, maxIter=3), frame, 1e-10)
    assert ours.transform(frame).groupBy("prediction").count().orderBy("prediction").collect() == list(
        enumerate(ours.summary.clusterSizes)
    )
    fit_on(every_backend, KMeans(k=17, seed=3, maxIter=3), frame)
    assert last_record(spark)["rows_read"] == 2000


@pytest.mark.parametrize("mode", ["k-means||", "random"])
def test_more_clusters_than_points(spark, backend, mode):
    frame = frame_of(spark, np.array([[1.0, 7], [-3, 2], [40, 2]])[np.arange(12) % 3], np.zeros(12))
    ours, _ = compare_fits(backend, KMeans(k=15, seed=1, initMode=mode), frame, 1e-12)
    assert ours.summary.clusterSizes == [4] * 3 + [0] * 12
    assert ours.summary.trainingCost == 0


@pytest.mark.parametrize("seed", [0, *map(slow, range(1, 6))])
def test_ties_between_whole_numbers_go_as_in_spark(spark, backend, seed):
    x = np.random.default_rng(seed).integers(100, 104, size=(200, 3)).astype(float)
    compare_fits(
        backend, KMeans(k=6, seed=seed, maxIter=1, initMode="random"), frame_of(spark, x, x[:, 0]), 1e-12
    )


@pytest.mark.parametrize(
    ("seed", "params"),
    [
        (0, {}),
        *(slow(seed, params) for seed in range(1, 5) for params in ({}, {"initMode": "random"})),
        *(slow(seed, {"initMode": "random", "solver": "block", "maxIter": 1}) for seed in range(3)),
    ],
)
def test_ties_between_indicators_go_as_in_spark(spark, every_backend, seed, params):
    rng = np.random.default_rng(seed)
    x = np.hstack([np.eye(levels)[rng.integers(levels, size=400), :-1] for levels in (3, 4, 5, 8)])
    frame = frame_of(spark, x, x[:, 0], form="sparse", kept=True)
    compare_fits(every_backend, KMeans(k=4, seed=seed, **params), frame, 1e-12)
    frame.unpersist()
    wait_until(lambda: held_bytes(spark) == 0)


@pytest.mark.conformance
def test_hashed_words_fit_the_default_budgets(spark):
    rng = np.random.default_rng(0)
    words = [[f"{topic % 9} {word}" for word in rng.zipf(1.5, 12)] for topic in range(1000)]
    frame = HashingTF(inputCol="words", outputCol="features").transform(
        spark.createDataFrame(zip(words), ["words"])
    )
    compare_fits("cpu", KMeans(k=15, seed=1, maxIter=2), frame, 1e-12)


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_k_means_beside_a_large_mean(spark, backend, form):
    x = np.round(64 * blobs(2)) / 64 + 0.001953125
    estimator = KMeans(k=4, seed=2, maxIter=5)
    near, far = (
        fit_on(backend, estimator, frame_of(spark, x + mean, x[:, 0], form=form)) for mean in (0, 1e9)
    )
    assert far.summary.clusterSizes == near.summary.clusterSizes
    assert_close(np.array(far.clusterCenters()) - 1e9, near.clusterCenters(), 1e-6)
    assert_close(far.summary.trainingCost, near.summary.trainingCost, 1e-6)


@pytest.mark.parametrize("kind", ["float32", slow("float64")])
def test_columns_of_arrays(spark, backend, kind):
    frame = blob_frame(spark, 3).withColumn("features", vector_to_array("features", kind))
    compare_fits(backend, KMeans(k=3, seed=3, maxIter=1, distanceMeasure="cosine"), frame, 1e-10)
    compare_fits(backend, GaussianMixture(k=2, seed=3, maxIter=2), frame)


@pytest.mark.parametrize("has_start", [False, True])
def test_k_means_of_an_rdd(spark, backend, has_start):
    x = blobs(4)
    data = spark.sparkContext.parallelize(x, 3).cache()
    start = old.KMeansModel([*x[:2], np.full(4, 1e3)]) if has_start else None
    centres = compare(
        spark, backend, lambda: old.KMeans.train(data, 3, 3, seed=4, initialModel=start).centers
    )
    assert (centres[2][0] == 1e3) == has_start


@pytest.mark.parametrize(
    ("form", "params"),
    [
        ("mixed", {"k": 3, "maxIter": 5}),
        slow("dense", {"k": 4, "maxIter": 0}),
        *(
            slow(form, {"k": k, "tol": 0.5, "maxIter": 100 if form == "dense" else 6})
            for form in ("dense", "sparse")
            for k in (2, 3)
        ),
    ],
)
def test_gaussian_mixture(spark, every_backend, form, params):
    estimator = GaussianMixture(seed=5, weightCol="weight", **params)
    compare_fits(every_backend, estimator, blob_frame(spark, 5, form, rows=300, cols=3))


@pytest.mark.parametrize(("cols", "constant"), [(4, True), slow(60, False)])
def test_a_mixture_keeps_the_floors_of_spark(spark, backend, cols, constant):
    """Those of the eigenvalues, and of the densities, which wins in many dimensions."""
    x = blobs(6, cols=cols)
    x[:, 1] *= not constant
    compare_fits(backend, GaussianMixture(k=2, seed=6, maxIter=4), frame_of(spark, x, x[:, 0]))


def test_components_of_two_rows_each_settle(spark, backend):
    x = np.array([[5.1, 4.0], [5.0, 4.2], [0.3, 0.1], [0.2, 0.35], [-4.0, -5.1], [-4.1, -5.15]]) / 5
    frame, notes = frame_of(spark, x, x[:, 0], cuts=[]), []
    for seed in (4, 5, 7):
        model = fit_on(backend, GaussianMixture(k=3, seed=seed), frame)
        notes += last_record(spark)["notes"]
        assert (model.summary.clusterSizes, model.summary.numIter < 20) == ([2, 2, 2], True)
        assert_close([max(model.predictProbability(row)) for row in vectors(x, "dense")], 1, 1e-6)
    assert "collapsed" in notes[0]


def test_a_mixture_beside_a_large_mean(spark, backend):
    x = np.round(64 * blobs(7)) / 64
    estimator = GaussianMixture(k=2, seed=7, maxIter=5)
    near, far = (fit_on(backend, estimator, frame_of(spark, x + mean, x[:, 0])) for mean in (0, 1e9))
    for own, moved in zip(near.gaussians, far.gaussians, strict=True):
        assert_close(moved.mean.toArray() - 1e9, own.mean.toArray(), 1e-5)
        assert_close(moved.cov.toArray(), own.cov.toArray(), 1e-5)

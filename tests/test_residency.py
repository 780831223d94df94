"""The rows of a cached frame stay in the engine, and are never served stale."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pyspark.ml.classification import LogisticRegression, OneVsRest
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.functions import array_to_vector
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder, TrainValidationSplit
from pyspark.sql import functions as F

import firesteel
from families import ESTIMATORS, family_frame
from gates import gated_frame
from parity import assert_same, numbers
from support import (
    assert_same_model,
    counting_jobs,
    fit_on,
    frame_of,
    generated_frame,
    held_bytes,
    last_record,
    logistic_rows,
    parameters,
    settings,
    wait_until,
)

ESTIMATOR = {"regParam": 0.01, "maxIter": 4}


@pytest.fixture(autouse=True)
def _nothing_outlives_the_cache(spark):
    yield
    spark.catalog.clearCache()
    wait_until(lambda: held_bytes(spark) == 0)


def rows_read(frame, backend="cpu", **params):
    """Fits, compares with stock, and returns the rows whose features were read."""
    estimator = LogisticRegression(**ESTIMATOR, **params)
    ours = fit_on(backend, estimator, frame)
    count = last_record(frame.sparkSession)["rows_read"]
    assert_same_model(ours, fit_on("spark", estimator, frame), 1e-9)
    return count


@pytest.mark.parametrize("form", ["dense", "mixed"])
def test_a_second_fit_moves_no_rows_and_unpersist_frees_them(spark, every_backend, form):
    frame = frame_of(spark, *logistic_rows(1, 3000, 15), form=form, kept=True)
    estimator = LogisticRegression(**ESTIMATOR)
    first = fit_on(every_backend, estimator, frame)
    assert last_record(spark)["rows_read"] == 3000
    with counting_jobs(spark, f"second-{every_backend}-{form}") as jobs:
        second = fit_on(every_backend, estimator, frame)
    record = last_record(spark)
    assert (record["rows_read"], jobs() <= 1) == (0, True)
    assert record["bytes_to_device"] < 0.1 * 3000 * 15 * 8 < held_bytes(spark)
    np.testing.assert_array_equal(parameters(second), parameters(first))

    frame.unpersist()
    wait_until(lambda: held_bytes(spark) == 0)
    assert rows_read(frame, every_backend) == 3000
    assert held_bytes(spark) == 0


def test_all_estimators_share_one_copy_of_the_features(spark, backend):
    source = family_frame(spark, 600, 4, partitions=2)
    expected = {name: numbers(fit_on(backend, make(), source)) for name, make in ESTIMATORS.items()}
    frame, reads = source.cache(), []
    for name, make in ESTIMATORS.items():
        assert_same(numbers(fit_on(backend, make(), frame)), expected[name], 1e-12, name)
        reads.append(last_record(spark)["rows_read"])
    assert reads == [600] + [0] * (len(ESTIMATORS) - 1)


def test_a_fit_that_waits_for_the_rows_of_another_can_be_cancelled(spark, tmp_path):
    frame, context = gated_frame(spark, tmp_path).cache(), spark.sparkContext

    def fit(group):
        context.setJobGroup(group, group)
        return LogisticRegression(**ESTIMATOR).fit(frame)

    (tmp_path / "hold.0").touch()
    with ThreadPoolExecutor(2) as pool:
        reading = pool.submit(fit, "reading")
        try:
            wait_until((tmp_path / "read.0.0").exists)
            waiting = pool.submit(fit, "waiting")
            wait_until(lambda: context.cancelJobGroup("waiting") or waiting.done(), 30)
        finally:
            (tmp_path / "hold.0").unlink()
        with pytest.raises(Exception, match="cancelled"):
            waiting.result()
        assert reading.result().summary.totalIterations == 4
    frame.unpersist()
    wait_until(lambda: held_bytes(spark) == 0)


def test_other_columns_of_the_same_frame(spark, backend):
    frame = spark.range(400, numPartitions=3).selectExpr(
        "sin(id) a", "id % 7 b", "id % 2 label", "id % 3 other", "1 + id % 5 w"
    )
    frame = frame.withColumns(
        {"features": array_to_vector(F.array("a", "b")), "more": array_to_vector(F.array("b", "a"))}
    ).cache()
    assert rows_read(frame, backend) == 400
    assert rows_read(frame, backend, labelCol="other") == 0
    assert rows_read(frame, backend, weightCol="w") == 0
    assert rows_read(frame.withColumn("label", 1 - F.col("label")), backend) == 0
    assert rows_read(frame, backend, featuresCol="more") == 400
    assert rows_read(frame.select(F.col("more").alias("features"), "label"), backend) == 0


@pytest.mark.conformance
def test_filters_and_expressions_are_part_of_the_key(spark):
    frame = (
        spark.range(400, numPartitions=2).selectExpr("id", "sin(id) a", "id % 7 b", "id % 2 label").cache()
    )
    assembled = VectorAssembler(inputCols=["a", "b"], outputCol="features").transform(frame)

    def scaled(factor):
        return frame.withColumn("features", array_to_vector(F.array("a", F.col("b") * factor)))

    frames = [
        assembled,
        assembled,
        assembled.where("id < 150"),
        assembled.where("id < 150"),
        assembled.where("id < 151"),
    ]
    assert list(map(rows_read, frames)) == [400, 0, 150, 0, 151]
    twice, thrice = scaled(2), scaled(3)
    assert list(map(rows_read, [twice, thrice, twice])) == [400, 400, 0]


def test_precision_is_part_of_the_key(spark):
    frame = generated_frame(spark, 300, 3).cache()
    with settings(spark, precision="float32"):
        fit_on("cpu", LogisticRegression(**ESTIMATOR), frame)
    assert rows_read(frame) == 300


@pytest.mark.conformance
def test_random_columns_and_users_functions_are_read_every_time(spark, tmp_path):
    frame, file = generated_frame(spark, 300, 3).cache(), tmp_path / "threshold"
    path = str(file)

    @F.udf("double", useArrow=False)
    def from_file(number):
        with open(path) as threshold:
            return float(number % 10 < int(threshold.read()))

    random, outside = (
        frame.withColumn("label", (F.rand(1) < 0.5).cast("int")),
        frame.withColumn("label", from_file("id")),
    )
    for threshold in "27":
        file.write_text(threshold)
        assert (rows_read(random), rows_read(outside)) == (300, 300)
    assert held_bytes(spark) == 0


@pytest.mark.conformance
def test_rand_inside_the_cache_is_drawn_again_with_the_cache(spark):
    frame = generated_frame(spark, 300, 3).withColumn(
        "label", F.expr("int(java_method('java.lang.Math', 'random') < 0.5D)")
    )
    for _ in range(2):
        frame.cache()
        assert [rows_read(frame), rows_read(frame)] == [300, 0]
        frame.unpersist()


@pytest.mark.conformance
def test_changed_files(spark, tmp_path):
    def write(rows):
        generated_frame(spark, rows, 3).write.mode("overwrite").parquet(str(tmp_path))

    def read():
        return spark.read.parquet(str(tmp_path))

    write(300)
    assert [rows_read(read()), rows_read(read().cache()), rows_read(read())] == [300, 300, 0]
    # Writing makes Spark cache the folder anew.
    write(200)
    assert [rows_read(read()), rows_read(read())] == [200, 0]


def block_manager_master(spark):
    scheduler = spark._jsc.sc().dagScheduler()
    field = scheduler.getClass().getDeclaredField("blockManagerMaster")
    field.setAccessible(True)
    return field.get(scheduler)


@pytest.mark.parametrize("is_cached_again", [False, True])
def test_a_recomputed_partition_is_read_again(spark, tmp_path, is_cached_again):
    frame = gated_frame(spark, tmp_path).cache()
    assert [rows_read(frame), rows_read(frame)] == [200, 0]

    (tmp_path / "flip").touch()
    (cached,) = spark._jsc.getPersistentRDDs()
    master, block = block_manager_master(spark), spark._jvm.org.apache.spark.storage.RDDBlockId(cached, 1)
    master.removeBlock(block)
    wait_until(lambda: not master.contains(block))
    if is_cached_again:
        frame.count()
    assert [rows_read(frame), rows_read(frame)] == [100, 0]


def tuner(kind, parallelism):
    estimator = LogisticRegression(maxIter=3)
    if kind is OneVsRest:
        return OneVsRest(classifier=estimator, parallelism=parallelism)
    grid = ParamGridBuilder().addGrid(estimator.regParam, [0.01, 0.1, 1.0]).build()
    folds = {"numFolds": 2} if kind is CrossValidator else {}
    evaluator = BinaryClassificationEvaluator()
    return kind(
        estimator=estimator,
        estimatorParamMaps=grid,
        evaluator=evaluator,
        parallelism=parallelism,
        seed=1,
        **folds,
    )


@pytest.mark.parametrize(("language", "parallelism"), [("python", 1), ("scala", 3)])
@pytest.mark.parametrize(
    ("kind", "fits", "copies"), [(CrossValidator, 7, 3), (TrainValidationSplit, 4, 2), (OneVsRest, 3, 1)]
)
def test_tuning_copies_each_fold_once(spark, backend, language, parallelism, kind, fits, copies):
    frame, before = (
        generated_frame(spark, 400, 3, 3 if kind is OneVsRest else 2),
        len(firesteel.report(spark)),
    )
    with settings(spark, backend=backend):
        search = tuner(kind, parallelism)
        search.fit(frame) if language == "python" else search._to_java().fit(frame._jdf)
    records = [record for record in firesteel.report(spark)[before:] if record["operation"].endswith(".fit")]
    assert [record["backend"] for record in records] == [backend] * fits
    # One copy for each fold, and one for the best model's fit of all rows.
    assert sum(record["rows_read"] > 0 for record in records) == copies

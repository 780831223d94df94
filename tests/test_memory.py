"""Rows larger than the budgets, and fits that share them."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from pyspark.errors import UnsupportedOperationException
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.linalg import Vectors

import firesteel
from families import ESTIMATORS, FAMILIES, family_frame
from parity import assert_same, facts
from pausing import before_round
from support import (
    assert_same_model,
    fit_on,
    frame_of,
    frame_of_rows,
    generated_frame,
    held_bytes,
    last_record,
    logistic_rows,
    parameters,
    settings,
    statuses,
    wait_until,
)

MIB = 1 << 20


@pytest.fixture(scope="module")
def large(spark):
    """One partition of 8 MiB, and stock's model of it."""
    frame, estimator = (
        generated_frame(spark, 65_000, 15, partitions=1),
        LogisticRegression(regParam=0.01, maxIter=5),
    )
    return frame, estimator, fit_on("spark", estimator, frame)


def test_a_quarter_fits_and_the_model_is_the_same(spark, every_backend, large):
    frame, estimator, stock = large
    with settings(spark, **{"memory_host" if every_backend == "cpu" else "memory_device": "2m"}):
        assert_same_model(fit_on(every_backend, estimator, frame), stock, 1e-9)
    record = last_record(spark)
    if every_backend == "cpu":
        assert record["peak_bytes"] <= 2.1 * MIB
        assert 6 * MIB < record["bytes_to_disk"] < 7 * MIB
    else:
        assert 6 * MIB < record["bytes_to_device"] / record["rounds"] < 7.5 * MIB
        assert record["bytes_to_disk"] == 0
    assert held_bytes(spark) == 0


def test_four_times_both_budgets_is_read_once(spark, every_backend, large):
    frame, estimator, stock = large
    with settings(spark, memory_host="1m", memory_device="1m"):
        assert_same_model(fit_on(every_backend, estimator, frame), stock, 1e-9)
    assert last_record(spark)["rows_read"] == 65_000
    assert last_record(spark)["bytes_to_disk"] > 6 * MIB
    assert held_bytes(spark) == 0


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_out_of_core(spark, backend, family):
    frame, estimator = family_frame(spark, 40_000, 10, partitions=2), ESTIMATORS[family]()
    expected = fit_on(backend, estimator, frame)
    with settings(spark, memory_host="1m", memory_device="1m"):
        assert_same(facts(fit_on(backend, estimator, frame)), facts(expected), 1e-9)
    assert last_record(spark)["bytes_to_disk"] > MIB
    assert (last_record(spark)["rows_read"], held_bytes(spark)) == (40_000, 0)


def test_sparse_rows_larger_than_both_budgets(spark, backend):
    frame = frame_of(spark, *logistic_rows(1, 6000, 60, 3, density=0.4), np.arange(6000) % 3, "sparse")
    estimator = LogisticRegression(regParam=0.01, maxIter=4, weightCol="weight")
    with settings(spark, memory_host="400k", memory_device="400k"):
        ours = fit_on(backend, estimator, frame)
    assert last_record(spark)["bytes_to_disk"] > 0
    assert_same_model(ours, fit_on("spark", estimator, frame), 1e-9)


def test_a_row_that_fits_no_budget_is_refused_with_the_setting(spark, every_backend):
    frame = frame_of_rows(spark, [[(Vectors.dense(np.ones(20_000)), 1.0, 1.0)]])
    setting = "host" if every_backend == "cpu" else "device"
    with (
        settings(spark, backend=every_backend, memory_host="100k", memory_device="100k"),
        pytest.raises(
            UnsupportedOperationException, match=rf"one block.*raise spark.firesteel.memory.{setting}"
        ),
    ):
        LogisticRegression().fit(frame)
    assert last_record(spark)["rounds"] == 0


def test_blocks_evicted_between_rounds(spark, backend):
    """Another session, with a far smaller budget, pushes the running fit's rows out."""
    frame, frugal = generated_frame(spark, 60_000, 15, classes=20), spark.newSession()
    estimator = LogisticRegression(regParam=1e-4, maxIter=15, tol=0)
    tiny = generated_frame(frugal, 50, 2)
    with settings(frugal, memory_host="1m", memory_device="1m", backend=backend):
        expected = fit_on(backend, estimator, frame)
        with before_round(spark, 3, lambda: LogisticRegression(maxIter=1).fit(tiny)):
            assert_same_model(fit_on(backend, estimator, frame), expected, 1e-6)
    evictions = [record["bytes_to_disk"] for record in firesteel.report(spark)[-2:]]
    assert max(evictions) > 5 * MIB


def test_eight_fits_at_once_within_one_small_budget(spark, backend):
    frames = [generated_frame(spark, 4000 + 100 * index, 15) for index in range(8)]
    fit = LogisticRegression(regParam=0.01, maxIter=5).fit
    with settings(spark, backend=backend):
        in_turn = list(map(fit, frames))
        with settings(spark, memory_host="1m", memory_device="1m"), ThreadPoolExecutor(8) as pool:
            at_once = list(pool.map(fit, frames))
    for ours, expected in zip(at_once, in_turn, strict=True):
        assert_same_model(ours, expected, 1e-10)
    assert held_bytes(spark) == 0


@pytest.mark.conformance
def test_after_200_fits_native_memory_is_where_it_began(spark, backend):
    kept, estimator = generated_frame(spark, 600, 15).cache(), LogisticRegression(maxIter=1)
    frames = [kept] * 9 + [generated_frame(spark, 600, 15, partitions=1)]
    descriptors = Path(f"/proc/{spark._jvm.ProcessHandle.current().pid()}/fd")

    def nameless_files():
        return sum("(deleted)" in str(path.resolve()) for path in descriptors.iterdir())

    files_before = nameless_files()
    with settings(spark, backend=backend, memory_host="64k", memory_device="64k"):
        models = [parameters(estimator.fit(frames[index % 10])) for index in range(200)]
    assert statuses(spark)[0].diskBytes() > 0
    assert nameless_files() > files_before
    np.testing.assert_allclose(models, [models[0]] * 200, atol=1e-12)
    kept.unpersist()
    wait_until(lambda: held_bytes(spark) == 0)
    assert nameless_files() == files_before


@pytest.mark.parametrize(
    ("conf", "mib"),
    [
        ({}, 96),
        ({"spark.executor.memory": "15g"}, 640),
        ({"spark.executor.memory": "60g"}, 3072),
        ({"spark.executor.memory": "10g", "spark.executor.memoryOverheadFactor": "0.4"}, 2048),
        ({"spark.executor.memoryOverhead": "3000", "spark.driver.memoryOverhead": "9g"}, 1500),
        ({"spark.executor.minMemoryOverhead": "1g"}, 512),
        ({"spark.memory.offHeap.size": "2g"}, 96),
        ({"spark.memory.offHeap.size": "2g", "spark.memory.offHeap.enabled": "true"}, 1120),
        ({"spark.master": "local[2]", "spark.driver.memoryOverhead": "9g"}, 4608),
        ({"spark.master": "local[2]", "spark.driver.memoryOverhead": "400m"}, 200),
    ],
)
def test_the_default_host_budget(spark, conf, mib):
    conf = spark._jvm.PythonUtils.toScalaMap({"spark.master": "yarn"} | conf)
    assert spark._jvm.firesteel.spark.base.Settings.read(conf)._1().hostBudget() == mib * MIB


@pytest.mark.parametrize(
    ("conf", "mib"),
    [
        ({}, 24),
        ({"spark.executor.memory": "15g"}, 256),
        ({"spark.executor.memoryOverhead": "3000"}, 1500),
        ({"spark.firesteel.memory.host": "1g"}, 1024),
        ({"spark.master": "local[2]", "spark.driver.memoryOverhead": "400m"}, 200),
    ],
)
def test_the_host_budget_beside_a_gpu(spark, conf, mib):
    conf = spark._jvm.PythonUtils.toScalaMap({"spark.master": "yarn"} | conf)
    assert spark._jvm.firesteel.spark.base.Settings.read(conf)._1().gpuHostBudget() == mib * MIB

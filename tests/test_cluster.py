"""Executors in JVMs of their own, which get the jar only from the driver."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.linalg import Vectors

from cancelling import assert_cancelling_frees_the_rows
from support import (
    assert_close,
    assert_same_model,
    counting_jobs,
    fit_on,
    frame_of,
    frame_of_rows,
    held_bytes,
    last_record,
    logistic_rows,
    parameters,
    session,
    settings,
    wait_until,
)


@pytest.fixture(scope="module")
def spark():
    conf = {"spark.scheduler.minRegisteredResourcesRatio": "1", "spark.cores.max": "2"}
    with session("local-cluster[2,1,1024]", **conf) as running:
        wait_until(lambda: len(executors(running)) == 2)
        yield running


def executors(spark):
    return spark._jsc.sc().getExecutorIds().mkString(",").replace(",", " ").split()


def spread_frame(spark, classes=2, form="dense"):
    rows = logistic_rows(1, 600, 5, classes, density=0.7)
    return frame_of(spark, *rows, np.arange(600) % 3, form, cuts=[0, 100, 250, 250, 400, 500])


@pytest.mark.parametrize(("classes", "form"), [(2, "dense"), (3, "mixed")])
def test_a_round_is_one_job(spark, backend, classes, form):
    frame = spread_frame(spark, classes, form)
    estimator = LogisticRegression(weightCol="weight", regParam=0.01, maxIter=10)
    with counting_jobs(spark, f"rounds-{backend}-{form}") as jobs:
        ours = fit_on(backend, estimator, frame)
    assert jobs() == 1 + last_record(spark)["rounds"]
    assert last_record(spark)["peak_bytes"] > 600 * 5 * 8 * 0.7
    assert held_bytes(spark) == 0

    stock = fit_on("spark", estimator, frame)
    assert_same_model(ours, stock, 1e-9)
    assert_close(ours.summary.objectiveHistory, stock.summary.objectiveHistory, 1e-10)
    np.testing.assert_array_equal(parameters(fit_on(backend, estimator, frame)), parameters(ours))


def test_rows_on_one_executor_need_no_jobs(spark, backend):
    frame, estimator = frame_of(spark, *logistic_rows(2, 200, 4), cuts=[]), LogisticRegression(maxIter=10)
    with counting_jobs(spark, f"direct-{backend}") as jobs:
        ours = fit_on(backend, estimator, frame)
    assert jobs() in (1, 2)
    assert held_bytes(spark) == 0
    assert_same_model(ours, fit_on("spark", estimator, frame), 1e-9)


def test_large_results_are_added_up_on_the_executors(spark, backend):
    rng, cols = np.random.default_rng(3), 400_000
    rows = [
        (Vectors.sparse(cols, {int(j): 1.0 for j in rng.integers(50, size=4) * 8000}), float(i % 2), 1.0)
        for i in range(300)
    ]
    frame, estimator = (
        frame_of_rows(spark, [rows[start::6] for start in range(6)]),
        LogisticRegression(maxIter=2),
    )
    assert_same_model(fit_on(backend, estimator, frame), fit_on("spark", estimator, frame), 1e-9)


def test_bad_input_raises_the_error_of_spark(spark, backend):
    x, labels = logistic_rows(4, 100, 2)
    x[90, 1] = np.nan
    with settings(spark, backend=backend), pytest.raises(Exception, match="MUST NOT be NaN or Infinity"):
        LogisticRegression().fit(frame_of(spark, x, labels))
    assert held_bytes(spark) == 0


def test_a_fit_can_be_cancelled(spark):
    assert_cancelling_frees_the_rows(spark)


def test_a_killed_executor_changes_no_bit(spark):
    frame, estimator = (
        spread_frame(spark),
        LogisticRegression(regParam=1e-4, elasticNetParam=1, maxIter=25, tol=0),
    )
    expected = parameters(fit_on("cpu", estimator, frame))
    victim = spark._jvm.ProcessHandle.current().children().toList()[0]
    jobs = spark._jsc.sc().dagScheduler().numTotalJobs
    first_job = jobs()
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(fit_on, "cpu", estimator, frame)
        wait_until(lambda: jobs() > first_job + 3)
        os.kill(victim.pid(), signal.SIGKILL)
        assert not fitting.done()
        np.testing.assert_array_equal(parameters(fitting.result()), expected)
    assert held_bytes(spark) == 0

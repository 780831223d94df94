"""Settings, fallbacks, the report, and the life of a fit's rows in local mode."""

import ctypes.util
import time

import numpy as np
import pytest
from pyspark.errors import IllegalArgumentException, UnsupportedOperationException
from pyspark.ml.classification import LogisticRegression
from pyspark.mllib.linalg import DenseMatrix, SparseVector
from pyspark.mllib.linalg.distributed import RowMatrix
from pyspark.sql import Observation
from pyspark.sql.functions import count

import firesteel
from cancelling import assert_cancelling_frees_the_rows, endless_fit
from support import (
    assert_close,
    assert_same_model,
    counting_jobs,
    fit_on,
    frame_of,
    held_bytes,
    last_record,
    logistic_rows,
    records_in,
    settings,
    wait_until,
)

ESTIMATE = {"regParam": 0.01, "maxIter": 5}


@pytest.fixture(scope="module")
def frame(spark):
    return frame_of(spark, *logistic_rows(1, 500, 8))


def fit(frame):
    return LogisticRegression(**ESTIMATE).fit(frame)


def test_the_record_of_a_fit(spark, every_backend, frame):
    backend, start = every_backend, time.perf_counter()
    model = fit_on(backend, LogisticRegression(**ESTIMATE), frame)
    elapsed, record, own_bytes = time.perf_counter() - start, last_record(spark), 500 * 9 * 8

    assert (record["operation"], record["backend"], record["reason"]) == (
        "LogisticRegression.fit",
        backend,
        None,
    )
    assert record["rounds"] > len(model.summary.objectiveHistory)
    assert (record["rows_read"], record["executors"], record["restarts"], record["notes"]) == (500, 1, 0, [])
    assert (record["solver"], record["precision"], record["bytes_to_disk"]) == ("spark", "float64", 0)
    assert record["peak_bytes"] >= own_bytes
    if backend == "cpu":
        assert record["bytes_to_device"] == record["bytes_from_device"] == 0
    else:
        assert own_bytes <= record["bytes_to_device"] < 1.1 * own_bytes
        assert 0 < record["bytes_from_device"] < 0.1 * own_bytes
    assert {"ingest", "passes", "optimizer"} <= record["seconds"].keys()
    assert 0 < sum(record["seconds"].values()) < elapsed
    assert held_bytes(spark) == 0


def test_auto_gives_a_reason_unless_it_uses_a_gpu(spark, frame):
    fit(frame)
    record = last_record(spark)
    assert record["backend"] in ("cpu", "cuda")
    assert (record["reason"] is None) == (record["backend"] == "cuda")


@pytest.mark.parametrize(
    ("cols", "stated_rows", "changes", "is_sparks"),
    [
        (15, 0, {}, True),
        (16, 2, {}, True),
        (16, 0, {}, False),
        (15, 2, {"strict": "true"}, False),
        (15, 2, {"backend": "cpu"}, False),
    ],
)
def test_auto_leaves_a_small_product_of_rows_to_spark(spark, cols, stated_rows, changes, is_sparks):
    rows = RowMatrix(spark.sparkContext.parallelize([[1.0], [2.0]], 1), stated_rows)
    with settings(spark, **{"strict": "false"} | changes):
        product = rows.multiply(DenseMatrix(1, cols, [3.0] * cols))
    record = last_record(spark)
    assert [list(row) for row in product.rows.collect()] == [[3.0] * cols, [6.0] * cols]
    assert (record["backend"] == "spark") == ("faster in Spark" in str(record["reason"])) == is_sparks


def product_under_auto(spark, vectors, *factors):
    product = RowMatrix(spark.sparkContext.parallelize(vectors, 2))
    with settings(spark, strict="false"):
        for factor in factors:
            product = product.multiply(DenseMatrix(*factor.shape, factor.ravel("F")))
    return np.array([row.toArray() for row in product.rows.collect()])


def test_a_product_loses_no_row_where_a_task_turns_from_the_jvm_to_the_engine(spark):
    rng = np.random.default_rng(0)
    x, a, b = (rng.normal(size=shape) for shape in [(60, 200), (200, 100), (100, 16)])
    x[::3, 5:] = 0
    vectors = [SparseVector(200, enumerate(row[:5])) if not row[5] else row for row in x]
    assert_close(product_under_auto(spark, vectors, a), x @ a, 1e-12)
    assert_close(product_under_auto(spark, vectors, a, b), x @ a @ b, 1e-12)


def test_rows_of_no_elements_have_a_product_of_zeros(spark):
    assert product_under_auto(spark, [np.zeros(0)] * 2, np.zeros((0, 16))).tolist() == [[0.0] * 16] * 2


def test_iterations_start_no_jobs(spark, backend, frame):
    with counting_jobs(spark, f"iterations-{backend}") as jobs:
        fit_on(backend, LogisticRegression(maxIter=15, tol=0), frame)
    assert last_record(spark)["rounds"] > 5
    # The scan, and perhaps the idle job that stands for a long fit.
    assert jobs() in (1, 2)


def test_the_source_is_read_once(spark, backend, frame):
    rows_read = spark.sparkContext.accumulator(0)
    counted = spark.createDataFrame(frame.rdd.map(lambda row: rows_read.add(1) or row), frame.schema)
    fit_on(backend, LogisticRegression(**ESTIMATE), counted)
    assert rows_read.value == 500


def test_an_observation_completes_as_in_stock(spark, frame):
    def completes(backend):
        observation = Observation()
        fit_on(backend, LogisticRegression(**ESTIMATE), frame.observe(observation, count("label")))
        spark._jsc.sc().listenerBus().waitUntilEmpty()
        return observation._jo.future().isCompleted()

    assert completes("spark")
    assert completes("cpu")


def test_a_fit_can_be_cancelled(spark, backend):
    with settings(spark, backend=backend):
        assert_cancelling_frees_the_rows(spark)


def test_a_fit_without_jobs_shows_as_a_running_stage_and_lets_other_jobs_by(spark):
    """The progress bar draws the active stages. Two such fits have both cores."""
    tracker = spark.sparkContext.statusTracker()
    with endless_fit(spark, "first"), endless_fit(spark, "second"):
        wait_until(
            lambda: (
                sum(tracker.getStageInfo(stage).numActiveTasks for stage in tracker.getActiveStageIds()) == 2
            )
        )
        assert spark.range(10).count() == 10


def test_a_full_budget_falls_back_with_its_reason(spark, frame):
    with settings(spark, strict="false", memory_host="1k", memory_device="1k"):
        model = fit(frame)
    record = last_record(spark)
    assert (record["backend"], record["device"]) == ("spark", None)
    assert "raise spark.firesteel.memory.host" in record["reason"]
    assert held_bytes(spark) == 0
    assert_same_model(model, fit_on("cpu", LogisticRegression(**ESTIMATE), frame))


def test_a_full_device_leaves_the_fit_to_the_cpu(spark, backend, frame):
    fit(frame)
    if backend != "cuda" and last_record(spark)["backend"] != "opencl":
        pytest.skip("this is about a GPU that `auto` takes; test_failing_gpu.py has it with a mock driver")
    with settings(spark, memory_device="1k"):
        fit(frame)
    assert last_record(spark)["backend"] == "cpu"
    assert "raise spark.firesteel.memory.device" in last_record(spark)["reason"]


def test_strict_mode_raises_instead_of_falling_back(spark, frame):
    with (
        settings(spark, backend="cpu", memory_host="1k"),
        pytest.raises(UnsupportedOperationException, match=r"strict.*memory\.host"),
    ):
        fit(frame)
    assert held_bytes(spark) == 0


def test_strict_mode_raises_where_stock_accepts_what_the_engine_cannot(spark):
    x, labels = logistic_rows(2, 20, 2)
    x[:, 1] = [1e155, -1e155] * 10
    with pytest.raises(UnsupportedOperationException, match="too large to square"):
        fit(frame_of(spark, x, labels))


def test_an_absent_backend_is_an_error_even_when_not_strict(spark, frame):
    if ctypes.util.find_library("cuda"):
        pytest.skip("this machine has an NVIDIA driver")
    with (
        settings(spark, backend="cuda", strict="false"),
        pytest.raises(UnsupportedOperationException, match="backend is cuda, but no NVIDIA driver"),
    ):
        fit(frame)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        ({"bakend": "cpu"}, "nearest valid one is spark.firesteel.backend"),
        ({"memory_hots": "1g"}, "nearest valid one is spark.firesteel.memory.host"),
        ({"backend": "cdua"}, "nearest valid value is 'cuda'"),
        ({"memory_device": "lots"}, "a size such as"),
        ({"memory_host": "-1g"}, "a size such as"),
        ({"precision": "float16"}, "nearest valid value is 'float"),
        ({"solver": "fats"}, "nearest valid value is 'fast'"),
        ({"device_profile": "300,250"}, "such as '300,250,8000'"),
    ],
)
def test_a_mistaken_setting_is_named(spark, frame, mistake, advice):
    with settings(spark, **mistake):
        with pytest.raises(IllegalArgumentException, match=advice):
            fit(frame)
        with settings(spark, strict="false"):
            fit(frame)
    assert last_record(spark)["backend"] != "spark"


def test_values_may_have_spaces_and_capitals(spark, frame):
    with settings(spark, backend=" CPU ", strict="True", memory_host="1GB"):
        fit(frame)
    assert (last_record(spark)["backend"], last_record(spark)["reason"]) == ("cpu", None)


def test_the_report_file_gets_a_line_per_call(spark, frame, tmp_path):
    file = tmp_path / 'a "report".jsonl'
    with settings(spark, reportFile=str(file)):
        fit(frame)
        fit(frame)
    assert records_in(file) == firesteel.report(spark)[-2:]
    with settings(spark, reportFile=str(tmp_path / "no folder" / "report")):
        assert fit(frame).numFeatures == 8

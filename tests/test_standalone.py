"""A standalone cluster whose workers have only Spark. One has two OpenCL devices, and one has no GPU."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyspark.ml.classification import LogisticRegression

from gates import gated_frame
from standalone import Standalone
from support import (
    FIRESTEEL,
    PLAIN,
    application,
    assert_same_model,
    fit_on,
    held_bytes,
    last_record,
    records_in,
    run,
    session,
    settings,
    statuses,
    wait_until,
)

pytestmark = pytest.mark.conformance

TWO_DEVICES = {
    "FIRESTEEL_OPENCL_PLATFORM": "portable",
    "POCL_DEVICES": "pthread pthread",
    "CUDA_VISIBLE_DEVICES": "",
}
NO_GPU = {"OCL_ICD_FILENAMES": "", "OCL_ICD_VENDORS": "/dev/null", "CUDA_VISIBLE_DEVICES": ""}
H100, SLOW = "3000,30000,60000", "1,1,1"
IDLE_SECONDS = 2


def estimator():
    return LogisticRegression(regParam=0.01, maxIter=5)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if "OpenCL  ok" not in run([*FIRESTEEL, "doctor"], **TWO_DEVICES).stdout:
        pytest.skip("PoCL is not installed")
    with Standalone(tmp_path_factory.mktemp("standalone")) as master:
        master.add_worker(**TWO_DEVICES)
        master.add_worker(**NO_GPU)
        yield master


@pytest.fixture(scope="module")
def spark(cluster):
    conf = {
        "spark.executor.cores": "1",
        "spark.executor.memory": "600m",
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.executorIdleTimeout": f"{IDLE_SECONDS}s",
        "spark.dynamicAllocation.schedulerBacklogTimeout": "1s",
        "spark.decommission.enabled": "true",
        "spark.speculation": "true",
        "spark.speculation.quantile": "0.5",
        "spark.speculation.minTaskRuntime": "15s",
        "spark.firesteel.device.profile": H100,
    }
    with session(cluster.url, **conf) as running:
        yield running


@pytest.fixture(scope="module")
def stock(spark, tmp_path_factory):
    return fit_on("spark", estimator(), gated_frame(spark, tmp_path_factory.mktemp("stock")))


def start_on_both(pool, spark, folder):
    """Starts a fit whose two partitions are each held up on an executor of their own."""
    for partition in "01":
        (folder / f"hold.{partition}.0").touch()
    fitting = pool.submit(estimator().fit, gated_frame(spark, folder))
    wait_until(lambda: all((folder / f"read.{partition}.0").exists() for partition in "01"))
    return fitting


def holders(spark):
    return [
        status.executor()
        for status in statuses(spark)
        if application(spark).holders().contains(status.executor())
    ]


def release(folder, partitions):
    for partition in partitions:
        (folder / f"hold.{partition}.0").unlink()


def test_executors_with_and_without_a_gpu_mix(spark, stock, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        fitting = start_on_both(pool, spark, tmp_path)
        release(tmp_path, "01")
        assert_same_model(fitting.result(), stock, 1e-9)
    record = last_record(spark)
    assert record["executors"] == 2
    assert "NVIDIA driver" in record["reason"]
    devices = record["device"] + record["notes"][0]
    assert ("CPU (" in devices, "2 \N{MULTIPLICATION SIGN} " in devices) == (True, True)


def test_auto_leaves_a_slow_device_alone(spark, stock, tmp_path):
    with settings(spark, device_profile=SLOW), ThreadPoolExecutor(1) as pool:
        fitting = start_on_both(pool, spark, tmp_path)
        release(tmp_path, "01")
        assert_same_model(fitting.result(), stock, 1e-9)
    record = last_record(spark)
    assert (record["backend"], record["bytes_to_device"], record["notes"]) == ("cpu", 0, [])
    assert "cores are faster at this fit" in record["reason"]


def test_an_executor_that_holds_rows_is_not_idle(spark, stock, tmp_path):
    with settings(spark, backend="cpu"), ThreadPoolExecutor(1) as pool:
        fitting = start_on_both(pool, spark, tmp_path)
        release(tmp_path, "0")
        wait_until(lambda: holders(spark))
        time.sleep(2.5 * IDLE_SECONDS)
        assert len(statuses(spark)) == 2
        release(tmp_path, "1")
        assert_same_model(fitting.result(), stock, 1e-9)
    assert (last_record(spark)["rows_read"], last_record(spark)["notes"]) == (200, [])
    wait_until(lambda: statuses(spark) == [])


def test_an_executor_is_decommissioned_and_another_joins(spark, stock, tmp_path):
    scheduler = spark._jvm.org.apache.spark.scheduler
    with settings(spark, backend="cpu"), ThreadPoolExecutor(1) as pool:
        fitting = start_on_both(pool, spark, tmp_path)
        release(tmp_path, "0")
        wait_until(lambda: holders(spark))
        (leaving,) = holders(spark)
        why = scheduler.ExecutorDecommissionInfo("a test", spark._jvm.scala.Option.empty())
        assert spark._jsc.sc().schedulerBackend().decommissionExecutor(leaving, why, False, False)
        release(tmp_path, "1")
        assert_same_model(fitting.result(), stock, 1e-9)
    assert f"after executor {leaving} was lost or left" in last_record(spark)["notes"][0]


def test_a_speculative_copy_counts_once(spark, stock, tmp_path):
    with settings(spark, backend="cpu"), ThreadPoolExecutor(1) as pool:
        (tmp_path / "hold.1.1").touch()
        fitting = start_on_both(pool, spark, tmp_path)
        release(tmp_path, "0")
        wait_until(lambda: (tmp_path / "read.1.1").exists())
        # Both copies now race to the end.
        (tmp_path / "hold.1.1").unlink()
        release(tmp_path, "1")
        assert_same_model(fitting.result(), stock, 1e-9)
    assert last_record(spark)["rows_read"] == 200
    wait_until(lambda: held_bytes(spark) == 0)


@pytest.mark.parametrize("amount", ["0.5", "1"])
def test_an_executor_uses_the_gpus_that_spark_gave_it(cluster, tmp_path, amount):
    script, report = tmp_path / "gpus.sh", tmp_path / "report.jsonl"
    script.write_text("""#!/bin/sh\necho '{"name": "gpu", "addresses": ["1"]}'\n""")
    script.chmod(0o755)
    conf = [
        f"spark.worker.resource.gpu.discoveryScript={script}",
        "spark.worker.resource.gpu.amount=1",
        "spark.executor.resource.gpu.amount=1",
        f"spark.task.resource.gpu.amount={amount}",
        "spark.executor.cores=2",
        "spark.firesteel.backend=opencl",
        f"spark.firesteel.reportFile={report}",
    ]
    finished = run([*FIRESTEEL, "submit", "--master", "local-cluster[1,2,1024]", PLAIN, *conf], **TWO_DEVICES)
    (record,) = records_in(report)
    assert (record["backend"], "2 \N{MULTIPLICATION SIGN} " in record["device"]) == ("opencl", False)
    assert ("one task at a time" in finished.stdout + finished.stderr) == (amount == "1")

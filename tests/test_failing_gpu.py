"""A broken driver or library never ends the JVM: the fit runs elsewhere, and says why."""

import ctypes.util
import zipfile
from pathlib import Path

import pytest

from parity import slow
from support import FIRESTEEL, PLAIN, PROGRAMS, assert_close, plugin, printed, records_in, run


def mock_driver(folder, *flags):
    run(["cc", "-shared", "-fPIC", *flags, "-o", folder / "libcuda.so", PROGRAMS / "mock_cuda.c"])
    return {"LD_LIBRARY_PATH": folder, "FIRESTEEL_CACHE_DIR": folder / "kernels"}


def warnings_in(finished):
    return [line for line in (finished.stdout + finished.stderr).splitlines() if "WARN firesteel:" in line]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        slow(["-DALLOCATION_ERROR=2"], "the GPU ran out of memory"),
        slow(["-DLACKS_COPY"], "the engine panicked"),
        ([], "CUDA_ERROR_LAUNCH_FAILED"),
        slow(["-DDRIVER_VERSION=11040"], "the NVIDIA driver supports CUDA 11.4"),
    ],
    ids=["full device", "panic", "device error", "old driver"],
)
def test_auto_moves_to_the_cpu(flags, reason, tmp_path, stock_model):
    report = tmp_path / "report.jsonl"
    conf = [f"spark.firesteel.reportFile={report}", "spark.firesteel.strict=true", "fits=2"]
    # A mock's timings mean nothing.
    conf.append("spark.firesteel.device.profile=3000,30000,60000")
    finished = run(
        [*FIRESTEEL, "submit", "--master", "local[2]", PLAIN, *conf], **mock_driver(tmp_path, *flags)
    )

    assert_close(printed(finished)["model"], stock_model, 1e-10)
    assert [(record["backend"], reason in record["reason"]) for record in records_in(report)] == [
        ("cpu", True)
    ] * 2
    assert [reason in line for line in warnings_in(finished)] == [True] * 2


@pytest.mark.conformance
def test_the_jar_finds_the_compiler_of_its_wheel_without_a_launcher(tmp_path, spark_submit, jar):
    report = tmp_path / "report.jsonl"
    submit = [spark_submit, "--master", "local[2]", "--jars", jar]
    conf = ["spark.plugins=firesteel.spark.Plugin", f"spark.firesteel.reportFile={report}"]
    run([*submit, PLAIN, *conf], **mock_driver(tmp_path))
    assert "CUDA_ERROR_LAUNCH_FAILED" in records_in(report)[0]["reason"]
    assert list((tmp_path / "kernels").glob("*.cubin"))


def test_doctor_names_a_failed_self_test(tmp_path):
    finished = run([*FIRESTEEL, "doctor"], expect=1, **mock_driver(tmp_path))
    assert "CUDA    FAILED  launching a kernel failed" in finished.stdout


def test_doctor_names_a_missing_compiler_and_an_unwritable_cache(tmp_path):
    if ctypes.util.find_library("nvrtc") or Path("/usr/local/cuda").exists():
        pytest.skip("this machine has a CUDA toolkit, which cannot be hidden")
    hidden = {
        "FIRESTEEL_CUDA_LIBRARIES": tmp_path,
        "CUDA_HOME": tmp_path,
        "FIRESTEEL_CACHE_DIR": "/dev/null/cache",
    }
    finished = run([*FIRESTEEL, "doctor"], expect=1, **(mock_driver(tmp_path) | hidden))
    assert "install firesteel's cuda12 or cuda13 extra" in finished.stdout
    assert "set FIRESTEEL_CACHE_DIR" in finished.stdout


@pytest.mark.conformance
def test_a_jar_without_its_library_runs_stock(tmp_path, spark_submit, jar, stock_model):
    foreign = tmp_path / "foreign.jar"
    with zipfile.ZipFile(jar) as whole, zipfile.ZipFile(foreign, "w") as copy:
        for name in whole.namelist():
            if "/native/" not in name:
                copy.writestr(name, whole.read(name))
    finished = run([spark_submit, "--master", "local[2]", *plugin(foreign), PLAIN])

    assert_close(printed(finished)["model"], stock_model, 1e-10)
    (warning,) = warnings_in(finished)
    assert "everything runs in stock Spark: this jar has no engine for Linux-" in warning


@pytest.mark.conformance
def test_a_library_that_does_not_load_and_a_misspelt_key_get_a_message_each(spark_submit, jar, stock_model):
    conf = ["spark.firesteel.tempDir=/dev/null/folder", "spark.firesteel.stirct=true"]
    finished = run([spark_submit, "--master", "local[2]", *plugin(jar), PLAIN, *conf])

    assert_close(printed(finished)["model"], stock_model, 1e-10)
    misspelt, fallback = warnings_in(finished)
    assert "nearest valid one is spark.firesteel.strict" in misspelt
    assert "runs in stock Spark: the engine's native library did not load" in fallback


@pytest.mark.parametrize(
    ("master", "rows"), [("local[2]", "cached"), ("local-cluster[2,1,1024]", "uncached")]
)
def test_a_kernel_writes_out_of_range_on_a_real_gpu(master, rows):
    if not ctypes.util.find_library("cuda"):
        pytest.skip("no NVIDIA driver is installed")
    found = printed(run([*FIRESTEEL, "submit", "--master", master, PROGRAMS / "faulty_kernel.py", rows]))
    assert [record["backend"] for record in found["before"]["records"]] == ["cuda"] * 2
    assert all("the GPU faulted in the kernel `stray` (" in failure for failure in found["failures"])
    assert found["retries"] == 0
    assert_close(found["after"]["answers"], found["before"]["answers"], 1e-10)
    for record in found["after"]["records"]:
        assert "`stray`" in record["reason"]
        # On a cluster, the other executor may not have started a task.
        assert record["backend"] == "cpu" or master != "local[2]"

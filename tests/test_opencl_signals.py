"""An OpenCL driver leaves the JVM's signal handlers alone, with no help from a launcher."""

import re

import pytest

from support import ABSENCE, PLAIN, assert_close, printed, records_in, run


def test_a_fit_passes_the_jni_checks(tmp_path, spark_submit, jar, stock_model):
    report = tmp_path / "report.jsonl"
    submit = [spark_submit, "--master", "local[2]", "--jars", jar, "--driver-java-options", "-Xcheck:jni"]
    conf = [
        "spark.plugins=firesteel.spark.Plugin",
        "spark.firesteel.backend=opencl",
        f"spark.firesteel.reportFile={report}",
    ]
    # Empty caches make the compiler run. With libjsig preloaded, the JVM would not check its handlers.
    environment = {"FIRESTEEL_CACHE_DIR": tmp_path, "POCL_CACHE_DIR": tmp_path / "pocl", "LD_PRELOAD": None}
    try:
        finished = run([*submit, PLAIN, *conf], **environment)
    except AssertionError as failure:
        if absence := ABSENCE.search(str(failure)):
            pytest.skip(absence[0])
        raise

    assert_close(printed(finished)["model"], stock_model, 1e-10)
    assert [record["backend"] for record in records_in(report)] == ["opencl"]
    output = finished.stdout + finished.stderr
    assert not re.search(r"Warning: SIG\w+ handler", output), output
    assert not re.search(r"(WARNING|FATAL ERROR) in native method|WARNING: JNI", output), output

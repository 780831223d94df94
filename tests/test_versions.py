"""The parity tests, and the ways to launch, on the other Sparks and on each one's other JDK."""

import sys
import zipfile
from pathlib import Path

import pyspark
import pytest

from releases import java_home, spark_environment
from support import FIRESTEEL, PLAIN, PROGRAMS, assert_close, options, plugin, printed, records_in, run

pytestmark = pytest.mark.conformance

# Spark 3.5 ends at Java 17, and is often run on Java 8.
OTHER_JAVA = {"3.5.10": 8, "4.0.5": 21, "4.1.4": 21, "4.2.1": 25}
PARITY = [
    *("logistic_cases", "regression", "bayes", "clustering", "statistics", "trees", "factors", "network"),
    *("scoring", "evaluators", "assembly", "pipelines", "sorting", "residency", "algebra_local", "kernels"),
    "long_vectors",
]


@pytest.mark.parametrize("version", OTHER_JAVA)
@pytest.mark.timeout(1800)
def test_parity(version):
    files = [Path(__file__).with_name(f"test_{name}.py") for name in PARITY]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=native",
        "-p",
        "no:cacheprovider",
        "-k",
        "not opencl",
        *files,
    ]
    run(command, timeout=1800, **spark_environment(version))


@pytest.mark.parametrize("version", OTHER_JAVA)
def test_every_seam_and_link_fits(version):
    lines = run([*FIRESTEEL, "doctor"], **spark_environment(version)).stdout.splitlines()
    assert ["Spark", "ok", version] in [line.split() for line in lines]


@pytest.mark.parametrize(("version", "java"), OTHER_JAVA.items())
def test_python_on_a_cluster_and_scala_that_needs_an_attach(version, java, tmp_path, stock_model):
    environment = spark_environment(version) | {"JAVA_HOME": java_home(java)}
    home, report = environment["SPARK_HOME"], tmp_path / "report"
    scalac = [
        environment["JAVA_HOME"] / "bin/java",
        "-cp",
        home / "jars/*",
        "scala.tools.nsc.Main",
        "-usejavacp",
    ]
    run([*scalac, "-d", tmp_path / "app.jar", PROGRAMS / "ScalaMain.scala"])
    jar = run([*FIRESTEEL, "jar"], **environment).stdout.strip()
    for command in [
        [*FIRESTEEL, "submit", *options(report, "local-cluster[2,1,1024]"), PLAIN],
        [
            home / "bin/spark-submit",
            *plugin(jar),
            *options(report),
            "--class",
            "ScalaMain",
            tmp_path / "app.jar",
        ],
    ]:
        assert_close(printed(run(command, **environment))["model"], stock_model, 1e-10)
    assert [own["backend"] in ("cpu", "cuda") for own in records_in(report)] == [True, True]


def test_the_jar_for_spark_3_is_java_8_bytecode():
    jar = zipfile.ZipFile(run([*FIRESTEEL, "jar", "--spark", "3.5"]).stdout.strip())
    assert {jar.read(name)[7] for name in jar.namelist() if name.endswith(".class")} == {52}


@pytest.mark.parametrize(("version", "other"), [("3.5.10", "4.0"), ("4.0.5", "3.5")])
def test_the_wrong_jar_says_so_and_the_job_finishes(version, other, stock_model):
    environment = spark_environment(version)
    jar = run([*FIRESTEEL, "jar", "--spark", other]).stdout.strip()
    finished = run([environment["SPARK_HOME"] / "bin/spark-submit", *plugin(jar), PLAIN], **environment)
    (warning,) = [line for line in finished.stderr.splitlines() if "firesteel" in line and " WARN " in line]
    assert f"firesteel jar --spark {version}" in warning
    assert_close(printed(finished)["model"], stock_model, 1e-10)


@pytest.mark.parametrize("version", ["4.0.5", pyspark.__version__])
def test_spark_connect(version, tmp_path, stock_model):
    environment = spark_environment(version, connect=True)
    report = tmp_path / "report"
    finished = run([sys.executable, PROGRAMS / "connected.py", report], **environment)
    assert_close(printed(finished)["model"], stock_model, 1e-10)
    assert printed(finished)["scored"] == 200
    assert {(own["operation"], own["backend"] != "spark") for own in records_in(report)} >= {
        ("LogisticRegression.fit", True),
        ("RandomForestClassifier.fit", True),
        ("RandomForestClassificationModel.transform", True),
    }

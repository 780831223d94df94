import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyspark
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import SparkSession
from pyspark.sql.types import StructType

import firesteel

PROGRAMS = Path(__file__).with_name("programs")
PLAIN = PROGRAMS / "plain.py"
FIRESTEEL = [sys.executable, "-m", "firesteel"]
# A `local-cluster` needs the first two to start executors from a pip install.
os.environ.setdefault("SPARK_HOME", str(Path(pyspark.__file__).parent))
os.environ.setdefault("SPARK_SCALA_VERSION", "2.12" if pyspark.__version__ < "4" else "2.13")
os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
# A threaded OpenBLAS can overflow the JVM's stack in Breeze's L-BFGS-B, in stock Spark too.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# `firesteel.enable` changes the environment; programs under test start from the one before that.
CLEAN_ENVIRONMENT = dict(os.environ)
ABSENCE = re.compile(r"(NVIDIA driver|no OpenCL (loader|driver is|platform has a device)).*")
CONVERGE = {"tol": 1e-13, "maxIter": 500}


@contextmanager
def session(master, **conf):
    defaults = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.firesteel.strict": "true",
    }
    builder = SparkSession.builder.master(master).config(map=defaults | conf)
    spark = firesteel.enable(builder).getOrCreate()
    try:
        yield spark
    finally:
        spark.stop()


@contextmanager
def settings(spark, **values):
    """Sets `spark.firesteel.*` for a while. `memory_host` stands for `memory.host`."""
    changes = {"spark.firesteel." + name.replace("_", "."): value for name, value in values.items()}
    before = {key: spark.conf.get(key, None) for key in changes}

    def apply(conf):
        for key, value in conf.items():
            spark.conf.unset(key) if value is None else spark.conf.set(key, value)

    apply(changes)
    try:
        yield
    finally:
        apply(before)


def metric_of(frame, node, metric):
    """Added up over the steps of that name in the query that has been collected."""
    plan = frame._jdf.queryExecution().executedPlan()
    steps, total = [plan.executedPlan() if plan.nodeName() == "AdaptiveSparkPlan" else plan], 0
    for step in steps:
        total += step.longMetric(metric).value() if step.nodeName() == node else 0
        below = [step.plan()] if step.nodeName() == "ResultQueryStage" else []
        steps += below + [step.children().apply(at) for at in range(step.children().size())]
    return total


def last_record(spark):
    return firesteel.report(spark)[-1]


def held_bytes(spark):
    return spark._jvm.firesteel.spark.calls.Application.heldBytes()


def application(spark):
    return getattr(getattr(spark._jvm, "firesteel.spark.calls.Application$"), "MODULE$").current().get()


def statuses(spark):
    """One `EngineStatus` for each executor."""
    found = application(spark).executors().statuses()
    return [found.apply(index) for index in range(found.size())]


def fit_on(backend, estimator, frame):
    """Fits, and asserts where. The backend "spark" is stock Spark."""
    spark = frame.sparkSession
    before = len(firesteel.report(spark))
    with settings(spark, backend="off" if backend == "spark" else backend):
        model = estimator.fit(frame)
    assert {record["backend"] for record in firesteel.report(spark)[before:]} == {backend}
    return model


@contextmanager
def counting_jobs(spark, group):
    """Yields a function that gives the number of jobs started inside the block."""
    context = spark.sparkContext
    context.setJobGroup(group, group)

    def count():
        context._jsc.sc().listenerBus().waitUntilEmpty()
        return len(context.statusTracker().getJobIdsForGroup(group))

    try:
        yield count
    finally:
        context._jsc.clearJobGroup()


def logistic_rows(seed, rows, cols, classes=2, density=1.0):
    """Columns of mixed scales and means, and labels drawn from a linear model."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(rows, cols))
    labels = (z @ rng.normal(size=(cols, classes)) / np.sqrt(cols) + rng.gumbel(size=(rows, classes))).argmax(
        1
    )
    x = (z + rng.normal(size=cols)) * rng.uniform(0.3, 3, cols)
    return x * (rng.random((rows, cols)) < density), labels.astype(float)


def vectors(x, form):
    def sparse(row):
        return Vectors.sparse(len(row), np.flatnonzero(row), row[row != 0])

    makers = {"dense": [Vectors.dense], "sparse": [sparse], "mixed": [Vectors.dense, Vectors.dense, sparse]}[
        form
    ]
    return [makers[index % len(makers)](row) for index, row in enumerate(x)]


def frame_of_rows(spark, partitions, kept=False):
    """From lists of (features, label, weight). It is cached, so that fits do not call back into Python.
    Unless it is to be `kept` in the engine, a step that changes nothing hides the cache."""
    schema = StructType().add("features", VectorUDT()).add("label", "double").add("weight", "double")
    rows = spark.sparkContext.parallelize(partitions, len(partitions)).flatMap(iter)
    frame = spark.createDataFrame(rows, schema).cache()
    return frame if kept else frame.coalesce(len(partitions))


def settled(frame):
    """The step that hides the cache reorders the partitions once a job has found them cached."""
    for _ in range(2):
        frame.count()
    return frame


def frame_of(spark, x, labels, weights=None, form="dense", cuts=None, kept=False):
    """`cuts` are the row numbers at which partitions end."""
    weights = np.ones(len(x)) if weights is None else weights
    rows = list(zip(vectors(x, form), map(float, labels), map(float, weights), strict=True))
    ends = [len(rows) // 2] if cuts is None else cuts
    return frame_of_rows(
        spark, [rows[start:end] for start, end in zip([0, *ends], [*ends, len(rows)], strict=True)], kept
    )


def generated_frame(spark, rows, cols, classes=2, partitions=2):
    """Made inside the JVM, and not cached. The same call gives the same rows."""
    x = [f"sin(id * {1 + col / 7}) + 0.5 * sin(id * 0.37)" for col in range(cols)]
    label = f"pmod(floor({classes} * (0.4 * x[0] + 0.2 * x[1] + 0.3 * sin(id * id))), {classes}) label"
    frame = spark.range(rows, numPartitions=partitions).selectExpr("id", f"array({', '.join(x)}) x")
    return frame.selectExpr("id", "x", label).withColumn("features", array_to_vector("x")).drop("x")


def objective(model):
    return model.summary.objectiveHistory[-1]


def parameters(model):
    return np.column_stack([model.coefficientMatrix.toArray(), model.interceptVector.toArray()])


def assert_close(found, expected, tolerance):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def assert_same_model(ours, stock, tolerance=1e-6):
    assert (ours.numClasses, ours.numFeatures) == (stock.numClasses, stock.numFeatures)
    assert type(ours.summary) is type(stock.summary)
    assert_close(parameters(ours), parameters(stock), tolerance)


def run(command, expect=0, timeout=300, **environment):
    """A variable of `None` is unset."""
    environment = {
        name: str(value) for name, value in (CLEAN_ENVIRONMENT | environment).items() if value is not None
    }
    finished = subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, text=True, timeout=timeout
    )
    assert finished.returncode == expect, finished.stdout + finished.stderr
    return finished


def plugin(jar):
    """For a plain spark-submit."""
    return ["--jars", jar, "--conf", "spark.plugins=firesteel.spark.Plugin"]


def options(report, master="local[2]"):
    """For spark-submit: strict, quiet, and with its records in `report`."""
    conf = [f"spark.firesteel.reportFile={report}", "spark.firesteel.strict=true", "spark.log.level=WARN"]
    return ["--master", master, *(word for setting in conf for word in ("--conf", setting))]


def printed(finished):
    """What a program of `programs/` printed after RESULT."""
    (line,) = [line for line in finished.stdout.splitlines() if line.startswith("RESULT ")]
    return json.loads(line.removeprefix("RESULT "))


def records_in(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def kill_an_executor(spark, how=signal.SIGKILL):
    children = spark._jvm.ProcessHandle.current().children().toList()
    victim = next(child for child in children if child.info().command().isPresent())
    os.kill(victim.pid(), how)
    wait_until(lambda: not victim.isAlive())

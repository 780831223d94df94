import os
import sys
from pathlib import Path

import pytest
from pyspark.errors import UnsupportedOperationException
from pyspark.ml.classification import LogisticRegression

from parity import slow
from support import ABSENCE, FIRESTEEL, PLAIN, fit_on, frame_of, logistic_rows, printed, run, session


@pytest.fixture(scope="module")
def spark():
    """Local and strict. Modules share the JVM, and each has its own context."""
    with session("local[2]") as running:
        yield running


def present(name, spark):
    try:
        fit_on(name, LogisticRegression(maxIter=1), frame_of(spark, *logistic_rows(0, 10, 2)))
    except UnsupportedOperationException as cause:
        if not ABSENCE.search(str(cause)):
            raise
        pytest.skip(str(cause))
    return name


@pytest.fixture(scope="module", params=["cpu", "cuda", slow("opencl")])
def backend(request, spark):
    return present(request.param, spark)


@pytest.fixture(scope="module", params=["cpu", "cuda", "opencl"])
def every_backend(request, spark):
    """For what `make test` runs on OpenCL too. PoCL is slow to compile each kernel."""
    return present(request.param, spark)


@pytest.fixture(scope="session")
def stock_model():
    """The model of programs/plain.py in a JVM that has never seen firesteel."""
    return printed(run([sys.executable, PLAIN]))["model"]


@pytest.fixture(scope="session")
def spark_submit():
    return Path(os.environ["SPARK_HOME"], "bin/spark-submit")


@pytest.fixture(scope="session")
def jar():
    return run([*FIRESTEEL, "jar"]).stdout.strip()

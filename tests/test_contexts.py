"""SparkContexts that come and go in one JVM."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pyspark.errors import UnsupportedOperationException
from pyspark.ml.classification import LogisticRegression

from cancelling import start_endless_fit
from support import fit_on, generated_frame, held_bytes, last_record, parameters, session, settings


def test_a_context_stopped_during_a_fit_leaves_nothing_to_the_next():
    def fit_cached(spark, rows):
        return parameters(
            fit_on("cpu", LogisticRegression(maxIter=3), generated_frame(spark, rows, 3).cache())
        )

    with ThreadPoolExecutor(1) as pool:
        with session("local[2]") as spark:
            expected = fit_cached(spark, 300)
            fitting = start_endless_fit(pool, spark, "stopped")
        with pytest.raises(Exception, match="SparkContext"):
            fitting.result(60)

    # RDD ids start again, and name other rows.
    with session("local[2]") as spark:
        assert held_bytes(spark) == 0
        fit_cached(spark, 200)
        assert last_record(spark)["rows_read"] == 200
        np.testing.assert_array_equal(fit_cached(spark, 300), expected)


def test_rows_stay_off_a_disk_that_must_be_encrypted():
    with (
        session("local[2]", **{"spark.io.encryption.enabled": "true"}) as spark,
        settings(spark, backend="cpu", memory_host="64k"),
        pytest.raises(UnsupportedOperationException, match=r"encryption.*raise spark.firesteel.memory.host"),
    ):
        LogisticRegression().fit(generated_frame(spark, 5000, 8))

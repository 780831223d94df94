from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from py4j.protocol import Py4JJavaError
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.functions import array_to_vector
from pyspark.sql.functions import array, col, rand, randn

from support import held_bytes, wait_until


def start_endless_fit(pool, spark, group):
    """A fit of very many slow rounds. Returns its future once its rows are in and it has a job to cancel."""
    common = col("id") % 1000
    features = array_to_vector(array(*(common + randn(seed) * 0.01 for seed in range(20))))
    frame = spark.range(100_000, numPartitions=2).select(
        features.alias("features"), (rand(1) * 100).cast("int").alias("label")
    )
    estimator = LogisticRegression(maxIter=10**6, tol=0, regParam=1e-9, elasticNetParam=1)
    context = spark.sparkContext

    def fit():
        context.setJobGroup(group, group)
        estimator.fit(frame)

    def jobs():
        return len(context.statusTracker().getJobIdsForGroup(group))

    jobs_before, fitting = jobs(), pool.submit(fit)
    wait_until(lambda: jobs() >= jobs_before + 2 or fitting.done())
    return fitting


@contextmanager
def endless_fit(spark, group):
    """Runs during the block, and is then cancelled through its job group."""
    with ThreadPoolExecutor(1) as pool:
        fitting = start_endless_fit(pool, spark, group)
        try:
            yield
        finally:
            # Between two jobs there is nothing to cancel, as in stock Spark.
            wait_until(lambda: spark.sparkContext.cancelJobGroup(group) or fitting.done())
        with pytest.raises(Py4JJavaError, match="cancelled"):
            fitting.result()


def assert_cancelling_frees_the_rows(spark):
    with endless_fit(spark, "doomed"):
        assert held_bytes(spark) > 100_000 * 20 * 8
    wait_until(lambda: held_bytes(spark) == 0)

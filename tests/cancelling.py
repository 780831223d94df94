from concurrent.futures import ThreadPoolExecutor

import pytest
from py4j.protocol import Py4JJavaError
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.functions import array_to_vector
from pyspark.sql.functions import array, col, rand, randn

from support import held_bytes, wait_until


def assert_cancelling_frees_the_rows(spark):
    """Starts a fit of very many slow rounds, and cancels its job group once the rows are in."""
    common = col("id") % 1000
    features = array_to_vector(array(*(common + randn(seed) * 0.01 for seed in range(20))))
    frame = spark.range(100_000, numPartitions=2).select(
        features.alias("features"), (rand(1) * 100).cast("int").alias("label")
    )
    estimator = LogisticRegression(maxIter=10**6, tol=0, regParam=1e-9, elasticNetParam=1)
    context = spark.sparkContext

    def fit():
        context.setJobGroup("doomed", "doomed")
        estimator.fit(frame)

    def jobs():
        return len(context.statusTracker().getJobIdsForGroup("doomed"))

    jobs_before = jobs()
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(fit)
        wait_until(lambda: jobs() >= jobs_before + 2 or fitting.done())
        assert held_bytes(spark) > 100_000 * 20 * 8
        # Between two jobs there is nothing to cancel, as in stock Spark.
        wait_until(lambda: context.cancelJobGroup("doomed") or fitting.done())
        with pytest.raises(Py4JJavaError, match="cancelled"):
            fitting.result()
    wait_until(lambda: held_bytes(spark) == 0)

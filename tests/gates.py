"""Rows whose tasks a test can hold up, fail or change, through files in a folder."""

import os
import time

from pyspark import TaskContext
from pyspark.ml.linalg import VectorUDT
from pyspark.sql.types import StructType

from support import logistic_rows, vectors


def gated_frame(spark, folder, partitions=2, rows=200):
    """Partition p leaves `read.p.<attempt>` and waits while `hold.p` or `hold.p.<attempt>` exists. With
    `fail.p.<attempt>` it fails half way. With `flip` its labels are the other ones."""
    x, labels = logistic_rows(7, rows, 4)
    all_rows, folder = list(zip(vectors(x, "dense"), map(float, labels), strict=True)), str(folder)

    def read(partition, own):
        def exists(name):
            return os.path.exists(os.path.join(folder, name))

        own, attempt = list(own), f"{partition}.{TaskContext.get().attemptNumber()}"
        with open(os.path.join(folder, f"read.{attempt}"), "w"):
            pass
        while exists(f"hold.{partition}") or exists(f"hold.{attempt}"):
            time.sleep(0.02)
        for index, (features, label) in enumerate(own):
            if index == len(own) // 2 and exists(f"fail.{attempt}"):
                raise OSError("this attempt was told to fail")
            yield features, 1 - label if exists("flip") else label

    schema = StructType().add("features", VectorUDT()).add("label", "double")
    source = spark.sparkContext.parallelize(all_rows, partitions).mapPartitionsWithIndex(read)
    return spark.createDataFrame(source, schema)

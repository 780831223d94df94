"""The algebra in local mode, where the driver's engine holds every matrix."""

import os
from pathlib import Path

import numpy as np
import pytest
from pyspark.mllib.linalg.distributed import BlockMatrix

import firesteel.linalg as la
from algebra_cases import *  # noqa: F403
from algebra_cases import A, B, array_of, block_of, blocks_of, rows_of
from expressions import assert_equal
from support import PROGRAMS, held_bytes, last_record, run, settings


@pytest.mark.conformance
def test_what_spark_computes_in_its_own_way_stays_with_spark(spark):
    spoilt = np.where(B > 1.5, np.inf, B)
    twice = BlockMatrix(spark.sparkContext.parallelize([((0, 0), block_of(A, "dense"))] * 2), 11, 7)
    for reason, compute in {
        "NaN and infinity in a way": lambda: (
            blocks_of(spark, A, 5, 3, {(0, 1)})
            .multiply(blocks_of(spark, spoilt, 3, 4))
            .toLocalMatrix()
            .toArray()
        ),
        "two blocks": lambda: twice.multiply(blocks_of(spark, B, 7, 9)).toLocalMatrix().toArray(),
        "sparse rows": lambda: array_of(rows_of(spark, A).multiply(block_of(spoilt, "dense"))),
        "depend on each other": lambda: rows_of(spark, A[:, [0, 1, 0]], 1).tallSkinnyQR().R.toArray(),
    }.items():
        with settings(spark, backend="off"):
            stock = compute()
        with settings(spark, strict="false"):
            assert_equal(compute(), stock)
        assert (last_record(spark)["backend"], reason in last_record(spark)["reason"]) == ("spark", True)
    with pytest.raises(Exception, match="The number of columns of A and the number of rows"):
        blocks_of(spark, A, 5, 3).multiply(blocks_of(spark, A, 3, 3))


def test_a_dropped_matrix_frees_its_memory_and_an_export_outlives_it(spark):
    x = la.random(2000, 1000, seed=1).distribute().cache()
    rows, held = (x[:3] * 1).to_row_matrix(), held_bytes(spark)
    del x
    la.ones(1).distribute().cache()
    spark._jvm.System.gc()
    assert held - held_bytes(spark) >= 15e6
    assert_equal(array_of(rows), la.random(3, 1000, seed=1).to_numpy())


def test_the_face_for_scala_and_java(spark, jar, tmp_path):
    source, spark_jars = PROGRAMS / "JavaAlgebra.java", Path(os.environ["SPARK_HOME"], "jars/*")
    run(["javac", "-proc:none", "-cp", f"{jar}:{spark_jars}", "-d", tmp_path, source])
    jvm = spark._jvm
    jvm.Thread.currentThread().getContextClassLoader().addURL(jvm.java.net.URL(tmp_path.as_uri() + "/"))
    frame = la.matrix(A).to_dataframe().repartition(3)
    found = {name: np.array(own.toArray()) for name, own in jvm.JavaAlgebra.results(frame._jdf).items()}
    centred, gramian = A - A.mean(0), A.T @ A
    expected = {
        "formula": np.where(A > 0, np.sqrt(abs(A)), np.exp(A * 2 - 1)).sum(1),
        "ridge": np.linalg.solve(gramian + 0.1 * np.eye(7), A.T @ A[:, 0]),
        "stack": np.hstack([A, centred]).max(0),
        "eigenvalues": np.linalg.eigvalsh(gramian),
        "cholesky": np.diag(np.linalg.cholesky(gramian)),
        "r": np.linalg.qr(A)[1],
        "pca": np.linalg.svd(centred, compute_uv=False)[:2],
        "als": la.dals(A, 2, 0.1)[0].to_numpy(),
        "blocks": A[:, 1] + np.arange(11),
        "back": np.linalg.norm(A, axis=0),
    }
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert_equal(found[name], values.ravel(order="F"))

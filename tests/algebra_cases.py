"""The algebra and its seams on Spark. A local session and a cluster both run these."""

import re

import numpy as np
import pytest
import scipy.sparse
from pyspark.mllib.linalg import DenseMatrix, SparseMatrix, Vectors
from pyspark.mllib.linalg.distributed import BlockMatrix, IndexedRow, IndexedRowMatrix, RowMatrix

import firesteel
import firesteel.linalg as la
from expressions import assert_equal, assert_qr, assert_random_expressions, assert_svd, with_condition
from support import last_record, settings

RNG = np.random.default_rng(8)
A, B = RNG.normal(size=(11, 7)), RNG.normal(size=(7, 9))


def block_of(values, form):
    if form == "dense":
        return DenseMatrix(*values.shape, values.ravel(order="F"))
    if form == "by rows":
        return DenseMatrix(*values.shape, values.ravel(), isTransposed=True)
    own = scipy.sparse.csc_array(values)
    return SparseMatrix(*values.shape, own.indptr, own.indices, own.data)


def blocks_of(spark, values, height, width, absent=(), forms=("dense",)):
    keys = [
        key
        for key in np.ndindex(-(-len(values) // height), -(-values.shape[1] // width))
        if key not in absent
    ]
    parts = [values[row * height :, col * width :][:height, :width] for row, col in keys]
    blocks = [
        (key, block_of(part, forms[at % len(forms)]))
        for at, (key, part) in enumerate(zip(keys, parts, strict=True))
    ]
    return BlockMatrix(spark.sparkContext.parallelize(blocks, 3), height, width, *values.shape)


def rows_of(spark, values, partitions=3):
    """Dense and sparse in turn."""
    rows = [
        Vectors.sparse(len(row), dict(enumerate(row))) if at % 3 == 1 else Vectors.dense(row)
        for at, row in enumerate(values)
    ]
    return RowMatrix(spark.sparkContext.parallelize(rows, partitions))


def array_of(matrix):
    return np.array([row.toArray() for row in matrix.rows.collect()])


def on_both_sides(spark, backend, compute):
    with settings(spark, backend="off"):
        stock = compute()
    before = len(firesteel.report(spark))
    with settings(spark, backend=backend):
        ours = compute()
    assert {record["backend"] for record in firesteel.report(spark)[before:]} == {backend}
    return ours, stock


def test_block_products_are_sparks(spark, backend):
    a = blocks_of(spark, A * (A > -0.5), 5, 3, {(0, 1), (2, 0)}, ["dense", "sparse", "by rows"])
    b = blocks_of(spark, B, 3, 4, {(1, 1), (0, 2), (1, 2), (2, 2)})
    for own in (a, b):
        own.cache()

    def compute():
        products = [
            a.multiply(b),
            a.transpose().multiply(a),
            b.transpose().multiply(a.transpose()).multiply(a),
        ]
        layouts = [
            (own.numRows(), own.numCols(), own.rowsPerBlock, own.colsPerBlock, own.blocks.getNumPartitions())
            for own in products
        ]
        return layouts, [dict(own.blocks.collect()) for own in products]

    ours, stock = on_both_sides(spark, backend, compute)
    assert ours[0] == stock[0]
    for found, expected in zip(ours[1], stock[1], strict=True):
        assert found.keys() == expected.keys()
        for key, block in expected.items():
            assert (type(found[key]), found[key].isTransposed) == (type(block), block.isTransposed)
            assert_equal(found[key].toArray(), block.toArray())
    # The Gramian reads its matrix once, and a chain does not read its earlier product.
    assert [record["rows_read"] for record in firesteel.report(spark)[-3:]] == [10, 17, 10]


def test_row_products_and_qr_are_sparks(spark, backend):
    rows = rows_of(spark, A)
    indexed = IndexedRowMatrix(
        spark.sparkContext.parallelize([IndexedRow(40 - 3 * at, row) for at, row in enumerate(A)], 2)
    )

    def compute():
        chained = rows.multiply(block_of(B, "dense")).multiply(block_of(B.T, "by rows"))
        numbered = [[row.index, *row.vector] for row in indexed.multiply(block_of(B, "dense")).rows.collect()]
        factors = rows_of(spark, A, 1).tallSkinnyQR(computeQ=True)
        return array_of(chained), numbered, array_of(factors.Q), factors.R.toArray()

    for found, expected in zip(*on_both_sides(spark, backend, compute), strict=True):
        assert_equal(found, expected)
    hard = with_condition(40, 6, 1e10)
    with settings(spark, backend=backend):
        factors = rows_of(spark, hard, 4).tallSkinnyQR(computeQ=True)
    assert_qr(hard, array_of(factors.Q), factors.R.toArray())
    assert factors.Q.rows.glom().map(len).collect() == [10] * 4


def test_random_expressions_on_spark(spark, backend):
    turns = iter(range(10**6))

    def place(given):
        return la.matrix(given) if next(turns) % 3 == 2 else la.matrix(given).distribute()

    count = 30 if spark.sparkContext.master == "local[2]" else 6
    for seeds, limit in [(range(count), None), (range(count, 2 * count), "1k")]:
        with settings(spark, backend=backend, algebra_partitionBytes=limit, algebra_broadcastBytes=limit):
            assert_random_expressions(seeds, place, backend="cpu")


def test_every_type_leads_in_and_back(spark):
    for values in (A, A * (A > 1.2)):
        x = la.matrix(rows_of(spark, values))
        assert (x.shape, x.is_distributed) == (A.shape, True)
        assert_equal(x.to_scipy().toarray(), values)
        assert_equal(array_of((x.T @ x).to_row_matrix()), values.T @ values)
        assert_equal(x.T.to_block_matrix(4, 3).toLocalMatrix().toArray(), values.T)
        assert_equal(la.matrix((x * 2).to_indexed_row_matrix()) - la.matrix(x.to_block_matrix(5, 2)), values)
    assert_equal(la.matrix(blocks_of(spark, A, 6, 7, {(1, 0)})), np.vstack([A[:6], np.zeros((5, 7))]))
    gapped = spark.sparkContext.parallelize([IndexedRow(at, A[at]) for at in (9, 2, 3)], 2)
    assert_equal(la.matrix(IndexedRowMatrix(gapped, 11)), A * np.isin(range(11), (9, 2, 3))[:, None])
    assert_equal(la.matrix(block_of(A * (A > 1), "sparse")), A * (A > 1))
    assert_equal(la.matrix(la.matrix(A).to_dataframe("x"), "x"), A)


def test_rows_keep_their_identity_across_shuffles(spark):
    frame = spark.range(0, 599, 1, 3).selectExpr("id", "array(id, 1, id % 7) `a.b`").repartition(5)
    x = la.matrix(frame, "a.b", index="id")
    assert x.shape == (599, 3)
    back = ((x.T * 2).T @ np.array([1.0, 1, 0])).to_dataframe("y", "id").repartition(4)
    assert {row.id: row.y[0] for row in back.collect()} == {at: 2 * at + 2 for at in range(599)}


def test_decompositions_and_blocks_on_spark(spark):
    a = with_condition(300, 40, 1e14)
    x = la.matrix(a).distribute().cache()
    assert_qr(a, *la.qr(x))
    assert_svd(a, *la.dssvd(x, 3, power_iterations=1))
    assert_equal(la.dals(x, 2, 0.1, 2)[0], la.dals(a, 2, 0.1, 2)[0], 1e-9)
    assert_equal(la.solve(x.T @ x + la.eye(40), x[0]), np.linalg.solve(a.T @ a + np.eye(40), a[0]))
    numbered = x.map_blocks(lambda block, rows: block[:, :2] + np.array(rows)[:, None], 2, with_rows=True)
    assert_equal(numbered, a[:, :2] + np.arange(300)[:, None])
    assert_equal(
        la.eye(9).distribute().map_blocks(lambda block: block.multiply(3), sparse=True), 3 * np.eye(9)
    )


def test_ten_turns_on_spark_copy_b_once_and_nothing_back(spark, backend):
    with settings(spark, backend=backend):
        before, b = len(firesteel.report(spark)), RNG.normal(size=(400, 200))
        resident = la.matrix(blocks_of(spark, b, 100, 200))
        for turn in range(10):
            a = (resident @ la.random(resident.cols, 100, seed=turn)).cache()
        moved = [
            sum(record[key] for record in firesteel.report(spark)[before:])
            for key in ("bytes_to_device", "bytes_from_device")
        ]
        assert moved == [0 if backend == "cpu" else b.nbytes, 0]
        assert last_record(spark)["backend"] == backend
        assert_equal(a, b @ la.random(200, 100, seed=9).to_numpy())


def test_bad_distributed_input_names_its_cause(spark):
    def frame(vector, index="id"):
        return spark.range(0, 4, 1, 2).selectExpr(f"{vector} x", f"{index} i")

    twice = spark.sparkContext.parallelize([((0, 0), block_of(A, "dense"))] * 2)
    for message, attempt in {
        "the rows have 1 and 2 columns": lambda: la.matrix(frame("array_repeat(1, 1 + int(id / 2))"), "x"),
        "a vector is null": lambda: la.matrix(frame("array(nullif(id, 2))"), "x"),
        "must hold vectors or arrays of numbers, not string": lambda: la.matrix(frame("'1'"), "x"),
        "two rows have the index 0": lambda: la.matrix(frame("array(1)", "id % 3"), "x", index="i"),
        "from 0 to 3, but reaches 4": lambda: la.matrix(frame("array(1)", "id + 1"), "x", index="i"),
        "an index is null or negative": lambda: la.matrix(frame("array(1)", "id - 1"), "x", index="i"),
        "two blocks have the index (0, 0)": lambda: la.matrix(BlockMatrix(twice, 11, 7)),
        "(0, 0) of shape (11, 7) does not fit": lambda: la.matrix(BlockMatrix(twice, 5, 7)),
        "(11, 7) and (9, 7)": lambda: la.matrix(A).distribute() @ B.T,
        "too large to collect": lambda: (la.ones(10**6, 1).distribute() * la.ones(10**6)).to_numpy(),
    }.items():
        with pytest.raises(ValueError, match=re.escape(message)):
            attempt()

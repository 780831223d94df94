"""Values as NumPy's, SciPy's and Spark's types."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from firesteel.linalg import _process, _spark
from firesteel.linalg._node import Local, Node, on_spark

if TYPE_CHECKING:
    from pyspark.mllib.linalg.distributed import BlockMatrix, IndexedRowMatrix, RowMatrix
    from pyspark.sql import DataFrame


def to_numpy(node: Node) -> NDArray[np.float64]:
    if isinstance(node, Local):
        return _process.site().to_dense(node.expr)
    return _process.host_site().to_dense(node.fetch(as_dense=True))


def to_scipy(node: Node) -> Any:
    from scipy.sparse import csr_array

    if isinstance(node, Local):
        values, indices, offsets = _process.site().to_sparse(node.expr)
    else:
        values, indices, offsets = _process.host_site().to_sparse(node.fetch(as_dense=False))
    kind = np.int32 if max(len(values), *node.shape) < 2**31 else np.int64
    result = csr_array((values, indices.astype(kind), offsets.astype(kind)), shape=node.shape)
    result.eliminate_zeros()
    return result


def density(node: Node) -> float:
    return _process.site().density(node.expr) if isinstance(node, Local) else float(node.call("density"))


def to_dataframe(node: Node, column: str, index: str) -> DataFrame:
    from pyspark.sql import DataFrame

    remote, session = on_spark(node), _spark.session()
    return DataFrame(remote.call("toFrame", session._jsparkSession, column, index), session)


def to_row_matrix(node: Node) -> RowMatrix:
    from pyspark.mllib.linalg.distributed import RowMatrix

    return RowMatrix(on_spark(node).call("toRowMatrix"))


def to_indexed_row_matrix(node: Node) -> IndexedRowMatrix:
    from pyspark.mllib.linalg.distributed import IndexedRowMatrix

    return IndexedRowMatrix(on_spark(node).call("toIndexedRowMatrix"))


def to_block_matrix(node: Node, rows: int, cols: int) -> BlockMatrix:
    from pyspark.mllib.linalg.distributed import BlockMatrix

    return BlockMatrix(on_spark(node).call("toBlockMatrix", rows, cols), rows, cols)

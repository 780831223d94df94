"""A user's function over blocks of rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from firesteel.linalg import _inputs, _outputs
from firesteel.linalg._node import Local, Node, apply

_BLOCK_ENTRIES = 1 << 22


def map_blocks(node: Node, function: Callable[..., Any], cols: int, is_sparse: bool, with_rows: bool) -> Node:
    rows, width = node.shape
    if rows == 0:
        return apply("constant", numbers=[0.0], integers=[0, cols])
    density = _outputs.density(node) if is_sparse else 1
    height = int(min(rows, max(1, _BLOCK_ENTRIES / max(width * density, cols, 1))))

    # Workers need not have firesteel, so what they run is defined in here, and pickled whole.
    def checked(block: Any, first: int) -> Any:
        own = range(first, first + block.shape[0])
        result = function(block, own) if with_rows else function(block)
        if np.shape(result) != (len(own), cols):
            raise ValueError(
                f"The function gave the shape {np.shape(result)} where {(len(own), cols)} was due. "
                "It must keep the rows, and cols= must name another width."
            )
        if np.iscomplexobj(result):
            raise TypeError("A matrix holds real numbers, and the function gave complex ones.")
        return result

    def on_worker(entry: Any) -> Any:
        from pyspark.mllib.linalg import DenseMatrix, SparseMatrix

        key, block = entry
        if is_sparse:
            from scipy.sparse import csc_array, csr_array

            form = csr_array if block.isTransposed else csc_array
            given = form(
                (block.values, block.rowIndices, block.colPtrs), shape=(block.numRows, block.numCols)
            ).tocsr()
        result = checked(given if is_sparse else block.toArray(), key[0] * height)
        if hasattr(result, "tocsc"):
            result = result.tocsc()
            return key, SparseMatrix(block.numRows, cols, result.indptr, result.indices, result.data)
        return key, DenseMatrix(block.numRows, cols, np.asarray(result, dtype=float).ravel(order="F"))

    if isinstance(node, Local):
        read = _outputs.to_scipy if is_sparse else _outputs.to_numpy
        bands = (
            (at, apply("slice", node, integers=[at, min(at + height, rows), 0, width]))
            for at in range(0, rows, height)
        )
        return apply(
            "stack", *(_inputs.node_of(checked(read(band), at))[0] for at, band in bands), integers=[0]
        )

    from pyspark.mllib.linalg.distributed import BlockMatrix

    height = min(height, -(-rows // node.door.context.defaultParallelism))
    blocks = BlockMatrix(node.call("toBands", height, is_sparse), height, width).blocks
    return _inputs.node_of(BlockMatrix(blocks.map(on_worker), height, cols, rows, cols))[0]

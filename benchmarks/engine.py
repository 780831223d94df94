"""The engine without Spark, through the C interface in `door/`."""

import ctypes
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]
LIBRARY = Path(__file__).parents[1] / "target/release/libfiresteel_benchmark_door.so"


def _address(array: NDArray[Any] | None) -> ctypes.c_void_p:
    return ctypes.c_void_p(None if array is None else array.ctypes.data)


class EngineRows:
    """A NumPy array or SciPy CSR matrix and its labels, on a backend. A budget of 0 is none."""

    def __init__(
        self,
        backend: str,
        x: Any,
        labels: Doubles,
        float32: bool = False,
        device_budget: int = 0,
        host_budget: int = 0,
    ) -> None:
        self._door = ctypes.CDLL(str(LIBRARY))
        self._door.load.restype = ctypes.c_void_p
        self._door.sum.restype = ctypes.c_double
        self._door.bytes_to_device.restype = ctypes.c_size_t
        self._door.release.restype = ctypes.c_size_t
        dense = isinstance(x, np.ndarray)
        arrays = (
            (x, None, None) if dense else (x.data, x.indptr.astype(np.uint64), x.indices.astype(np.uint32))
        )
        sizes = map(ctypes.c_size_t, (device_budget, host_budget, *x.shape))
        table = self._door.load(
            backend.encode(), ctypes.c_bool(float32), *sizes, *map(_address, arrays), _address(labels)
        )
        self._table, self._cols = ctypes.c_void_p(table), x.shape[1]

    def sum(self, statistic: str, width: int, coefficients: Doubles, result: Doubles) -> float:
        """One pass, which fills `result`. Returns the seconds spent in kernels."""
        sizes = map(ctypes.c_size_t, (self._cols, width, coefficients.size, result.size))
        arrays = _address(coefficients), _address(result)
        return float(self._door.sum(self._table, statistic.encode(), *sizes, *arrays))

    def gradient(self, coefficients: Doubles, result: Doubles) -> float:
        """The result is the gradient, and then the loss."""
        name = "logistic" if coefficients.ndim == 1 else "softmax"
        return self.sum(name, coefficients[0].size, coefficients, result)

    def curvature(self, cols: int) -> float:
        """For the logistic Hessian at zero."""
        return self.sum("logistic curvature", 1, np.zeros(cols + 1), np.empty((cols + 1) ** 2))

    def bytes_to_device(self) -> int:
        return int(self._door.bytes_to_device(self._table))

    def release(self) -> int:
        """Frees the rows, and returns the most bytes that the engine held for them."""
        return int(self._door.release(self._table))

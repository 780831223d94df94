"""The loss and gradient of a logistic model, as users of other libraries would write them.

Each peer keeps all operands on its device, and is timed without any transfer.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.special

from engine import Doubles


@dataclass(frozen=True)
class Peer:
    name: str
    run: Callable[[], Any]
    """Starts one pass. Returns the slopes' gradient first."""
    wait: Callable[[Any], object] = lambda _: None
    to_host: Callable[[Any], Any] = np.asarray


def _gradient(xp: Any, special: Any, x: Any, targets: Any, coefficients: Any) -> tuple[Any, Any, Any]:
    """`targets` are the labels, or their one-hot rows if there are several classes."""
    margins = x @ coefficients[:-1] + coefficients[-1]
    if coefficients.ndim == 1:
        normalizer, predicted = xp.logaddexp(xp.zeros_like(margins), margins), special.expit(margins)
    else:
        normalizer = special.logsumexp(margins, 1)
        predicted = xp.exp(margins - normalizer[:, None])
    residuals = predicted - targets
    return x.T @ residuals, residuals.sum(0), normalizer.sum() - (targets * margins).sum()


def _products(x: Any, transposed: Any, slopes: Any, residuals: Any) -> tuple[Any, Any]:
    return transposed @ residuals, x @ slopes


def _residuals(x: Any, labels: Doubles, coefficients: Doubles) -> Any:
    return scipy.special.expit(x @ coefficients[:-1] + coefficients[-1]) - labels


def cpu_peers(x: Any, targets: Doubles, coefficients: Doubles) -> Iterator[Peer]:
    if isinstance(x, np.ndarray):
        yield Peer("NumPy", partial(_gradient, np, scipy.special, x, targets, coefficients))
    else:
        vectors = coefficients[:-1], _residuals(x, targets, coefficients)
        yield Peer("SciPy, two products", partial(_products, x, x.T, *vectors))


def gpu_peers(x: Any, targets: Doubles, coefficients: Doubles) -> Iterator[Peer]:
    import cupy

    def cupy_peer(name: str, run: Callable[[], Any]) -> Peer:
        return Peer(name, run, lambda _: cupy.cuda.Device().synchronize(), cupy.asnumpy)

    if not isinstance(x, np.ndarray):
        from cupyx.scipy.sparse import csr_matrix

        vectors = cupy.asarray(coefficients[:-1]), cupy.asarray(_residuals(x, targets, coefficients))
        rows = csr_matrix(x)
        yield cupy_peer("cuSPARSE, two products", partial(_products, rows, rows.T, *vectors))
        yield cupy_peer("the same with a transposed copy", partial(_products, rows, rows.T.tocsr(), *vectors))
        return

    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import cupyx.scipy.special
    import jax
    import torch

    jax.config.update("jax_enable_x64", True)
    operands = [cupy.asarray(array) for array in (x, targets, coefficients)]
    yield cupy_peer("CuPy", partial(_gradient, cupy, cupyx.scipy.special, *operands))
    run = partial(_gradient, torch, torch.special, *map(torch.from_dlpack, operands))
    yield Peer("PyTorch", run, lambda _: torch.cuda.synchronize(), lambda tensor: tensor.cpu().numpy())
    compiled = jax.jit(partial(_gradient, jax.numpy, jax.scipy.special))
    yield Peer("JAX", partial(compiled, *map(jax.numpy.from_dlpack, operands)), jax.block_until_ready)


def memory_copy(backend: str, size: int) -> Peer:
    """Reads `size` bytes of the backend's memory and writes as many."""
    if backend == "cuda":
        import cupy

        source, target = cupy.random.random(size // 8), cupy.empty(size // 8)
        return Peer("copy", lambda: cupy.copyto(target, source), lambda _: cupy.cuda.Device().synchronize())
    threads = len(os.sched_getaffinity(0))
    pool = ThreadPoolExecutor(threads)
    sources, targets = np.random.default_rng(0).random((2, threads, size // 8 // threads))
    return Peer("copy", lambda: list(pool.map(np.copyto, targets, sources)))

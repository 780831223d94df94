"""The algebra in one process, beside CuPy and JAX on a GPU, or NumPy and scikit-learn on the CPU."""

import argparse
import os
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np
import scipy.sparse

import firesteel.linalg as la

RNG = np.random.default_rng(1)


def compare(title: str, runs: int, sides: dict[str, Callable[[], Any]]) -> dict[str, Any]:
    """The sides take turns, after one run each that is not timed. Returns their results."""
    results, times = {name: run() for name, run in sides.items()}, {name: list[float]() for name in sides}
    for _ in range(runs):
        for name, run in sides.items():
            results[name] = None
            start = time.perf_counter()
            results[name] = run()
            times[name].append(time.perf_counter() - start)
    ours = median(times["firesteel"])
    print(
        title
        + ": "
        + ", ".join(
            f"{name} {1e3 * median(own):.2f} ms ({median(own) / ours:.2f}x)" for name, own in times.items()
        ),
        flush=True,
    )
    return results


def agree(found: Any, expected: Any) -> None:
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-9)


def formula(xp: Any, x: Any, y: Any, z: Any) -> Any:
    return xp.sum(xp.exp(x * y + 1) * z)


def fused(backend: str) -> None:
    side = 4096 if backend == "cpu" else 16384
    ours = [la.random(side, side, seed=seed).cache() for seed in range(3)]
    arrays = [own.to_numpy() for own in ours]
    sides = {"firesteel": lambda: float(formula(la, *ours))}
    if backend == "cpu":
        sides["NumPy"] = lambda: float(formula(np, *arrays))
    else:
        import cupy
        import jax

        jax.config.update("jax_enable_x64", True)
        of_cupy, of_jax = [cupy.asarray(own) for own in arrays], [jax.numpy.asarray(own) for own in arrays]
        compiled = jax.jit(lambda *all: formula(jax.numpy, *all))
        sides |= {"CuPy": lambda: float(formula(cupy, *of_cupy)), "jax.jit": lambda: float(compiled(*of_jax))}
    results = compare(f"sum(exp(X * Y + 1) * Z), {side}²", 15, sides)
    agree(list(results.values()), results["firesteel"])


def finished(result: Any) -> Any:
    if hasattr(result, "get"):
        import cupy

        cupy.cuda.Device().synchronize()
    return result


def products(backend: str) -> None:
    xp: Any = np if backend == "cpu" else __import__("cupy")
    peer, side = ("NumPy", 2048) if backend == "cpu" else ("cuBLAS", 8192)

    def product(rows: int, inner: int, cols: int) -> None:
        a, b = la.normal(rows, inner, seed=1).cache(), la.normal(inner, cols, seed=2).cache()
        x, y = xp.asarray(a.to_numpy()), xp.asarray(b.to_numpy())
        results = compare(
            f"{rows} x {inner} x {cols}",
            5,
            {"firesteel": lambda: (a @ b).cache(), peer: lambda: finished(x @ y)},
        )
        agree(results["firesteel"][-50:].to_numpy(), results[peer][-50:].tolist())

    for sizes in [(side,) * 3, (2 * side,) * 3, (32 * side, side // 4, 100), (32 * side, side // 4, 1)]:
        product(*sizes)


def sparse_products(backend: str) -> None:
    side = 200_000 if backend == "cpu" else 1_000_000
    given = scipy.sparse.random_array((side, side), density=30 / side, rng=RNG, format="csr")
    peer, s, place = "SciPy", given, np.asarray
    if backend != "cpu":
        import cupy
        import cupyx.scipy.sparse

        peer, s, place = (
            "cuSPARSE",
            cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_matrix(given)),
            cupy.asarray,
        )
    a = la.matrix(given)

    def product(cols: int) -> None:
        b = la.normal(side, cols, seed=1).cache()
        y = place(b.to_numpy())
        results = compare(
            f"sparse {side}² x {cols}",
            5,
            {"firesteel": lambda: (a @ b).cache(), peer: lambda: finished(s @ y)},
        )
        agree(results["firesteel"][-50:].to_numpy(), results[peer][-50:].tolist())

    product(1)
    product(64)


def sketches(_: str) -> None:
    from sklearn.utils.extmath import randomized_svd

    def sketch(title: str, a: Any) -> None:
        """Both sides start from the host's array, and end with arrays."""

        def ours() -> Any:
            u, s, v = (own.to_numpy() for own in la.dssvd(a, 50, oversample=10, power_iterations=4))
            return u, s, v.T

        results = compare(
            title,
            3,
            {
                "firesteel": ours,
                "scikit-learn": lambda: randomized_svd(a, 50, n_oversamples=10, n_iter=4, random_state=0),
            },
        )
        squares = (a * a).sum()
        errors = [np.sqrt(1 - (s * s).sum() / squares) for _, s, _ in results.values()]
        print(f"  relative errors {errors[0]:.6f} and {errors[1]:.6f}")
        assert errors[0] < errors[1] * 1.001

    falling = 1 / np.arange(1, 2001)
    sketch("DSSVD of 20000 x 2000", RNG.normal(size=(20_000, 2000)) * falling @ RNG.normal(size=(2000, 2000)))
    sparse = (
        scipy.sparse.random_array((100_000, 20_000), density=0.002, rng=RNG) * np.arange(1, 20_001) ** -0.5
    )
    sketch("DSSVD of sparse 100000 x 20000", sparse.tocsr())


def main() -> None:
    cases = {own.__name__: own for own in (fused, products, sparse_products, sketches)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["cpu", "cuda", "opencl"], default="cpu")
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    options = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    la.configure(backend=options.backend)
    print(la.usage()["device"])
    for name in options.cases:
        cases[name](options.backend)


if __name__ == "__main__":
    main()

"""Times single gradient passes without Spark, beside other libraries and a plain memory copy."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import Any

import numpy as np
import scipy.sparse

from cases import SPARSE, Case, M
from engine import Doubles, EngineRows
from peers import Peer, cpu_peers, gpu_peers, memory_copy

REPEATS = 5
PASSES_PER_REPEAT = {"cuda": 10, "cpu": 2}
CASES = {
    "cuda": {
        "narrow": Case(32 * M, 15),
        "medium": Case(8 * M, 128),
        "wide": Case(M, 1000),
        "softmax": Case(M, 128, classes=10),
        "sparse": SPARSE,
    },
    "cpu": {
        "narrow": Case(8 * M, 15),
        "medium": Case(M, 128),
        "wide": Case(M // 5, 1000),
        "softmax": Case(M // 5, 128, classes=10),
        "sparse": SPARSE,
    },
}


def dense_rows(case: Case, rng: np.random.Generator) -> Doubles:
    x = np.empty((case.rows, case.cols))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda own, part: own.standard_normal(out=part), rng.spawn(64), np.array_split(x, 64)))
    return x


def sparse_rows(case: Case, entries: int, rng: np.random.Generator) -> Any:
    """Column popularity follows Zipf's law, and popular columns are scattered, as hashed words are."""
    ranks = np.sort((case.cols - entries) ** rng.random((case.rows, entries)), axis=1).astype(np.int32) - 1
    # A rank drawn twice in a row moves up to the next free one.
    steps = np.arange(entries, dtype=np.int32)
    ranks = np.maximum.accumulate(ranks - steps, axis=1) + steps
    indices = np.sort(rng.permutation(case.cols).astype(np.int32)[ranks], axis=1).ravel()
    offsets = np.arange(case.rows + 1, dtype=np.int32) * entries
    return scipy.sparse.csr_matrix(
        (rng.standard_normal(len(indices)), indices, offsets), (case.rows, case.cols)
    )


def time_peer(peer: Peer, passes: int) -> float:
    """Median seconds per pass. Passes run back to back, so a GPU's launch gaps are hidden."""

    def repeat() -> float:
        start = time.perf_counter()
        peer.wait([peer.run() for _ in range(passes)][-1])
        return (time.perf_counter() - start) / passes

    peer.wait(peer.run())
    return median(repeat() for _ in range(REPEATS))


def run_case(backend: str, case: Case, copy_rate: float) -> None:
    rng, passes = np.random.default_rng(1), PASSES_PER_REPEAT[backend]
    x = sparse_rows(case, case.entries, rng) if case.entries else dense_rows(case, rng)
    labels = rng.integers(case.classes, size=case.rows).astype(float)
    shape = (case.cols + 1,) if case.classes == 2 else (case.cols + 1, case.classes)
    coefficients = rng.standard_normal(shape) / np.sqrt(case.entries or case.cols)
    targets = labels if case.classes == 2 else np.eye(case.classes)[labels.astype(int)]

    engine, result = EngineRows(backend, x, labels), np.empty(coefficients.size + 1)
    call = time_peer(Peer("firesteel", lambda: engine.gradient(coefficients, result)), passes)
    kernels = median(engine.gradient(coefficients, result) for _ in range(REPEATS * passes))
    rate = case.own_bytes / kernels
    print(f"\n{case}: the engine holds {engine.release() / case.own_bytes:.2f}x the rows' bytes")
    speed = f"{rate / 1e9:.1f} GB/s, {rate / copy_rate:.0%} of the copy"
    print(f"  {'firesteel':32}{kernels * 1e3:9.3f} ms  {speed}")
    print(f"  {'  with vectors in and out':32}{call * 1e3:9.3f} ms")

    slopes = result[:-1].reshape(shape)[:-1]
    for peer in (gpu_peers if backend == "cuda" else cpu_peers)(x, targets, coefficients):
        seconds = time_peer(peer, passes)
        error = np.linalg.norm(peer.to_host(peer.run()[0]) - slopes) / np.linalg.norm(slopes)
        print(
            f"  {peer.name:32}{seconds * 1e3:9.3f} ms  {seconds / kernels:.2f}x ours, differs by {error:.0e}"
        )
        if not error < 1e-10:
            raise SystemExit(f"{peer.name} and firesteel disagree")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=CASES, default="cpu")
    parser.add_argument("--cases", nargs="+", choices=CASES["cpu"], default=list(CASES["cpu"]))
    args = parser.parse_args()
    size = 4 << 30 if args.backend == "cuda" else 1 << 30
    copy_rate = 2 * size / time_peer(memory_copy(args.backend, size), PASSES_PER_REPEAT[args.backend])
    print(f"A plain copy moves {copy_rate / 1e9:.1f} GB/s, reads and writes added up.")
    for name in args.cases:
        run_case(args.backend, CASES[args.backend][name], copy_rate)


if __name__ == "__main__":
    main()

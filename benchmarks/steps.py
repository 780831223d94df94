"""Times one step of k-means and one Gramian without Spark, beside PyTorch on a GPU or NumPy on the CPU."""

import argparse
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

from cases import Case, M
from engine import Doubles, EngineRows
from passes import REPEATS, dense_rows, time_peer
from peers import Peer

CENTRES = 256
CASES = {
    "cuda": {"narrow": Case(4 * M, 15), "medium": Case(4 * M, 128), "wide": Case(M, 1000)},
    "cpu": {"narrow": Case(M, 15), "medium": Case(M // 5, 128), "wide": Case(M // 10, 1000)},
}


def torch_step(x: Any, centres: Any) -> tuple[Any, Any, Any]:
    """Each centre's sums and rows, and the cost but for Σ‖x‖²."""
    import torch

    least, nearest = torch.addmm((centres * centres).sum(1), x, centres.T, alpha=-2).min(1)
    sums = torch.zeros_like(centres).index_add_(0, nearest, x)
    return sums, torch.bincount(nearest, minlength=len(centres)), least.sum()


def numpy_step(x: Doubles, centres: Doubles) -> tuple[Any, Any]:
    import scipy.sparse

    nearest = (x @ centres.T - (centres * centres).sum(1) / 2).argmax(1)
    members = scipy.sparse.csc_matrix(
        (np.ones(len(x)), nearest, np.arange(len(x) + 1)), (len(centres), len(x))
    )
    return members @ x, np.bincount(nearest)


def peers(backend: str, x: Doubles, centres: Doubles) -> tuple[Peer, Peer]:
    """For a step, and for the Gramian."""
    if backend == "cpu":
        return Peer("NumPy", lambda: numpy_step(x, centres)), Peer("NumPy", lambda: [x.T @ x])
    import torch

    def peer(run: Callable[[], Any]) -> Peer:
        return Peer("PyTorch", run, lambda _: torch.cuda.synchronize(), lambda tensor: tensor.cpu().numpy())

    rows, own = (torch.from_numpy(array).cuda() for array in (x, centres))
    return peer(lambda: torch_step(rows, own)), peer(lambda: [rows.T @ rows])


def compare(name: str, ours: Callable[[], float], found: Doubles, peer: Peer, mask: Any = 1) -> None:
    """`ours` fills `found`, and returns its seconds."""
    ours()
    seconds, theirs = median(ours() for _ in range(REPEATS)), time_peer(peer, 2)
    error = np.linalg.norm(found - mask * peer.to_host(peer.run()[0])) / np.linalg.norm(found)
    print(f"  {name:10}{seconds * 1e3:9.3f} ms  {peer.name} {theirs * 1e3:9.3f} ms, ", end="")
    print(f"{theirs / seconds:.2f}x ours, differs by {error:.0e}", flush=True)
    if not error < 1e-10:
        raise SystemExit(f"{peer.name} and firesteel disagree")


def run_case(backend: str, case: Case) -> None:
    x, cols = dense_rows(case, np.random.default_rng(1)), case.cols
    centres = x[: 4 * CENTRES].reshape(CENTRES, 4, cols).mean(1)
    engine, (step, gramian) = EngineRows(backend, x, np.zeros(case.rows)), peers(backend, x, centres)
    print(f"\n{case.rows:,} x {cols}")

    coefficients, groups = np.append(centres, (centres * centres).sum(1)), np.empty(CENTRES * (cols + 4))
    sums = groups[: centres.size].reshape(centres.shape)
    compare("k-means", lambda: engine.sum("euclidean", CENTRES, coefficients, groups), sums, step)
    square = np.empty((cols + 2, cols + 2))
    compare(
        "Gramian", lambda: engine.sum("gram", 1, np.zeros(1), square), square[:-2, :-2], gramian, np.tri(cols)
    )
    engine.release()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=CASES, default="cpu")
    parser.add_argument("--cases", nargs="+", choices=CASES["cpu"], default=list(CASES["cpu"]))
    args = parser.parse_args()
    for name in args.cases:
        run_case(args.backend, CASES[args.backend][name])


if __name__ == "__main__":
    main()

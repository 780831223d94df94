"""Times the same pass in float32, through OpenCL, and with most rows outside the fastest memory."""

import argparse
import time
from statistics import median
from typing import Any

import numpy as np

from cases import Case
from engine import Doubles, EngineRows
from passes import CASES, dense_rows, sparse_rows

REPEATS = 15
VARIANTS = ["float32", "opencl", "streamed", "hessian"]


def pinned_copy_rate() -> float:
    import cupy
    import cupyx

    host, device = cupyx.zeros_pinned(1 << 30, np.uint8), cupy.empty(1 << 30, np.uint8)

    def seconds() -> float:
        start = time.perf_counter()
        device.set(host)
        cupy.cuda.Device().synchronize()
        return time.perf_counter() - start

    return float(host.nbytes / min(seconds() for _ in range(5)))


class Rows:
    def __init__(self, case: Case) -> None:
        rng = np.random.default_rng(1)
        self.x: Any = sparse_rows(case, case.entries, rng) if case.entries else dense_rows(case, rng)
        self.labels = rng.integers(case.classes, size=case.rows).astype(float)
        shape = (case.cols + 1,) if case.classes == 2 else (case.cols + 1, case.classes)
        self.coefficients = rng.standard_normal(shape) / np.sqrt(case.entries or case.cols)

    def time(self, backend: str, **options: Any) -> tuple[float, float, Doubles]:
        """The median seconds of a pass, the bytes that it copies to the device, and its result."""
        engine, result = (
            EngineRows(backend, self.x, self.labels, **options),
            np.empty(self.coefficients.size + 1),
        )
        engine.gradient(self.coefficients, result)
        before = engine.bytes_to_device()
        seconds = median(engine.gradient(self.coefficients, result) for _ in range(REPEATS))
        copied = (engine.bytes_to_device() - before) / REPEATS
        engine.release()
        return seconds, copied, result


def run_case(backend: str, case: Case, variants: list[str], copy_rate: float) -> None:
    rows = Rows(case)
    plain, _, expected = rows.time(backend)
    print(f"\n{case}\n  {'float64':12}{plain * 1e3:9.3f} ms", flush=True)

    def show(name: str, seconds: float, result: Doubles, tolerance: float, remark: str) -> None:
        error = np.linalg.norm(result - expected) / np.linalg.norm(expected)
        print(f"  {name:12}{seconds * 1e3:9.3f} ms  {remark}; differs by {error:.0e}", flush=True)
        if not error < tolerance:
            raise SystemExit(f"the {name} pass is wrong")

    if "float32" in variants:
        seconds, _, result = rows.time(backend, float32=True)
        show("float32", seconds, result, 1e-5, f"{plain / seconds:.2f}x float64")
    if "opencl" in variants and backend == "cuda":
        seconds, _, result = rows.time("opencl")
        show("OpenCL", seconds, result, 1e-12, f"{plain / seconds:.0%} of CUDA")
    if "streamed" in variants and backend == "cuda":
        seconds, copied, result = rows.time(backend, device_budget=case.own_bytes // 4)
        rate = copied / seconds
        remark = f"{copied / 1e9:.2f} GB at {rate / 1e9:.1f} GB/s, {rate / copy_rate:.0%} of the pinned copy"
        show("a quarter", seconds, result, 1e-12, remark)
    elif "streamed" in variants:
        seconds, _, result = rows.time(backend, host_budget=case.own_bytes // 4)
        remark = f"{seconds / plain:.1f}x the time, the rest in the page cache"
        show("a quarter", seconds, result, 1e-12, remark)
    if "hessian" in variants and case.classes == 2 and not case.entries:
        engine = EngineRows(backend, rows.x, rows.labels)
        seconds = min(engine.curvature(case.cols) for _ in range(3))
        engine.release()
        rate = case.rows * case.cols**2 / seconds
        print(f"  {'Hessian':12}{seconds * 1e3:9.3f} ms  {rate / 1e12:.3f} TFLOP/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=CASES, default="cpu")
    parser.add_argument("--cases", nargs="+", choices=CASES["cpu"], default=list(CASES["cpu"]))
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    args = parser.parse_args()
    copy_rate = pinned_copy_rate() if args.backend == "cuda" else 0.0
    if copy_rate:
        print(f"One large copy from pinned memory moves {copy_rate / 1e9:.1f} GB/s.")
    for name in args.cases:
        run_case(args.backend, CASES[args.backend][name], args.variants, copy_rate)


if __name__ == "__main__":
    main()

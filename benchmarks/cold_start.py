"""What the first GPU fit of a process costs extra, with an empty kernel cache and with a full one."""

import os
import subprocess
import sys
import tempfile

from cases import Case, M
from fits import Bench

CASES = {"dense": Case(M, 15), "sparse": Case(M // 10, 10_000, entries=50)}


def measure(case: Case) -> None:
    """The JVM warms up on the CPU backend, so that only the GPU's own start is left.

    CUDA's context is created in the background with the session, as it is for users.
    """
    bench = Bench("cpu", memory="8g")
    bench.warm_up(case, with_stock=False)
    frame = bench.frame(case)
    bench.fit(frame, "cpu", iterations=10)
    first, *later = (bench.fit(frame, "cuda", iterations=10).seconds for _ in range(4))
    print(f"first fit {first:.3f} s, later ones {min(later):.3f} s, extra {first - min(later):.3f} s")
    bench.spark.stop()


def main() -> None:
    if len(sys.argv) > 1:
        measure(CASES[sys.argv[1]])
        return
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as cache:
            for state in ("empty", "full"):
                print(f"{case}, {state} cache: ", end="", flush=True)
                environment = os.environ | {"FIRESTEEL_CACHE_DIR": cache}
                subprocess.run([sys.executable, __file__, name], env=environment, check=True)


if __name__ == "__main__":
    main()

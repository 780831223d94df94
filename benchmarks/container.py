"""Compares an executor's peak resident memory with the container that Spark would ask for."""

import argparse
import re
from pathlib import Path

from cases import Case
from fits import Bench

HEAP_GIB = 8
CONTAINER = 1.1 * (HEAP_GIB << 30)
ROWS = Case(750_000, 1000)


def peak_resident_bytes(bench: Bench) -> int:
    children = bench.jvm.ProcessHandle.current().children().toList()
    (executor,) = [child for child in children if child.info().command().isPresent()]
    (kib,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{executor.pid()}/status").read_text())
    return int(kib) << 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    backend = parser.parse_args().backend
    bench = Bench(backend, memory=f"{HEAP_GIB}g", at_start=backend, executors=1)
    print(f"{ROWS}, with a heap of {HEAP_GIB} GiB in a container of {CONTAINER / 2**30:.2f} GiB")

    # With its default batches of 80 MB, Spark itself runs out of heap as it caches these rows.
    bench.spark.conf.set("spark.sql.inMemoryColumnarStorage.batchSize", "100")

    def show(step: str) -> None:
        print(f"  {step:32}peak so far {peak_resident_bytes(bench) / 2**30:.2f} GiB", flush=True)

    # A device budget far below the rows makes them fill the host's budget too.
    with bench.using({"memory.device": "1g"}):
        bench.fit(bench.source(ROWS), backend, iterations=3).show("not cached")
        show("after that fit")
        frame = bench.frame(ROWS)
        show("after Spark cached the rows")
        bench.fit(frame, backend, iterations=3).show("cached")
        show("after that fit")
    bench.spark.stop()


if __name__ == "__main__":
    main()

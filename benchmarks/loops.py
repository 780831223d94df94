"""The examples' ridge regression and factorisation beside the same loops in SystemDS, on the CPU.

SystemDS runs a DML script in its own JVM. Each side has all cores, and its best of three loops counts.
"""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

import firesteel.linalg as la

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from factorise import factorise
from ridge import ridge

TURNS = 30
RIDGE = """
r = t(X) %*% A; p = r; w = matrix(0, ncol(X), 1); squares = sum(r * r);
for (turn in 1:TURNS) {
  q = t(X) %*% (X %*% p) + 0.1 * p;
  step = squares / sum(p * q);
  w = w + step * p; r = r - step * q;
  before = squares; squares = sum(r * r);
  p = r + squares / before * p;
}
result = sum(w * w);
"""
FACTORISE = """
W = A; H = B;
for (turn in 1:TURNS) {
  H = H * (t(W) %*% X) / (t(W) %*% W %*% H + 1e-8);
  W = W * (X %*% t(H)) / (W %*% H %*% t(H) + 1e-8);
}
result = sum(W * W) + sum(H * H);
"""
# A loop that runs once ends a block of statements, so that no work moves past a clock.
SCRIPT = """
print(LOADED);
for (run in 1:3) {
  start = time();
  while (FALSE) {}
  LOOP
  while (FALSE) {}
  print("RESULT " + (time() - start) / 1e9 + " " + result);
}
"""


def in_systemds(loop: str, operands: dict[str, Any]) -> tuple[float, float]:
    found = find_spec("systemds")
    assert found, "this benchmark needs `pip install systemds`"
    home = Path(str(found.origin)).parent
    with tempfile.TemporaryDirectory() as folder:
        text = ""
        for name, values in operands.items():
            path, (rows, cols) = f"{folder}/{name}", values.shape
            if is_sparse := scipy.sparse.issparse(values):
                with open(path, "wb") as file:
                    scipy.io.mmwrite(file, values)
            else:
                np.savetxt(path, values, "%.4f", ",")
            form = "mm" if is_sparse else "csv"
            text += f'{name} = read("{path}", format="{form}", rows={rows}, cols={cols});\n'
        loaded = " + ".join(f"sum({name})" for name in operands)
        script = Path(folder, "loop.dml")
        script.write_text(
            text + SCRIPT.replace("LOADED", loaded).replace("LOOP", loop.replace("TURNS", str(TURNS)))
        )
        java = [
            "java",
            "-Xmx10g",
            "--add-modules=jdk.incubator.vector",
            "-cp",
            f"{home}/SystemDS.jar:{home}/lib/*",
        ]
        command = [*java, "org.apache.sysds.api.DMLScript", "-exec", "singlenode", "-f", str(script)]
        output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    runs = re.findall(r"RESULT (\S+) (\S+)", output)
    assert runs, output
    return min((float(seconds), float(result)) for seconds, result in runs)


def compare(title: str, loop: str, ours: Callable[..., la.Matrix], **operands: Any) -> None:
    matrices, times = [la.matrix(values) for values in operands.values()], []
    for _ in range(3):
        start = time.perf_counter()
        result = float(ours(*matrices))
        times.append(time.perf_counter() - start)
    seconds, expected = in_systemds(loop, operands)
    print(
        f"{title}: firesteel {min(times):.2f} s, SystemDS {seconds:.2f} s ({seconds / min(times):.2f}x)",
        flush=True,
    )
    np.testing.assert_allclose(result, expected, rtol=1e-6)


def main() -> None:
    la.configure(backend="cpu")
    rng = np.random.default_rng(1)

    def dense(rows: int, cols: int) -> Any:
        return rng.random((rows, cols)).round(4)

    for x in dense(50_000, 1000), scipy.sparse.random_array((200_000, 20_000), density=0.002, rng=rng):
        (rows, cols), form = x.shape, "sparse" if scipy.sparse.issparse(x) else "dense"
        compare(
            f"Ridge, {form} {rows} x {cols}",
            RIDGE,
            lambda x, y: (ridge(x, y[:, 0], 0.1, TURNS, 0) ** 2).sum(),
            X=x,
            A=dense(rows, 1),
        )
        compare(
            f"Factorisation, {form} {rows} x {cols}",
            FACTORISE,
            lambda x, w, h: la.hstack([(own**2).sum() for own in factorise(x, w, h, TURNS)]).sum(),
            X=x,
            A=dense(rows, 20),
            B=dense(20, cols),
        )


if __name__ == "__main__":
    main()

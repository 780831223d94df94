"""The drop-in BLAS: its answers, its settings, and the programs that it runs under."""

import os
import re
import shutil
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

import pytest

from preloading import COMMAND, PROGRAMS, calls, counts, library, require, under_blas, warnings


@pytest.fixture(params=["cpu", "cuda", "opencl"])
def backend(request):
    require(request.param)
    return request.param


@pytest.mark.parametrize(
    ("turns", "most", "settings"),
    [
        (4, 100, {"tile": 40}),
        (2, 120, {"device_memory": "256k"}),
        pytest.param(2, 1500, {}, marks=pytest.mark.conformance),
    ],
    ids=["small tiles", "small budget", "large"],
)
def test_every_routine_reads_and_writes_only_what_it_may(backend, turns, most, settings):
    finished = calls("every_routine", turns, most, backend=backend, **settings)
    assert [(place, count) for (_, place), count in counts(finished).items()] == [(backend, turns)] * 30


def test_offsets_beyond_32_bits(backend):
    assert counts(calls("far_columns", backend=backend, tile=16)) == {
        ("sgemm", backend): 1,
        ("strmm", backend): 2,
    }


@pytest.mark.conformance
def test_a_matrix_of_over_two_billion_entries(backend):
    assert counts(calls("many_entries", backend=backend)) == {("sgemm", backend): 1}


def test_many_threads_at_once(backend):
    assert counts(calls("threads", backend=backend, tile=100)) == {("dgemm", backend): 48}


@pytest.mark.parametrize("system", [0, 1])
def test_a_forked_child_works_on_the_cpu(backend, system):
    child = "system" if system and backend != "cpu" else "cpu"
    expected = {("dgemm", "cpu"): 3} if backend == "cpu" else {("dgemm", backend): 2, ("dgemm", child): 1}
    assert counts(calls("fork", backend=backend, system=system)) == expected


@pytest.mark.parametrize(("system", "place"), [(1, "system"), (0, "cpu")])
def test_a_small_call_stays_on_the_cpu(system, place):
    finished = calls("product", system=system)
    assert finished.stderr == f"firesteel: dgemm {place} 1 calls\n"


def test_a_large_call_goes_to_a_gpu_if_there_is_one():
    require("cuda")
    assert counts(calls("product", 4096)) == {("dgemm", "cuda"): 1}


def test_a_large_call_without_a_gpu_is_silent():
    hidden = {"CUDA_VISIBLE_DEVICES": "", "OCL_ICD_VENDORS": "/nonexistent"}
    assert calls("product", 2600, environment=hidden).stderr == "firesteel: dgemm system 1 calls\n"


def test_a_tile_that_is_far_too_small_or_large_still_works(backend):
    for tile in (1, 10**9):
        assert (
            counts(calls("product", 3 if backend != "cpu" else 700, backend=backend, tile=tile)).total() == 1
        )


@pytest.mark.parametrize(("status", "cause"), [(2, "ran out of memory"), (719, "CUDA_ERROR_LAUNCH_FAILED")])
def test_a_failing_gpu_costs_one_warning(status, cause, tmp_path):
    flags = ["-shared", "-fPIC", f"-DALLOCATION_ERROR={status}", "-o", tmp_path / "libcuda.so"]
    subprocess.check_call(["cc", *flags, PROGRAMS / "mock_cuda.c"])
    mock = {"LD_LIBRARY_PATH": tmp_path, "FIRESTEEL_CACHE_DIR": tmp_path}
    finished = calls("product_and_solve", backend="cuda", environment=mock)
    assert counts(finished) == {("dgemm", "system"): 1, ("dtrsm", "system"): 1}
    assert [cause in line for line in warnings(finished)] == [True]


@pytest.mark.parametrize(
    ("setting", "value"),
    [("backend", "gpu"), ("tile", "0"), ("tile", "-4"), ("device_memory", "1.5g"), ("system", "no")],
)
def test_a_bad_setting_is_named_and_ignored(setting, value):
    finished = calls("product", **{setting: value})
    assert counts(finished) == {("dgemm", "system"): 1}
    (warning,) = warnings(finished)
    assert warning.startswith(f'FIRESTEEL_BLAS_{setting.upper()} is "{value}"')


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", " \r\n")], ids=["clean", "from Windows"])
def test_the_file_of_nvblas_is_read(start, end, tmp_path):
    require("opencl")
    # Only this BLAS leaves a mark.
    source = '#include <stdio.h>\nvoid dgemm_() { puts("the configured BLAS"); }'
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-o", tmp_path / "a b.so", "-"], input=source, text=True, check=True
    )
    lines = [
        "NVBLAS_TILE_DIM 2048",
        "# NVBLAS_GPU_DISABLED_DTRSM",
        f"NVBLAS_CPU_BLAS_LIB\t{tmp_path}/a b.so  # ours",
        "",
        "  NVBLAS_GPU_LIST ALL",
        "NVBLAS_GPU_DISABLED_DGEMM",
        "NVBLAS_TRACE_LOG_ENABLED",
        f"NVBLAS_LOGFILE {tmp_path}/log",
    ]
    (tmp_path / "nvblas.conf").write_bytes((start + end.join(lines)).encode())
    program = "from blas_calls import *; a = np.ones((2, 2), order='F'); one = np.float64(1)\n"
    program += (
        "call('dgemm', 'NN', [2] * 3, one, a, a, one, a.copy()); call('dtrsm', 'LLNN', [2] * 2, one, a, +a)"
    )
    environment = {
        "NVBLAS_CONFIG_FILE": tmp_path / "nvblas.conf",
        "PYTHONPATH": os.pathsep.join([str(PROGRAMS), *sys.path]),
    }
    finished = under_blas(
        sys.executable, "-Bc", program, library(), backend="opencl", environment=environment
    )
    assert (finished.stdout, warnings(finished)) == ("the configured BLAS\n", [])
    assert (tmp_path / "log").read_text().splitlines() == [
        "firesteel: NVBLAS_TILE_DIM is not needed, and is ignored",
        "firesteel: dgemm[system]: m=2, n=2, k=2",
        "firesteel: dtrsm[opencl]: m=2, n=2, k=0",
    ]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (None, "NVBLAS_CONFIG_FILE"),
        ("NVBLAS_CPU_BLAS_LIB /nonexistent.so", "NVBLAS_CPU_BLAS_LIB"),
        ("NVBLAS_LOGFILE /nonexistent/log", "NVBLAS_LOGFILE"),
    ],
)
def test_a_bad_file_costs_a_warning(text, named, tmp_path):
    if text:
        (tmp_path / "conf").write_text(text)
    finished = calls("product", environment={"NVBLAS_CONFIG_FILE": tmp_path / "conf"})
    assert [line.split()[0] for line in warnings(finished)] == [named]
    assert counts(finished) == {("dgemm", "system"): 1}


def test_a_gpu_that_the_list_names_must_exist(tmp_path):
    require("opencl")
    (tmp_path / "conf").write_text("NVBLAS_GPU_LIST 77")
    finished = calls("product", backend="opencl", environment={"NVBLAS_CONFIG_FILE": tmp_path / "conf"})
    assert (["77" in line for line in warnings(finished)], counts(finished)) == (
        [True],
        {("dgemm", "system"): 1},
    )


def test_a_copy_of_the_library_is_no_system_blas(tmp_path):
    (tmp_path / "conf").write_text(f"NVBLAS_CPU_BLAS_LIB {shutil.copy(library(), tmp_path)}")
    finished = calls("product", environment={"NVBLAS_CONFIG_FILE": tmp_path / "conf"})
    assert counts(finished) == {("dgemm", "system"): 1}


@pytest.mark.parametrize("has_handlers", [True, False])
def test_a_mistake_reaches_the_programs_handler_or_a_warning(has_handlers, tmp_path):
    flags = ["-std=c11", "-o", tmp_path / "program", *["-DHAS_HANDLERS"] * has_handlers]
    subprocess.check_call(["cc", *flags, PROGRAMS / "blas_mistakes.c", library()])
    finished = under_blas(tmp_path / "program", system=0)
    assert finished.stdout == "DGEMM  10\ncblas_dgemm 9\n" * has_handlers + "28\n"
    said = [f"parameter {which} has an illegal value" for which in ("10 of dgemm", "9 of cblas_dgemm")]
    assert warnings(finished) == said * (not has_handlers)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    program = tmp_path_factory.mktemp("host") / "program"
    subprocess.check_call(["cc", "-pthread", "-o", program, PROGRAMS / "blas_host.c", library()])
    return program


def test_what_the_system_blas_takes_is_no_mistake(host, tmp_path):
    if not find_library("openblas"):
        pytest.skip("OpenBLAS is not installed")
    (tmp_path / "conf").write_text(f"NVBLAS_CPU_BLAS_LIB {find_library('openblas')}")
    assert (
        under_blas(host, "lenient", environment={"NVBLAS_CONFIG_FILE": tmp_path / "conf"}).stdout == "0 0\n"
    )


@pytest.mark.parametrize("case", ["exit", "fork"])
@pytest.mark.parametrize("system", [0, 1])
def test_calls_at_exit_and_forks_during_first_calls(host, case, system):
    # As if it were linked to the system's BLAS: glibc does not survive a fork while a library loads.
    linked = {"LD_PRELOAD": find_library("blas") or ""}
    assert set(under_blas(host, case, system=system, environment=linked).stdout.split()) == {"60"}


def test_every_symbol_of_the_reference_resolves():
    reference = next(Path("/usr/lib").glob("*/blas/libblas.so.3"), None)
    if not reference:
        pytest.skip("Debian's libblas3 is not installed")
    ours, theirs = (
        set(subprocess.check_output(["nm", "-Dj", "--defined-only", path], text=True).split())
        for path in (library(), reference)
    )
    routines = {name for name in theirs if re.fullmatch(r"cblas_i?[sdcz]\w+|i?[sdcz]\w+(?<!sub)_", name)}
    assert len(routines) > 280
    assert routines - ours == set()


def test_the_command_passes_on_arguments_and_status():
    script = 'printf "%s|" "$@" "$LD_PRELOAD"; exit 3'
    earlier = {"LD_PRELOAD": "libm.so.6"}
    finished = under_blas("sh", "-c", script, "sh", "--", "-h", "a $b", status=3, environment=earlier)
    assert (finished.stdout, finished.stderr) == (f"--|-h|a $b|{library()}:libm.so.6|", "")
    assert under_blas("sh", "-c", "yes | head -1").stderr == ""
    assert "cannot run 'no such program'" in under_blas("no such program", status=127).stderr
    assert "give a command" in under_blas(status=2).stderr


def test_a_package_in_a_folder_with_a_space(tmp_path):
    shutil.copytree(
        Path(library()).parent, tmp_path / "a b/firesteel", ignore=shutil.ignore_patterns("*.jar")
    )
    command = [*COMMAND, "--", "grep", "-c", "a b/firesteel/libfiresteel_blas", "/proc/self/maps"]
    assert int(subprocess.check_output(command, cwd=tmp_path / "a b")) > 0


def test_a_numpy_that_is_linked_to_the_system_blas(backend):
    if subprocess.run(["/usr/bin/python3", "-Ic", "import numpy"], capture_output=True).returncode:
        pytest.skip("Debian's python3-numpy is not installed")
    program = """if True:
        import numpy as np
        a, b = np.random.default_rng(0).normal(size=(2, 90, 90))
        for left, right in [(a, b), (a.T, a), (a, b[:, :1]), (a[:1], b[:, :1])]:
            assert np.allclose(left @ right, np.einsum("ik,kj", left, right))
    """
    finished = under_blas("/usr/bin/python3", "-Ic", program, backend=backend)
    assert counts(finished) == {("dgemm", backend): 1, ("dsyrk", backend): 1}


@pytest.mark.conformance
@pytest.mark.parametrize(("name", "system"), [("cpu", 0), ("cuda", 1), ("opencl", 1)])
def test_sparks_netlib_and_breeze(name, system):
    pytest.importorskip("pyspark")
    require(name)
    # Python's workers must be of this environment, and its launcher is not ours.
    environment = {"PYSPARK_PYTHON": sys.executable, "SPARK_SUBMIT_OPTS": ""}
    finished = under_blas(
        sys.executable, PROGRAMS / "blas_spark.py", backend=name, system=system, environment=environment
    )
    assert (finished.stdout.split()[-1], counts(finished)) == ("JNIBLAS", {("dgemm", name): 2})

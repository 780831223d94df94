"""The engine of this Python process, and its settings."""

from __future__ import annotations

import os
import re
import sysconfig
import tempfile
import threading
import warnings
from dataclasses import dataclass, replace
from typing import Any

from firesteel._algebra import Site

MEMORY = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
_BACKENDS = ("auto", "cuda", "opencl", "cpu")


@dataclass(frozen=True)
class Settings:
    backend: str = "auto"
    device_memory: int | None = None
    host_memory: int = MEMORY // 2
    threads: int | None = None
    optimize: bool = True


_lock = threading.Lock()
settings = Settings()
_sites: dict[Settings, Site] = {}
_owner: int | None = None


def _size(value: int | str) -> int:
    found = re.fullmatch(r"(\d+) *([kmgt]?)b?", str(value).strip().lower())
    if not found:
        raise ValueError(f"{value!r} is not a size. Give bytes, or a size such as '512m' or '8g'.")
    return int(found[1]) << 10 * " kmgt".index(found[2] or " ")


def configure(
    *,
    backend: str = "auto",
    device_memory: int | str | None = None,
    host_memory: int | str | None = None,
    threads: int | None = None,
    optimize: bool = True,
) -> None:
    """Sets how this process computes. What is not given returns to its default, and matrices stay valid.

    On Spark, `spark.firesteel.*` decides instead of all but `optimize`.
    """
    global settings
    if backend not in _BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(_BACKENDS)}, not {backend!r}")
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    device = None if device_memory is None else _size(device_memory)
    host = Settings.host_memory if host_memory is None else _size(host_memory)
    wanted = Settings(backend, device, host, threads, bool(optimize))
    with _lock:
        _sites.clear()
    _site_with(wanted)
    settings = wanted


def _site_with(own: Settings) -> Site:
    global _owner
    if _owner not in (None, os.getpid()):
        raise RuntimeError("firesteel.linalg does not survive a fork: start processes with 'spawn' instead.")
    with _lock:
        if own not in _sites:
            _owner = os.getpid()
            folders = tempfile.gettempdir(), sysconfig.get_path("purelib")
            made = Site(
                own.backend, own.device_memory, own.host_memory, own.threads, own.optimize, MEMORY, *folders
            )
            _sites[own] = made
            _, device, why_no_gpu, is_fault = made.placement()
            if is_fault:
                warnings.warn(
                    f"firesteel.linalg runs on {device}: {why_no_gpu}", RuntimeWarning, stacklevel=2
                )
        return _sites[own]


def site() -> Site:
    return _site_with(settings)


def host_site() -> Site:
    """For data that only passes through."""
    return _site_with(replace(settings, backend="cpu"))


def usage() -> dict[str, Any]:
    """Where this process computes, and its byte counts since `configure`. `firesteel.report` has Spark's."""
    backend, device, reason, _ = site().placement()
    names = "bytes_to_device", "bytes_from_device", "bytes_to_disk", "peak_bytes", "held_bytes"
    return {
        "backend": backend,
        "device": device,
        "reason": reason,
        **dict(zip(names, site().usage(), strict=True)),
    }

"""Runs unchanged Spark MLlib programs on GPUs and SIMD cores."""

from firesteel._session import enable, report

__all__ = ["enable", "report"]

"""The jar, and the environment with which Spark's JVM starts it."""

import os
import sys
from pathlib import Path

JAR = Path(__file__).resolve().with_name("firesteel.jar")

_LIBRARIES = "FIRESTEEL_CUDA_LIBRARIES"
_JVM_OPTIONS = "SPARK_SUBMIT_OPTS"


def library_environment() -> dict[str, str]:
    """Tells the engine where NVIDIA's wheels put NVRTC, unless the user has."""
    wheels = (Path(entry, "nvidia", name, "lib") for entry in sys.path for name in ("cu13", "cuda_nvrtc"))
    folders = os.pathsep.join(str(folder.resolve()) for folder in wheels if any(folder.glob("libnvrtc.so*")))
    return {_LIBRARIES: folders} if folders and _LIBRARIES not in os.environ else {}


def agent_environment(on_request: bool = False) -> dict[str, str]:
    """Adds the jar as an agent to `spark-submit`'s JVM. No argument or setting of a program can undo that."""
    if "=" in str(JAR):
        raise RuntimeError(f"Java cannot load an agent from a path with '=' in it: {JAR}")
    # Spark splits the variable at spaces, and knows double quotes and backslashes.
    path = str(JAR).replace("\\", "\\\\").replace('"', '\\"')
    option = f'"-javaagent:{path}{"=on-request" if on_request else ""}"'
    options = os.environ.get(_JVM_OPTIONS, "")
    return library_environment() | {
        _JVM_OPTIONS: options if option in options else f"{options} {option}".strip()
    }

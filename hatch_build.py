"""Builds the engine, then the jar around it, and puts the jar in the wheel."""

import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

TOOLS = {"cargo": "Rust 1.89 or later", "javac": "a JDK, 17 or later", "mvn": "Maven"}


class JarHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        missing = [f"{tool} ({source})" for tool, source in TOOLS.items() if not shutil.which(tool)]
        if missing:
            raise SystemExit(f"Building firesteel needs {' and '.join(missing)} on the PATH.")
        root = Path(self.root)
        cargo = [
            "cargo",
            "build",
            "--release",
            "--locked",
            "--package",
            "firesteel-jni",
            "--target-dir",
            "target",
        ]
        subprocess.run(cargo, cwd=root, check=True)
        subprocess.run(["mvn", "--batch-mode", "--quiet", "package"], cwd=root / "spark", check=True)

        jar = root / "spark/target/firesteel.jar"
        if version == "editable":
            shutil.copy(jar, root / "python/firesteel")
        else:
            build_data["force_include"][str(jar)] = "firesteel/firesteel.jar"
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

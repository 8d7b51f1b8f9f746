"""Finding the binary, and running it."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path

from ._report import Error


def find_binary() -> str:
    """The binary that SHARDIFF_BIN names, else the one installed with this package, else the one on PATH."""
    if named := os.environ.get("SHARDIFF_BIN"):
        return named
    with contextlib.suppress(metadata.PackageNotFoundError):
        for file in metadata.files("shardiff") or []:
            if file.name == "shardiff" and (path := Path(str(file.locate()))).is_file():
                return str(path.resolve())
    if found := shutil.which("shardiff"):
        return found
    raise Error("the shardiff binary was not found: install the wheel, or name the binary in SHARDIFF_BIN")


def run(arguments: Sequence[str], env: Mapping[str, str]) -> tuple[int, str, str]:
    """The exit status, stdout and stderr."""
    pipe = subprocess.PIPE
    command, env = [find_binary(), *arguments], {**os.environ, "NO_COLOR": "1", **env}
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, env=env, encoding="utf-8", errors="replace") as process:
        try:
            stdout, stderr = process.communicate()
        except BaseException:
            # Killed outright, as subprocess.run would, it could not remove its staged data.
            process.terminate()
            process.communicate()
            raise
    return process.returncode, stdout, stderr
